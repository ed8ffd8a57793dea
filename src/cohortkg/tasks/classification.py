"""Predict which of several classes a patient falls in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError, some_of
from cohortkg.tasks import metrics
from cohortkg.tasks.task import SMALLEST_CLASS, BoosterLoss, Labels, Metric, Predictions, Scores, Task

__all__ = ["Classification"]

_MANY_CLASSES = 10


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    """Labels are positions in `classes`, and predictions are a probability per class.

    As in XGBoost, two classes have one raw score, the log odds of the second. More have one each.
    """

    name = "classification"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "auc": Metric("AUC", metrics.auc, ignores_prevalence=True),
        "auprc": Metric("AUPRC", metrics.auprc),
        "accuracy": Metric("accuracy", metrics.accuracy),
        "macro_f1": Metric("macro F1", metrics.macro_f1),
        "brier": Metric("Brier score", metrics.brier, greater_is_better=False, bounds=(0, 2)),
        "log_loss": Metric("log loss", metrics.log_loss, greater_is_better=False, bounds=(0, np.inf)),
    }

    classes: tuple[str, ...]
    metric: str = "auc"

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"p_{name}" for name in self.classes)

    def labels(self, dataset: Dataset) -> Labels:
        return dataset.require_outcome().labels

    def scores(self, labels: Labels, predictions: Predictions) -> dict[str, float]:
        by_class = {f"f1_{label}": float(f1) for label, f1 in enumerate(metrics.f1(labels, predictions))}
        return super().scores(labels, predictions) | by_class

    def initial_scores(self, labels: Labels) -> Scores:
        log_sizes = np.log(self._sizes(labels) + 0.5)
        return np.diff(log_sizes) if self.outputs == 1 else log_sizes - log_sizes.mean()

    def objective(self, labels: Labels, scores: Scores) -> tuple[float, Scores]:
        if self.outputs == 1:
            is_second = labels[:, None].astype(scores.dtype)
            losses = np.logaddexp(0, scores) - is_second * scores
            return float(losses.sum(dtype=float)), expit(scores) - is_second
        # With the classes first, as NumPy reduces slowly along a short last axis.
        logs, own = log_softmax(np.ascontiguousarray(scores.T), axis=0), (labels, np.arange(len(labels)))
        gradient = np.exp(logs)
        gradient[own] -= 1
        return float(-logs[own].sum(dtype=float)), gradient.T

    def link(self, scores: Scores) -> Predictions:
        return expit(np.c_[-scores, scores]) if self.outputs == 1 else softmax(scores, axis=1)

    def loss(self, labels: Labels, predictions: Predictions) -> float:
        return metrics.log_loss(labels, predictions)

    def calibration(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        return metrics.calibration_slope(labels, predictions)

    def calibration_intercept(self, labels: Labels, predictions: Predictions) -> tuple[float, float]:
        return metrics.calibration_intercept(labels, predictions)

    def strata(self, labels: Labels) -> NDArray[np.int64]:
        return labels

    def events(self, labels: Labels) -> int:
        """The patients outside the largest class."""
        return int(len(labels) - self._sizes(labels).max())

    def refuse_small(self, labels: Labels, folds: int, patients: Sequence[str]) -> None:
        sizes = self._sizes(labels)
        if len(sizes) < 2:
            raise InputError(
                f"The cohort is too small to compare models: the outcome {self.outcome!r} has one class "
                "only. Choose another outcome, or add patients."
            )
        needed, smallest = max(folds, SMALLEST_CLASS), int(sizes.argmin())
        if sizes[smallest] < needed:
            fewer = f"use folds.n={sizes[smallest]}, " if sizes[smallest] >= SMALLEST_CLASS else ""
            regression = " To predict a number, say task=regression." if len(sizes) > _MANY_CLASSES else ""
            members = some_of(patients[position] for position in np.flatnonzero(labels == smallest).tolist())
            raise InputError(
                f"The cohort is too small for {folds} folds: the class {self.classes[smallest]!r} of "
                f"{self.outcome!r} has {sizes[smallest]} of its {len(labels):,} patients, and needs "
                f"{needed}. Add patients, {fewer}or merge that class with another (for a table, by `recode` "
                f"in the cohort file). That class holds {members or 'nobody'}.{regression}"
            )

    def readable(self, labels: Labels) -> Mapping[str, Sequence[Any]]:
        return {"outcome": np.array(self.classes, dtype=object)[labels].tolist()}

    def booster_loss(self, labels: Labels) -> BoosterLoss:
        if self.outputs == 1:
            return BoosterLoss({"objective": "binary:logistic"}, labels)
        return BoosterLoss({"objective": "multi:softprob", "num_class": self.outputs}, labels)

    def estimator(self, kind: Literal["forest", "mlp"], **parameters: Any) -> Any:
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.neural_network import MLPClassifier

        return {"forest": RandomForestClassifier, "mlp": MLPClassifier}[kind](**parameters)

    def adapt(self, estimator: Any) -> Any:
        """One that gives no probabilities, such as `LinearSVC`, is calibrated on its training patients."""
        from sklearn.calibration import CalibratedClassifierCV

        if hasattr(estimator, "predict_proba"):
            return estimator
        if not hasattr(estimator, "decision_function"):
            raise InputError(
                f"{type(estimator).__name__} has neither predict_proba nor decision_function, so it cannot "
                f"rank patients by {self.outcome!r}. Give a classifier."
            )
        return CalibratedClassifierCV(estimator, cv=3, ensemble=False)

    def partial_fit(self, estimator: Any, rows: Any, labels: Labels) -> None:
        estimator.partial_fit(rows, labels, classes=np.arange(len(self.classes)))

    def predict_with(self, estimator: Any, rows: Any) -> Predictions:
        """With a column for every class, even one that no training patient had."""
        probabilities = np.zeros((rows.shape[0], len(self.classes)))
        probabilities[:, estimator.classes_] = estimator.predict_proba(rows)
        return probabilities

    def _sizes(self, labels: Labels) -> NDArray[np.int64]:
        return np.bincount(labels, minlength=len(self.classes))
