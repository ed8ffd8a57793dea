"""How well probabilities rank patients, and how far they can be believed."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

__all__ = ["auc", "calibration_slope", "scored_classes", "scores"]

Labels = NDArray[np.integer]
Probabilities = NDArray[np.floating]


def auc(labels: Labels, probabilities: Probabilities) -> float:
    """One-versus-rest AUC, weighted by class size. With two classes, the plain AUC.

    >>> auc(np.array([0, 0, 1, 1]), np.array([[0.9, 0.1], [0.4, 0.6], [0.5, 0.5], [0.2, 0.8]]))
    0.75
    """
    is_class = labels[:, None] == np.arange(probabilities.shape[1])
    chosen = [k for k in scored_classes(probabilities.shape[1]) if 0 < is_class[:, k].sum() < len(labels)]
    if not chosen:
        return float("nan")
    inside = is_class[:, chosen].sum(axis=0)
    rank_sums = (rankdata(probabilities[:, chosen], axis=0) * is_class[:, chosen]).sum(axis=0)
    areas = (rank_sums - inside * (inside + 1) / 2) / (inside * (len(labels) - inside))
    return float(np.average(areas, weights=inside))


def scored_classes(count: int) -> range:
    """The classes to set against the rest. Of two, the first would repeat the second."""
    return range(1, 2) if count == 2 else range(count)


def scores(labels: Labels, probabilities: Probabilities) -> dict[str, float]:
    """AUC, accuracy, Brier score, log loss and each class's F1."""
    classes = np.arange(probabilities.shape[1])
    is_class, guessed = labels[:, None] == classes, probabilities.argmax(axis=1)
    errors = (probabilities - is_class)[:, scored_classes(len(classes))]
    f1 = f1_score(labels, guessed, labels=classes, average=None, zero_division=0)
    return {
        "auc": auc(labels, probabilities),
        "accuracy": float((guessed == labels).mean()),
        "brier": float((errors**2).sum(axis=1).mean()),
        "log_loss": float(-np.log(np.maximum(probabilities[is_class], 1e-12)).mean()),
        **{f"f1_{k}": float(f1[k]) for k in classes},
    }


def calibration_slope(labels: Labels, probabilities: Probabilities) -> float:
    """The slope of the outcome on the predicted log odds, averaged over classes by size.

    One is ideal. Below one, predictions are too extreme; above it, too timid. Predictions that never
    vary have no slope.
    """
    slopes, sizes = [], []
    for k in scored_classes(probabilities.shape[1]):
        odds = logit(probabilities[:, [k]].astype(float).clip(1e-7, 1 - 1e-7))
        if not np.ptp(odds):
            continue
        slopes.append(
            LogisticRegression(C=np.inf, solver="newton-cholesky").fit(odds, labels == k).coef_[0, 0]
        )
        sizes.append((labels == k).sum())
    return float(np.average(slopes, weights=sizes)) if slopes else float("nan")
