import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split

from cohortkg.cohort import Outcome
from cohortkg.comparison.statistics import holm, paired_test, verdict
from cohortkg.errors import InputError
from cohortkg.tasks import Folds
from cohortkg.tasks.metrics import auc, calibration_slope

seeds = st.integers(0, 1000)


def outcome_of(*counts):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    return Outcome("fate", tuple("abc"[: len(counts)]), labels)


@given(seeds, st.integers(2, 4))
def test_auc_is_scikit_learns_even_with_ties(seed, classes):
    rng = np.random.default_rng(seed)
    labels, scores = (
        np.r_[:classes, rng.integers(classes, size=30)],
        rng.integers(1, 4, (30 + classes, classes)),
    )
    scores = scores / scores.sum(axis=1, keepdims=True)
    expected = roc_auc_score(
        labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr", average="weighted"
    )
    assert auc(labels, scores) == pytest.approx(expected)


@pytest.mark.parametrize("boldness", [0.5, 1, 2])
def test_the_calibration_slope_undoes_overconfidence(boldness):
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 1.5, 20_000)
    claimed, labels = expit(boldness * odds), (rng.random(len(odds)) < expit(odds)).astype(int)
    assert calibration_slope(labels, np.c_[1 - claimed, claimed]) == pytest.approx(1 / boldness, rel=0.05)


@given(seeds)
def test_without_overlap_the_tests_are_scipys(seed):
    differences = np.random.default_rng(seed).normal(0.003, 0.01, 10)
    ours, theirs = paired_test(differences, 0), stats.ttest_1samp(differences, 0)
    assert (ours.p_plain, ours.p_corrected) == pytest.approx((theirs.pvalue, theirs.pvalue))
    assert (ours.ci_low, ours.ci_high) == pytest.approx(tuple(theirs.confidence_interval()))
    one_sided = [
        stats.ttest_1samp(differences, m, alternative=a).pvalue
        for m, a in [(-0.01, "greater"), (0.01, "less")]
    ]
    assert ours.p_equivalent == pytest.approx(max(one_sided))


def test_the_correction_for_ten_folds_divides_t_by_one_and_a_half():
    differences = np.random.default_rng(0).normal(0.01, 0.01, 10)
    t = stats.ttest_1samp(differences, 0).statistic
    assert paired_test(differences, 1 / 8).p_corrected == pytest.approx(2 * stats.t.sf(t / 1.5, 9))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_stepwise_procedure_does(p_values, level):
    rejected = set()
    for step, index in enumerate(np.argsort(p_values)):
        if p_values[index] * (len(p_values) - step) >= level:
            break
        rejected.add(index)
    assert set(np.flatnonzero(holm(p_values) < level)) == rejected


@pytest.mark.parametrize(
    ("mean", "spread", "expected"),
    [
        (0.05, 0.01, "better"),
        (-0.05, 0.01, "worse"),
        (0, 0.002, "equivalent"),
        (0, 0, "equivalent"),
        (0, 0.05, "inconclusive"),
    ],
)
def test_verdicts(mean, spread, expected):
    test = paired_test(mean + spread * np.array([1, -1] * 5), 1 / 8)
    assert verdict(test.difference, test.p_corrected, test.p_equivalent) == expected


def test_one_fold_decides_nothing():
    test = paired_test([0.3], 1 / 8)
    assert verdict(test.difference, test.p_corrected, test.p_equivalent) == "inconclusive"


@given(st.integers(2, 10), st.lists(st.integers(10, 40), min_size=2, max_size=3))
def test_folds_partition_the_patients_and_hold_every_class(n, counts):
    outcome = outcome_of(*counts)
    splits = Folds(n=n).split(outcome)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(sum(counts)))
    for split in splits:
        assert sorted(np.r_[split.train, split.validation, split.test]) == list(range(sum(counts)))
        assert len(set(outcome.labels[split.test])) == len(set(outcome.labels[split.train])) == len(counts)


def test_the_folds_are_those_of_the_published_protocol():
    outcome = outcome_of(443, 432, 125)
    table = pd.DataFrame({"label": outcome.labels}).sample(frac=1, random_state=42)
    published = StratifiedKFold(10, shuffle=True, random_state=77).split(table, table["label"])
    for split, (rest, test) in zip(Folds(stratify_validation=False).split(outcome), published, strict=True):
        assert set(split.test) == set(table.index[test])
        assert set(split.validation) == set(
            table.index[train_test_split(rest, test_size=1 / 9, random_state=77)[1]]
        )


@pytest.mark.parametrize(("counts", "message"), [((50, 6), "class 'b'.*folds.n=6"), ((50,), "one class")])
def test_a_class_too_small_for_the_folds_is_named(counts, message):
    with pytest.raises(InputError, match=message):
        Folds().split(outcome_of(*counts))


def test_predictions_that_never_vary_have_no_calibration_slope():
    assert np.isnan(calibration_slope(np.arange(20) % 2, np.full((20, 2), [0.3, 0.7])))
