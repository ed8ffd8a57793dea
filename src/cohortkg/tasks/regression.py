"""Predict a number, such as a length of stay or a score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from cohortkg.cohort import Dataset, Outcome
from cohortkg.errors import InputError, some_of
from cohortkg.tasks.task import SMALLEST_CLASS, BoosterLoss, Labels, Metric, Predictions, Scores, Task

__all__ = ["Regression", "outcome_values", "regressor", "require_regressor"]


def r2(labels: Labels, predictions: Predictions) -> float:
    return float(1 - rmse(labels, predictions) ** 2 / labels.var()) if np.ptp(labels) else float("nan")


def mae(labels: Labels, predictions: Predictions) -> float:
    return float(np.abs(labels - predictions[:, 0]).mean())


def rmse(labels: Labels, predictions: Predictions) -> float:
    return float(np.sqrt(np.mean((labels - predictions[:, 0]) ** 2)))


@dataclass(frozen=True, kw_only=True)
class Regression(Task):
    """Least squares. Labels and predictions are in the outcome's own unit, and raw scores are standardised.

    Attributes:
        centre, scale: The mean and standard deviation of the training patients, set by `for_training`.
            Learning rates and penalties then suit an outcome in any unit.
    """

    name = "regression"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "r2": Metric("R²", r2, bounds=(-np.inf, 1), ignores_prevalence=True),
        "mae": Metric(
            "mean absolute error", mae, greater_is_better=False, bounds=(0, np.inf), ignores_prevalence=True
        ),
        "rmse": Metric(
            "root mean squared error",
            rmse,
            greater_is_better=False,
            bounds=(0, np.inf),
            ignores_prevalence=True,
        ),
    }

    metric: str = "r2"
    centre: float = 0.0
    scale: float = 1.0

    @property
    def outputs(self) -> int:
        return 1

    @property
    def columns(self) -> tuple[str, ...]:
        return ("value",)

    def labels(self, dataset: Dataset) -> Labels:
        return outcome_values(dataset.require_outcome())

    def for_training(self, labels: Labels) -> Self:
        return replace(self, centre=float(labels.mean()), scale=float(labels.std()) or 1.0)

    def initial_scores(self, labels: Labels) -> Scores:
        return self._standardised(labels).mean(keepdims=True)

    def objective(self, labels: Labels, scores: Scores) -> tuple[float, Scores]:
        errors = scores - self._standardised(labels)[:, None].astype(scores.dtype)
        return float(np.square(errors).sum(dtype=float) / 2), errors

    def link(self, scores: Scores) -> Predictions:
        return self.centre + self.scale * scores.astype(float)

    def loss(self, labels: Labels, predictions: Predictions) -> float:
        return (rmse(labels, predictions) / self.scale) ** 2 / 2

    def calibration(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        if len(labels) < 3 or np.ptp(predictions) <= 1e-7 * labels.std():
            return np.nan, np.nan
        line = scipy.stats.linregress(predictions[:, 0], labels)
        return float(line.slope), float(line.stderr)

    def calibration_intercept(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        """The mean of the observed less the predicted."""
        errors = labels - predictions[:, 0]
        return float(errors.mean()), float(scipy.stats.sem(errors))

    def strata(self, labels: Labels) -> NDArray[np.int64]:
        """Quarters of the outcome."""
        quarter = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
        return np.unique(quarter, return_inverse=True)[1]

    def categories(self, labels: Labels) -> NDArray[np.int64]:
        return np.zeros(len(labels), dtype=np.int64)

    def events(self, labels: Labels) -> int:
        """As many as a split at the median would give, or the patients without the commonest value."""
        return int(min(len(labels) // 2, len(labels) - np.unique(labels, return_counts=True)[1].max()))

    def refuse_small(self, labels: Labels, folds: int, patients: Sequence[str]) -> None:
        if len(np.unique(labels)) < 3:
            raise InputError(f"{self.outcome!r} has fewer than three values. Use task=classification.")
        if len(labels) < (needed := SMALLEST_CLASS * max(folds, SMALLEST_CLASS)):
            raise InputError(
                f"The cohort is too small for {folds} folds: it has {len(labels):,} patients, and needs "
                f"{needed}. Add patients, or use fewer folds."
            )

    def readable(self, labels: Labels) -> Mapping[str, Sequence[Any]]:
        return {"outcome": labels.tolist()}

    def booster_loss(self, labels: Labels) -> BoosterLoss:
        return BoosterLoss({"objective": "reg:squarederror"}, self._standardised(labels))

    def estimator(self, kind: Literal["forest", "mlp"], **parameters: Any) -> Any:
        return regressor(kind, **parameters)

    def adapt(self, estimator: Any) -> Any:
        return require_regressor(estimator, self)

    def fit(self, estimator: Any, rows: Any, labels: Labels) -> Any:
        return estimator.fit(rows, self._standardised(labels))

    def partial_fit(self, estimator: Any, rows: Any, labels: Labels) -> None:
        estimator.partial_fit(rows, self._standardised(labels))

    def predict_with(self, estimator: Any, rows: Any) -> Predictions:
        return self.link(estimator.predict(rows).reshape(-1, 1))

    def _standardised(self, labels: Labels) -> NDArray[np.float64]:
        return (labels - self.centre) / self.scale


def outcome_values(outcome: Outcome) -> NDArray[np.float64]:
    """Each patient's class, read as a number."""
    classes = np.array(outcome.classes, dtype=object)
    numbers = np.asarray(pd.to_numeric(classes, errors="coerce"), dtype=float)
    if not np.isfinite(numbers).all():
        raise InputError(
            f"task=regression needs numbers, and {outcome.name!r} has "
            f"{some_of(map(repr, classes[~np.isfinite(numbers)]))}. If they are numbers with a unit or a "
            f"decimal comma, say 'cohort.quantities=[{outcome.name}]'. Otherwise use task=classification."
        )
    return numbers[outcome.labels]


def regressor(kind: Literal["forest", "mlp"], **parameters: Any) -> Any:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.neural_network import MLPRegressor

    return {"forest": RandomForestRegressor, "mlp": MLPRegressor}[kind](**parameters)


def require_regressor(estimator: Any, task: Task) -> Any:
    from sklearn.base import is_regressor

    if not is_regressor(estimator):
        raise InputError(f"task={task.name} needs a regressor, and {type(estimator).__name__} is none.")
    return estimator
