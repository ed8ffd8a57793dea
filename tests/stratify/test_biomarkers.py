import numpy as np
import pytest
from scipy import stats

from cohortkg.comparison.group_tests import compare_held_out


def test_statistics_agree_with_their_definitions(cohort_of):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    value = np.round(rng.normal(labels / 2), 1)
    value[:9] = np.nan
    smoker = rng.random(90) < 0.3 + 0.15 * labels
    columns = {"a": value, "b": smoker, "c": rng.normal(size=90), "d": np.ones(90)}
    table = compare_held_out(cohort_of(columns, events=["b"]), labels, 0).set_index("feature")

    ranks, groups = stats.rankdata(value[9:]), labels[9:]
    explained = np.array([ranks[groups == g].mean() for g in groups]).var() / ranks.var()
    assert table.loc["a", "effect_size"] == pytest.approx(explained)
    assert table.loc["a", "p"] == pytest.approx(stats.chi2.sf(80 * explained, 2))
    counts = stats.contingency.crosstab(labels, smoker).count
    assert table.loc["b", "effect_size"] == pytest.approx(stats.contingency.association(counts))
    assert table.loc["d", "test"] == "not tested"
    tested = table.dropna().sort_values("p")
    stepped = np.minimum.accumulate((tested["p"].to_numpy() * 3 / [1, 2, 3])[::-1])[::-1]
    assert tested["q"].tolist() == pytest.approx(stepped)


def test_a_rare_level_in_a_small_cluster_is_not_a_discovery(cohort_of):
    labels = np.array([1] * 3 + [0] * 97)
    (row,) = compare_held_out(cohort_of({"rare": ["yes"] + ["no"] * 99}), labels, 0).itertuples()
    assert stats.chi2.sf(row.statistic, 1) < 1e-6
    assert row.p == pytest.approx(stats.fisher_exact([[1, 2], [0, 97]]).pvalue, abs=0.006)
