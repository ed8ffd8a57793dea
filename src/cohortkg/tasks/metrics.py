"""The metrics of classification. Labels are class numbers, and probabilities have a column per class."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

__all__ = [
    "accuracy",
    "auc",
    "auprc",
    "brier",
    "calibration_intercept",
    "calibration_slope",
    "f1",
    "log_loss",
    "macro_f1",
    "scored_classes",
]

Labels = NDArray[np.integer]
Probabilities = NDArray[np.floating]
_CLIP = 1e-7
# So slight a penalty keeps the calibration slope finite where the predictions separate the classes.
_RIDGE = 1e-6
_NEWTON_STEPS, _SMALLEST_STEP = 100, 1e-8


def scored_classes(count: int) -> range:
    """The classes to set against the rest. Of two, the first would repeat the second."""
    return range(1, 2) if count == 2 else range(count)


def auc(labels: Labels, probabilities: Probabilities) -> float:
    """One-versus-rest AUC, weighted by class size. With two classes, the plain AUC.

    >>> auc(np.array([0, 0, 1, 1]), np.array([[0.9, 0.1], [0.4, 0.6], [0.5, 0.5], [0.2, 0.8]]))
    0.75
    """
    return float(_weighted(_share_of_pairs_won, labels, probabilities))


def auprc(labels: Labels, probabilities: Probabilities) -> float:
    """One-versus-rest average precision, weighted by class size."""
    return float(_weighted(_average_precision, labels, probabilities))


def accuracy(labels: Labels, probabilities: Probabilities) -> float:
    return float((probabilities.argmax(axis=1) == labels).mean())


def f1(labels: Labels, probabilities: Probabilities) -> NDArray[np.float64]:
    """Each class's F1 when the likeliest class is predicted; zero for one that neither occurs nor is."""
    predicted, count = probabilities.argmax(axis=1), probabilities.shape[1]
    right, true, said = (
        np.bincount(of, minlength=count) for of in (labels[predicted == labels], labels, predicted)
    )
    return 2 * right / np.maximum(true + said, 1)


def macro_f1(labels: Labels, probabilities: Probabilities) -> float:
    """The mean F1 of the classes that occur."""
    return float(f1(labels, probabilities)[np.unique(labels)].mean())


def brier(labels: Labels, probabilities: Probabilities) -> float:
    errors = probabilities - (labels[:, None] == np.arange(probabilities.shape[1]))
    return float((errors[:, scored_classes(probabilities.shape[1])] ** 2).sum(axis=1).mean())


def log_loss(labels: Labels, probabilities: Probabilities) -> float:
    return float(-np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-12)).mean())


def calibration_slope(labels: Labels, probabilities: Probabilities) -> tuple[float, float]:
    """The slope of the outcome on the predicted log odds, and its standard error, weighted by class size.

    One is ideal. Below one, predictions are too extreme; above it, too timid.
    """
    slope, error = np.broadcast_to(_weighted(_slope, labels, probabilities), 2)
    return float(slope), float(error)


def calibration_intercept(labels: Labels, probabilities: Probabilities) -> tuple[float, float]:
    """What must be added to the log odds to predict the right number of cases, and its standard error.

    With more than two classes it is that of the rarest, as their intercepts would cancel in a mean.
    """
    if not (chosen := _present(labels, probabilities)):
        return np.nan, np.nan
    label = min(chosen, key=np.bincount(labels).__getitem__)
    odds = logit(probabilities[:, label].astype(float).clip(_CLIP, 1 - _CLIP))
    (intercept,) = _logistic_regression(np.ones((len(odds), 1)), labels == label, offset=odds)
    fitted = expit(odds + intercept)
    return float(intercept), float((fitted @ (1 - fitted)) ** -0.5)


def _share_of_pairs_won(is_class: NDArray[np.bool_], probability: Probabilities) -> float:
    """The Mann-Whitney statistic, in which a tie counts half.

    Permutation importance and the jackknife call it thousands of times on a few hundred patients, where
    `roc_auc_score` and `rankdata` spend most of their time on checking their input.
    """
    cases, controls = np.sort(probability[is_class]), np.sort(probability[~is_class])
    if np.isnan(cases[-1]) or np.isnan(controls[-1]):
        return np.nan
    won = controls.searchsorted(cases, "left").sum() + controls.searchsorted(cases, "right").sum()
    return won / 2 / (len(cases) * len(controls))


def _average_precision(is_class: NDArray[np.bool_], probability: Probabilities) -> float:
    """As `average_precision_score`, whose checks of its input would take most of a bootstrap's time."""
    place = np.unique(-probability, return_inverse=True)[1]
    hits = np.bincount(place, is_class)
    return float(hits @ (hits.cumsum() / np.bincount(place).cumsum()) / hits.sum())


def _slope(is_class: NDArray[np.bool_], probability: Probabilities) -> tuple[float, float]:
    odds = logit(probability.astype(float).clip(_CLIP, 1 - _CLIP))
    if np.ptp(odds) < _CLIP:
        return np.nan, np.nan
    design = np.column_stack([np.ones(len(odds)), odds - odds.mean()])
    line = _logistic_regression(design, is_class)
    fitted = expit(design @ line)
    weights = fitted * (1 - fitted) + 1e-300
    information = weights @ (odds - np.average(odds, weights=weights)) ** 2
    return line[1], information**-0.5


def _logistic_regression(
    design: NDArray[np.float64], is_class: NDArray[np.bool_], offset: NDArray[np.float64] | float = 0.0
) -> NDArray[np.float64]:
    """The intercept and slopes, by Newton's method with step halving.

    Every benchmark prints its calibration, and loading a library's solver would cost more than the fit.
    """
    line, penalty = np.zeros(design.shape[1]), _RIDGE * (np.arange(design.shape[1]) > 0)

    def loss(line: NDArray[np.float64]) -> float:
        scores = offset + design @ line
        return np.logaddexp(0, np.where(is_class, -scores, scores)).sum() + penalty @ line**2 / 2

    for _ in range(_NEWTON_STEPS):
        fitted, before = expit(offset + design @ line), loss(line)
        hessian = (design.T * (fitted * (1 - fitted) + 1e-300)) @ design + np.diag(penalty)
        step = np.linalg.solve(hessian, (fitted - is_class) @ design + penalty * line)
        while np.abs(step).max() > _SMALLEST_STEP and loss(line - step) > before:
            step /= 2
        line -= step
        if np.abs(step).max() <= _SMALLEST_STEP:
            break
    return line


def _present(labels: Labels, probabilities: Probabilities) -> list[int]:
    sizes = np.bincount(labels, minlength=probabilities.shape[1])
    return [label for label in scored_classes(len(sizes)) if 0 < sizes[label] < len(labels)]


def _weighted(score: Callable[..., object], labels: Labels, probabilities: Probabilities) -> NDArray:
    if not (chosen := _present(labels, probabilities)):
        return np.array(np.nan)
    scores = np.array([score(labels == label, probabilities[:, label]) for label in chosen])
    sizes = np.bincount(labels)[chosen]
    return (scores.T * sizes).sum(axis=-1) / sizes.sum()
