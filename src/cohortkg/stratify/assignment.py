"""Assign any patient to clusters that were found in another cohort, from that patient's edges alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from cohortkg.cohort import Cohort
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.levels import Discretised, discretise
from cohortkg.stratify.methods import UNPLACED, Clustering
from cohortkg.stratify.mixture import class_parameters

__all__ = ["ClusterRule"]


@dataclass(frozen=True, eq=False)
class ClusterRule:
    """The latent class model of `mixture`, with a class for each cluster.

    Under `mixture` it is the fitted model itself. The other methods embed a whole cohort at once and have no
    place for a new patient, so their clusters are described by this model, as a naive Bayes classifier.

    Attributes:
        concepts: Each a feature's name and a level, which is empty for an event.
        cutoffs: Where quantities were cut. Any other quantity is a grade, whose values are its levels.
        ordered: The features whose levels lie on a scale.
        shares, probabilities: As in `Mixture`.
    """

    concepts: tuple[tuple[str, str], ...]
    cutoffs: Mapping[str, tuple[float, ...]]
    ordered: frozenset[str]
    shares: NDArray[np.floating]
    probabilities: NDArray[np.floating]

    @classmethod
    def fit(cls, edges: Edges, clustering: Clustering, cutoffs: Mapping[str, tuple[float, ...]]) -> Self:
        ordered = frozenset(
            f.name for f, is_ordered in zip(edges.features, edges.ordered, strict=True) if is_ordered
        )
        parameters = clustering.parameters or class_parameters(edges, clustering.labels)
        return cls(tuple(_concepts(edges)), cutoffs, ordered, *parameters)

    def discretise(self, cohort: Cohort) -> Discretised:
        """At the first cohort's cut-offs. A value between two grades counts as the nearer one."""
        levels: dict[str, list[str]] = {}
        for name, level in self.concepts:
            levels.setdefault(name, []).append(level)
        grades = {
            feature.name: [float(level) for level in levels[feature.name]]
            for feature in cohort.features
            if feature.kind == "quantity" and feature.name not in self.cutoffs
        }
        found = discretise(cohort, cutoffs=self.cutoffs, grades=grades)
        return replace(found, ordered=self.ordered)

    def assign(self, edges: Edges) -> Clustering:
        """Each patient's most probable cluster. A range that nobody in the first cohort had says nothing."""
        is_event = np.array([level == "" for _, level in self.concepts], dtype=bool)
        absent = np.log1p(-self.probabilities) * is_event
        weights = np.c_[np.log(self.probabilities) - absent, np.zeros(len(self.shares))]
        columns = pd.Series(range(len(self.concepts)), pd.Index(self.concepts, tupleize_cols=False))
        column = columns.reindex(pd.Index(_concepts(edges), tupleize_cols=False), fill_value=-1).to_numpy()
        joint = edges.links @ weights[:, column].T + np.log(self.shares) + absent.sum(axis=1)
        is_placed = edges.links @ (column >= 0) > 0
        return Clustering(
            np.where(is_placed, joint.argmax(axis=1), UNPLACED),
            np.where(is_placed, softmax(joint, axis=1).max(axis=1), np.nan),
        )


def _concepts(edges: Edges) -> list[tuple[str, str]]:
    return [
        (edges.features[at].name, level) for at, level in zip(edges.feature_of, edges.levels, strict=True)
    ]
