"""The tables that notes, edges and their lists come in."""

import logging
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells, frame_cells, read_cells

__all__ = ["TableFile", "TableLike", "read_two_columns"]

log = logging.getLogger(__name__)

# A first row with more words than this in one cell is a note, and no column name.
_MAX_NAME_WORDS = 12
_NAMES_PATIENTS = re.compile(r"(patient|subject|person|participant|case|mrn)s?[ _.-]?(id|no|number)?", re.I)


@dataclass(frozen=True, eq=False)
class TableFile:
    """A file or data frame, and how to read it. The settings are those of `cohortkg.files.read_cells`.

    Attributes:
        columns: The two to read, in a table of notes, edges or names.
        prefix: What messages put before these settings' names.
    """

    source: str | Path | pd.DataFrame
    _: KW_ONLY
    columns: tuple[str, ...] | None = None
    header: bool = True
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    first_row: int | None = None
    prefix: str = ""

    @classmethod
    def of(cls, table: "TableLike") -> "TableFile":
        return table if isinstance(table, TableFile) else cls(table)

    @property
    def path(self) -> Path | None:
        return None if isinstance(self.source, pd.DataFrame) else Path(self.source).expanduser()

    def __str__(self) -> str:
        return str(self.path or "The data frame")

    def read(self) -> Cells:
        if isinstance(self.source, pd.DataFrame):
            return frame_cells(self.source)
        return read_cells(
            self.source,
            header=self.header,
            encoding=self.encoding,
            separator=self.separator,
            sheet=self.sheet,
            first_row=self.first_row,
            prefix=self.prefix,
        )


TableLike: TypeAlias = str | Path | pd.DataFrame | TableFile


def read_two_columns(
    table: TableFile, roles: tuple[str, str], *, first_two: bool = True, section: str | None = None
) -> pd.DataFrame:
    """The table's two columns, renamed to `roles` and indexed by the file's rows. The first is never empty.

    Args:
        first_two: Whether a wider table's first two columns serve when none are named.
        section: A third column to return, as `section`.
    """
    cells = table.read()
    present, setting = list(cells.frame.columns), f"{table.prefix}columns"
    remedy = f"'{setting}=[{roles[0].upper()},{roles[1].upper()}]'"
    further = {} if section is None else {"section": cells.require(section, "sections.column")}
    candidates = [name for name in present if name not in further.values()]
    # pandas and R save their row numbers in front.
    if len(candidates) > 2 and candidates[0] == "row id":
        del candidates[0]
    if table.columns is not None:
        chosen = [cells.require(name, setting) for name in table.columns]
        if len(chosen) != 2 or len({*chosen, *further.values()}) != 2 + len(further):
            raise InputError(f"{setting} should name two different columns: {remedy}.")
    elif len(candidates) < 2:
        raise InputError(f"{table} has one column, and needs two: {roles[0]} and {roles[1]}.")
    elif len(candidates) > 2 and not first_two:
        raise InputError(f"{table} has the columns {some_of(present, 12)}. Choose two with {remedy}.")
    else:
        chosen = candidates[:2]
    rows = cells.frame[[*chosen, *further.values()]]
    is_unchecked_header = table.path and table.header and table.columns is None
    if is_unchecked_header and any(_is_value(name, rows[name]) for name in chosen):
        raise InputError(
            f"{table}: the first row looks like values, not column names. Add {table.prefix}header=false if "
            "the file has no names, or remove the repeated names if it was joined from several files."
        )
    if table.columns is None and _NAMES_PATIENTS.fullmatch(chosen[1]):
        # Taken for diseases, identifiers would be named in the shareable report.
        raise InputError(
            f"{table}: the second column, {chosen[1]!r}, seems to hold patients, not each {roles[1]}. "
            f"Choose the columns with {remedy}."
        )
    if len(unidentified := rows.index[(rows[chosen[0]] == "") & (rows[chosen[1]] != "")]):
        raise InputError(
            f"{table}, row {some_of(unidentified)}: no {roles[0]}. Fill it in, or remove the row."
        )
    log.info(f"{table}: {roles[0]} is the column {chosen[0]!r}, and {roles[1]} is {chosen[1]!r}.")
    return rows[rows[chosen[0]] != ""].set_axis([*roles, *further], axis=1)


def _is_value(name: str, column: pd.Series) -> bool:
    return len(name.split()) > _MAX_NAME_WORDS or bool((column == name).any())
