"""What shared nodes know beyond their identity: vectors, or edges to ancestors."""

from cohortkg.ontology.ancestors import CodeAncestors
from cohortkg.ontology.interface import Coverage, Meanings, Ontology
from cohortkg.ontology.labels import Labels, ShuffledLabels
from cohortkg.ontology.omop import OmopAncestors
from cohortkg.ontology.owl2vec import OWL2Vec

__all__ = [
    "CodeAncestors",
    "Coverage",
    "Labels",
    "Meanings",
    "OWL2Vec",
    "OmopAncestors",
    "Ontology",
    "ShuffledLabels",
]
