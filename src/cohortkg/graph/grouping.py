"""Group the rows of integer columns, in linear time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

__all__ = ["factorize", "first_of_each", "first_positions", "group_ids", "groups_of", "incidence"]

Column = NDArray[np.integer] | NDArray[np.bool_]


def factorize(values: NDArray, *, sort: bool = False) -> tuple[NDArray[np.int64], NDArray]:
    """As `pandas.factorize`, whose hash table by default has room for every value, and misses the cache."""
    return pd.factorize(values, sort=sort, size_hint=1024)


def group_ids(*columns: Column) -> NDArray[np.int64]:
    """Number the distinct rows from zero, in order of appearance. No entry may be negative.

    >>> group_ids(np.array([7, 7, 2, 7]), np.array([0, 1, 0, 0])).tolist()
    [0, 1, 2, 0]
    """
    keys, bound = columns[0].astype(np.int64), int(columns[0].max(initial=0)) + 1
    for column in columns[1:]:
        width = int(column.max(initial=0)) + 1
        # Hashing is the cost, so columns share one key for as long as it cannot overflow.
        if bound * width > np.iinfo(np.int64).max:
            keys, bound = factorize(keys)[0], len(keys)
        keys *= width
        keys += column
        bound *= width
    return factorize(keys)[0]


def groups_of(*columns: Column) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The `group_ids`, and the position of the first row of each group."""
    ids = group_ids(*columns)
    return ids, first_positions(ids)


def first_positions(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each id first occurs, given ids that are numbered in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1) > 0)


def first_of_each(*columns: Column) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The position of the first row of each group, and the size of that group."""
    ids, firsts = groups_of(*columns)
    return firsts, np.bincount(ids)


def incidence(rows: Column, columns: Column, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix that is true at some pairs, which may repeat. Each row's `indices` are distinct and sorted.

    This is a counting sort. Where most pairs differ, it is several times faster than hashing them.

    >>> incidence(np.array([1, 0, 1, 1]), np.array([5, 3, 4, 5]), (2, 6))[[1]].indices.tolist()
    [4, 5]
    """
    return sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape)
