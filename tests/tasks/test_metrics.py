import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit, logit
from sklearn import metrics

from cohortkg import from_frame
from cohortkg.errors import InputError
from cohortkg.tasks import Classification, prepare_outcome
from cohortkg.tasks.metrics import calibration_intercept, calibration_slope


def task_with(classes):
    return Classification(outcome="end", classes=tuple("abcd"[:classes]))


@given(st.integers(0, 1000), st.integers(2, 4))
def test_scores_are_scikit_learns_even_with_ties(seed, classes):
    rng = np.random.default_rng(seed)
    labels = np.r_[:classes, rng.integers(classes, size=30)]
    weights = rng.integers(1, 4, (30 + classes, classes))
    given = weights / weights.sum(axis=1, keepdims=True)
    ranked, predicted = given[:, 1] if classes == 2 else given, given.argmax(axis=1)
    expected = {
        "auc": metrics.roc_auc_score(labels, ranked, multi_class="ovr", average="weighted"),
        "auprc": metrics.average_precision_score(labels, ranked, average="weighted"),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        "brier": metrics.brier_score_loss(labels, given),
        "log_loss": metrics.log_loss(labels, given),
    }
    scores = task_with(classes).scores(labels, given)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_the_log_loss_with_its_gradient(classes):
    task, rng = task_with(classes), np.random.default_rng(0)
    labels, scores = rng.integers(classes, size=9), rng.normal(size=(9, task.outputs))
    loss, gradient = task.objective(labels, scores)
    assert loss == pytest.approx(9 * task.loss(labels, task.link(scores)))
    numeric = approx_fprime(scores.ravel(), lambda flat: task.objective(labels, flat.reshape(9, -1))[0])
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-5)


@pytest.mark.parametrize("boldness", [0.5, 2])
def test_the_calibration_slope_and_its_error_are_those_of_statsmodels(boldness):
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 1.5, 5000)
    claimed, labels = expit(boldness * odds), (rng.random(len(odds)) < expit(odds)).astype(int)
    theirs = sm.Logit(labels, sm.add_constant(boldness * odds)).fit(disp=False)
    ours = calibration_slope(labels, np.c_[1 - claimed, claimed])
    assert ours == pytest.approx((theirs.params[1], theirs.bse[1]), rel=1e-4)
    assert ours[0] == pytest.approx(1 / boldness, rel=0.1)


@pytest.mark.parametrize(
    ("given", "stated", "classes"),
    [
        ("ICU ward ward", [], ("ward", "ICU")),
        ("ICU ward ward", ["ward"], ("ICU", "ward")),
        ("died died survived", [], ("survived", "died")),
        ("0 1 1", [], ("0", "1")),
        ("care died home", [], ("care", "died", "home")),
        ("care died home", ["care", "died"], ("home", "care or died")),
    ],
)
def test_the_second_of_two_classes_is_the_event(given, stated, classes):
    frame = pd.DataFrame({"id": list("abc"), "age": [50.5, 60, 70], "end": given.split()})
    outcome = prepare_outcome(from_frame(frame, outcome="end"), "classification", event=stated)[0].outcome
    assert outcome.classes == classes
    assert all(own in classes[label] for own, label in zip(frame["end"], outcome.labels, strict=True))


def test_predictions_that_never_vary_have_no_calibration_slope():
    assert np.isnan(calibration_slope(np.arange(20) % 2, np.full((20, 2), [0.3, 0.7]))).all()


@pytest.mark.parametrize(
    ("metric", "margin", "message"), [("c_index", None, "Choose from: auc"), (None, 0, "positive")]
)
def test_a_metric_or_margin_that_cannot_be_used_is_refused(metric, margin, message):
    with pytest.raises(InputError, match=message):
        task_with(2).judged_by(metric, margin)


@pytest.mark.parametrize("patient", [0, 1])
def test_a_missing_prediction_gives_no_auc(patient):
    given = np.full((4, 2), 0.5)
    given[patient] = np.nan
    assert np.isnan(task_with(2).score(np.arange(4) % 2, given))


@pytest.mark.parametrize("risk", [0, 1e-4, 0.2, 0.9, 1])
def test_the_calibration_intercept_is_found_however_wrong_the_risks(risk):
    labels = (np.arange(100) < 20).astype(int)
    intercept = calibration_intercept(labels, np.full((100, 2), [1 - risk, risk]))[0]
    assert intercept == pytest.approx(logit(0.2) - logit(np.clip(risk, 1e-7, 1 - 1e-7)), abs=1e-6)
