"""A few features that together nearly settle the outcome.

Half of a sample chooses the features and the other half scores them, so that choosing among thousands
cannot raise the score. The cost is linear in the features, and does not grow beyond the sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from cohortkg.checks.proxies.classes import Labels, contingency, in_bands, ordered_aucs
from cohortkg.checks.proxies.values import FeatureValues
from cohortkg.cohort import Outcome

__all__ = ["Combination", "find_combinations"]

MAX_FEATURES = 5
SETTLING_AUC = 0.95
# For features that are all known to precede the prediction, and for one class among several.
SETTLING_AUC_IF_KNOWN, SETTLING_AUC_OF_ONE_CLASS = 0.98, 0.99
# The AUC's one-sided 99.9% confidence limit must reach this.
_LOWER_LIMIT = 0.9
_SAMPLE = 4000
_MIN_CLASS_SIZE, _MAX_CLASSES, _MAX_LEVELS = 20, 20, 20
_SHORTLIST = 100
_MAX_COMBINATIONS = 10

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Combination:
    features: tuple[str, ...]
    auc: float


def find_combinations(features: Sequence[FeatureValues], outcome: Outcome) -> Iterator[Combination]:
    """Disjoint sets of features. Each is set aside once found, as others may stand in for it."""
    positions, labels = _sample(outcome.labels)
    if not features or len(np.unique(labels)) < 2:
        return
    # The sample is sorted by class, so alternate patients make stratified halves.
    strengths = [_strength(values.at(positions[::2]), labels[::2]) for values in features]
    ranked = [features[i] for i in np.argsort(strengths, kind="stable")[::-1]]
    for _ in range(_MAX_COMBINATIONS):
        found = _Search(ranked[:_SHORTLIST], positions, labels).run() if ranked else None
        if found is None:
            return
        yield found
        ranked = [values for values in ranked if values.name not in found.features]


def _sample(labels: Labels) -> tuple[NDArray[np.intp], Labels]:
    """Patients of the largest classes, and their labels renumbered. AUC does not depend on prevalence."""
    sizes, rng = np.bincount(labels), np.random.default_rng(0)
    kept = [c for c in np.argsort(-sizes, kind="stable")[:_MAX_CLASSES] if sizes[c] >= _MIN_CLASS_SIZE]
    drawn = [rng.permutation(np.flatnonzero(labels == c))[: _SAMPLE // len(kept)] for c in kept]
    renumbered = np.repeat(np.arange(len(kept)), np.array([len(part) for part in drawn], dtype=int))
    return np.concatenate([np.zeros(0, dtype=np.intp), *drawn]), renumbered


def _strength(column: Matrix, labels: Labels) -> float:
    """Pearson's chi-squared of the value's bands against the classes, as a z-score."""
    totals = np.bincount(labels)
    table = in_bands(contingency(column, labels, len(totals))[1], 8)
    table = np.vstack([table, totals - table.sum(axis=0)])
    table = table[table.any(axis=1)]
    expected = np.outer(table.sum(axis=1), totals) / len(labels)
    freedom = (len(table) - 1) * (len(totals) - 1)
    return float((((table - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * freedom or 1))


def _encode(values: FeatureValues, positions: NDArray[np.intp]) -> Matrix:
    """Standardised columns: a category's commonest levels one-hot, or a value and its missingness."""
    column = values.at(positions)
    missing = np.isnan(column)
    if values.feature.kind == "category":
        levels, counts = np.unique(column[~missing], return_counts=True)
        matrix = (column[:, None] == levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]).astype(float)
    else:
        filled = np.where(missing, 0 if missing.all() else np.median(column[~missing]), column)
        matrix = np.column_stack([filled, missing])
    spread = matrix.std(axis=0)
    return (matrix - matrix.mean(axis=0))[:, spread > 0] / spread[spread > 0]


class _Search:
    """Features are positions in the shortlist. Even rows choose them, and odd rows score them."""

    def __init__(self, shortlist: Sequence[FeatureValues], positions: NDArray[np.intp], labels: Labels):
        blocks = [_encode(values, positions) for values in shortlist]
        self._shortlist, self._labels = shortlist, labels
        self._matrix = np.hstack(blocks)
        self._owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])

    def run(self) -> Combination | None:
        if not len(self._owner):
            return None
        matrix, labels = self._matrix[::2], self._labels[::2]
        targets = np.eye(labels.max() + 1)[labels]
        targets -= targets.mean(axis=0)
        for columns, linear in (
            (_forward_selection(matrix, targets), True),
            (_tree_selection(matrix, labels), False),
            (_strongest_interaction(matrix, targets), False),
        ):
            chosen = list(dict.fromkeys(self._owner[columns].tolist()))[:MAX_FEATURES]
            if chosen and (auc := self._settling_auc(chosen, linear)):
                return self._pruned(chosen, linear, auc)
        return None

    def _pruned(self, chosen: list[int], linear: bool, best: float) -> Combination:
        """Backward elimination, so that no feature is named that adds next to nothing."""
        auc = best
        for feature in chosen[::-1]:
            fewer = [other for other in chosen if other != feature]
            if fewer and (without := self._settling_auc(fewer, linear)) and without >= best - 0.01:
                chosen, auc = fewer, without
        return Combination(tuple(sorted(self._shortlist[i].name for i in chosen)), auc)

    def _settling_auc(self, chosen: list[int], linear: bool) -> float | None:
        """The AUC under two-fold cross-validation, if the features settle the outcome in both folds."""
        matrix, labels = self._matrix[:, np.isin(self._owner, chosen)], self._labels
        threshold = SETTLING_AUC_IF_KNOWN if all(self._shortlist[i].known for i in chosen) else SETTLING_AUC
        folds = []
        for train, test in ((np.s_[::2], np.s_[1::2]), (np.s_[1::2], np.s_[::2])):
            scores = _fit_and_score(matrix[train], labels[train], matrix[test], linear)
            tables = (contingency(column, labels[test], scores.shape[1])[1] for column in scores.T)
            aucs = np.array([ordered_aucs(table)[label] for label, table in enumerate(tables)])
            if aucs.mean() < threshold and aucs.max() < SETTLING_AUC_OF_ONE_CLASS:
                return None
            folds.append(aucs)
        aucs = np.mean(folds, axis=0)
        limits = _lower_limits(aucs, np.bincount(labels))
        if aucs.mean() >= threshold and limits.mean() >= _LOWER_LIMIT:
            return float(aucs.mean())
        settled = (aucs >= SETTLING_AUC_OF_ONE_CLASS) & (limits >= _LOWER_LIMIT)
        return float(aucs[settled].max()) if settled.any() else None


def _forward_selection(matrix: Matrix, targets: Matrix) -> list[int]:
    """Forward stepwise least squares. It starts from the best pair, as two dates matter only together."""
    remaining = matrix - matrix.mean(axis=0)
    remaining /= np.maximum(np.linalg.norm(remaining, axis=0), 1e-9)
    between, fits = remaining.T @ remaining, remaining.T @ targets
    alone = (fits**2).sum(axis=1)
    explained = alone[:, None] + alone - 2 * between * (fits @ fits.T)
    explained /= np.where(between**2 < 1 - 1e-9, 1 - between**2, np.inf)
    pair, chosen = np.unravel_index(explained.argmax(), explained.shape), list[int]()
    for step in range(MAX_FEATURES):
        norms = (remaining**2).sum(axis=0)
        gains = ((remaining.T @ targets) ** 2).sum(axis=1) / np.where(norms > 1e-10, norms, np.inf)
        best = int(pair[step] if step < 2 else gains.argmax())
        if gains[best]:
            chosen.append(best)
            remaining -= np.outer(remaining[:, best], remaining[:, best] @ remaining / norms[best])
    return chosen


def _tree_selection(matrix: Matrix, labels: Labels) -> list[int]:
    tree = DecisionTreeClassifier(
        max_leaf_nodes=24, min_samples_leaf=3, class_weight="balanced", random_state=0
    )
    importance = tree.fit(matrix, labels).feature_importances_
    return [int(i) for i in np.argsort(-importance, kind="stable") if importance[i] > 0.02]


def _strongest_interaction(matrix: Matrix, targets: Matrix) -> list[int]:
    """The two columns whose product says most about the largest class. Neither need say anything alone."""
    bounded = matrix.clip(-2, 2)
    products = np.abs(bounded.T @ (bounded * targets[:, :1]))
    np.fill_diagonal(products, 0)
    return [int(i) for i in np.unravel_index(products.argmax(), products.shape)]


def _fit_and_score(train: Matrix, labels: Labels, test: Matrix, linear: bool) -> Matrix:
    """Scores of shape (test patients, classes)."""
    if not linear:
        forest = ExtraTreesClassifier(15, min_samples_leaf=2, max_features=None, random_state=0)
        return np.asarray(forest.fit(train, labels).predict_proba(test))
    scores = RidgeClassifier(alpha=1e-3).fit(train, labels).decision_function(test)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else np.asarray(scores)


def _lower_limits(aucs: Matrix, sizes: NDArray[np.intp]) -> Matrix:
    """One-sided 99.9% limits from the variance of Hanley and McNeil (1982)."""
    few, many = np.minimum(sizes, sizes.sum() - sizes), np.maximum(sizes, sizes.sum() - sizes)
    q1, q2 = aucs / (2 - aucs), 2 * aucs**2 / (1 + aucs)
    variance = (aucs * (1 - aucs) + (few - 1) * (q1 - aucs**2) + (many - 1) * (q2 - aucs**2)) / (few * many)
    return np.asarray(aucs - stats.norm.isf(0.001) * np.sqrt(variance.clip(0)))
