"""Group the rows of integer columns by hashing, in linear time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = ["first_of_each", "group_ids"]

Column = NDArray[np.integer] | NDArray[np.bool_]


def group_ids(*columns: Column) -> NDArray[np.int64]:
    """Number the distinct rows from zero, in order of appearance. No entry may be negative.

    >>> group_ids(np.array([7, 7, 2, 7]), np.array([0, 1, 0, 0])).tolist()
    [0, 1, 2, 0]
    """
    keys, bound = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        # Hashing is the cost, so columns share one key for as long as it cannot overflow.
        if bound * width > np.iinfo(np.int64).max:
            keys, bound = pd.factorize(keys)[0], len(keys)
        keys, bound = keys * width + column, bound * width
    return pd.factorize(keys)[0]


def first_of_each(*columns: Column) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The position of the first row of each group, and the size of that group."""
    groups = group_ids(*columns)
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1)), np.bincount(groups)
