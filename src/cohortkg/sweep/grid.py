"""Expand a sweep's axes into the settings of its runs."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import TypeVar

from cohortkg.errors import InputError

__all__ = ["MAX_RUNS", "expand_grid"]

MAX_RUNS = 5000
Value = TypeVar("Value")


def expand_grid(*grids: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    """Every combination of one value per key, for each grid in turn. The last key varies fastest.

    >>> expand_grid({"model": ["a", "b"], "seed": [0]})
    [{'model': 'a', 'seed': 0}, {'model': 'b', 'seed': 0}]
    """
    if not 1 <= (count := sum(prod(map(len, grid.values())) for grid in grids)) <= MAX_RUNS:
        raise InputError(
            f"This sweep has {count:,} runs. Give 1 to {MAX_RUNS:,}; several sweeps may share an out=."
        )
    return [dict(zip(grid, values, strict=True)) for grid in grids for values in product(*grid.values())]
