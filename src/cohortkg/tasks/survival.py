"""Predict the time to an event, from follow-up that may end before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.tasks import survival_metrics as metrics
from cohortkg.tasks.regression import regressor, require_regressor
from cohortkg.tasks.survival_metrics import Floats, RiskSets, is_case
from cohortkg.tasks.task import SMALLEST_CLASS, BoosterLoss, Labels, Metric, Predictions, Scores, Task

__all__ = ["Survival"]

_LARGEST_SCORE, _LEAST_RISK = 30, 1e-12
_SLOPE_STEP = 1e-3
_EVENT_WEIGHT = 0.5


@dataclass(frozen=True, kw_only=True)
class Survival(Task):
    """Cox's proportional hazards. Labels are as in `survival_metrics`; the prediction is a risk.

    The raw score is the log of the cumulative hazard at the horizon. The partial likelihood leaves its
    intercept free, so the objective adds `d / 2 * log(H)^2`, where `H` is Breslow's baseline hazard at the
    horizon and `d` the events until then. That term is zero at the optimum and moves no other coefficient.
    So every model gives Breslow's absolute risks, and has no baseline hazard to store.

    Attributes:
        horizon: The time by which the risk is predicted, in the unit of the dataset's follow-up.
    """

    name = "survival"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "c_index": Metric("Harrell's C", metrics.harrell_c, ignores_prevalence=True),
        "uno_c": Metric("Uno's C", metrics.uno_c, ignores_prevalence=True),
        "auc": Metric("time-dependent AUC", metrics.time_dependent_auc, ignores_prevalence=True),
        "brier": Metric("Brier score", metrics.brier, greater_is_better=False),
    }

    horizon: float
    metric: str = "c_index"

    @property
    def outputs(self) -> int:
        return 1

    @property
    def columns(self) -> tuple[str, ...]:
        return ("risk",)

    def labels(self, dataset: Dataset) -> Labels:
        assert dataset.follow_up is not None
        return np.c_[dataset.follow_up.times / self.horizon, dataset.require_outcome().labels]

    def initial_scores(self, labels: Labels) -> Scores:
        return np.log([_baseline_hazard(labels, np.ones(len(labels)))[1]])

    def objective(self, labels: Labels, scores: Scores) -> tuple[float, Scores]:
        loss, gradient, _ = _cox(labels, scores[:, 0], fixes_intercept=True)
        return loss, gradient[:, None].astype(scores.dtype)

    def link(self, scores: Scores) -> Predictions:
        return -np.expm1(-np.exp(np.minimum(scores.astype(float), _LARGEST_SCORE)))

    def loss(self, labels: Labels, predictions: Predictions) -> float:
        return _cox(labels, _scores(predictions))[0] / len(labels)

    def calibration(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        """The coefficient of the raw score in a Cox model of these patients."""
        from scipy.optimize import minimize_scalar

        scores = _scores(predictions) - _scores(predictions).mean()
        if np.ptp(scores) < 1e-7 or not labels[:, 1].any():
            return np.nan, np.nan
        # Within these bounds no score is clipped, so the loss is convex.
        largest = _LARGEST_SCORE / np.abs(scores).max()
        slope = minimize_scalar(lambda b: _cox(labels, b * scores)[0], bounds=(-largest, largest)).x
        before, after = (_cox(labels, (slope + step) * scores)[1] @ scores for step in (0, _SLOPE_STEP))
        return float(slope), float(max((after - before) / _SLOPE_STEP, 1e-300) ** -0.5)

    def calibration_intercept(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        """The log of the factor by which these patients' hazard until the horizon exceeds the predicted."""
        if not (cases := is_case(labels).sum()):
            return np.nan, np.nan
        return float(np.log(_baseline_hazard(labels, np.exp(_scores(predictions)))[1])), float(cases**-0.5)

    def strata(self, labels: Labels) -> NDArray[np.int64]:
        return labels[:, 1].astype(np.int64)

    def categories(self, labels: Labels) -> NDArray[np.int64]:
        return is_case(labels).astype(np.int64)

    def events(self, labels: Labels) -> int:
        return int(labels[:, 1].sum())

    def refuse_small(self, labels: Labels, folds: int, patients: Sequence[str]) -> None:
        needed, cases = max(folds, SMALLEST_CLASS), int(is_case(labels).sum())
        if cases < needed:
            raise InputError(
                f"The cohort is too small for {folds} folds: {cases} of its {len(labels):,} patients have "
                f"the event by the horizon, and {needed} are needed. Add patients, use fewer folds, or give "
                "a later horizon."
            )

    def readable(self, labels: Labels) -> Mapping[str, Sequence[Any]]:
        times = (labels[:, 0] * self.horizon).round(7)
        return {"outcome": labels[:, 1].astype(int).tolist(), "follow_up": times.tolist()}

    def booster_loss(self, labels: Labels) -> BoosterLoss:
        start = {"base_score": float(self.initial_scores(labels)[0])}
        return BoosterLoss(start, labels[:, 1], partial(_derivatives, labels))

    def estimator(self, kind: Literal["forest", "mlp"], **parameters: Any) -> Any:
        return regressor(kind, **parameters, **({"loss": "poisson"} if kind == "mlp" else {}))

    def adapt(self, estimator: Any) -> Any:
        from sklearn.utils.validation import has_fit_parameter

        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        if not has_fit_parameter(require_regressor(last, self), "sample_weight"):
            raise InputError(
                f"{type(last).__name__} takes no sample_weight, by which task=survival allows for censoring. "
                "Give a regressor that does, such as HistGradientBoostingRegressor(loss='poisson')."
            )
        return estimator

    def fit(self, estimator: Any, rows: Any, labels: Labels) -> Any:
        """A regression of the rate of events, under the baseline hazard of all the training patients."""
        targets, weights = _regression_form(labels, np.ones(len(labels)))
        step = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
        return estimator.fit(rows, targets, **{f"{step}sample_weight": weights})

    def partial_fit(self, estimator: Any, rows: Any, labels: Labels) -> None:
        """The baseline hazard follows the predictions from epoch to epoch, as in Cox's model."""
        hazards = _hazards(estimator.predict(rows)) if hasattr(estimator, "n_iter_") else np.ones(len(labels))
        targets, weights = _regression_form(labels, hazards)
        estimator.partial_fit(rows, targets, sample_weight=weights)

    def predict_with(self, estimator: Any, rows: Any) -> Predictions:
        return self.link(np.log(_hazards(estimator.predict(rows)))[:, None])


def _scores(risks: Predictions) -> Floats:
    """The inverse of `Survival.link`."""
    return np.log(-np.log1p(-risks[:, 0].astype(float).clip(_LEAST_RISK, 1 - _LEAST_RISK)))


def _cox(labels: Labels, scores: Scores, *, fixes_intercept: bool = False) -> tuple[float, Floats, Floats]:
    """The negative log partial likelihood with Breslow's ties, its gradient, and the expected events.

    A constant is added so that equal scores lose one per event, as stopping rules compare losses by ratio.
    """
    scores, sets = scores.astype(float).clip(-_LARGEST_SCORE, _LARGEST_SCORE), RiskSets(labels)
    hazards = np.exp(scores)
    totals = sets.total(hazards)
    jumps = sets.events / totals
    expected = hazards * np.cumsum(jumps)[sets.place]
    loss = sets.events @ (np.log(totals / sets.at_risk) + 1) - labels[:, 1] @ scores
    gradient, early = expected - labels[:, 1], sets.times <= 1
    if fixes_intercept and (cases := sets.events @ early):
        baseline = jumps @ early
        loss += cases / 2 * np.log(baseline) ** 2
        gradient -= (
            cases * np.log(baseline) / baseline * hazards * np.cumsum(early * jumps / totals)[sets.place]
        )
    return float(loss), gradient, expected


def _derivatives(labels: Labels, scores: Scores, _: object) -> tuple[Floats, Floats]:
    """The expected events bound the Hessian's diagonal from above."""
    _, gradient, expected = _cox(labels, scores.ravel(), fixes_intercept=True)
    return gradient, np.maximum(expected, 1e-6)


def _baseline_hazard(labels: Labels, hazards: Floats) -> tuple[Floats, float]:
    """Breslow's cumulative hazard at each patient's time, and at the horizon; half an event if none came."""
    sets = RiskSets(labels)
    jumps = sets.events / sets.total(hazards)
    return np.cumsum(jumps)[sets.place], float(jumps[sets.times <= 1].sum() or 0.5 / hazards.sum())


def _regression_form(labels: Labels, hazards: Floats) -> tuple[Floats, Floats]:
    """Targets and weights whose weighted mean, in any set of patients, gives its events over its exposure.

    Given the baseline hazard, that rate is Cox's estimate. With the exposure alone as its weight, an early
    event would be a huge target that a forest, which draws patients by weight, would hardly ever draw. So an
    event adds `c` to the weight. The mean is then `rate / (1 + c * rate)`, which `_hazards` inverts.
    """
    own, at_horizon = _baseline_hazard(labels, hazards)
    weights = np.maximum(own / at_horizon + _EVENT_WEIGHT * labels[:, 1], 1e-9)
    return labels[:, 1] / weights, weights


def _hazards(means: Floats) -> Floats:
    means = means.astype(float)
    return np.maximum(means, _LEAST_RISK) / np.maximum(1 - _EVENT_WEIGHT * means, 0.1)
