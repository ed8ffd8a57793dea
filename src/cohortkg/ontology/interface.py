"""The ontology arm that adds nothing, from which the others differ."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, build_graph
from cohortkg.template import Template, TimeSetting, assign_layouts, load_shipped

__all__ = ["Coverage", "Meanings", "Ontology", "Vectors", "centred", "directions", "gap"]

log = logging.getLogger(__name__)

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Coverage:
    """What reports say of an arm. It names no feature, level or code, as a rare one could disclose a patient.

    Attributes:
        source: Where the meaning comes from, as a clause: "shared nodes start from ...".
        gaps: What the arm knows nothing of, likewise.
    """

    source: str
    gaps: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Meanings:
    """What an arm tells the tables of each concept, which is a feature's name with a level or None."""

    ancestors: Mapping[tuple[str, str | None], Sequence[str]] = field(default_factory=dict)
    vectors: Mapping[tuple[str, str | None], Vectors] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Ontology:
    """Shared nodes start from random vectors. An arm's fields are its settings; paths count by content."""

    name: ClassVar[str] = "random"
    # Arms that leave the triples alone share one built and checked graph.
    adds_triples: ClassVar[bool] = False
    gives_vectors: ClassVar[bool] = False

    @property
    def revision(self) -> str | None:
        """The version of what a setting only names, such as a model on a hub. Results are keyed by it."""
        return None

    def coverage(self, cohort: Cohort, template: Template, time: TimeSetting) -> Coverage | None:
        """Called before any training, so this is also the place to refuse bad input."""
        return None

    def extend(self, graph: Graph, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
        """The graph of a batch of patients with this arm's triples. It is checked afterwards."""
        return graph

    def graph(self, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
        return self.extend(build_graph(cohort, template, time), cohort, template, time)

    def check_for_export(self, cohort: Cohort, template: Template, time: TimeSetting) -> None:
        """For the commands that deal in triples alone: refuse bad input, and an arm that would go unused."""
        if self.gives_vectors and not self.adds_triples:
            raise InputError(
                f"ontology={self.name} gives models vectors, and changes no triple. "
                "Leave it out, or choose one that adds triples, such as ontology=ancestors."
            )
        self.coverage(cohort, template, time)

    def vectors(
        self, terms: Sequence[str], cohort: Cohort, template: Template, time: TimeSetting, seed: int
    ) -> Vectors | None:
        """A vector for each shared term, given in N-Triples syntax; shape (terms, dimensions).

        A row of zeros means that the arm has none for that term, which `coverage` must report.
        """
        return None

    @property
    def informs_tables(self) -> bool:
        """Whether `meanings` holds all that a graph gets. If not, no table is compared with that graph."""
        return not self.adds_triples

    def meanings(self, cohort: Cohort, template: Template | None, time: TimeSetting, seed: int) -> Meanings:
        """The same knowledge in flat form. Of `template` only the ontologies that it names are used."""
        if not self.gives_vectors:
            return Meanings()
        # One table stands beside the graphs of all schemas, so its concepts are those of one fixed layout.
        fixed = replace(load_shipped("sphn"), ontologies=template.ontologies if template else ())
        terms = {
            (concept.feature.name, concept.category): sorted(term.for_concept(concept) for term in naming)
            for placement in assign_layouts(cohort, fixed, time)
            if (
                naming := {
                    t
                    for triple in placement.layout.triples
                    for t in (triple.subject, triple.object)
                    if t.identifies
                }
            )
            for concept in placement.concepts
        }
        distinct = sorted({term for own in terms.values() for term in own})
        vectors = self.vectors(distinct, cohort, fixed, time, seed) if distinct else None
        if vectors is None:
            return Meanings()
        row = {term: number for number, term in enumerate(distinct)}
        return Meanings(
            vectors={key: vectors[[row[t] for t in own]].mean(axis=0) for key, own in terms.items()}
        )

    def reads(self, template: Template) -> tuple[Path, ...]:
        """Files besides its settings on which its results depend."""
        return ()


def centred(vectors: Vectors) -> Vectors:
    """Less the mean of those that an arm has. The rows of zeros stay."""
    is_known = vectors.any(axis=1, keepdims=True)
    return np.where(is_known, vectors - vectors.sum(axis=0) / max(int(is_known.sum()), 1), 0)


def directions(vectors: Vectors, dimensions: int) -> Vectors:
    """Unit vectors in the leading principal components. Raw label embeddings mostly point one way."""
    left, lengths, _ = np.linalg.svd(centred(vectors), full_matrices=False)
    reduced = (left * lengths)[:, :dimensions] * vectors.any(axis=1, keepdims=True)
    return reduced / np.maximum(np.linalg.norm(reduced, axis=1, keepdims=True), 1e-9)


def gap(arm: str, names: Collection[str], total: int, clause: str) -> tuple[str, ...]:
    """A clause for `Coverage.gaps`, or none if there are no `names`. These go to the log alone."""
    if not names:
        return ()
    counted = f"{len(names):,} of {total:,} {clause}"
    log.warning(f"ontology={arm}: {counted}. They are {some_of(sorted(names), 10)}.")
    return (counted,)
