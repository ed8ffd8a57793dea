"""How much a fold's score varies from the sampling of its test patients alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cohortkg.tasks import Labels, Predictions, Task
from cohortkg.tasks.designs import deal

__all__ = ["Jackknife"]

_BLOCKS = 30
# More patients would cost time, and barely change a variance that is scaled to a fold's size anyway.
_MOST_PATIENTS = 5000


class Jackknife:
    """The delete-a-group jackknife over the pooled test patients of some folds (Kott, 2001).

    It works for any metric, and a person's rows are deleted together. Runs share its blocks, so the
    difference of two runs' replicates gives the variance of their paired difference.

    Args:
        tests: Each fold's test patients, as positions in the cohort.
    """

    def __init__(
        self, task: Task, labels: Labels, groups: NDArray[np.int64] | None, tests: Sequence[NDArray[np.int64]]
    ) -> None:
        patients = np.concatenate(tests)
        thinning = -(-len(patients) // _MOST_PATIENTS)
        hand = deal(task.strata(labels), groups, _BLOCKS * thinning, seed=0)[patients]
        self._kept = np.flatnonzero(hand % thinning == 0)
        self._task, self._labels = task, labels[patients[self._kept]]
        self._blocks = hand[self._kept] // thinning
        self._patients_per_fold = len(patients) / len(tests)
        self._patients = len(np.unique(patients[self._kept]))

    def replicates(self, predictions: Sequence[Predictions]) -> NDArray[np.float64]:
        """The score without each block in turn, from the predictions of the same folds."""
        pooled = np.concatenate(predictions)[self._kept]
        kept = (self._blocks != block for block in np.unique(self._blocks))
        return np.array([self._task.score(self._labels[rows], pooled[rows]) for rows in kept])

    def fold_variance(self, replicates: NDArray[np.float64]) -> float:
        defined = replicates[~np.isnan(replicates)]
        pooled = (len(defined) - 1) * defined.var() if len(defined) else 0.0
        return float(pooled * self._patients / self._patients_per_fold)
