"""Scikit-learn's baselines, each tuned on the validation patients."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from cohortkg.models.design import Design, Matrix
from cohortkg.models.interface import Fitted, Probabilities, TableModel, Training
from cohortkg.models.table import Table

__all__ = ["MLP", "Logistic", "RandomForest", "fit_logistic", "probabilities_of"]

PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# A fit that stops early is only one more candidate for the validation patients to judge.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.linear_model._logistic")
# Classes of a few patients each are still classes.
warnings.filterwarnings("ignore", "The number of unique classes is greater", UserWarning, "sklearn")


@dataclass(frozen=True, kw_only=True)
class Logistic(TableModel):
    """Ridge logistic regression on smooth curves of each number's rank.

    A second fit penalises least the features that the first one used most, so that a few strong features
    are not shrunk for the sake of many weak ones.
    """

    name = "logreg"

    penalties: tuple[PositiveFloat, ...] = PENALTIES

    def fit(self, table: Table, training: Training) -> Fitted:
        design = Design(table, training.train)
        train, validation = design.smooth(training.train), design.smooth(training.validation)
        first = fit_logistic(train, validation, training, self.penalties)
        use = np.bincount(design.smooth_features, (first.coef_**2).sum(axis=0))[design.smooth_features]
        scale = (use / (use.mean() or 1) + 0.1) ** 0.25
        scaling = sparse.diags_array((scale / np.sqrt(np.mean(scale**2))).astype(np.float32))
        nearby = tuple(penalty for penalty in self.penalties if penalty * first.C < 11)
        best = fit_logistic(train @ scaling, validation @ scaling, training, nearby)
        return Fitted(
            lambda patients: probabilities_of(best, design.smooth(patients) @ scaling, training),
            chosen={"penalty": float(f"{1 / best.C:.3g}")},
        )


@dataclass(frozen=True, kw_only=True)
class RandomForest(TableModel):
    """One forest per least leaf size; the one with the least validation loss predicts."""

    name = "random_forest"

    trees: PositiveInt = 300
    leaves: tuple[PositiveInt, ...] = (3, 10)

    def fit(self, table: Table, training: Training) -> Fitted:
        encode = Design(table, training.train).ordinal
        train = encode(training.train)
        # More columns per split than the usual square root, or one strong feature would rarely be seen.
        columns = max(int(np.sqrt(train.shape[1])), min(train.shape[1] // 4, 30))
        forests = (
            RandomForestClassifier(
                self.trees,
                min_samples_leaf=leaf,
                max_features=columns,
                max_samples=0.6,
                random_state=training.seed,
            ).fit(train, training.train_labels)
            for leaf in self.leaves
        )
        best = _best(forests, encode(training.validation), training, patience=len(self.leaves))
        return Fitted(
            lambda patients: probabilities_of(best, encode(patients), training),
            chosen={"leaf": best.min_samples_leaf},
        )


@dataclass(frozen=True, kw_only=True)
class MLP(TableModel):
    """One hidden layer on the encoding of `logreg`, stopped early, for each penalty."""

    name = "mlp"

    width: PositiveInt = 64
    penalties: tuple[PositiveFloat, ...] = (3.0, 0.3)
    epochs: PositiveInt = 300
    patience: PositiveInt = 12

    def fit(self, table: Table, training: Training) -> Fitted:
        encode = Design(table, training.train).smooth
        train, validation = encode(training.train), encode(training.validation)

        def epochs(penalty: float) -> Iterator[MLPClassifier]:
            # A generator, as a number would shuffle each epoch alike.
            network = MLPClassifier(
                [self.width], alpha=penalty, random_state=np.random.RandomState(training.seed)
            )
            for _ in range(self.epochs):
                yield network.partial_fit(train, training.train_labels, classes=np.arange(training.classes))

        stopped = (_best(epochs(penalty), validation, training, self.patience) for penalty in self.penalties)
        best = _best(stopped, validation, training, patience=len(self.penalties))
        return Fitted(
            lambda patients: probabilities_of(best, encode(patients), training),
            len(best.loss_curve_),
            {"penalty": best.alpha},
        )


def fit_logistic(
    train: Matrix, validation: Matrix, training: Training, penalties: tuple[float, ...] = PENALTIES
) -> LogisticRegression:
    """Lighten the ridge penalty until the validation loss has twice failed to fall."""
    model = LogisticRegression(warm_start=True, max_iter=300, tol=3e-4)
    path = (
        model.set_params(C=1 / penalty).fit(train, training.train_labels)
        for penalty in sorted(penalties, reverse=True)
    )
    return _best(path, validation, training, patience=2)


def probabilities_of(classifier: Any, rows: Matrix, training: Training) -> Probabilities:
    """With a column for every class, even one that no training patient had."""
    probabilities = np.zeros((rows.shape[0], training.classes))
    probabilities[:, classifier.classes_] = classifier.predict_proba(rows)
    return probabilities


def _best(candidates: Iterator[Any], validation: Matrix, training: Training, patience: int) -> Any:
    best, least, since = None, np.inf, 0
    for candidate in candidates:
        loss, since = training.validation_loss(probabilities_of(candidate, validation, training)), since + 1
        if loss < least:
            # The candidate may go on training in place.
            best, least, since = copy.deepcopy(candidate), loss, 0
        elif since >= patience:
            break
    return best
