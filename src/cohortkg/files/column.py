"""One column as its distinct texts, so that each is parsed once however often it occurs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.errors import InputError
from cohortkg.files.cells import Cells
from cohortkg.files.numbers import Numbers, parse_numbers

__all__ = ["Column", "Mask"]

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells that are read alike. Every `Mask` here has one entry per distinct text.

    Attributes:
        texts: The distinct texts, in order of appearance.
        codes: Each cell's position in `texts`.
        rows: Each cell's row number in the file.
    """

    cells: Cells
    name: str
    texts: pd.Series
    codes: NDArray[np.intp]
    rows: NDArray[np.int64]

    @classmethod
    def of(cls, cells: Cells, name: str, series: pd.Series | None = None) -> "Column":
        """The named column, or some other `series` of these cells under that name."""
        series = cells.frame[name] if series is None else series
        codes, distinct = pd.factorize(series)
        return cls(cells, name, pd.Series(distinct, dtype="str"), codes, series.index.to_numpy(np.int64))

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def numbers(self) -> Numbers:
        return parse_numbers(self.texts)

    @cached_property
    def lowered(self) -> pd.Series:
        return self.texts.str.lower()

    def series(self) -> pd.Series:
        return self.texts.take(self.codes).set_axis(self.rows)

    def matching(self, pattern: str) -> Mask:
        return self.texts.str.fullmatch(pattern).to_numpy(bool)

    def count(self, mask: Mask) -> int:
        return int(self.counts[mask].sum())

    def place(self, mask: Mask) -> str:
        """The first marked cell, for a message."""
        first = int(mask[self.codes].argmax())
        text, others = self.texts.iloc[self.codes[first]], self.count(mask) - 1
        shown = text if len(text) <= 60 else text[:57] + "..."
        more = f" (and {others:,} more)" if others else ""
        return f"{self.cells.path}, row {self.rows[first]}, {self.name!r}: {shown!r}{more}"

    def refuse(self, mask: Mask, problem: str) -> None:
        if mask.any():
            raise InputError(f"{self.place(mask)} {problem}")
