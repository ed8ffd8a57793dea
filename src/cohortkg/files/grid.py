"""Rows of text as they lie in a file, before any is known to be the header."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.errors import InputError

__all__ = ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS", "MAX_ROWS", "Grid", "refuse_oversize", "stripped"]

MAX_BYTES = 2**30
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000
MAX_ROWS = 10_000_000
# Python strings take ten times the room of Arrow's, so only this many of them exist at once.
_BATCH_CELLS = 10_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of stripped text, which may differ in length. Rows and columns count from 0.

    Attributes:
        fields: All rows, one after the other, and then one "" that pads the short ones.
        widths: How many fields each row has; shape (rows,).
    """

    fields: pa.Array
    widths: NDArray[np.int64]

    @classmethod
    def collect(cls, rows: Iterable[Sequence[str]], path: Path) -> "Grid":
        widths: list[int] = []
        batches: list[pa.Array] = []
        batch: list[str] = []
        widest = 1
        for row in rows:
            widths.append(len(row))
            batch += row
            widest = max(widest, len(row))
            if len(batch) >= _BATCH_CELLS:
                refuse_oversize(len(widths), widest, path)
                batches.append(stripped(pa.array(batch, pa.large_string())))
                batch = []
        refuse_oversize(len(widths), widest, path)
        batches.append(stripped(pa.array([*batch, ""], pa.large_string())))
        return cls(pa.concat_arrays(batches), np.array(widths, dtype=np.int64))

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.widths) - self.widths

    def filled(self) -> NDArray[np.bool_]:
        """Whether each cell has any text; shape (rows, width of the widest row)."""
        filled = np.arange(self.widths.max(initial=1)) < self.widths[:, None]
        filled[filled.copy()] = pc.not_equal(self.fields[:-1], "").to_numpy(zero_copy_only=False)
        return filled

    def row(self, row: int) -> list[str]:
        return self.fields.slice(self._starts[row], self.widths[row]).to_pylist()

    def columns(self, columns: Iterable[int], rows: NDArray[np.intp]) -> list[pa.Array]:
        padding, widths, starts = len(self.fields) - 1, self.widths[rows], self._starts[rows]
        return [self.fields.take(np.where(column < widths, starts + column, padding)) for column in columns]


def stripped(texts: pa.Array) -> pa.Array:
    """Without padding, and with one form of each accented letter: macOS may write ü as u and two dots."""
    texts = pc.utf8_trim_whitespace(pc.fill_null(texts.cast(pa.large_string()), ""))
    accented = pc.invert(pc.string_is_ascii(texts))
    if not accented.true_count:
        return texts
    composed = [unicodedata.normalize("NFC", text) for text in texts.filter(accented).to_pylist()]
    return pc.replace_with_mask(texts, accented, pa.array(composed, pa.large_string()))


def refuse_oversize(rows: int, columns: int, path: Path) -> None:
    for size, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(f"{path} has more than {limit:,} {what}. Export only the part that you need.")
