"""Rows of text as they lie in a file, before any is known to be the header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.errors import InputError

__all__ = ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS", "MAX_ROWS", "Grid", "refuse_oversize", "stripped"]

MAX_BYTES = 2**30
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000
MAX_ROWS = 10_000_000
# Python strings take ten times the room of Arrow's, so only this many rows of them exist at once.
_BATCH_ROWS = 500


@dataclass(frozen=True, eq=False)
class Grid:
    """Stripped text, padded with "" to the widest row.

    Attributes:
        cells: Indexed by row number, from 1.
        widths: How many fields each row had; shape (rows,).
    """

    cells: pd.DataFrame
    widths: NDArray[np.int64]

    @classmethod
    def collect(cls, rows: Iterable[Sequence[str]], path: Path) -> "Grid":
        widths: list[int] = []
        batches: list[pa.Table] = []
        batch: list[Sequence[str]] = []
        widest = 1
        for row in rows:
            widths.append(len(row))
            batch.append(row or [""])
            widest = max(widest, len(row))
            if len(batch) == _BATCH_ROWS or widest > MAX_COLUMNS:
                refuse_oversize(len(widths), widest, path)
                batches.append(_transposed(batch))
                batch = []
        refuse_oversize(len(widths), widest, path)
        table = pa.concat_tables([*batches, _transposed(batch)], promote_options="default")
        cells = pd.DataFrame(dict(enumerate(map(stripped, table.combine_chunks().columns))))
        return cls(cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), np.array(widths, dtype=np.int64))


def stripped(texts: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Without padding, and with one form of each accented letter: macOS may write ü as u and two dots."""
    series = pd.Series(pc.utf8_trim_whitespace(pc.fill_null(texts, "")), dtype="str")
    accented = ~series.str.isascii()
    return series.mask(accented, series[accented].str.normalize("NFC")) if accented.any() else series


def refuse_oversize(rows: int, columns: int, path: Path) -> None:
    for size, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(f"{path} has more than {limit:,} {what}. Export only the part that you need.")


def _transposed(rows: Sequence[Sequence[str]]) -> pa.Table:
    columns = zip_longest(*rows, fillvalue="")
    return pa.table({str(i): pa.array(column, pa.large_string()) for i, column in enumerate(columns)})
