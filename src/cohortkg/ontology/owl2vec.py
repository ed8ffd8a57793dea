"""Shared nodes start from OWL2Vec* vectors of a schema's ontology and the cohort's code hierarchies."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from cohortkg.arguments import listed
from cohortkg.cohort import Cohort
from cohortkg.cohort.codes import ancestors_in_code, code_of
from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.ontology.documents import Sentence, sentences_of
from cohortkg.ontology.interface import Coverage, Ontology, Vectors, gap
from cohortkg.ontology.nodes import Node, Nodes, words_of
from cohortkg.ontology.projection import LABEL, Projection, project
from cohortkg.resources import data_folder
from cohortkg.template import Template, TimeSetting, assign_layouts
from cohortkg.template.placeholders import BASE, Concept

__all__ = ["OWL2Vec"]

log = logging.getLogger(__name__)

_WINDOW, _NEGATIVES = 5, 25


@dataclass(frozen=True, kw_only=True)
class OWL2Vec(Ontology):
    """Chen et al., "OWL2Vec*: Embedding of OWL Ontologies" (2021), with the defaults of its authors.

    Attributes:
        files: OWL ontologies, besides the shipped vocabulary and those that the template names.
        depth: Tokens of a walk after its first, predicates included.
        dimensions, epochs: The size of the Word2Vec vectors, and its passes over the walks.
        vector: That of a node's IRI, the mean of those of its label's words, or both side by side.
    """

    name = "owl2vec"
    gives_vectors = True

    files: tuple[Path, ...] = ()
    depth: Annotated[int, Field(ge=2, le=16)] = 3
    dimensions: Annotated[int, Field(ge=2, le=1024)] = 100
    epochs: PositiveInt = 10
    vector: Literal["iri", "words", "both"] = "both"

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", tuple(Path(file).expanduser() for file in listed(self.files)))

    def reads(self, template: Template) -> tuple[Path, ...]:
        return template.ontologies

    def coverage(self, cohort: Cohort, template: Template, time: TimeSetting) -> Coverage:
        files = [*template.ontologies, *self.files]
        nodes = Nodes(cohort, template, time, files)
        placed = _placed(self._projection(nodes, cohort, template))
        outside = [node for node in nodes if self.vector != "words" and not _entity(node, placed)]
        worded = {node.term for node in nodes if self.vector != "iri" and words_of(node.label)}
        inside = {node.term for node in nodes if self.vector != "words"} - {node.term for node in outside}
        clauses = {
            "have no vector, and start from random ones": [
                node.term for node in nodes if node.term not in worded | inside
            ],
            "lie outside the ontology, and go by their labels' words alone": [
                node.term for node in outside if node.term in worded
            ],
        }
        gaps = (gap(self.name, terms, len(nodes), f"shared nodes {text}") for text, terms in clauses.items())
        sources = some_of([*(file.name for file in files), "the shipped vocabulary"])
        return Coverage(
            f"shared nodes start from OWL2Vec* vectors of {sources} and the cohort's codes", sum(gaps, ())
        )

    def vectors(
        self, terms: Sequence[str], cohort: Cohort, template: Template, time: TimeSetting, seed: int
    ) -> Vectors:
        nodes = Nodes(cohort, template, time, [*template.ontologies, *self.files])
        projection = self._projection(nodes, cohort, template)
        placed, sentences = _placed(projection), sentences_of(projection, self.depth)
        # The words of a label that is in no ontology must have vectors too.
        known = {word for sentence in sentences for word in sentence}
        unseen = {tuple(words) for node in nodes if not known.issuperset(words := words_of(node.label))}
        trained = _train((*sentences, *sorted(unseen)), self.dimensions, self.epochs, seed)

        def direction(tokens: Sequence[str | None]) -> Vectors:
            found = [trained[token] for token in tokens if token and token in trained]
            total = np.sum([np.zeros(self.dimensions, np.float32), *found], axis=0)
            return total / (np.linalg.norm(total) or 1)

        halves = {
            "iri": [direction([_entity(nodes[term], placed)]) for term in terms],
            "words": [direction(words_of(nodes[term].label)) for term in terms],
        }
        return np.hstack([rows for half, rows in halves.items() if self.vector in (half, "both")])

    def _projection(self, nodes: Nodes, cohort: Cohort, template: Template) -> Projection:
        """The ontologies, and each concept as a class under its code and that code's ancestors."""
        files = [*sorted(data_folder("schemas").glob("*.ttl")), *template.ontologies, *self.files]
        if lacking := [file for file in files if not file.is_file()]:
            raise InputError(f"The ontology {lacking[0]} is no file. Correct ontology.files.")
        given = _project(tuple((file.absolute(), file.stat().st_ctime_ns) for file in files))
        projection = Projection(set(given.edges), set(given.axioms))
        for placement in assign_layouts(cohort, template, "none"):
            for concept in placement.concepts:
                if label := nodes.of_concept(concept, "").label:
                    projection.edges.add((concept.iri, LABEL, f'"{label}'))
                for chain in _chains(concept):
                    for child, parent in pairwise(chain):
                        projection.add_subclass(child, parent)
                        projection.axioms.add((child, "SubClassOf", parent))
        return projection


def _chains(concept: Concept) -> list[list[str]]:
    """A concept's ways up: through its code, and through its feature to its group."""
    feature, code = concept.feature, code_of(concept.feature, concept.category)
    coded = [concept.iri, *(c.iri for c in (code, *ancestors_in_code(code)))] if code else []
    grouped = [concept.iri, Concept(concept.position, feature, concept.label).iri]
    grouped += [f"{BASE}group/{feature.group}"] * (feature.group != "other")
    return [coded, list(dict.fromkeys(grouped))]


def _placed(projection: Projection) -> set[str]:
    """The entities that are linked to another. Any other would keep the vector that it was born with."""
    return {end for s, _, o in projection.edges if not o.startswith('"') for end in (s, o)}


def _entity(node: Node, placed: set[str]) -> str | None:
    """A node that the ontology does not have stands for its concept, or for its class."""
    candidates = (node.iri, node.concept.iri if node.concept else None, node.kind)
    return next((iri for iri in candidates if iri in placed), None)


@lru_cache(maxsize=2)
def _project(stamps: tuple[tuple[Path, int], ...]) -> Projection:
    return project([file for file, _ in stamps])


@lru_cache(maxsize=2)
def _train(sentences: tuple[Sentence, ...], dimensions: int, epochs: int, seed: int) -> Any:
    """Skip-gram on one thread, as several would make each run differ."""
    models = import_extra("gensim.models", "ontology")
    log.info(f"Training OWL2Vec* on {len(sentences):,} sentences.")
    shuffled = [sentences[i] for i in np.random.default_rng(seed).permutation(len(sentences))]
    return models.Word2Vec(
        shuffled,
        vector_size=dimensions,
        sg=1,
        window=_WINDOW,
        negative=_NEGATIVES,
        min_count=1,
        epochs=epochs,
        seed=seed,
        workers=1,
    ).wv
