"""What sets each cluster apart, as shares in bands that give no small count away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, describable, shown_partition
from cohortkg.stratify import Stratification

__all__ = ["Band", "bands_among_tested", "described_clusters", "heat_map", "share_band", "typical_concepts"]

# A concept describes a cluster from this many standard errors above the other clusters.
TYPICAL_Z = 3
MOST_TYPICAL = 5
MOST_ROWS = 36


@dataclass(frozen=True)
class Band:
    """A share from `low` to under `high` percent. 100 is no upper bound."""

    low: int = 0
    high: int = 100

    def __str__(self) -> str:
        if self.high == 100:
            return f"{self.low}% or more" if self.low else HIDDEN
        return f"{self.low}–{self.high}%" if self.low else f"under {self.high}%"


def described_clusters(sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """To say what sets a cluster apart from a few other patients is to describe those few."""
    return describable(sizes) & (sizes.sum() - sizes >= SMALLEST_COUNT)


def typical_concepts(result: Stratification) -> pd.DataFrame:
    """The leading rows of `profiles` for each cluster, one per feature. A rare level could name a patient."""
    profiles, patients = result.profiles, len(result.edges)
    sizes, cluster = np.bincount(result.clustering.labels), profiles["cluster"]
    totals = profiles["count"] + profiles["other_count"]
    stands_out = (profiles["z"] >= TYPICAL_Z) & (profiles["count"] * patients > totals * sizes[cluster])
    typical = profiles[stands_out & (totals >= SMALLEST_COUNT) & described_clusters(sizes)[cluster]]
    return typical.drop_duplicates(["cluster", "feature"]).groupby("cluster").head(MOST_TYPICAL)


def heat_map(result: Stratification) -> pd.DataFrame:
    """A `Band` for each typical concept (rows) and each cluster that may be described (columns, from 1)."""
    sizes, typical = np.bincount(result.clustering.labels), typical_concepts(result)
    shown = described_clusters(sizes) & (np.array(shown_partition(sizes)) != HIDDEN)
    leading = typical.groupby("cluster").head(max(1, MOST_ROWS // len(sizes)))
    # The second of two levels would only repeat the first.
    has_two = leading["feature"].map(result.profiles.groupby("feature")["concept"].nunique()) == 2
    leading = leading[~(has_two & leading.duplicated("feature"))]
    by_concept = result.profiles.sort_values("cluster", kind="stable").groupby(["feature", "concept"])
    concepts = list(dict.fromkeys(zip(leading["feature"], leading["concept"], strict=True)))
    rows = []
    for concept in concepts:
        own = by_concept.get_group(concept)
        rows.append(bands_among_tested(own["count"].to_numpy(), own["recorded"].to_numpy(), sizes))
    table = pd.DataFrame(rows, [name for _, name in concepts], range(1, len(sizes) + 1), dtype=object)
    return table.loc[:, shown]


def bands_among_tested(
    counts: NDArray[np.integer], tested: NDArray[np.integer], sizes: NDArray[np.integer]
) -> list[Band]:
    """For each cluster, the share of its tested patients who have one result."""
    total, everyone, block = int(counts.sum()), int(tested.sum()), SMALLEST_COUNT + 1
    bands = []
    for count, own, size in zip(counts.tolist(), tested.tolist(), sizes.tolist(), strict=True):
        # The cuts must not show how many were untested, so they hold for a whole block of such numbers.
        most = size - (size - own) // block * block
        possible = [size] if everyone == sizes.sum() else [most - block + 1, most]
        is_large = possible[0] >= SMALLEST_COUNT
        bands.append(_band(count, own, total, everyone, possible) if is_large else Band())

    def has_room(least: NDArray[np.floating], available: int) -> bool:
        """Whether any one cluster could still hold 11, if the others hold the least in their bands."""
        return not least.any() or available - (least.sum() - least.min()) >= SMALLEST_COUNT

    lows, highs = (np.array([getattr(band, end) for band in bands]) for end in ("low", "high"))
    while not has_room(np.ceil(lows * tested / 100), total):
        lows = (lows - 10).clip(min=0)
    while not has_room(np.ceil((100 - highs) * tested / 100), everyone - total):
        highs = (highs + 10).clip(max=100)
    return [Band(low, high) for low, high in zip(lows.tolist(), highs.tolist(), strict=True)]


def share_band(count: int, size: int, other_count: int, other_size: int) -> str:
    """A group's share as a band, which pins no cell of the two-by-two table below 11.

    >>> share_band(45, 100, 50, 200), share_band(57, 60, 2, 300), share_band(2, 300, 57, 60)
    ('40–50%', '80% or more', 'under 10%')
    """
    return str(_band(count, size, count + other_count, size + other_size, [size]))


def _band(count: int, size: int, total: int, everyone: int, possible_sizes: Sequence[int]) -> Band:
    """The reader may know the table's margins, so the cuts depend on nothing but those.

    A cut lies where all four cells would hold 11 patients or more, at each of the group's possible sizes.
    """

    def is_safe(cut: int, size: int) -> bool:
        lowest, highest = max(0, total - everyone + size) + SMALLEST_COUNT, min(total, size) - SMALLEST_COUNT
        return 100 * lowest < cut * size <= 100 * highest

    cuts = [cut for cut in range(10, 100, 10) if all(is_safe(cut, each) for each in possible_sizes)]
    below, above = [c for c in cuts if c * size <= 100 * count], [c for c in cuts if c * size > 100 * count]
    # Without a safe cut, say what the margins alone say, if that is enough to mean "few".
    above += (
        [] if cuts else [c for c in (10, 20) if c * min(possible_sizes) > 100 * max(total, SMALLEST_COUNT)]
    )
    return Band(max(below, default=0), min(above, default=100))
