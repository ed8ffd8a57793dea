"""Shares by cluster, in bands from which no small count follows, even together with Table 1.

Each share starts in a band of ten points, or a wider one where a cut would single out a few patients. Then,
for each small count, an integer programme finds a cohort that has the same margins and the same published
cells, but 11 patients there. The bands are widened until they fit that cohort too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, milp

from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small

__all__ = ["UNTESTED", "Band", "safe_bands"]

UNTESTED = -1
STEP = 10
# What it costs to leave a count one patient short of 11, against moving one patient out of a band.
_SHORTFALL_COST = 1_000

Counts = NDArray[np.int64]
Floats = NDArray[np.floating]
Masks = NDArray[np.bool_]


@dataclass(frozen=True)
class Band:
    """A share from `low` to under `high` percent. 100 is no upper bound.

    >>> [str(band) for band in (Band(40, 50), Band(80, 100), Band(0, 10), Band(0, 100))]
    ['40–50%', '80% or more', 'under 10%', 'hidden']
    """

    low: int
    high: int

    def __str__(self) -> str:
        if self.high == 100:
            return f"{self.low}% or more" if self.low else HIDDEN
        return f"{self.low}–{self.high}%" if self.low else f"under {self.high}%"


def safe_bands(
    results: NDArray[np.integer],
    groups: NDArray[np.integer],
    wanted: Sequence[int],
    table_rows: NDArray[np.integer],
    is_published: Masks,
) -> list[list[Band]]:
    """For each wanted result and each group, the share of its tested patients who have that result.

    Args:
        results: Each patient's result of one feature, or `UNTESTED`.
        groups: Each patient's column of Table 1.
        table_rows: The row of Table 1 that counts each patient, among those of the feature.
        is_published: Whether Table 1 gives each of those counts; shape (rows, groups).
    """
    other_result = results.max() + 1
    pooled = np.where(np.isin(results, [*wanted, UNTESTED]), results, other_result)
    # Patients of one kind are alike in both the heat map and Table 1.
    _, firsts, kind_of = np.unique(
        pooled.astype(np.int64) * len(is_published) + table_rows, return_index=True, return_inverse=True
    )
    kinds = np.column_stack([pooled, table_rows])[firsts]
    counts = np.zeros((len(kinds), is_published.shape[1]), dtype=np.int64)
    np.add.at(counts, (kind_of, groups), 1)
    has, tested = kinds[:, 0] == np.array(wanted)[:, None], kinds[:, 0] != UNTESTED
    in_row = kinds[:, 1] == np.arange(len(is_published))[:, None]

    sizes = counts.sum(axis=0)
    first = np.array([_first_bands(each, tested @ counts, sizes) for each in has @ counts])
    low, high = first[:, :, 0], first[:, :, 1]
    known = np.vstack(
        [
            np.kron(np.eye(len(kinds)), np.ones(len(sizes))),
            _by_group(np.ones((1, len(kinds))), len(sizes)),
            _by_group(in_row, len(sizes))[is_published.ravel()],
        ]
    )
    sums = np.unique(
        np.vstack([has, tested & ~has, in_row, tested, ~tested, kinds[:, 0] == other_result]), axis=0
    )
    sums = sums[sums @ counts.sum(axis=1) >= SMALLEST_COUNT]
    highest = sums @ counts
    for which, group in np.argwhere((highest > 0) & (highest < SMALLEST_COUNT)):
        if is_small(highest[which, group]):
            least, most = -(-low * (tested @ counts) // 100), (high * (tested @ counts) - (high < 100)) // 100
            other = _closest_cohort(
                counts, known, has, least, most, _by_group(sums[which], len(sizes))[group]
            )
            highest = np.maximum(highest, sums @ other)
            start = 100 * (has @ other) // np.maximum(tested @ other, 1) // STEP * STEP
            low, high = np.minimum(low, start), np.clip(start + STEP, high, 100)
    return [list(map(Band, *ends)) for ends in zip(low.tolist(), high.tolist(), strict=True)]


def _first_bands(counts: Counts, tested: Counts, sizes: Counts) -> list[tuple[int, int]]:
    """The cuts depend on the margins alone, so that a band's width says nothing of the count within it.

    A cut lies where all four cells of the group's two-by-two table would hold 11 patients or more.
    """
    total, everyone, block = counts.sum(), tested.sum(), SMALLEST_COUNT + 1
    cuts, bands = np.arange(STEP, 100, STEP), []
    for count, own, size in zip(counts, tested, sizes, strict=True):
        # The cuts must not show how many were untested, so they hold for a whole block of such numbers.
        most = size - (size - own) // block * block
        possible = np.array([[size]] if everyone == sizes.sum() else [[most - block + 1], [most]])
        lowest = np.maximum(0, total - everyone + possible) + SMALLEST_COUNT
        highest = np.minimum(total, possible) - SMALLEST_COUNT
        safe = cuts[((100 * lowest < cuts * possible) & (cuts * possible <= 100 * highest)).all(axis=0)]
        if not len(safe):
            # Say what the margins alone say, if that is enough to mean "few".
            safe = cuts[(cuts <= 2 * STEP) & (cuts * possible.min() > 100 * max(total, SMALLEST_COUNT))]
        is_below = safe * own <= 100 * count
        bands.append((safe[is_below].max(initial=0), safe[~is_below].min(initial=100)))
    return bands


def _closest_cohort(
    counts: Counts, known: Floats, has: Masks, least: Counts, most: Counts, raised: Floats
) -> Counts:
    """Counts with the same `known` sums, and 11 patients in the `raised` cells.

    As far as can be, each wanted result keeps from `least` to `most` patients in each group. The unknowns are
    the counts, by how much each result lies under and over that range, and how far `raised` is short of 11.
    """
    beyond = np.eye(least.size)
    matrix = np.block(
        [
            [known, np.zeros((len(known), 2 * least.size + 1))],
            [_by_group(has, counts.shape[1]), beyond, -beyond, np.zeros((least.size, 1))],
            [raised, np.zeros(2 * least.size), 1],
        ]
    )
    fixed = known @ counts.ravel()
    limits = np.r_[fixed, np.minimum(least, most).ravel(), SMALLEST_COUNT], np.r_[fixed, most.ravel(), np.inf]
    cost = np.r_[np.zeros(counts.size), np.ones(2 * least.size), _SHORTFALL_COST]
    # The linear programme is far quicker, and nearly always has a whole solution, as transport problems do.
    found = milp(cost, constraints=LinearConstraint(matrix, *limits)).x
    if not np.allclose(found, found.round(), rtol=0):
        found = milp(cost, constraints=LinearConstraint(matrix, *limits), integrality=1).x
    return found[: counts.size].round().astype(np.int64).reshape(counts.shape)


def _by_group(kinds: Masks | Floats, groups: int) -> Floats:
    """For each set of kinds, a row per group that sums its cells of the flattened counts."""
    return np.kron(kinds, np.eye(groups))
