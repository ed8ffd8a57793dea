"""Disclosure control: show no count of patients from 1 to 10, and none that follows by subtraction.

A hidden cell of a table does not say whether it is small or only covers for a small one. Cells are hidden
until, from all that is shown, each small count might as well be 11. That also protects every sum of cells.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from cohortkg.cohort.rarity import SMALLEST_COUNT

__all__ = [
    "HIDDEN",
    "SMALLEST_COUNT",
    "RiskBins",
    "calibration_points",
    "coarse_bins",
    "describable",
    "histogram",
    "is_small",
    "risk_bins",
    "roc_points",
    "shown_count",
    "shown_grid",
    "shown_partition",
]

HIDDEN = "hidden"
_ROC_STEPS = 60

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]


class RiskBins(NamedTuple):
    """For each bin, in rising order of risk: its share of the patients, and its mean risks."""

    shares: Floats
    predicted: Floats
    observed: Floats


def is_small(count: int) -> bool:
    return bool(0 < count < SMALLEST_COUNT)


def shown_count(n: int, total: int | None = None) -> str:
    """A count that stands alone. Give `total` if the reader knows out of how many.

    >>> shown_count(0), shown_count(7), shown_count(1200), shown_count(97, total=100)
    ('0', '<11', '1,200', '>89')
    """
    if is_small(n):
        return f"<{SMALLEST_COUNT}"
    if total is not None and is_small(total - n):
        return f">{total - SMALLEST_COUNT:,}" if total >= 2 * SMALLEST_COUNT else HIDDEN
    return f"{n:,}"


def shown_partition(counts: Sequence[int] | NDArray[np.integer]) -> list[str]:
    """Counts of disjoint groups whose total the reader knows.

    >>> shown_partition([120, 4, 0, 30])
    ['120', 'hidden', '0', 'hidden']
    """
    sizes = np.asarray(counts, dtype=np.int64)
    return _texts(sizes, _hidden_parts(sizes))


def describable(counts: Sequence[int] | NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which groups of `shown_partition` may be described in words.

    A description says that its group is not small, which must not pin down the groups that it covers for.

    >>> describable([40, 30, 3]).tolist(), describable([40, 11, 1]).tolist()
    ([True, True, False], [True, False, False])
    """
    sizes = np.asarray(counts, dtype=np.int64)
    hidden = _hidden_parts(sizes)
    # Room for the described group and any one other to hold 11 each, and for the rest to hold one.
    has_room = sizes[hidden].sum() - (hidden.sum() - 2) >= 2 * SMALLEST_COUNT
    return (sizes >= SMALLEST_COUNT) & (~hidden | has_room)


def shown_grid(matrix: ArrayLike) -> list[list[str]]:
    """A cross-table of patients, each in one cell.

    The reader may know the grand total, and the row and column totals as `shown_partition` gives them.
    Show no percentage of a hidden cell or total. Costs one small linear programme per small cell.

    >>> shown_grid([[3, 40, 90], [25, 30, 80], [70, 60, 50]])
    [['hidden', 'hidden', '90'], ['hidden', 'hidden', '80'], ['70', '60', '50']]
    """
    cells = np.asarray(matrix, dtype=np.int64)
    if cells.size == 0:
        return [[] for _ in cells]
    return [_texts(*row) for row in zip(cells, _hidden_cells(cells), strict=True)]


def coarse_bins(values: ArrayLike, classes: ArrayLike | None = None, *, most: int = 20) -> Counts:
    """Number each patient's bin, from 0 in rising order of value; all -1 if there are too few patients.

    Bins are about equally full and never split a tie. Each holds at least 11 patients, and of each class
    either none or at least 11.
    """
    distinct, rank = np.unique(np.asarray(values), return_inverse=True)
    label = np.zeros_like(rank) if classes is None else np.unique(np.asarray(classes), return_inverse=True)[1]
    counts = np.zeros((len(distinct), label.max(initial=0) + 1), dtype=np.int64)
    np.add.at(counts, (rank, label), 1)
    return _merged(counts, most)[rank]


def histogram(values: ArrayLike, *, most: int = 20) -> tuple[Floats, Counts]:
    """Round edges, shape (bins + 1,), and the patients between them; both empty if there are too few.

    Sparse neighbours are merged, so widths differ: plot count over width. The outer bins take in the
    tails, as an edge at the lowest or highest value would describe one patient.
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    if len(ordered) < SMALLEST_COUNT:
        return np.empty(0), np.empty(0, dtype=np.int64)
    low, high = sorted(ordered[[SMALLEST_COUNT - 1, -SMALLEST_COUNT]])
    rough = (high - low or abs(high) or 1.0) / most
    steps = 10.0 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    edges = np.arange(np.floor(low / step), np.floor(high / step) + 2) * step
    counts = np.histogram(ordered.clip(edges[0], edges[-1]), edges)[0]
    starts = np.unique(_merged(counts[:, None], len(ordered)), return_index=True)[1]
    return np.append(edges[starts], edges[-1]), np.add.reduceat(counts, starts)


def roc_points(is_positive: ArrayLike, score: ArrayLike) -> tuple[Floats, Floats]:
    """False and true positive rates from (0, 0) to (1, 1); both empty if a class has under 11 patients.

    Every point lies on the exact curve, and no step passes 1 to 10 patients of a class.
    """
    counts = _score_bins(is_positive, score)[0][::-1]
    if not len(counts):
        return np.empty(0), np.empty(0)
    rates = np.vstack([[0, 0], counts.cumsum(axis=0)]) / counts.sum(axis=0)
    return rates[:, 0], rates[:, 1]


def calibration_points(
    is_positive: ArrayLike, probability: ArrayLike, *, most: int = 10
) -> tuple[Floats, Floats]:
    """Mean predicted and observed rate per bin; both empty if a class has under 11 patients.

    The bins are runs of the steps of `roc_points`, so subtracting one plot from the other gives nothing.
    """
    counts, sums = _score_bins(is_positive, probability)
    if not len(counts):
        return np.empty(0), np.empty(0)
    sizes = counts.sum(axis=1)
    middle = sizes.cumsum() - sizes / 2
    bins = np.unique((middle * most / sizes.sum()).astype(int), return_inverse=True)[1]
    patients = np.bincount(bins, sizes)
    return np.bincount(bins, sums) / patients, np.bincount(bins, counts[:, 1]) / patients


def risk_bins(is_positive: ArrayLike, probability: ArrayLike) -> RiskBins:
    """The steps of `roc_points`, for decision curves; none if a class has under 11 patients."""
    counts, sums = _score_bins(is_positive, probability)
    sizes = counts.sum(axis=1)
    return RiskBins(sizes / max(sizes.sum(), 1), sums / sizes, counts[:, 1] / sizes)


def _texts(counts: Counts, hidden: NDArray[np.bool_]) -> list[str]:
    return [HIDDEN if hide else f"{count:,}" for count, hide in zip(counts, hidden, strict=True)]


def _small(counts: Counts) -> NDArray[np.bool_]:
    return (counts > 0) & (counts < SMALLEST_COUNT)


def _hidden_parts(counts: Counts) -> NDArray[np.bool_]:
    hidden = _small(counts)

    def is_covered() -> bool:
        # The most that one hidden part can hold, if the reader takes the others to hold one patient each.
        return bool(counts[hidden].sum() - (hidden.sum() - 1) >= SMALLEST_COUNT)

    if not hidden.any() or is_covered():
        return hidden
    large = np.flatnonzero(counts >= SMALLEST_COUNT)
    if not len(large):
        return np.ones_like(hidden)
    hidden[large[counts[large].argmin()]] = True
    return hidden


def _hidden_cells(cells: Counts) -> NDArray[np.bool_]:
    """For each small cell, hide the cheapest cells whose change lets it be 11 under the same totals."""
    from scipy.optimize import linprog

    if cells.sum() < SMALLEST_COUNT:
        return np.full(cells.shape, cells.any())
    across, down = cells.sum(axis=1), cells.sum(axis=0)
    counts = np.concatenate([cells.ravel(), across, down])
    hidden = np.concatenate([_small(cells).ravel(), _hidden_parts(across), _hidden_parts(down)])
    may_change = hidden | (np.arange(len(counts)) < cells.size)
    sums, is_covered = _constant_sums(*cells.shape), np.zeros(len(counts), bool)
    for cell in np.flatnonzero(_small(counts)):
        if is_covered[cell]:
            continue
        cost = np.tile(np.where(hidden, 0.0, np.log(counts + SMALLEST_COUNT)), 2)
        # A reader will guess that a hidden cell is not empty, so count on emptying one only if need be.
        for floor in (1, 0):
            bounds = np.zeros((2, len(counts), 2))
            bounds[0, may_change, 1] = SMALLEST_COUNT
            bounds[1, may_change, 1] = np.maximum(counts - floor, 0)[may_change]
            bounds[0, cell], bounds[1, cell] = SMALLEST_COUNT - counts[cell], 0
            found = linprog(cost, A_eq=sums, b_eq=np.zeros(sums.shape[0]), bounds=bounds.reshape(-1, 2))
            if found.success:
                rise, fall = found.x.reshape(2, -1)
                hidden |= rise + fall > 1e-6
                # The same change may well take other small cells to 11.
                is_covered |= bool(floor) & (counts + rise - fall > SMALLEST_COUNT - 1e-6)
                break
        else:
            return np.ones(cells.shape, dtype=bool)
    return hidden[: cells.size].reshape(cells.shape)


@cache
def _constant_sums(height: int, width: int) -> sparse.csc_array:
    """Rows and columns add up to their totals, and the row totals to the grand total.

    The variables are the rise of each cell, row total and column total, and then the fall of each.
    """
    sums = sparse.block_array(
        [
            [sparse.kron(sparse.eye_array(height), np.ones((1, width))), -sparse.eye_array(height), None],
            [sparse.kron(np.ones((1, height)), sparse.eye_array(width)), None, -sparse.eye_array(width)],
            [None, sparse.coo_array(np.ones((1, height))), None],
        ]
    )
    return sparse.hstack([sums, -sums]).tocsc()


def _merged(counts: Counts, most: int) -> Counts:
    """Join neighbouring rows of (rows, classes) into at most `most` safe bins; -1 if even one is unsafe."""
    total = counts.sum()
    if total == 0 or _small(counts.sum(axis=0)).any():
        return np.full(len(counts), -1)
    passed = np.vstack([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    patients = passed.sum(axis=1)
    # A cut must leave a safe remainder, so the last bin needs no repair.
    may_cut = ~_small(passed[-1] - passed).any(axis=1) & (patients < total)
    places, cuts = np.flatnonzero(may_cut), [0]
    before, by_class = patients[places], passed[places].T.copy()
    while True:
        start = passed[cuts[-1]]
        at = before.searchsorted(np.ceil((start.sum() * most // total + 1) * total / most).astype(int))
        # A class with a few patients in the bin moves the cut on to where it has enough.
        while at < len(places) and len(few := np.flatnonzero(_small(by_class[:, at] - start))):
            at = max(by_class[label].searchsorted(start[label] + SMALLEST_COUNT) for label in few)
        if at == len(places):
            break
        cuts.append(int(places[at]))
    return np.repeat(np.arange(len(cuts)), [end - start for start, end in pairwise([*cuts, len(counts)])])


def _score_bins(is_positive: ArrayLike, score: ArrayLike) -> tuple[Counts, Floats]:
    """Per bin, in rising order of score: negative and positive patients, and the sum of their scores."""
    positive, scores = np.asarray(is_positive, dtype=bool), np.asarray(score, dtype=float)
    if min(positive.sum(), (~positive).sum()) < SMALLEST_COUNT:
        return np.empty((0, 2), dtype=np.int64), np.empty(0)
    # The two curves of a two-class outcome must share their cuts, so both are cut from the same end.
    if positive[0]:
        bins = coarse_bins(scores, positive, most=_ROC_STEPS)
    else:
        bins = coarse_bins(-scores, positive, most=_ROC_STEPS)
        bins = bins.max() - bins
    counts = np.bincount(2 * bins + positive, minlength=2 * (bins.max() + 1)).reshape(-1, 2)
    return counts, np.bincount(bins, scores).astype(float)
