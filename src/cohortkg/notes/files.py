"""Tables of which two columns matter: notes, edges and names."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cohortkg.errors import InputError, some_of
from cohortkg.tables import read_cells

__all__ = ["read_two_columns"]

logger = logging.getLogger(__name__)

# No column is called by a name this long; a note is.
_MAX_NAME_WORDS = 8


def read_two_columns(
    path: str | Path,
    roles: tuple[str, str],
    columns: Sequence[str] | None,
    *,
    header: bool = True,
    encoding: str = "utf-8",
    setting: str = "columns",
    first_two: bool = True,
) -> pd.DataFrame:
    """The named columns, renamed to `roles` and indexed by the file's rows. The first is never empty.

    Args:
        setting: What messages call `columns`.
        first_two: Whether a wider table's first two columns serve when none are named.
    """
    cells = read_cells(path, header=header, encoding=encoding)
    present = list(cells.frame.columns)
    remedy = f"'{setting}=[{roles[0].upper()},{roles[1].upper()}]'"
    # pandas and R save their row numbers in front.
    candidates = present[1:] if present[0] == "row id" and len(present) > 2 else present
    if columns is not None:
        chosen = [cells.require(name, setting) for name in columns]
        if len(chosen) != 2 or chosen[0] == chosen[1]:
            raise InputError(f"{setting} should name two different columns: {remedy}.")
    elif len(candidates) < 2:
        raise InputError(f"{path} has one column, and needs two: {roles[0]} and {roles[1]}.")
    elif len(candidates) > 2 and not first_two:
        raise InputError(f"{path} has the columns {some_of(present, 12)}. Choose two with {remedy}.")
    else:
        chosen = candidates[:2]
    rows = cells.frame[chosen]
    if header and columns is None and any(_is_value(name, rows[name]) for name in chosen):
        raise InputError(
            f"{path}: the first row looks like values, not column names. Add header=false if the file has no "
            "names, and remove the repeated row if it was joined from several files."
        )
    if len(nameless := rows.index[(rows[chosen[0]] == "") & (rows[chosen[1]] != "")]):
        raise InputError(f"{path}, row {some_of(nameless)}: no {roles[0]}. Fill it in, or remove the row.")
    logger.info(f"{path}: {roles[0]} is the column {chosen[0]!r}, and {roles[1]} is {chosen[1]!r}.")
    return rows[rows[chosen[0]] != ""].set_axis(list(roles), axis=1)


def _is_value(name: str, column: pd.Series) -> bool:
    return len(name.split()) > _MAX_NAME_WORDS or bool((column == name).any())
