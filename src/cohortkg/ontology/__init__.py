"""What shared nodes know beyond their identity: vectors, or edges to ancestors."""

from cohortkg.ontology.interface import Ontology

__all__ = ["Ontology"]
