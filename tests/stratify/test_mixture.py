import numpy as np
import pytest
from scipy.special import softmax

from cohortkg.stratify import mixture
from cohortkg.stratify.mixture import fit_mixture


@pytest.fixture
def mixed(planted, cohort_of, edges_of):
    columns, _ = planted(60)
    columns["fever"] = columns["test0"] == "yes"
    columns["grade"] = np.arange(60) % 3
    return edges_of(cohort_of(columns, events=["fever"]))


def test_the_posterior_is_bayes_rule_over_the_observed_edges_alone(mixed):
    fit = fit_mixture(mixed, 3, 0)
    (fever,) = np.flatnonzero(mixed.is_event)
    for patient, row in enumerate(mixed.links.toarray()):
        joint = np.log(fit.shares) + np.log(fit.probabilities[:, row > 0]).sum(axis=1)
        if not row[fever]:
            joint += np.log(1 - fit.probabilities[:, fever])
        assert fit.membership[patient] == pytest.approx(softmax(joint))


def test_the_fit_is_a_fixed_point_of_smoothed_counting(mixed, monkeypatch):
    monkeypatch.setattr(mixture, "TOLERANCE", 1e-13)
    fit = fit_mixture(mixed, 3, 0)
    table = mixed.links.toarray()
    for feature in np.unique(mixed.feature_of[~mixed.is_event]):
        own = table[:, mixed.feature_of == feature]
        counts = fit.membership.T @ own + own.shape[1] * own.sum(axis=0) / own.sum()
        expected = counts / counts.sum(axis=1, keepdims=True)
        assert fit.probabilities[:, mixed.feature_of == feature] == pytest.approx(expected, abs=1e-5)


def test_sparse_and_dense_arithmetic_agree(mixed, monkeypatch):
    dense = fit_mixture(mixed, 3, 0)
    monkeypatch.setattr("cohortkg.stratify.edges._DENSE_CELLS", 0)
    assert fit_mixture(mixed, 3, 0).objective == pytest.approx(dense.objective, abs=1e-2)


def test_it_recovers_the_true_probabilities_beyond_the_search_sample(planted, edges_of):
    edges = edges_of(planted(5_000)[0])
    positive = fit_mixture(edges, 3, 0).probabilities[:, edges.levels == "yes"]
    assert np.sort(positive, axis=0) == pytest.approx(np.tile([[0.06], [0.06], [0.92]], 12), abs=0.03)
