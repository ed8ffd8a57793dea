"""How finely a study's scores may be shown.

A score is a fraction of counts of patients: an AUC is a multiple of one over the number of pairs of a
case and a control. Its exact digits would give away the class sizes that the report hides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import FEW_PATTERNS
from cohortkg.sweep.study import Study

__all__ = ["Precision"]

_DECIMALS = 3
_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


@dataclass(frozen=True, eq=False)
class Precision:
    """Rounds the numbers of one study. What may not be shown at all becomes NaN, or "hidden".

    Attributes:
        is_shared: False for the terminal, which shows everything.
        is_described: False if the study shares patients with an earlier one in the report, so that
            the difference of their sizes could be a small count.
    """

    study: Study
    is_shared: bool = False
    is_described: bool = True

    @classmethod
    def of_report(cls, study: Study, studies: Sequence[Study]) -> "Precision":
        patients, earlier = set(study.dataset.cohort.patients), studies[: studies.index(study)]
        return cls(study, True, all(patients.isdisjoint(other.dataset.cohort.patients) for other in earlier))

    @cached_property
    def hides_sizes(self) -> bool:
        """Whether the size of the cohort, or of one of its classes, must not follow from any number."""
        study = self.study
        rows = np.bincount(study.task.strata(study.labels))
        people = np.bincount(study.task.strata(study.people.require_outcome().labels), minlength=len(rows))
        is_rare = (people < SMALLEST_COUNT).any() or any(map(is_small, rows - people))
        return self.is_shared and (is_rare or not self.is_described)

    @property
    def hides_scores(self) -> bool:
        """Accuracy or a Brier score tells the prevalence, however rounded. A metric of ranks does not."""
        return self.hides_sizes and not self.study.task.primary.is_of_ranks

    def is_coarse(self, *runs: RunResult) -> bool:
        return self.hides_sizes or any(run.name in self._cross_tables for run in runs)

    def decimals(self, *runs: RunResult) -> int:
        """Too few to tell one patient's share of the cohort."""
        if any(run.name in self._cross_tables for run in runs):
            return 1
        return (
            int(np.clip(np.log10(self._fewest_controls()), 1, _DECIMALS)) if self.hides_sizes else _DECIMALS
        )

    def number(self, value: float, *runs: RunResult) -> float:
        """A score, difference or importance over all folds of these runs."""
        if not self.is_coarse(*runs):
            return value
        return np.nan if self.hides_scores else round(value, self.decimals(*runs)) + 0.0

    def text(self, value: float, *runs: RunResult, signed: bool = False) -> str:
        if np.isnan(value) or self.hides_scores:
            return HIDDEN if self.hides_scores else ""
        decimals = self.decimals(*runs)
        return f"{round(value, decimals) + 0.0:{'+' * signed}.{decimals}f}".replace("-", "−")

    def interval(self, low: float, high: float, *runs: RunResult, signed: bool = False) -> str:
        if np.isnan(low) or self.hides_scores:
            return ""
        return f"{self.text(low, *runs, signed=signed)} to {self.text(high, *runs, signed=signed)}"

    def p_value(self, value: float, *runs: RunResult) -> float:
        """An exact p-value gives back the exact difference, so it is rounded up to one digit."""
        if not self.is_coarse(*runs) or np.isnan(value):
            return value
        return float(
            Context(prec=1, rounding=ROUND_CEILING).create_decimal(Decimal(repr(max(float(value), 1e-4))))
        )

    def by_fold(self, values: pd.Series, run: RunResult) -> pd.Series:
        """Scores of single folds, in steps so wide that every size of a class could have given them."""
        if self.hides_scores or run.name in self._cross_tables:
            return values * np.nan
        return self.in_steps(values) if self.hides_sizes else values

    def in_steps(self, values: pd.Series) -> pd.Series:
        """With one case in a fold, the AUC moves in steps of one over the controls. These are no finer."""
        smallest = min(len(split.test) for split in self.study.splits)
        step = next((step for step in _STEPS if step * (smallest - 1) >= 1), 1)
        return ((values / step).round() * step).round(_DECIMALS)

    def _fewest_controls(self) -> int:
        """The mean over folds has as many steps as the folds that were run have patients, less the cases."""
        return max(min((len(run.pooled()[0]) for run in self.study.runs), default=0) - SMALLEST_COUNT, 1)

    @cached_property
    def _cross_tables(self) -> set[str]:
        """The runs that predict so few values that their scores give a cross-table with a small cell."""
        strata = self.study.task.strata(self.study.labels)

        def has_small_cell(run: RunResult) -> bool:
            tables = []
            for result in run.first_seed.values():
                patterns = np.unique(result.predictions[:, -1].round(6), return_inverse=True)[1]
                if patterns.max() >= FEW_PATTERNS:
                    return False
                tables.append(pd.crosstab(patterns, strata[result.patients]).to_numpy())
            # A cell of under 11 patients has, in some fold, no more than its share of them.
            is_uneven = len({table.shape for table in tables}) > 1
            is_thin = min(table.min() for table in tables) * len(self.study.splits) < SMALLEST_COUNT
            return max(map(len, tables)) > 1 and (is_uneven or is_thin)

        runs = [*self.study.runs, *self.study.earlier] if self.is_shared else []
        return {run.name for run in runs if has_small_cell(run)}
