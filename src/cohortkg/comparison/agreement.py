"""How far two partitions of the same patients agree.

The scores are scikit-learn's, whose checks of their input take many times as long as the scores themselves.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

__all__ = ["adjusted_rand_index", "normalised_mutual_information"]

Labels = NDArray[np.integer]


def adjusted_rand_index(first: Labels, second: Labels) -> float:
    """The pairs that both put together, scaled so that chance gives 0 and equality 1 (Hubert and Arabie)."""
    # Python's integers, as the products outgrow 64 bits.
    a, b, both = (int(sizes @ (sizes - 1)) for sizes in _group_sizes(first, second))
    pairs = len(first) * (len(first) - 1)
    return 1.0 if a == b == both else 2 * (pairs * both - a * b) / (pairs * (a + b) - 2 * a * b)


def normalised_mutual_information(first: Labels, second: Labels) -> float:
    """Their mutual information over the mean of their entropies."""
    a, b, both = (float(entr(sizes / len(first)).sum()) for sizes in _group_sizes(first, second))
    return max(2 * (a + b - both) / (a + b), 0.0) if both else 1.0


def _group_sizes(first: Labels, second: Labels) -> list[NDArray[np.intp]]:
    """Of each partition and of their intersection; sorted, so that equal partitions give equal sums."""
    joint = first.astype(np.int64) * (int(np.ptp(second)) + 1) + second
    return [np.sort(np.unique(labels, return_counts=True)[1]) for labels in (first, second, joint)]
