"""Settle which decimal mark a column uses, or say that it cannot be known."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cohortkg.files.cells import Cells
from cohortkg.files.column import Column, Mask

__all__ = ["DecimalMarks"]

_MARKS = (".", ",")
_NAMES = {".": "point", ",": "comma"}
_SAMPLE_ROWS = 10_000


class DecimalMarks:
    """Reads the numbers of a table's columns.

    Args:
        mark: The decimal mark, if the user named one.
        prefix: What comes before `decimal` in messages.
    """

    def __init__(self, mark: str | None = None, prefix: str = "") -> None:
        self._mark = mark
        self._remedy = f"\"{prefix}decimal='.'\" or \"{prefix}decimal=','\""
        self._file_mark = lru_cache(maxsize=None)(_file_mark)

    def read(self, column: Column, wanted: Mask) -> NDArray[np.float64]:
        """The value of each wanted text, all of which are numbers in one convention or the other."""
        # Stored numbers are spelled with a point, whatever mark the file's texts or other files have.
        is_stored = column.cells.has_stored_numbers and not column.matching(".*,.*")[wanted].any()
        mark = "." if is_stored else self._mark or self._column_mark(column, wanted)
        values = np.where(wanted, column.numbers.reading(mark), np.nan)
        column.refuse(
            wanted & np.isnan(values),
            f"is not a number with a decimal {_NAMES[mark]}, as the column is read. Write all of it one way.",
        )
        return values

    def _column_mark(self, column: Column, wanted: Mask) -> str:
        proof = {mark: column.count(wanted & column.numbers.proving(mark)) for mark in _MARKS}
        if any(proof.values()):
            return max(_MARKS, key=proof.__getitem__)
        doubtful = wanted & column.numbers.ambiguous
        if not doubtful.any():
            return "."
        # The rest of the file may show that a mark is decimal, but never make a number 1,000 times larger.
        mark = self._file_mark(column.cells)
        if mark is not None:
            doubtful &= ~column.texts.str.contains(mark, regex=False).to_numpy(bool)
        column.refuse(
            doubtful,
            f"may have three decimals or a thousands separator. Name the decimal mark: {self._remedy}.",
        )
        assert mark is not None
        return mark


def _file_mark(cells: Cells) -> str | None:
    if cells.separator is None:
        return "."
    proof = dict.fromkeys(_MARKS, 0)
    for name in cells.columns:
        column = Column.of(cells, name).select(np.arange(min(len(cells.rows), _SAMPLE_ROWS)))
        for mark in _MARKS:
            proof[mark] += column.count(column.numbers.bare & column.numbers.proving(mark))
    if any(proof.values()):
        return max(_MARKS, key=proof.__getitem__)
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    return None if cells.separator == ";" else "."
