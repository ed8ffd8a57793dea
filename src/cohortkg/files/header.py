"""Find the table in a grid: below any title, with a name for each column.

DuckDB's sniffer finds the wrong header in 8 of 38 ways to save two tables, such as below a padded title or
a row of group names, and says nothing. Nor can it be given a workbook's rows.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from cohortkg.errors import InputError, some_of
from cohortkg.files.grid import Grid

__all__ = ["ROW_NAME", "find_table", "refuse_repeated_names"]

ROW_NAME = "row id"
_MAX_TITLE_ROWS = 30


def find_table(
    grid: Grid, path: Path, *, header: bool | None, first_row: int | None, prefix: str
) -> tuple[dict[str, pa.Array], NDArray[np.intp], dict[str, int]]:
    """The table's columns, its rows in the grid, and how many rows of each kind lay around it."""
    filled = grid.filled()
    rows = np.flatnonzero(filled.any(axis=1))
    fences = [row for row in {*rows[:1], *rows[-1:]} if grid.row(row)[0].startswith("```")]
    rows = rows[~np.isin(rows, fences)]
    if first_row is not None:
        above = int((rows < first_row - 1).sum())
    else:
        above = 0 if header is False else _title_rows(filled[rows], grid.widths[rows])
    rows = rows[above:]
    counts = {"row above the column names read as a title": above, "Markdown fence left out": len(fences)}
    skipped = {step: count for step, count in counts.items() if count}
    if not len(rows):
        raise InputError(f"{path} is empty. Check the path, or export the table again.")
    if header is False:
        width = int(np.bincount(grid.widths[rows]).argmax())
        names = [f"column {i + 1}" for i in range(width)]
    else:
        names = grid.row(rows[0])
        header_row, rows = rows[0] + 1, rows[1:]
        if _lacks_first_name(names, grid, filled, rows):
            names.insert(0, "")
    _refuse_ragged(names, grid.widths[rows], filled[rows], rows, path, prefix)
    if header is False:
        return dict(zip(names, grid.columns(range(len(names)), rows), strict=True)), rows, skipped

    in_use = filled[rows, : len(names)].any(axis=0) | (np.array(names) != "")
    positions = np.flatnonzero(in_use).tolist()
    names, body = [names[i] for i in positions], grid.columns(positions, rows)
    if names[0] == "" and ROW_NAME not in names and _is_unique(body[0]):
        names[0] = ROW_NAME
    remedy = (
        f"If the names are in another row, give {prefix}first_row=NUMBER; "
        f"if the file has none, {prefix}header=false."
    )
    if "" in names:
        number = positions[names.index("")] + 1
        raise InputError(f"{path}, row {header_row}: column {number} has no name. Give it one. {remedy}")
    if header is None and _looks_like_data(names, body):
        raise InputError(
            f"{path}, row {header_row}: {some_of(map(repr, names), 3)} look like values, not column names. "
            f"{remedy} If they are names, say {prefix}header=true."
        )
    refuse_repeated_names(names, f"{path}, row {header_row}", remedy)
    return dict(zip(names, body, strict=True)), rows, skipped


def refuse_repeated_names(names: Sequence[str], place: str, remedy: str = "") -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        message = f"{place}: several columns are named {some_of(map(repr, repeated))}. Rename them. {remedy}"
        raise InputError(message.strip())


def _title_rows(filled: NDArray[np.bool_], widths: NDArray[np.int64]) -> int:
    """Leading rows that are too sparse, or too short, to name the columns below them."""
    if len(filled) < 2:
        return 0
    usual = np.bincount(widths).argmax()
    in_use = filled[widths == usual].any(axis=0).sum()
    counts = filled[:_MAX_TITLE_ROWS].sum(axis=1)
    dense = np.flatnonzero(2 * counts > in_use)
    if not len(dense):
        return 0
    # "Exported by,Jane" fills half of a narrow table, but a full row follows before the data does.
    full = np.flatnonzero((counts >= in_use) & (widths[:_MAX_TITLE_ROWS] >= usual))
    if len(full) and (widths[: full[0]] < usual - 1).all():
        return int(full[0])
    return int(dense[0])


def _lacks_first_name(
    names: list[str], grid: Grid, filled: NDArray[np.bool_], rows: NDArray[np.intp]
) -> bool:
    """R writes each row's name in a first field that the header does not count."""
    return bool(
        len(names) > 1
        and len(rows)
        and np.median(grid.widths[rows]) == len(names) + 1
        and filled[rows, len(names)].any()
        and _is_unique(grid.columns([0], rows)[0])
    )


def _is_unique(texts: pa.Array) -> bool:
    return len(texts.unique()) == len(texts)


def _refuse_ragged(
    names: list[str],
    widths: NDArray[np.int64],
    filled: NDArray[np.bool_],
    rows: NDArray[np.intp],
    path: Path,
    prefix: str,
) -> None:
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    # A surplus field counts even if empty: an unquoted comma pushes an empty last cell there.
    surplus = widths > max(len(names), np.median(widths) if len(widths) else 0)
    ragged = np.flatnonzero((widths < named) | surplus | filled[:, len(names) :].any(axis=1))
    if len(ragged):
        first = ragged[0]
        raise InputError(
            f"{path}, row {rows[first] + 1} has {widths[first]} fields, and the table has "
            f"{len(names)} columns "
            f"({len(ragged):,} such rows). Complete or delete the row, and put quotes around a cell that "
            f"holds the separator. {prefix}separator= and {prefix}first_row= say how the table is laid out."
        )


def _looks_like_data(names: list[str], body: list[pa.Array]) -> bool:
    numbers = pd.to_numeric(pd.Series(names).str.replace(",", "."), errors="coerce")
    # Columns are often numbered.
    counted = len(numbers.dropna()) > 2 and (numbers.dropna().diff().dropna() == 1).all()
    is_number = numbers.notna().to_numpy() & (not counted)
    recurs = np.array(
        [texts[:1000].index(name).as_py() >= 0 for name, texts in zip(names, body, strict=True)]
    )
    recurs &= numbers.isna().to_numpy()
    return bool(2 * (is_number | recurs).sum() >= len(names))
