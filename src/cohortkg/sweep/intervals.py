"""The uncertainty of a study's scores, by the method that its design allows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.comparison.bootstrap import Bootstrap
from cohortkg.comparison.jackknife import Jackknife
from cohortkg.comparison.statistics import Estimate, estimate
from cohortkg.sweep.run_result import RunResult
from cohortkg.tasks import Labels, Splits, Task

__all__ = ["Intervals"]


class Intervals:
    """The corrected t-test over several folds, or the paired bootstrap of one test set.

    Attributes:
        weights: Of the folds. Sites differ in size, and count by their events.
    """

    def __init__(self, task: Task, labels: Labels, groups: NDArray[np.int64] | None, splits: Splits) -> None:
        self._task, self._labels, self._groups, self._splits = task, labels, groups, splits
        self.weights = np.array([task.events(labels[s.test]) if splits.names else 1 for s in splits], float)
        self._jackknives: dict[tuple[int, ...], Jackknife] = {}
        self._replicates: dict[tuple[RunResult, tuple[int, ...]], NDArray[np.float64]] = {}

    @property
    def method(self) -> str:
        """A sentence for reports."""
        if len(self._splits) == 1:
            unit = "patients" if self._groups is None else "groups"
            return (
                f"Intervals come from a paired bootstrap of the test set's {unit}, with the trained "
                "models fixed."
            )
        weighted = " Each test set counts by its events." * bool(self._splits.names)
        return f"Intervals come from the t-test over folds, corrected as by Nadeau and Bengio.{weighted}"

    def estimate(self, values: pd.Series, run: RunResult, less: RunResult | None) -> Estimate:
        """`values` are the run's scores by fold, less those of the other run if there is one."""
        folds = tuple(values.index)
        replicates = self._replicates_of(run, folds) - (
            0 if less is None else self._replicates_of(less, folds)
        )
        if len(self._splits) == 1:
            return self.bootstrap(self._splits[0].test).estimate(float(values.iloc[0]), replicates)
        least = self._jackknife(folds).fold_variance(replicates)
        return estimate(values, self._splits.test_to_train, least, self.weights[list(folds)])

    def bootstrap(self, patients: NDArray[np.int64]) -> Bootstrap:
        groups = None if self._groups is None else self._groups[patients]
        return Bootstrap(self._task, self._labels[patients], groups)

    def _jackknife(self, folds: tuple[int, ...]) -> Jackknife:
        if folds not in self._jackknives:
            tests = [self._splits[fold].test for fold in folds]
            self._jackknives[folds] = Jackknife(self._task, self._labels, self._groups, tests)
        return self._jackknives[folds]

    def _replicates_of(self, run: RunResult, folds: tuple[int, ...]) -> NDArray[np.float64]:
        if (run, folds) not in self._replicates:
            predictions = [run.first_seed[fold].predictions for fold in folds]
            self._replicates[run, folds] = (
                self.bootstrap(self._splits[0].test).replicates(predictions[0])
                if len(self._splits) == 1
                else self._jackknife(folds).replicates(predictions)
            )
        return self._replicates[run, folds]
