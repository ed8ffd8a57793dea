from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from cohortkg.comparison.jackknife import Jackknife
from cohortkg.comparison.statistics import Estimate, compare, estimate
from cohortkg.tasks import Classification

seeds = st.integers(0, 1000)


def alone(differences, test_to_train=1 / 8, **options):
    return compare([estimate(differences, test_to_train, **options)], margin=0.01)[0]


@given(seeds)
def test_without_overlap_the_tests_are_scipys(seed):
    differences = np.random.default_rng(seed).normal(0.003, 0.01, 10)
    ours, theirs = alone(differences, 0), stats.ttest_1samp(differences, 0)
    assert (ours.p_plain, ours.p_corrected, ours.p_holm) == pytest.approx((theirs.pvalue,) * 3)
    assert (ours.ci_low, ours.ci_high) == pytest.approx(tuple(theirs.confidence_interval()))


def test_the_correction_for_ten_folds_divides_t_by_one_and_a_half():
    differences = np.random.default_rng(0).normal(0.01, 0.01, 10)
    t = stats.ttest_1samp(differences, 0).statistic
    assert alone(differences).p_corrected == pytest.approx(2 * stats.t.sf(t / 1.5, 9))


def test_every_verdict_can_be_read_off_its_interval():
    rng, seen = np.random.default_rng(0), set()
    for size in [1, 2, 6, 28] * 5:
        family = [
            estimate(rng.normal(rng.normal(0, s), s, 10), 1 / 8) for s in rng.choice([0.003, 0.03], size)
        ]
        for test in compare(family, margin=0.01):
            is_within = test.ci_low > -0.01 and test.ci_high < 0.01
            expected = "better" if test.ci_low > 0 else "worse" if test.ci_high < 0 else None
            assert test.verdict == (expected or ("equivalent" if is_within else "inconclusive"))
            assert (test.p_holm < 0.05, test.p_equivalent < 0.05) == (expected is not None, is_within)
            seen.add(test.verdict)
    assert len(seen) == 4


def test_a_lower_loss_is_the_better_one():
    assert compare([estimate([-0.05, -0.06] * 5, 1 / 8)], margin=0.01, sign=-1)[0].verdict == "better"


@pytest.mark.parametrize("differences", [[0.3], [0.02, 0.02], [0.0] * 10])
def test_no_certainty_comes_from_no_variance(differences):
    test = alone(differences)
    assert test.verdict == "inconclusive"
    assert np.isnan([test.p_holm, test.ci_low]).all()


def test_folds_that_agree_by_chance_are_judged_by_the_patients_own_variance():
    assert alone([0.02, 0.0201, 0.02]).verdict == "better"
    assert alone([0.02, 0.0201, 0.02], least_variance=0.02**2).verdict == "inconclusive"


def test_a_strong_gain_shows_in_three_folds_and_no_interval_is_impossible():
    assert alone([0.38, 0.44, 0.5], 0.56, least_variance=0.06**2).ci_low > 0.3
    assert alone([0.38, 0.44, 0.5], 0.56).ci_low < 0.2
    assert compare([estimate([0.4, -0.3], 1.1)], margin=0.01, largest=1)[0].ci_high == 1


@pytest.mark.parametrize("rows_per_person", [1, 4])
def test_the_jackknife_gives_the_variance_of_a_folds_score(rows_per_person):
    rng, task = np.random.default_rng(0), Classification(outcome="died", classes=("no", "yes"))
    groups = np.arange(600) // rows_per_person
    labels, tests = (groups % 5 == 0).astype(int), np.split(np.arange(600), 3)
    jackknife, scores, variances = Jackknife(task, labels, groups, tests), [], []
    for number in range(150):
        risk = expit(rng.normal(size=600)[groups] + labels)
        folds = [np.c_[1 - risk, risk][test] for test in tests]
        scores += [task.score(labels[test], fold) for test, fold in zip(tests, folds, strict=True)]
        if number < 15:
            variances.append(jackknife.fold_variance(jackknife.replicates(folds)))
    assert np.mean(variances) == pytest.approx(np.var(scores), rel=0.25)


@given(seeds)
def test_holms_adjustment_is_that_of_statsmodels(seed):
    means = np.random.default_rng(seed).normal(size=6).round(1)
    tests = compare([Estimate(mean, 0.4, 0.4, 9) for mean in means], margin=0.01)
    with mock.patch("gc.collect"):
        theirs = multipletests([test.p_corrected for test in tests], method="holm")[1]
    np.testing.assert_allclose([test.p_holm for test in tests], theirs)
