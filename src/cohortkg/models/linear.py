"""Ridge regression under the task's loss, with its penalty chosen on validation patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat
from scipy import sparse
from scipy.optimize import minimize

from cohortkg.models.design import Design, Matrix
from cohortkg.models.interface import Fitted, Positions, TableModel, Training
from cohortkg.models.table import Table, next_in
from cohortkg.tasks import Labels, Predictions, Task

__all__ = ["PENALTIES", "Coefficients", "LinearPredictor", "Logistic", "RidgeFit", "fit_ridge"]

PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# The second fit of `Logistic` starts this far above the penalty of the first.
_RESTART = 11
# A table counts as wide from so many columns per patient, if its patients are few enough to decompose.
_WIDE, _MOST_DECOMPOSED = 3, 2000


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Raw scores are `rows @ weights + intercept`, with shapes (columns, outputs) and (outputs,)."""

    task: Task
    weights: NDArray[np.float32]
    intercept: NDArray[np.float32]

    def __call__(self, rows: Matrix) -> Predictions:
        # A sparse product adds each patient's terms in the same order, so equal records stay tied.
        return self.task.link(sparse.csr_array(rows) @ self.weights.astype(float) + self.intercept)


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
    """Minimise `loss + penalty / 2 * |weights / factor|^2` by L-BFGS, each time from the last solution.

    It takes the loss from the task, which scikit-learn's linear models cannot. Columns are centred and
    divided by the root of their curvature, which changes no solution and saves most iterations.
    """
    count, centre = rows.shape[0], np.asarray(rows.mean(axis=0), dtype=float).ravel()
    squares = (rows * rows).sum(axis=0, dtype=float)
    curvature = max(float(np.mean(task.residuals(labels) ** 2)), 1e-6)
    spread = curvature * np.maximum(np.asarray(squares).ravel() - count * centre**2, 0)
    solution = np.vstack([np.zeros((len(centre), task.outputs)), task.initial_scores(labels)])

    def coefficients(of: NDArray[np.float64]) -> Coefficients:
        return Coefficients(task, of[:-1].astype(np.float32), (of[-1] - centre @ of[:-1]).astype(np.float32))

    def objective(flat: NDArray[np.float64], ridge: NDArray, step: NDArray) -> tuple[float, NDArray]:
        point = flat.reshape(solution.shape) * step
        model = coefficients(point)
        loss, by_score = task.objective(labels, rows @ model.weights + model.intercept)
        total = by_score.sum(axis=0, dtype=float)
        gradient = np.vstack([(by_score.T @ rows).T - np.outer(centre, total), total]) + ridge * point
        return loss + float((ridge * point**2).sum()) / 2, (gradient * step).ravel()

    for penalty in penalties:
        ridge = np.append(penalty / factor**2, 0)[:, None]
        step = (np.append(spread, curvature * count)[:, None] + ridge) ** -0.5
        options = {"maxiter": 200, "gtol": 0.02, "ftol": 1e-5}
        found = minimize(
            objective, (solution / step).ravel(), (ridge, step), "L-BFGS-B", jac=True, options=options
        )
        solution = found.x.reshape(solution.shape) * step
        yield coefficients(solution)


def _wide_path(
    rows: Matrix, labels: Labels, task: Task, penalties: Sequence[float], factor: NDArray[np.floating]
) -> Iterator[Coefficients]:
    """The same solutions as `_path`, found on the principal components, which are no more than the patients.

    See Hastie and Tibshirani, "Efficient quadratic regularization for expression arrays" (2004).
    """
    products = (rows * factor**2) @ rows.T
    products = products.toarray() if isinstance(products, sparse.sparray) else products
    products -= products.mean(axis=0)
    variances, axes = np.linalg.eigh(products - products.mean(axis=1, keepdims=True))
    is_kept = variances > 1e-6 * max(variances[-1], 1)
    lengths, axes = np.sqrt(variances[is_kept]), axes[:, is_kept]
    components, centre = (axes * lengths).astype(np.float32), rows.mean(axis=0, dtype=float)
    for model in _path(components, labels, task, penalties, np.ones(len(lengths))):
        by_patient = (axes @ (model.weights / lengths[:, None])).astype(np.float32)
        weights = ((rows.T @ by_patient) * factor[:, None] ** 2).astype(np.float32)
        yield Coefficients(task, weights, (model.intercept - centre @ weights).astype(np.float32))


def _adaptive_scale(model: Coefficients, features: NDArray[np.int64]) -> NDArray[np.float64]:
    use = np.bincount(features, (model.weights**2).sum(axis=1))[features]
    scale = (use / (use.mean() or 1) + 0.1) ** 0.25
    return scale / np.sqrt(np.mean(scale**2))
