"""A table of text cells that knows where each came from."""

import logging
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.errors import InputError, some_of
from cohortkg.files.compression import unpacked
from cohortkg.files.delimited import read_delimited
from cohortkg.files.grid import refuse_oversize
from cohortkg.files.header import find_table, refuse_repeated_names
from cohortkg.files.typed import as_text, read_parquet, series_cells
from cohortkg.files.workbook import read_workbook

__all__ = ["Cells", "find_name", "frame_cells", "read_cells", "words"]

log = logging.getLogger(__name__)

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".ods", ".xls", ".xlsb", ".xlsm", ".xlsx")
_STATISTICS_PACKAGES = (".dta", ".rdata", ".rds", ".sas7bdat", ".sav", ".xpt")


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a table. Empty rows are left out.

    Attributes:
        columns: Stripped text, "" where empty. From Parquet or a data frame, a column may instead hold
            integers, floats, dates or timestamps, null where empty.
        rows: The row numbers that a spreadsheet shows; in Parquet files and data frames the first is 1.
        separator: None unless the file was delimited text.
        cleaning: How many rows of each kind were no records, such as those of a title.
        units: The unit that a row below the header gives a column, by the `words` of its name.
        has_stored_numbers: Whether numbers that the file stores as such were spelled out, with a point.
    """

    columns: Mapping[str, pa.Array]
    rows: NDArray[np.int64]
    path: Path
    separator: str | None = None
    cleaning: Mapping[str, int] = field(default_factory=dict)
    units: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    has_stored_numbers: bool = False

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every cell as text, indexed by row number."""
        texts = {name: pd.array(as_text(values), dtype="str") for name, values in self.columns.items()}
        return pd.DataFrame(texts, index=self.rows)

    def find(self, name: str) -> str | None:
        return find_name(name, self.columns)

    def require(self, name: str, wanted_by: str) -> str:
        """As `find`, with a message that cites the setting `wanted_by` if there is no such column."""
        if (found := self.find(name)) is not None:
            return found
        columns = list(self.columns)
        close = get_close_matches(name, columns, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {some_of(map(repr, columns), 12)}."
        raise InputError(f"{self.path} has no column {name!r} ({wanted_by}). {hint}")


def find_name(name: str, names: Collection[str]) -> str | None:
    """This name, or else the only one that differs from it in case or punctuation."""
    if name in names:
        return name
    alike = [other for other in names if words(other) == words(name)]
    return alike[0] if len(alike) == 1 else None


@lru_cache(maxsize=2**16)
def words(name: str) -> tuple[str, ...]:
    """A name without its case and punctuation. Signs that carry meaning stay.

    >>> words("Heart_Rate (bpm)"), words("heartRate"), words("CD4+")
    (('heart', 'rate', 'bpm'), ('heart', 'rate'), ('cd4', '+'))
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+|[+%#<>]", spaced.casefold()))


def read_cells(
    path: str | Path,
    *,
    header: bool | None = True,
    encoding: str = "utf-8",
    separator: str | None = None,
    sheet: str | None = None,
    first_row: int | None = None,
    prefix: str = "",
) -> Cells:
    """Read delimited text, a workbook or a Parquet file, compressed or not. The name says which.

    Args:
        header: Without one, columns are `column 1`, `column 2` and so on. None expects a header, and
            refuses one that looks like values. An unnamed first column of distinct values is `row id`.
        encoding: Of delimited text without a byte-order mark.
        separator: By default the tab, semicolon, bar or comma, whichever splits the rows evenly.
        sheet: Needed if a workbook has several tables.
        first_row: Where the table starts. By default, below any title.
        prefix: What comes before these settings' names in messages, such as "cohort.".
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in _PARQUET and path.is_file():
        return _from_columns(*read_parquet(path, None), path)
    content, ending = unpacked(path)
    if ending in _PARQUET:
        return _from_columns(*read_parquet(path, content), path)
    if ending in _STATISTICS_PACKAGES:
        raise InputError(f"{path}: {ending} files are not read. Export the table as CSV, Excel or Parquet.")
    if ending in _WORKBOOKS:
        grid, separator = read_workbook(content, path, sheet=sheet, prefix=prefix), None
    else:
        grid, separator = read_delimited(content, path, encoding=encoding, separator=separator, prefix=prefix)
    columns, rows, skipped = find_table(grid, path, header=header, first_row=first_row, prefix=prefix)
    if first_row is None:
        for step, count in skipped.items():
            log.warning(f"{path}: {step} ({count}).")
    return Cells(columns, rows + 1, path, separator, skipped, has_stored_numbers=ending in _WORKBOOKS)


def frame_cells(frame: pd.DataFrame, name: str = "data frame") -> Cells:
    """The cells of a data frame. An index counts as a column if it has a name."""
    refuse_oversize(len(frame), len(frame.columns), Path(name))
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    whole = frame.reset_index(levels) if levels else frame
    columns = [series_cells(column) for _, column in whole.items()]
    return _from_columns([str(column) for column in whole.columns], columns, Path(name))


def _from_columns(names: Sequence[str], columns: Sequence[pa.Array], path: Path) -> Cells:
    names = [name.strip() for name in names]
    if not names or "" in names:
        raise InputError(f"{path} needs columns, each with a name.")
    refuse_repeated_names(names, str(path))
    filled = np.zeros(len(columns[0]), bool)
    for values in columns:
        if not filled.all():
            is_text = pa.types.is_large_string(values.type)
            filled |= (pc.not_equal(values, "") if is_text else values.is_valid()).to_numpy(False)
    if not filled.all():
        columns = [values.filter(filled) for values in columns]
    return Cells(dict(zip(names, columns, strict=True)), np.flatnonzero(filled) + 1, path)
