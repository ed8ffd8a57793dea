"""Whether a second cohort has the clusters of a first.

Any rule puts every patient somewhere, so that patients can be assigned proves nothing. The second cohort is
therefore clustered afresh, with no knowledge of the first but its features, cut-offs and number of clusters.
A cluster replicates if much the same patients come together both ways.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.cohort import Dataset
from cohortkg.cohort.rarity import SMALLEST_COUNT, first_rows
from cohortkg.comparison.agreement import adjusted_rand_index
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.levels import codes_as_levels, one_per_patient
from cohortkg.stratify.methods import UNPLACED, Clustering, Method, cluster, require
from cohortkg.stratify.outcomes import Survival, compare_outcomes
from cohortkg.stratify.stability import STABLE, best_jaccard, hidden_feature_gains

__all__ = ["Replication", "replicate"]

# Fewer patients would not show clusters even where there are some.
LEAST_PATIENTS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Replication:
    """The evidence from a second cohort.

    Attributes:
        dataset: Its patients who were assigned, each person once, with one observation per feature.
        clustering: Their assignment.
        jaccard: Each cluster's similarity to the closest of those found afresh; 0 if it has no patient.
        agreement: The adjusted Rand index of the assigned and the fresh clusters.
        gain, gain_error: As in `Stability`, for the fresh clusters.
        outcome_test, survival: As in `Stratification`, for the assigned clusters.
    """

    dataset: Dataset
    clustering: Clustering
    jaccard: NDArray[np.float64]
    agreement: float
    gain: float
    gain_error: float
    outcome_test: pd.DataFrame | None
    survival: Survival | None

    def __repr__(self) -> str:
        return f"<Replication of {self.cluster_count} clusters in {self.dataset.name!r}: {self.verdict}>"

    @property
    def cluster_count(self) -> int:
        return len(self.jaccard)

    @property
    def predictive(self) -> bool:
        """Without structure of its own, a cohort may be split as the first was by chance."""
        return self.gain > 2 * self.gain_error

    @property
    def replicated(self) -> NDArray[np.bool_]:
        return (self.jaccard >= STABLE) & self.predictive

    @property
    def verdict(self) -> Literal["replicated", "partly replicated", "not replicated"]:
        if not self.replicated.any():
            return "not replicated"
        return "replicated" if self.replicated.all() else "partly replicated"


def replicate(
    dataset: Dataset,
    edges: Edges,
    labels: NDArray[np.intp],
    *,
    k: int,
    method: Method,
    seed: int,
    events: tuple[str, ...] = (),
) -> Replication | None:
    """Compare the `labels` that were assigned with a fresh clustering. None if the patients are too few."""
    is_further = ~np.isin(np.arange(len(labels)), first_rows(dataset))
    kept = np.flatnonzero(~is_further & (labels != UNPLACED))
    if k < 2 or len(kept) < max(LEAST_PATIENTS, SMALLEST_COUNT * k):
        return None
    require(method)
    dataset = dataset.excluding(is_further, "further row of a person who is counted by their first")
    dataset = dataset.excluding(labels[~is_further] == UNPLACED, "no edge in the graph, so not assigned")
    edges, labels = edges.select_patients(kept), labels[kept]
    fresh = cluster(edges, method, k, seed).labels
    gains = hidden_feature_gains(edges, method, [k], seed)[0]
    return Replication(
        replace(dataset, cohort=codes_as_levels(one_per_patient(dataset.cohort))),
        Clustering(labels),
        np.nan_to_num(best_jaccard(labels, fresh, k)),
        float(adjusted_rand_index(labels, fresh)),
        float(gains.mean()),
        float(stats.sem(gains)),
        *compare_outcomes(dataset, events, labels, seed),
    )
