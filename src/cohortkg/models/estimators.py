"""Scikit-learn's estimators as models: the shipped forest and MLP, and any that a user gives."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from cohortkg.models.design import Design, Matrix
from cohortkg.models.interface import Fitted, TableModel, Training
from cohortkg.models.table import Table
from cohortkg.tasks import Predictions, Task

__all__ = ["MLP", "Estimator", "EstimatorMean", "RandomForest"]

Encoding = Literal["ordinal", "smooth", "standard"]


@dataclass(frozen=True, eq=False)
class EstimatorMean:
    """The mean prediction of fitted estimators, which read the method of `design` that `encoding` names."""

    task: Task
    design: Design
    encoding: Encoding
    estimators: Sequence[Any]

    def __call__(self, patients: Table) -> Predictions:
        rows = _acceptable(getattr(self.design, self.encoding)(patients), self.estimators[0])
        return np.mean([self.task.predict_with(estimator, rows) for estimator in self.estimators], axis=0)


@dataclass(frozen=True, kw_only=True)
class Estimator(TableModel):
    """Any scikit-learn estimator or pipeline, cloned for each fold and fitted on its training patients.

    It reads `Design.standard`. A `random_state` that is None becomes the run's seed.
    """

    estimator: Any

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        estimator = clone(self.estimator)
        unseeded = [
            key
            for key, value in estimator.get_params().items()
            if key.endswith("random_state") and value is None
        ]
        estimator = training.task.adapt(estimator.set_params(**dict.fromkeys(unseeded, training.seed)))
        design = Design(table, training.train)
        training.task.fit(
            estimator, _acceptable(design.standard(training.train), estimator), training.train_labels
        )
        return Fitted(EstimatorMean(training.task, design, "standard", [estimator]))


@dataclass(frozen=True, kw_only=True)
class RandomForest(TableModel):
    """One forest per least leaf size; the one with the least validation loss predicts.

    Attributes:
        trees: In all. Inner folds share them out.
        leaves: The least numbers of patients in a leaf to choose from.
    """

    name = "random_forest"

    trees: PositiveInt = 300
    leaves: tuple[PositiveInt, ...] = (3, 10)

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        design = Design(table, training.train)
        encoded, width = training.encoded(design.ordinal), len(table.names)
        settings = {
            "n_estimators": -(-self.trees // len(training.folds)),
            # More columns per split than the usual square root, or one strong feature would rarely be seen.
            "max_features": max(int(np.sqrt(width)), min(width // 4, 30)),
            "max_samples": 0.6,
            "random_state": training.seed,
        }
        forests = (
            [
                fold.task.fit(
                    fold.task.estimator("forest", min_samples_leaf=leaf, **settings),
                    fold.train,
                    fold.train_labels,
                )
                for fold in encoded.folds
            ]
            for leaf in self.leaves
        )
        best = _best(forests, encoded, patience=len(self.leaves))
        return Fitted(
            EstimatorMean(training.task, design, "ordinal", best),
            chosen={"leaf": best[0].min_samples_leaf},
            held_out=training.task.predict_with(best[0], encoded.validation),
        )


@dataclass(frozen=True, kw_only=True)
class MLP(TableModel):
    """One hidden layer on the encoding of `logreg`, stopped early, for each penalty.

    Attributes:
        width: Of the hidden layer.
        penalties: The ridge penalties to choose from, on validation patients.
        epochs: The most epochs.
        patience: Training stops when this many epochs have not lowered the validation loss.
    """

    name = "mlp"

    width: PositiveInt = 64
    penalties: tuple[PositiveFloat, ...] = (3.0, 0.3)
    epochs: PositiveInt = 300
    patience: PositiveInt = 12

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        design, task = Design(table, training.train), training.task
        encoded = training.encoded(design.smooth)

        def epochs(penalty: float) -> Iterator[list[Any]]:
            networks = [
                # A generator, as a number would shuffle each epoch alike.
                task.estimator(
                    "mlp",
                    hidden_layer_sizes=[self.width],
                    alpha=penalty,
                    random_state=np.random.RandomState(fold.seed),
                )
                for fold in encoded.folds
            ]
            for _ in range(self.epochs):
                for network, fold in zip(networks, encoded.folds, strict=True):
                    task.partial_fit(network, fold.train, fold.train_labels)
                yield networks

        stopped = (_best(epochs(penalty), encoded, self.patience) for penalty in self.penalties)
        best = _best(stopped, encoded, patience=len(self.penalties))
        return Fitted(
            EstimatorMean(task, design, "smooth", best),
            epochs=len(best[0].loss_curve_),
            chosen={"penalty": best[0].alpha},
            held_out=task.predict_with(best[0], encoded.validation),
        )


def _best(candidates: Iterator[list[Any]], training: Training[Matrix], patience: int) -> list[Any]:
    """The candidate with the least pooled validation loss. Each has an estimator per inner fold."""
    best, least, since = [], np.inf, 0
    for candidate in candidates:
        pairs = zip(candidate, training.folds, strict=True)
        loss = training.pooled_loss([fold.task.predict_with(own, fold.validation) for own, fold in pairs])
        since += 1
        if loss < least:
            # The candidate may go on training in place.
            best, least, since = copy.deepcopy(candidate), loss, 0
        elif since >= patience:
            break
    return best


def _acceptable(rows: Matrix, estimator: Any) -> Matrix:
    return (
        rows.toarray()
        if isinstance(rows, sparse.csr_array) and not get_tags(estimator).input_tags.sparse
        else rows
    )
