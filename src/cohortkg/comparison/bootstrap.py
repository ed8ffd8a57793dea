"""How much a score on one test set varies from the sampling of its patients."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cohortkg.comparison.statistics import Estimate
from cohortkg.tasks import Labels, Predictions, Task

__all__ = ["Bootstrap"]

# Enough for a standard error to within 5%. Percentiles at Holm's levels would take many thousands.
_REPLICATES = 200
# Of more groups, only so many are drawn, and the variance is scaled: the m-out-of-n bootstrap.
_MOST_GROUPS = 5000


class Bootstrap:
    """Draws patients, or whole groups, with replacement. The trained models stay as they are.

    Every run is scored on the same draws, so the difference of two runs' replicates is paired. The interval
    is Student's, from the replicates' standard deviation, and so is tested and adjusted as any `Estimate`.

    Args:
        labels, groups: Those of the test patients.
    """

    def __init__(self, task: Task, labels: Labels, groups: NDArray[np.int64] | None) -> None:
        self._task, self._labels = task, labels
        group = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self._sizes, self._members = np.bincount(group), np.argsort(group, kind="stable")
        self._drawn = min(len(self._sizes), _MOST_GROUPS)

    def replicates(self, predictions: Predictions) -> NDArray[np.float64]:
        return np.array([self._task.score(self._labels[rows], predictions[rows]) for rows in self._draws()])

    def estimate(self, value: float, replicates: NDArray[np.float64]) -> Estimate:
        """The score or difference on the test set itself, with the standard error of its replicates."""
        defined, groups = replicates[~np.isnan(replicates)], len(self._sizes)
        # A rare event, and not the number of patients, limits how well the variance is known.
        freedom = min(groups, self._task.events(self._labels)) - 1
        if freedom < 1 or len(defined) < 2 or defined.std() < 1e-10:
            return Estimate(value)
        error = float(defined.std(ddof=1) * np.sqrt(self._drawn / (groups - 1)))
        return Estimate(value, error, error, freedom)

    def _draws(self) -> Iterator[NDArray[np.intp]]:
        rng, ends = np.random.default_rng(0), self._sizes.cumsum()
        for _ in range(_REPLICATES):
            drawn = rng.integers(len(ends), size=self._drawn)
            sizes = self._sizes[drawn]
            yield self._members[np.repeat(ends[drawn] - sizes.cumsum(), sizes) + np.arange(sizes.sum())]
