"""The interface between an outcome and everything that learns or scores it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError

__all__ = ["SMALLEST_CLASS", "BoosterLoss", "Labels", "Metric", "Predictions", "Scores", "Task"]

# A class needs patients to train on, to validate on and to test on.
SMALLEST_CLASS = 4

# One row per patient, in the form that the task chooses.
Labels = NDArray[Any]
# A model's raw outputs, such as log odds; shape (patients, task.outputs).
Scores = NDArray[np.floating]
# What users read, such as class probabilities; shape (patients, len(task.columns)).
Predictions = NDArray[np.floating]


@dataclass(frozen=True)
class Metric:
    """A score of predictions. `compute` gives NaN where it is undefined, as is the AUC of one class.

    Attributes:
        label: What reports call it.
        bounds: The values that it can take, to which intervals are clipped.
        ignores_prevalence: Whether its value says nothing of the sizes of classes, as a metric of ranks does.
    """

    label: str
    compute: Callable[[Labels, Predictions], float]
    greater_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    ignores_prevalence: bool = False


class BoosterLoss(NamedTuple):
    """A task's objective as XGBoost takes it, for some training patients.

    Attributes:
        derivatives: From raw scores to the gradient and Hessian, where `parameters` name no built-in loss.
    """

    parameters: dict[str, Any]
    targets: NDArray[Any]
    derivatives: Callable[[Scores, Any], tuple[Scores, Scores]] | None = None


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """An outcome's loss, metrics and equivalence margin. It holds no label, so models may keep it.

    Attributes:
        outcome: The outcome's name.
        metric: The key in `metrics` by which runs are ranked and compared.
        margin: The largest difference in that metric that still counts as equivalent.
    """

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]

    outcome: str
    metric: str
    margin: float = 0.01

    def __post_init__(self) -> None:
        if self.metric not in self.metrics:
            raise InputError(
                f"metric={self.metric} is no metric of {self.name}. Choose from: {', '.join(self.metrics)}."
            )
        if not 0 < self.margin < np.inf:
            raise InputError(f"margin={self.margin} should be a positive number.")

    def judged_by(self, metric: str | None, margin: float | None) -> Self:
        return replace(self, metric=metric or self.metric, margin=self.margin if margin is None else margin)

    @property
    def primary(self) -> Metric:
        return self.metrics[self.metric]

    @property
    def sign(self) -> int:
        """Multiplied by this, a greater score is a better one."""
        return 1 if self.primary.greater_is_better else -1

    def score(self, labels: Labels, predictions: Predictions) -> float:
        return self.primary.compute(labels, predictions)

    def scores(self, labels: Labels, predictions: Predictions) -> dict[str, float]:
        return {name: metric.compute(labels, predictions) for name, metric in self.metrics.items()}

    def for_training(self, labels: Labels) -> Self:
        """The task with whatever its raw scores take from the training labels, such as their scale."""
        return self

    def categories(self, labels: Labels) -> NDArray[np.int64]:
        """Numbers the patients by the counts that scores are fractions of, for disclosure control."""
        return self.strata(labels)

    def fit(self, estimator: Any, rows: Any, labels: Labels) -> Any:
        """Train a scikit-learn estimator, and return it."""
        return estimator.fit(rows, labels)

    def baseline(self, labels: Labels, patients: int) -> Predictions:
        """What a model that has seen `labels` and no feature predicts for some number of patients."""
        return self.link(np.tile(self.initial_scores(labels), (patients, 1)))

    def residuals(self, labels: Labels) -> Scores:
        """What the baseline leaves unexplained: the negative gradient of its loss."""
        return -self.objective(labels, np.tile(self.initial_scores(labels), (len(labels), 1)))[1]

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many raw scores a model gives each patient."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The names of a prediction's columns in `predictions.csv`."""

    @abstractmethod
    def labels(self, dataset: Dataset) -> Labels:
        """Those of all the patients."""

    @abstractmethod
    def initial_scores(self, labels: Labels) -> Scores:
        """The best constant raw scores; shape (outputs,)."""

    @abstractmethod
    def objective(self, labels: Labels, scores: Scores) -> tuple[float, Scores]:
        """The training loss, summed over patients, and its gradient with respect to `scores`."""

    @abstractmethod
    def link(self, scores: Scores) -> Predictions:
        """Turn raw scores into predictions."""

    @abstractmethod
    def loss(self, labels: Labels, predictions: Predictions) -> float:
        """The mean loss of predictions, by which models are tuned and stopped."""

    @abstractmethod
    def calibration(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        """The calibration slope and its standard error; NaN if the predictions never vary."""

    @abstractmethod
    def calibration_intercept(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        """Calibration in the large and its standard error. Above zero, predictions are too low."""

    @abstractmethod
    def strata(self, labels: Labels) -> NDArray[np.int64]:
        """Numbers the patients so that folds with equal shares of each number are alike."""

    @abstractmethod
    def events(self, labels: Labels) -> int:
        """The effective sample size, which says how far a loss on these patients can be trusted."""

    @abstractmethod
    def refuse_small(self, labels: Labels, folds: int, patients: Sequence[str]) -> None:
        """Raise `InputError` if this many folds cannot each be trained and scored."""

    @abstractmethod
    def readable(self, labels: Labels) -> Mapping[str, Sequence[Any]]:
        """Labels as the user wrote them, by column of `predictions.csv`."""

    @abstractmethod
    def booster_loss(self, labels: Labels) -> BoosterLoss:
        """The loss of `objective`, for XGBoost."""

    @abstractmethod
    def estimator(self, kind: Literal["forest", "mlp"], **parameters: Any) -> Any:
        """Scikit-learn's estimator of that kind for this task."""

    @abstractmethod
    def adapt(self, estimator: Any) -> Any:
        """A user's scikit-learn estimator, ready for `predict_with`, or an `InputError` that says why not."""

    @abstractmethod
    def partial_fit(self, estimator: Any, rows: Any, labels: Labels) -> None:
        """Train a scikit-learn estimator for one more epoch."""

    @abstractmethod
    def predict_with(self, estimator: Any, rows: Any) -> Predictions:
        """The predictions of a fitted scikit-learn estimator."""
