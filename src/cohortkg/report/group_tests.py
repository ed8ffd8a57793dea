"""The tests of `compare_held_out`, as a report may show them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from cohortkg.cohort import Cohort
from cohortkg.comparison.group_tests import patient_values
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT

__all__ = ["group_test_table", "shareable_tests"]


def shareable_tests(tests: pd.DataFrame, held_out: Cohort) -> pd.DataFrame:
    """Rounded, and blank where they rest on a few patients, whose number they could be solved for."""
    table = tests.drop(columns="statistic").round({"effect_size": 2})
    table[["p", "q"]] = table[["p", "q"]].map(lambda value: float(f"{value:.2g}"))
    for position in range(len(table)):
        counts = patient_values(held_out, position).value_counts()
        if counts.iloc[1:].sum() < SMALLEST_COUNT:
            table.loc[position, ["effect_size", "p", "q"]] = np.nan
    return table


def group_test_table(shareable: pd.DataFrame, discoveries: Collection[str]) -> pd.DataFrame:
    """Format the table of `shareable_tests`, with the features in `discoveries` marked as differing."""
    rows = []
    for row in shareable.sort_values("q", kind="stable").itertuples():
        figures = [HIDDEN] * 3
        if not np.isnan(row.q):
            chances = (f"{value:.2g}" if value > 1e-300 else "< 1e-300" for value in (row.p, row.q))
            figures = [f"{row.effect} {row.effect_size:.2f}", *chances]
        differs = "yes" if row.feature in discoveries else "no"
        rows.append((row.feature, row.test, *([*figures, differs] if row.effect else [""] * 4)))
    return pd.DataFrame(rows, columns=["Feature", "Test", "Effect size", "p", "q", "Differs"])
