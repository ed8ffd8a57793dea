import numpy as np
import pytest
from scipy import stats

from cohortkg.comparison.bootstrap import Bootstrap
from cohortkg.comparison.statistics import compare
from cohortkg.tasks import Classification, Metric, Regression


def quick_auc(labels, risks):
    """For risks without ties."""
    ordered = labels[risks[:, 1].argsort()]
    return (ordered @ np.cumsum(1 - ordered)) / (labels.sum() * (len(labels) - labels.sum()))


class QuickClassification(Classification):
    metrics = {"auc": Metric("AUC", quick_auc)}  # noqa: RUF012


TASK = QuickClassification(outcome="died", classes=("no", "yes"))


def coverage(copies, is_grouped, trials):
    """How often the intervals hold one marker's true AUC and two equal markers' difference, which is zero."""
    hits, differences, truth = [], [], stats.norm.cdf(2**-0.5)
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        labels = (rng.random(120) < 0.3).astype(int)
        person = np.repeat(np.arange(120), copies)
        markers = (labels + rng.normal(size=(2, 120)))[:, person]
        first, second = (np.c_[-marker, marker] for marker in markers)
        bootstrap, labels = Bootstrap(TASK, labels[person], person if is_grouped else None), labels[person]
        scores = [TASK.score(labels, own) for own in (first, second)]
        replicates = [bootstrap.replicates(own) for own in (first, second)]
        low, high = bootstrap.estimate(scores[0], replicates[0]).interval()
        differences.append(bootstrap.estimate(scores[0] - scores[1], replicates[0] - replicates[1]))
        hits.append((low < truth < high, np.prod(differences[-1].interval()) < 0))
    for test in compare(differences, 0.01):
        assert (test.verdict in ("better", "worse")) == (not test.ci_low <= 0 <= test.ci_high)
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_cover_the_truth_95_times_in_100(copies):
    assert coverage(copies, copies > 1, 100) == pytest.approx([0.95, 0.95], abs=0.045)


def test_they_would_not_if_a_persons_rows_were_drawn_apart():
    assert coverage(4, False, 30).max() < 0.85


def test_a_large_test_set_gets_the_error_of_its_whole_size():
    errors = np.random.default_rng(0).exponential(size=20_000)
    bootstrap = Bootstrap(Regression(outcome="stay", metric="mae"), errors, None)
    found = bootstrap.estimate(errors.mean(), bootstrap.replicates(np.zeros((20_000, 1))))
    assert found.error == pytest.approx(stats.sem(errors), rel=0.15)
