"""The tests of `compare_held_out`, as a report may show them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.comparison.group_tests import patient_values
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small

__all__ = ["differing_features", "group_test_table", "shareable_tests", "verdicts"]


def shareable_tests(
    tests: pd.DataFrame, held_out: Cohort, groups: NDArray[np.integer], fdr: float
) -> pd.DataFrame:
    """The rounded tests, and whether each feature `differs` at the false discovery rate `fdr`.

    Given the cells that a report shows, a chi-square's figures could be solved for those that it hides. So
    they are blank where the table has a small cell. Where only a few patients differ from the rest at all,
    the verdict is hidden too.
    """
    table = tests.drop(columns="statistic").round({"effect_size": 2})
    table[["p", "q"]] = table[["p", "q"]].map(lambda value: float(f"{value:.2g}"))
    is_rare, has_small_cell = np.zeros((2, len(table)), dtype=bool)
    for position, feature in enumerate(held_out.features):
        values = patient_values(held_out, position)
        is_rare[position] = values.value_counts().iloc[1:].sum() < SMALLEST_COUNT
        if feature.kind != "quantity":
            has_small_cell[position] = any(map(is_small, values.groupby(groups[values.index]).value_counts()))
    is_blank = is_rare | has_small_cell
    table.loc[is_blank, ["effect_size", "p"]] = np.nan
    # A feature can take its q from the next one in order.
    table.loc[tests["q"].isin(tests["q"][is_blank]), "q"] = np.nan
    return table.assign(differs=verdicts(tests, fdr).mask(is_rare & tests["q"].notna(), HIDDEN))


def verdicts(tests: pd.DataFrame, fdr: float) -> pd.Series:
    """Whether each feature differs: "yes", "no", or "" if it was not tested."""
    return pd.Series(np.select([tests["q"] < fdr, tests["q"].notna()], ["yes", "no"], ""), tests.index)


def differing_features(shareable: pd.DataFrame) -> list[str]:
    return shareable.loc[shareable["differs"] == "yes", "feature"].tolist()


def group_test_table(shareable: pd.DataFrame) -> pd.DataFrame:
    """Format the table of `shareable_tests`, with the features that differ first."""
    rows = []
    for row in shareable.sort_values(["differs", "q"], ascending=[False, True]).itertuples():
        effect = HIDDEN if np.isnan(row.effect_size) else f"{row.effect} {row.effect_size:.2f}"
        figures = [effect, _probability(row.p), _probability(row.q)] if row.differs else [""] * 3
        rows.append((row.feature, row.differs, row.test, *figures))
    return pd.DataFrame(rows, columns=["Feature", "Differs", "Test", "Effect size", "p", "q"])


def _probability(value: float) -> str:
    return HIDDEN if np.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.2g}"
