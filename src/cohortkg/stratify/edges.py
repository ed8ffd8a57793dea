"""The edges from patients to concepts, which are all that a method is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.cohort import Feature
from cohortkg.stratify.levels import Discretised

__all__ = ["Edges", "for_products"]

_DENSE_CELLS = 2_000_000


def for_products(matrix: sparse.csr_array) -> sparse.csr_array | NDArray[np.floating]:
    """The matrix in the form that multiplies faster: dense if it is small and at least a twentieth full."""
    return matrix.toarray() if np.prod(matrix.shape) <= min(_DENSE_CELLS, 20 * matrix.nnz) else matrix


@dataclass(frozen=True, eq=False)
class Edges:
    """A concept is an event, or one level of a category. A patient has at most one edge per feature.

    Attributes:
        links: One where there is an edge; shape (patients, concepts).
        features: An edge's type is its feature's group.
        ordered: Whether each feature's levels lie on a scale.
        feature_of: Each concept's position in `features`. A feature's concepts are adjacent, lowest first.
        levels: Each concept's level; empty for an event.
    """

    links: sparse.csr_array
    features: tuple[Feature, ...]
    ordered: NDArray[np.bool_]
    feature_of: NDArray[np.intp]
    levels: NDArray[np.object_]

    @classmethod
    def from_observations(cls, observations: pd.DataFrame, described: Discretised) -> "Edges":
        """Index observations that are laid out as a cohort's. `described` lends only names and order."""
        features = described.cohort.features
        concepts = [
            (position, level)
            for position, feature in enumerate(features)
            for level in ([""] if feature.kind == "event" else described.levels.get(feature.name, ()))
        ]
        feature_of = np.array([position for position, _ in concepts], dtype=np.intp)
        levels = np.array([level for _, level in concepts], dtype=object)
        seen = [observations["feature"], observations["category"].astype("str").fillna("")]
        column = pd.MultiIndex.from_arrays([feature_of, levels]).get_indexer(pd.MultiIndex.from_arrays(seen))
        links = sparse.csr_array(
            (np.ones(len(column), dtype=np.float32), (observations["patient"].to_numpy(), column)),
            shape=(len(described.cohort), len(concepts)),
        )
        ordered = np.array([feature.name in described.ordered for feature in features], dtype=bool)
        edges = cls(links, features, ordered, feature_of, levels)
        return edges.select_concepts(edges.totals > 0)

    def __len__(self) -> int:
        return int(self.links.shape[0])

    @property
    def degrees(self) -> NDArray[np.integer]:
        """Each patient's number of edges."""
        return np.diff(self.links.indptr)

    @property
    def pairs(self) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Each edge's patient and concept."""
        return np.repeat(np.arange(len(self)), self.degrees), self.links.indices

    @cached_property
    def totals(self) -> NDArray[np.intp]:
        """Each concept's number of patients."""
        return np.bincount(self.links.indices, minlength=len(self.levels))

    @cached_property
    def is_event(self) -> NDArray[np.bool_]:
        """Whether each concept is an event."""
        return np.array([feature.kind == "event" for feature in self.features], dtype=bool)[self.feature_of]

    @cached_property
    def recorded(self) -> NDArray[np.floating]:
        """For each concept, the patients in whom it was looked for: everyone, if it is an event."""
        return np.where(self.is_event, len(self), np.bincount(self.feature_of, self.totals)[self.feature_of])

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        """Each concept's place among its feature's levels, from 0."""
        return np.arange(len(self.levels)) - np.searchsorted(self.feature_of, self.feature_of)

    def name(self, concept: int) -> str:
        feature = self.features[self.feature_of[concept]]
        return feature.label if feature.kind == "event" else f"{feature.label}: {self.levels[concept]}"

    def concepts_of(self, feature: int) -> NDArray[np.intp]:
        """Each patient's concept of one feature, or -1 where there is no edge."""
        first, end = np.searchsorted(self.feature_of, [feature, feature + 1])
        block = self._by_concept[:, first:end].tocoo()
        concepts = np.full(len(self), -1)
        concepts[block.row] = first + block.col
        return concepts

    def select_patients(self, positions: NDArray[np.integer]) -> "Edges":
        return replace(self, links=self.links[positions])

    def select_concepts(self, kept: NDArray[np.bool_]) -> "Edges":
        if kept.all():
            return self
        links = self.links[:, np.flatnonzero(kept)]
        return replace(self, links=links, feature_of=self.feature_of[kept], levels=self.levels[kept])

    def without(self, hidden: NDArray[np.bool_]) -> "Edges":
        """Drop some edges; `hidden` follows the order of `pairs`."""
        links = self.links.copy()
        links.data[hidden] = 0
        links.eliminate_zeros()
        return replace(self, links=links)

    @cached_property
    def _by_concept(self) -> sparse.csc_array:
        return self.links.tocsc()
