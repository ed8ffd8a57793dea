"""Ridge regression under the task's loss, with its penalty chosen on validation patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat
from scipy import linalg, sparse

from cohortkg.models.design import Design, Matrix
from cohortkg.models.interface import Fitted, Positions, TableModel, Training
from cohortkg.models.lbfgs import Floats, ridge_path
from cohortkg.models.table import Table, next_in
from cohortkg.tasks import Labels, Predictions, Task
from cohortkg.tasks.task import Scores

__all__ = ["PENALTIES", "Coefficients", "LinearPredictor", "Logistic", "RidgeFit", "fit_ridge"]

PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# The second fit of `Logistic` starts this far above the penalty of the first.
_RESTART = 11
# Toward the initial scores. Without it, the intercept of a class that no training patient has would fall
# further at each penalty, and the rising validation loss would end the path.
_INTERCEPT_PENALTY = 0.1
# A table counts as wide from so many columns per patient, if its patients are few enough to decompose.
_WIDE, _MOST_DECOMPOSED = 3, 2000


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Raw scores are `rows @ weights + intercept`, with shapes (columns, outputs) and (outputs,)."""

    task: Task
    weights: NDArray[np.float32]
    intercept: NDArray[np.float32]

    def __call__(self, rows: Matrix) -> Predictions:
        weights = np.asfortranarray(self.weights, dtype=float)
        # Unlike BLAS, these add each patient's terms in the same order, so equal records stay tied.
        terms = np.einsum("pc,co->po", rows, weights) if isinstance(rows, np.ndarray) else rows @ weights
        return self.task.link(terms + self.intercept)


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The mean of the inner folds' models at the best penalty.

    Attributes:
        members: Each inner fold's own model.
        loss: Their pooled validation loss.
    """

    members: list[Coefficients]
    penalty: float
    loss: float

    @property
    def mean(self) -> Coefficients:
        weights = np.mean([member.weights for member in self.members], axis=0)
        return Coefficients(
            self.members[0].task, weights, np.mean([m.intercept for m in self.members], axis=0)
        )


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    design: Design
    coefficients: Coefficients

    def __call__(self, patients: Table) -> Predictions:
        return self.coefficients(self.design.smooth(patients))

    def permuting(self, patients: Table, order: Positions) -> Callable[[Positions], Predictions]:
        """Each feature adds a term of its own to the raw scores, so only those terms are permuted."""
        rows, model, permutation = self.design.smooth(patients), self.coefficients, next_in(order)
        weights, features = model.weights.astype(float), self.design.smooth_features
        scores = rows @ weights + model.intercept

        def predict(permuted: Positions) -> Predictions:
            columns = np.flatnonzero(np.isin(features, permuted))
            terms = rows[:, columns] @ weights[columns]
            # Rounded, or what is left of a patient's own term would break ties in favour of the truth.
            return model.task.link((scores - terms + terms[permutation]).round(10))

        return predict


@dataclass(frozen=True, kw_only=True)
class Logistic(TableModel):
    """Ridge regression on smooth curves of each number's rank.

    A second fit penalises least the features that the first one used most, as the adaptive lasso does, so
    that a few strong features are not shrunk for the sake of many weak ones.

    Attributes:
        penalties: The ridge penalties to choose from, on validation patients.
    """

    name = "logreg"

    penalties: tuple[PositiveFloat, ...] = PENALTIES

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        design = Design(table, training.train)
        encoded = training.encoded(design.smooth)
        first = fit_ridge(encoded, self.penalties)
        scales = [_adaptive_scale(member, design.smooth_features) for member in first.members]
        nearby = [penalty for penalty in self.penalties if penalty < _RESTART * first.penalty]
        best = fit_ridge(encoded, nearby, scales)
        return Fitted(
            LinearPredictor(design, best.mean),
            chosen={"penalty": best.penalty},
            held_out=best.members[0](encoded.validation),
        )


def fit_ridge(
    training: Training[Matrix],
    penalties: Sequence[float] = PENALTIES,
    scales: Sequence[NDArray[np.floating]] | None = None,
) -> RidgeFit:
    """Follow the path of falling penalties in every inner fold, and keep the best by validation loss.

    Args:
        scales: For each inner fold, a factor per column. The penalty is on `weight / factor`.
    """
    falling = sorted(penalties, reverse=True)
    factors = scales or [np.ones(training.train.shape[1])] * len(training.folds)
    patients, columns = training.train.shape
    path = _wide_path if columns > _WIDE * patients and patients <= _MOST_DECOMPOSED else _path
    paths = [
        path(fold.train, fold.train_labels, fold.task, falling, factor)
        for fold, factor in zip(training.folds, factors, strict=True)
    ]
    fits: list[RidgeFit] = []
    for penalty, *members in zip(falling, *paths, strict=True):
        predictions = [
            fold.task.link(fold.validation @ member.weights + member.intercept)
            for member, fold in zip(members, training.folds, strict=True)
        ]
        fits.append(RidgeFit(members, penalty, training.pooled_loss(predictions)))
        best = int(np.argmin([fit.loss for fit in fits]))
        # Light penalties cost most, so the path ends where the loss turns up, but for a rise at its start.
        if len(fits) - 1 > max(best, 1):
            break
    return fits[best]


def _path(
    rows: Matrix, labels: Labels, task: Task, penalties: Sequence[float], factor: NDArray[np.floating]
) -> Iterator[Coefficients]:
    """Minimise `loss + penalty / 2 * |weights / factor|^2` for each penalty.

    It takes the loss from the task, which scikit-learn's linear models cannot. The search is over weights of
    centred columns and then the intercept, which changes no solution and saves most steps.
    """
    count = rows.shape[0]
    centre = np.ones(count, dtype=np.float32) @ rows / count
    squares = np.einsum("pc,pc->c", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=0)
    curvature = max(float(np.mean(task.residuals(labels) ** 2)), 1e-6)
    spread = np.append(np.maximum(squares - count * centre**2, 0), count)
    initial = task.initial_scores(labels).astype(np.float32)

    def coefficients(point: Floats) -> Coefficients:
        return Coefficients(task, point[:-1], initial + point[-1] - centre @ point[:-1])

    def objective(scores: Scores) -> tuple[float, Scores]:
        return task.objective(labels, initial + scores)

    def forward(point: Floats) -> Scores:
        return rows @ point[:-1] + (point[-1] - centre @ point[:-1])

    def backward(by_score: Scores) -> Floats:
        total = (by_score := by_score.astype(np.float32)).sum(axis=0)
        return np.vstack([(by_score.T @ rows).T - np.outer(centre, total), total])

    start = np.zeros((len(spread), task.outputs), dtype=np.float32)
    curvatures = (curvature * spread[:, None]).astype(np.float32)
    ridges = (np.append(own / factor**2, _INTERCEPT_PENALTY)[:, None].astype(np.float32) for own in penalties)
    return map(coefficients, ridge_path(objective, forward, backward, start, curvatures, ridges))


def _wide_path(
    rows: Matrix, labels: Labels, task: Task, penalties: Sequence[float], factor: NDArray[np.floating]
) -> Iterator[Coefficients]:
    """The same solutions as `_path`, found on a square matrix whose rows have the same inner products.

    See Hastie and Tibshirani, "Efficient quadratic regularization for expression arrays" (2004).
    """
    scaled = rows * factor
    products = scaled @ scaled.T
    products = products.toarray() if isinstance(products, sparse.sparray) else products
    # Equal rows would make it singular.
    products[np.diag_indices_from(products)] += 1e-9 * (1 + products.diagonal().max())
    root = linalg.cholesky(products, lower=True, overwrite_a=True)
    for model in _path(root.astype(np.float32), labels, task, penalties, np.ones(len(root))):
        by_patient = linalg.solve_triangular(root, model.weights, lower=True, trans="T", check_finite=False)
        weights = (scaled.T @ by_patient) * factor[:, None]
        yield Coefficients(task, weights.astype(np.float32), model.intercept)


def _adaptive_scale(model: Coefficients, features: NDArray[np.int64]) -> NDArray[np.float64]:
    use = np.bincount(features, (model.weights**2).sum(axis=1))[features]
    scale = (use / (use.mean() or 1) + 0.1) ** 0.25
    return scale / np.sqrt(np.mean(scale**2))
