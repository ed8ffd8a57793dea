"""Test whether features that played no part in forming some groups of patients differ between them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.cohort import Cohort

__all__ = ["compare_held_out", "patient_values"]

# Cochran's rule: below this expected count, the chi-square distribution is a poor guide.
MIN_EXPECTED = 5
PERMUTATIONS = 9_999
_TABLES_AT_ONCE = 101

_NOT_TESTED = ("not tested", np.nan, "", np.nan, np.nan)


def patient_values(cohort: Cohort, position: int) -> pd.Series:
    """One feature by patient position, for a cohort without repeats. Everyone has an event, or has not."""
    rows = cohort.observations[cohort.observations["feature"] == position].set_index("patient")
    kind = cohort.features[position].kind
    if kind == "event":
        return pd.Series(np.where(np.isin(np.arange(len(cohort)), rows.index), "yes", "no"))
    return rows["value"] if kind == "quantity" else rows["category"].astype("str")


def compare_held_out(held_out: Cohort, labels: NDArray[np.intp], seed: int) -> pd.DataFrame:
    """Test each feature on the patients in whom it was measured.

    A quantity gets the Kruskal-Wallis test and epsilon squared, H / (n - 1). Anything else gets
    Pearson's chi-square and Cramér's V, with a permutation p-value where expected counts are small.

    Returns:
        `feature`, `test`, `statistic`, `effect`, `effect_size`, `p`, and Benjamini and Hochberg's `q`.
        A feature that does not vary, or is measured in one cluster only, is "not tested".
    """
    rng = np.random.default_rng(seed)
    rows = []
    for position, feature in enumerate(held_out.features):
        values = patient_values(held_out, position)
        groups = labels[values.index]
        if values.nunique() < 2 or len(np.unique(groups)) < 2:
            rows.append((feature.name, *_NOT_TESTED))
        elif feature.kind == "quantity":
            h, p = stats.kruskal(*(own for _, own in values.groupby(groups)))
            rows.append((feature.name, "Kruskal-Wallis", h, "epsilon squared", h / (len(values) - 1), p))
        else:
            rows.append((feature.name, *_chi_square(pd.crosstab(groups, values.to_numpy()).to_numpy(), rng)))
    table = pd.DataFrame(rows, columns=["feature", "test", "statistic", "effect", "effect_size", "p"])
    table["q"] = np.nan
    tested = table["p"].notna()
    if tested.any():
        table.loc[tested, "q"] = stats.false_discovery_control(table.loc[tested, "p"])
    return table


def _chi_square(counts: NDArray[np.int64], rng: np.random.Generator) -> tuple[str, float, str, float, float]:
    statistic, p, _, expected = stats.chi2_contingency(counts, correction=False)
    test = "chi-square"
    if expected.min() < MIN_EXPECTED:
        tables = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=rng)
        as_extreme = sum(
            (
                ((tables.rvs(_TABLES_AT_ONCE) - expected) ** 2 / expected).sum(axis=(1, 2))
                >= statistic - 1e-9
            ).sum()
            for _ in range(PERMUTATIONS // _TABLES_AT_ONCE)
        )
        test, p = "chi-square, permuted", (as_extreme + 1) / (PERMUTATIONS + 1)
    return test, statistic, "Cramér's V", np.sqrt(statistic / counts.sum() / (min(counts.shape) - 1)), p
