import numpy as np
import pytest

from cohortkg.stratify.methods import cluster
from cohortkg.stratify.stability import assess_stability, best_jaccard, choose_k


def assess(edges, method, k):
    labels = cluster(edges, method, k, 0).labels
    return assess_stability(edges, method, k, labels, seed=0, seeds=3, resamples=8)


@pytest.mark.parametrize("method", ["mixture", "spectral"])
def test_k_is_found_without_a_label_and_is_stable(planted, edges_of, method):
    edges = edges_of(planted()[0])
    assert choose_k(edges, method, 6, 0)[0] == 3
    assert assess(edges, method, 3).verdict == "stable"


def test_too_many_clusters_are_not_called_stable(planted, edges_of):
    assert assess(edges_of(planted()[0]), "spectral", 6).verdict != "stable"


@pytest.mark.parametrize("method", ["mixture", "spectral"])
@pytest.mark.parametrize(("features", "k"), [(2, 2), (2, 4), (3, 8), (6, 2), (25, 4)])
def test_independent_features_are_unstable(edges_of, method, features, k):
    rng = np.random.default_rng(features)
    edges = edges_of({f"x{i}": rng.choice(["no", "yes"], 200) for i in range(features)})
    assert assess(edges, method, k).verdict == "unstable"


def test_a_split_that_recurs_but_predicts_nothing_is_caught_by_the_gain(edges_of):
    rng = np.random.default_rng(0)
    found = assess(edges_of({name: rng.choice(["no", "yes"], 200) for name in "ab"}), "spectral", 4)
    assert found.jaccard.min() == 1
    assert not found.predictive


def test_the_summaries_of_one_measurement_do_not_vouch_for_each_other(edges_of):
    series = np.random.default_rng(0).normal(size=(200, 5))
    summaries = {"mean": np.mean, "median": np.median, "sum": np.sum, "highest": np.max, "lowest": np.min}
    columns = {f"sodium.{name}": summary(series, axis=1) for name, summary in summaries.items()}
    assert assess(edges_of(columns | {"age": np.arange(200.0)}), "mixture", 3).verdict == "unstable"


def test_jaccard_by_hand():
    found = best_jaccard(np.array([0, 0, 0, 1, 1]), np.array([1, 1, 0, 0, 0]), 3)
    np.testing.assert_allclose(found, [2 / 3, 2 / 3, np.nan])
