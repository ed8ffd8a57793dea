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
from numpy.typing import NDArray

from cohortkg.cohort.rarity import first_rows, may_share_patients
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small, shown_partition
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import cross_table
from cohortkg.sweep.study import Study

__all__ = ["Precision"]

_DECIMALS = 3
_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


@dataclass(frozen=True, eq=False)
class Precision:
    """Rounds the numbers of one study. What may not be shown at all becomes NaN, or "hidden".

    Attributes:
        is_shared: False for the terminal, which shows everything.
        is_described: False if the study shares patients with an earlier one in the report but tests
            others, so that the difference of their sizes could be a small count.
    """

    study: Study
    is_shared: bool = False
    is_described: bool = True

    @classmethod
    def of_report(cls, study: Study, studies: Sequence[Study]) -> "Precision":
        earlier = studies[: studies.index(study)]
        sharing = [one for one in earlier if may_share_patients(one.dataset.cohort, study.dataset.cohort)]
        return cls(study, True, all(map(study.tests_as, sharing)))

    @cached_property
    def hides_sizes(self) -> bool:
        """Whether the size of the cohort, of a class or of a test set must not follow from any number."""
        first, is_rare = first_rows(self.study.dataset), False
        for categories in self._partitions:
            rows = np.bincount(categories)
            people = np.bincount(categories[first], minlength=len(rows))
            is_rare |= any(map(is_small, [*people, *(rows - people)])) or bool(rows[people == 0].any())
        return self.is_shared and (is_rare or self._has_small_test_set or not self.is_described)

    @property
    def shows_curves(self) -> bool:
        """A curve gives the sizes of the classes among the patients who were tested."""
        everyone = all(len(run.pooled()[0]) == len(self._categories) for run in self.study.runs)
        return self.is_described and (everyone or not self._has_small_test_set)

    def scorable(self, levels: NDArray[np.object_]) -> set[str]:
        """The sites or subgroups whose scores may be shown, from each patient's level.

        Nor may the presence of a score tell which of a table's hidden counts is the small one. So a level
        whose count covers for another needs 22, and the others must still have room for 11.
        """
        tested = self.study.splits.is_tested[sorted({n for run in self.study.runs for n in run.numbers})]
        table = self._people(levels, np.asarray(tested.any(axis=0)))
        if not self.is_shared:
            return set(table.index)
        is_scorable = np.ones(len(table), dtype=bool)
        for counts in table.to_numpy().T:
            hidden = np.array(shown_partition(counts)) == HIDDEN
            has_room = counts[hidden].sum() - (hidden.sum() - 2) >= 3 * SMALLEST_COUNT
            is_scorable &= ~hidden | ((counts >= 2 * SMALLEST_COUNT) & has_room)
        return set(
            table.index[is_scorable & (table.sum(axis=1) >= 2 * SMALLEST_COUNT * len(self._partitions))]
        )

    @property
    def hides_scores(self) -> bool:
        """Accuracy or a Brier score tells the prevalence, however rounded. A metric of ranks does not."""
        return self.hides_sizes and not self.study.task.primary.ignores_prevalence

    def is_cross_table(self, run: RunResult) -> bool:
        return run.name in self._cross_tables

    def is_coarse(self, *runs: RunResult) -> bool:
        return self.hides_sizes or any(map(self.is_cross_table, runs))

    def decimals(self, *runs: RunResult) -> int:
        """Too few to tell one patient's share of the cohort."""
        if any(map(self.is_cross_table, runs)):
            return 1
        if self.hides_sizes:
            return int(np.clip(np.log10(self._fewest_controls()), 1, _DECIMALS))
        # An error may be in a unit so large that three decimals would not show the margin.
        is_unbounded = self.study.task.primary.bounds == (0, np.inf)
        return max(_DECIMALS, is_unbounded * int(np.ceil(1 - np.log10(self.study.task.margin))))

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
        if self.hides_scores or self.is_cross_table(run):
            return values * np.nan
        return self.in_steps(values) if self.hides_sizes else values

    def in_steps(self, values: pd.Series) -> pd.Series:
        """With one case in a fold, the AUC moves in steps of one over the controls. These are no finer."""
        splits = self.study.splits
        # The scores of smaller sites are not shown.
        smallest = max(splits.is_tested.sum(axis=1).min(), 2 * SMALLEST_COUNT * (len(splits.names) > 1))
        step = next((step for step in _STEPS if step * (smallest - 1) >= 1), 1)
        return ((values / step).round() * step).round(_DECIMALS)

    @cached_property
    def _categories(self) -> NDArray[np.int64]:
        return self.study.task.categories(self.study.labels)

    @cached_property
    def _partitions(self) -> list[NDArray[np.int64]]:
        """The categories that scores count and, for survival, the censored and the rest, as in Table 1."""
        is_survival = self.study.task.name == "survival"
        return [self._categories, *[self.study.dataset.require_outcome().labels] * is_survival]

    @cached_property
    def _has_small_test_set(self) -> bool:
        """Whether a site, a held-out set or the rest has only a few patients of some class."""
        if not self.study.splits.names:
            return False
        counts = self._people(self.study.splits.test_sets, np.ones(len(self._categories), bool))
        return any(map(is_small, counts.to_numpy().ravel()))

    def _people(self, levels: NDArray[np.object_], among: NDArray[np.bool_]) -> pd.DataFrame:
        """How many different people have each level, with a column for each category of each partition."""
        groups = self.study.dataset.groups
        people = pd.Series(np.arange(len(levels)) if groups is None else groups)[among]
        tables = (people.groupby([levels[among], own[among]]).nunique() for own in self._partitions)
        return pd.concat([table.unstack(fill_value=0) for table in tables], axis=1)

    def _fewest_controls(self) -> int:
        """The mean over folds has as many steps as the folds that were run have patients, less the cases."""
        return max(min((len(run.pooled()[0]) for run in self.study.runs), default=0) - SMALLEST_COUNT, 1)

    @cached_property
    def _cross_tables(self) -> set[str]:
        """The runs that predict so few values that their scores give a cross-table with a small cell."""

        def has_small_cell(run: RunResult) -> bool:
            tables = []
            for result in run.first_seed.values():
                table = cross_table(result.predictions[:, -1].round(6), self._categories[result.patients])
                if table is None:
                    return False
                tables.append(table)
            # A cell of under 11 patients has, in some fold, no more than its share of them.
            is_uneven = len({table.shape for table in tables}) > 1
            is_thin = min(table.min() for table in tables) * len(self.study.splits) < SMALLEST_COUNT
            return max(map(len, tables)) > 1 and (is_uneven or is_thin)

        runs = [*self.study.runs, *self.study.earlier] if self.is_shared else []
        return {run.name for run in runs if has_small_cell(run)}
