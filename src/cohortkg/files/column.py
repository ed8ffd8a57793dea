"""One column as its distinct values, so that each is parsed once however often it occurs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.errors import InputError
from cohortkg.files.cells import Cells, words
from cohortkg.files.numbers import Numbers, matches, parse_numbers
from cohortkg.files.typed import as_text, is_number

__all__ = ["Column", "Mask"]

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells that are read alike, dictionary-encoded. Every `Mask` here has one entry per distinct value.

    Tests on values call Arrow directly: on a table of 2,000 columns, pandas' overhead was most of the time.

    Attributes:
        distinct: The distinct values, in order of appearance: texts, or typed numbers or times.
        codes: Each cell's position in `distinct`.
        rows: Each cell's row number in the file.
    """

    cells: Cells
    name: str
    distinct: pa.Array
    codes: NDArray[np.intp]
    rows: NDArray[np.int64]

    @classmethod
    def of(cls, cells: Cells, name: str) -> "Column":
        return cls._encoded(cells, name, cells.columns[name], cells.rows)

    @classmethod
    def _encoded(cls, cells: Cells, name: str, values: pa.Array, rows: NDArray[np.int64]) -> "Column":
        encoded = pc.dictionary_encode(values, null_encoding="encode")
        return cls(cells, name, encoded.dictionary, encoded.indices.to_numpy().astype(np.intp), rows)

    def select(self, cells: Mask | NDArray[np.intp], name: str | None = None) -> "Column":
        """Some of the cells, by position or by a mask with an entry per cell; perhaps under another name."""
        return self._encoded(
            self.cells, name or self.name, self.distinct.take(self.codes[cells]), self.rows[cells]
        )

    def respelled(self, texts: Collection[str]) -> "Column":
        """With a new text for each distinct value. Values that get the same text become one."""
        return self._encoded(
            self.cells, self.name, pa.array(texts, pa.large_string()).take(self.codes), self.rows
        )

    @property
    def unit(self) -> str | None:
        """As the row below the header gives it."""
        return self.cells.units.get(words(self.name))

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def numbers(self) -> Numbers:
        if is_number(self.distinct):
            return Numbers.exact(self.distinct.to_numpy(zero_copy_only=False).astype(np.float64))
        return parse_numbers(self._strings)

    @cached_property
    def blank(self) -> Mask:
        is_text = pa.types.is_large_string(self.distinct.type)
        return (pc.equal(self.distinct, "") if is_text else self.distinct.is_null()).to_numpy(False)

    @cached_property
    def only_numbers(self) -> bool:
        """Whether every cell is blank or a bare number, so that no search for words or dates is needed."""
        return bool((self.numbers.bare | self.blank).all())

    @cached_property
    def _strings(self) -> pa.Array:
        return as_text(self.distinct)

    @cached_property
    def texts(self) -> pd.Series:
        return pd.Series(self._strings, dtype="str")

    def series(self) -> pd.Series:
        """Each cell's text, indexed by row number."""
        return self.texts.take(self.codes).set_axis(self.rows)

    def among(self, texts: Collection[str]) -> Mask:
        """Which values are one of these lower-case texts, in any letter case."""
        if not texts:
            return np.zeros(len(self.distinct), bool)
        return pc.is_in(pc.utf8_lower(self._strings), pa.array(texts, pa.large_string())).to_numpy(False)

    def matching(self, pattern: str) -> Mask:
        return matches(self._strings, pattern)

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
