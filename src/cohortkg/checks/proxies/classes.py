"""Statistics of classes. Most read a contingency table, with a row per value and a column per class."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

__all__ = [
    "Counts",
    "Labels",
    "Separation",
    "contingency",
    "in_bands",
    "log_tail",
    "ordered_aucs",
    "ordered_separation",
    "overdispersion",
    "pure_rows",
    "unordered_separation",
]

Counts = NDArray[np.int64]
Labels = NDArray[np.int64]

# A value means a class if at least this many patients have it,
_PURE_PATIENTS = 20
# if it has at most this share of the exceptions that the other patients lead one to expect,
_PURE_EXCEPTIONS = 0.02
# and if the 99% lower confidence limit of its odds is this many times the other patients' odds.
_PURE_ODDS_RATIO = 10


@dataclass(frozen=True, eq=False)
class Separation:
    """How well a table's rows tell each class from the rest; shapes (classes,).

    Attributes:
        significant: Whether the AUC reaches the threshold asked for, and beyond chance.
    """

    aucs: NDArray[np.float64]
    significant: NDArray[np.bool_]


def contingency(
    values: NDArray[np.float64], labels: Labels, classes: int
) -> tuple[NDArray[np.float64], Counts]:
    """The distinct values in ascending order, and their table. NaN is left out."""
    given = ~np.isnan(values)
    distinct, row = np.unique(values[given], return_inverse=True)
    cells = np.bincount(row * classes + labels[given], minlength=len(distinct) * classes)
    return distinct, cells.reshape(-1, classes)


def in_bands(table: Counts, bands: int | None = None) -> Counts:
    """Join neighbouring rows into quantile bands: by default the square root of the patients, at least 8."""
    sizes = table.sum(axis=1)
    bands = bands or max(8, int(np.sqrt(sizes.sum())))
    if len(table) <= bands:
        return table
    band = (np.cumsum(sizes) - sizes / 2) * bands // sizes.sum()
    return np.add.reduceat(table, np.flatnonzero(np.diff(band, prepend=-1)))


def ordered_aucs(table: Counts) -> NDArray[np.float64]:
    """Each class's AUC against the rest, where a later row is a higher score."""
    return _auc(table, table.sum(axis=1, keepdims=True) - table)


def ordered_separation(table: Counts, threshold: float, log_alpha: float) -> Separation:
    """Which classes lie at either end of the rows. `log_alpha` is the log of the significance level."""
    rising = ordered_aucs(table)
    aucs = np.maximum(rising, 1 - rising)
    significant = aucs >= threshold
    for label in np.flatnonzero(significant).tolist():
        rows = table if rising[label] > 0.5 else table[::-1]
        # Bonferroni's correction for the choice of the cut and its direction.
        significant[label] = _log_p_at_best_cut(rows, label) + np.log(2 * len(table)) < log_alpha
    return Separation(aucs, significant)


def unordered_separation(table: Counts, threshold: float, log_alpha: float) -> Separation:
    """Which classes some set of rows holds, by leave-one-out target encoding."""
    sizes = table.sum(axis=1, keepdims=True)
    prior = table.sum(axis=0) / sizes.sum()
    scores = np.r_[table - 1 + prior, table + prior] / np.r_[sizes, sizes]
    aucs = np.full(table.shape[1], 0.5)
    significant = np.zeros(table.shape[1], dtype=bool)
    for label in np.flatnonzero(prior).tolist():
        distinct, row = np.unique(scores[:, label], return_inverse=True)
        inside = np.bincount(row[: len(table)], table[:, label], len(distinct))
        outside = np.bincount(row[len(table) :], sizes[:, 0] - table[:, label], len(distinct))
        aucs[label] = _auc(inside, outside)
        if aucs[label] >= threshold:
            rows = table[np.argsort(table[:, label] / sizes[:, 0])]
            # Any of the 2^rows sets could have come out best.
            significant[label] = _log_p_at_best_cut(rows, label) + len(table) * np.log(2) < log_alpha
    return Separation(aucs, significant)


def pure_rows(table: Counts, log_alpha: float) -> list[tuple[int, int]]:
    """The row and the class wherever a value all but always means one class, the largest row first."""
    sizes, hits, labels = table.sum(axis=1), table.max(axis=1), table.argmax(axis=1)
    members, total = table.sum(axis=0)[labels], sizes.sum()
    elsewhere = (members - hits) / np.maximum(total - sizes, 1)
    few_exceptions = sizes - hits <= _PURE_EXCEPTIONS * sizes * (1 - elsewhere)
    found = []
    for row in np.flatnonzero((sizes >= _PURE_PATIENTS) & (sizes < total) & few_exceptions):
        lowest = scipy.stats.beta.ppf(0.01, hits[row], sizes[row] - hits[row] + 1)
        if (
            lowest * (1 - elsewhere[row]) >= _PURE_ODDS_RATIO * (1 - lowest) * elsewhere[row]
            and log_tail(hits[row], sizes[row], members[row], total) + np.log(len(table)) < log_alpha
        ):
            found.append((int(row), int(labels[row])))
    return sorted(found, key=lambda pair: -sizes[pair[0]])


def overdispersion(table: Counts) -> float:
    """How much more the classes of neighbouring rows differ than chance explains, as a z-score.

    A smooth effect of the value cancels between neighbours. Patients who are counted several times do not.
    """
    sizes = table.sum(axis=1)
    impurity = 1 - ((table.sum(axis=0) / sizes.sum()) ** 2).sum()
    steps = (np.diff(table / sizes[:, None], axis=0) ** 2).sum(axis=1) / (1 / sizes[1:] + 1 / sizes[:-1])
    return float((steps.mean() / impurity - 1) * np.sqrt(len(steps) / 3)) if impurity else 0.0


def log_tail(hits: int, drawn: int, members: int, patients: int) -> float:
    """The log of the chance that `drawn` random patients include at least `hits` of a class's `members`.

    This is `hypergeom.logsf`, which takes a millisecond, and thousands of rare codes each ask for it.
    """

    def log_choose(total: int, chosen: NDArray[np.int64] | int) -> NDArray[np.float64]:
        return -np.log1p(total) - scipy.special.betaln(total - chosen + 1, chosen + 1)

    counts = np.arange(max(hits, drawn + members - patients), min(drawn, members) + 1)
    ways = log_choose(members, counts) + log_choose(patients - members, drawn - counts)
    return float(np.logaddexp.reduce(ways) - log_choose(patients, drawn))


def _auc(inside: NDArray, outside: NDArray) -> NDArray[np.float64]:
    """From the patients in a class and out of it at each score, ascending along the first axis.

    `roc_auc_score` takes over 30 times as long on such a table, and a wide cohort has thousands of them.
    """
    pairs = inside.sum(axis=0) * outside.sum(axis=0)
    concordant = (inside * (np.cumsum(outside, axis=0) - outside / 2)).sum(axis=0)
    return np.where(pairs > 0, concordant / np.maximum(pairs, 1), 0.5)


def _log_p_at_best_cut(table: Counts, label: int) -> float:
    """Fisher's exact test at the cut of the highest Youden index, with the class in the later rows.

    A normal approximation would take one patient of a rare class with a rare value for a certainty.
    """
    hits = np.cumsum(table[::-1, label])
    misses = np.cumsum(table[::-1].sum(axis=1)) - hits
    cut = np.argmax(hits / hits[-1] - misses / misses[-1])
    return log_tail(hits[cut], hits[cut] + misses[cut], hits[-1], hits[-1] + misses[-1])
