"""The tables that notes, edges and their lists come in."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells, read_cells

__all__ = ["Layout", "read_two_columns"]

log = logging.getLogger(__name__)

# No column is called by a name this long; a note is.
_MAX_NAME_WORDS = 12
_NAMES_PATIENTS = re.compile(r"(patient|subject|person|participant|case|mrn)s?[ _.-]?(id|no|number)?", re.I)


@dataclass(frozen=True)
class Layout:
    """How a table is saved, where its file does not say. See `cohortkg.files.read_cells`.

    Attributes:
        columns: The two to read, in a table of notes, edges or names.
        prefix: What messages put before these settings' names.
    """

    columns: tuple[str, ...] | None = None
    header: bool = True
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    first_row: int | None = None
    prefix: str = ""

    def read(self, path: str | Path) -> Cells:
        return read_cells(
            path,
            header=self.header,
            encoding=self.encoding,
            separator=self.separator,
            sheet=self.sheet,
            first_row=self.first_row,
            prefix=self.prefix,
        )


def read_two_columns(
    path: str | Path, roles: tuple[str, str], layout: Layout, *, first_two: bool = True
) -> pd.DataFrame:
    """The layout's columns, renamed to `roles` and indexed by the file's rows. The first is never empty.

    Args:
        first_two: Whether a wider table's first two columns serve when none are named.
    """
    cells = layout.read(path)
    present, setting = list(cells.frame.columns), f"{layout.prefix}columns"
    remedy = f"'{setting}=[{roles[0].upper()},{roles[1].upper()}]'"
    # pandas and R save their row numbers in front.
    candidates = present[1:] if present[0] == "row id" and len(present) > 2 else present
    if layout.columns is not None:
        chosen = [cells.require(name, setting) for name in layout.columns]
        if len(chosen) != 2 or chosen[0] == chosen[1]:
            raise InputError(f"{setting} should name two different columns: {remedy}.")
    elif len(candidates) < 2:
        raise InputError(f"{path} has one column, and needs two: {roles[0]} and {roles[1]}.")
    elif len(candidates) > 2 and not first_two:
        raise InputError(f"{path} has the columns {some_of(present, 12)}. Choose two with {remedy}.")
    else:
        chosen = candidates[:2]
    rows = cells.frame[chosen]
    if layout.header and layout.columns is None and any(_is_value(name, rows[name]) for name in chosen):
        raise InputError(
            f"{path}: the first row looks like values, not column names. Add {layout.prefix}header=false if "
            "the file has no names, or remove the repeated names if it was joined from several files."
        )
    if layout.columns is None and _NAMES_PATIENTS.fullmatch(chosen[1]):
        # Taken for diseases, identifiers would be named in the shareable report.
        raise InputError(
            f"{path}: the second column, {chosen[1]!r}, seems to hold patients, not each {roles[1]}. "
            f"Choose the columns with {remedy}."
        )
    if len(nameless := rows.index[(rows[chosen[0]] == "") & (rows[chosen[1]] != "")]):
        raise InputError(f"{path}, row {some_of(nameless)}: no {roles[0]}. Fill it in, or remove the row.")
    log.info(f"{path}: {roles[0]} is the column {chosen[0]!r}, and {roles[1]} is {chosen[1]!r}.")
    return rows[rows[chosen[0]] != ""].set_axis(list(roles), axis=1)


def _is_value(name: str, column: pd.Series) -> bool:
    return len(name.split()) > _MAX_NAME_WORDS or bool((column == name).any())
