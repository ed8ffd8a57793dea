from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import check_grad, minimize
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from cohortkg import from_frame
from cohortkg.errors import InputError
from cohortkg.tasks import Survival, prepare_outcome
from cohortkg.tasks import survival_metrics as metrics

TASK = Survival(outcome="died", horizon=1)


def sample(seed, patients=300, decimals=12):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(patients, 2))
    event, end = rng.exponential(1.5 * np.exp(-rows @ [0.8, -0.3])), rng.uniform(0.1, 4, patients)
    return rows, np.c_[np.minimum(event, end).round(decimals), event <= end]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 9)), min_size=1, max_size=40))
def test_harrells_c_counts_the_pairs_with_every_kind_of_tie(patients):
    won = [
        (risk > other_risk) + (risk == other_risk) / 2
        for time, event, risk in patients
        for other_time, other_event, other_risk in patients
        if event and (other_time > time or (other_time == time and not other_event))
    ]
    table = np.array(patients, dtype=float)
    expected = np.mean(won) if won else np.nan
    assert metrics.harrell_c(table[:, :2], table[:, 2:]) == pytest.approx(expected, nan_ok=True)


def test_the_metrics_are_those_of_torchsurv():
    pytest.importorskip("torchsurv")
    import torch
    from torchsurv.metrics.auc import Auc
    from torchsurv.metrics.brier_score import BrierScore
    from torchsurv.metrics.cindex import ConcordanceIndex
    from torchsurv.stats.ipcw import get_ipcw

    rows, labels = sample(0, 150)
    risks = TASK.link(0.7 * rows[:, :1] - 0.4)
    time, event, risk = (
        torch.tensor(labels[:, 0]).float(),
        torch.tensor(labels[:, 1] > 0),
        torch.tensor(risks).float(),
    )
    horizon, weight = torch.ones(1), get_ipcw(event, time)
    at_horizon = {"new_time": horizon, "weight": weight, "weight_new_time": get_ipcw(event, time, horizon)}
    expected = {
        "c_index": ConcordanceIndex()(risk[:, 0], event, time),
        "uno_c": ConcordanceIndex()(risk[:, 0], event, time, weight=weight, tmax=horizon[0]),
        "auc": Auc()(risk[:, 0], event, time, **at_horizon),
        "brier": BrierScore()(1 - risk, event, time, **at_horizon),
    }
    assert TASK.scores(labels, risks) == pytest.approx({k: float(v) for k, v in expected.items()}, abs=1e-5)


def test_kaplan_meier_is_that_of_statsmodels():
    labels = sample(1, decimals=1)[1]
    fit = SurvfuncRight(*labels.T)
    survival, error = metrics.kaplan_meier(labels, fit.surv_times[:-1])
    assert survival == pytest.approx(fit.surv_prob[:-1])
    assert error == pytest.approx(fit.surv_prob_se[:-1])


def test_the_objective_gives_the_coefficients_of_cox_and_the_risks_of_breslow():
    rows, labels = sample(2, decimals=1)
    design = np.c_[rows, np.ones(len(rows))]

    def objective(weights):
        loss, gradient = TASK.objective(labels, design @ weights[:, None])
        return loss, design.T @ gradient[:, 0]

    assert check_grad(lambda w: objective(w)[0], lambda w: objective(w)[1], np.ones(3)) < 1e-3
    found = minimize(objective, np.zeros(3), jac=True).x
    cox = PHReg(labels[:, 0], rows, labels[:, 1], ties="breslow").fit()
    assert found[:2] == pytest.approx(cox.params, abs=1e-4)
    hazards = np.exp(rows @ cox.params)
    baseline = sum(1 / hazards[labels[:, 0] >= time].sum() for time, event in labels if event and time <= 1)
    risks = TASK.link(design @ found[:, None])
    assert risks[:, 0] == pytest.approx(1 - np.exp(-baseline * hazards), abs=1e-4)

    bold = 2 * design @ found[:, None]
    line = PHReg(labels[:, 0], bold / 4, labels[:, 1]).fit()
    assert TASK.calibration(labels, TASK.link(bold / 4)) == pytest.approx((2, line.bse[0]), rel=0.01)
    assert TASK.calibration(labels, TASK.link(bold - 8))[0] == pytest.approx(0.5, rel=0.01)
    assert TASK.calibration_intercept(labels, TASK.link(bold / 2 - 0.5))[0] == pytest.approx(0.5, abs=1e-3)


FRAME = pd.DataFrame(
    {
        "id": list("abcdef"),
        "age": range(60, 66),
        "months": [3, 3, 12, 12, 20, None],
        "died": [1, 0, 1, 0, 1, 1],
    }
)


def test_a_horizon_leaves_out_and_counts_those_censored_before_it():
    dataset, hours = prepare_outcome(
        from_frame(FRAME, outcome="died", follow_up="months"), "classification", "1y"
    )
    assert hours == 8766
    assert dict(zip(dataset.cohort.patients, dataset.outcome.labels, strict=True)) == {
        "a": 1,
        "c": 1,
        "d": 0,
        "e": 0,
    }
    assert [(step.reason, step.patients) for step in dataset.exclusions] == [
        ("end of follow-up not recorded", 1),
        ("censored before 1 year", 1),
    ]


def test_a_horizon_is_refused_once_leaving_out_the_censored_overstates_the_risk():
    rows, labels = sample(0, 1000, decimals=2)
    frame = pd.DataFrame({"x": rows[:, 0], "t": labels[:, 0], "died": labels[:, 1].astype(int)})
    dataset, curve = from_frame(frame, outcome="died", follow_up="t"), SurvfuncRight(*labels.T)
    risk = {time: 1 - curve.surv_prob[curve.surv_times <= time][-1] for time in (0.4, 2)}

    early, _ = prepare_outcome(dataset, "classification", 0.4)
    assert early.exclusions[-1].patients > 30
    assert early.outcome.labels.mean() == pytest.approx(risk[0.4], rel=0.05)
    with pytest.raises(InputError, match=f"Kaplan-Meier estimate is {risk[2]:.1%}. Give task=survival"):
        prepare_outcome(dataset, "classification", 2)


def test_follow_up_counts_from_the_landmark():
    dataset = from_frame(FRAME, outcome="died", follow_up="months", landmark="6mo", baseline=["age"])
    assert (dataset.follow_up.times / 730.5).tolist() == [6, 6, 14]


@pytest.mark.parametrize(
    ("columns", "follow_up", "settings", "message"),
    [
        ({}, None, {}, "needs the time until the event"),
        ({"died": [0, 1, 2, 0, 1, 2]}, "months", {}, "Which of .* is the event"),
        ({"months": [-1, 2, 3, 4, 5, 6]}, "months", {}, "negative for a"),
        ({"t": range(1, 7)}, "t", {"horizon": "2y"}, "has a unit"),
        ({}, "months", {"horizon": 6}, "would be in hours"),
        ({}, "months", {"horizon": "2y"}, "no later than the longest"),
    ],
)
def test_an_unclear_question_is_refused(columns, follow_up, settings, message):
    with pytest.raises(InputError, match=message):
        prepare_outcome(
            from_frame(FRAME.assign(**columns), outcome="died", follow_up=follow_up), "survival", **settings
        )


@pytest.mark.parametrize("name", ["death", "survival", "relapse-free"])
def test_the_two_classes_of_a_cohort_definition_need_no_further_setting(name):
    dataset = from_frame(FRAME, outcome="died", follow_up="months")
    outcome = replace(dataset.outcome, name=name, classes=("no event", "event"))
    prepared, hours = prepare_outcome(replace(dataset, outcome=outcome), "survival")
    assert (prepared.outcome.labels.tolist(), hours) == ([1, 0, 1, 0, 1], 8766)
