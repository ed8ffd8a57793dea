"""Excel and OpenDocument workbooks. Each cell has a type of its own, so all are read as text."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from cohortkg.errors import InputError, some_of
from cohortkg.files.grid import MAX_BYTES, Grid, refuse_oversize
from cohortkg.files.typed import cell_texts

__all__ = ["read_workbook"]


def read_workbook(content: bytes, path: Path, *, sheet: str | None, prefix: str) -> Grid:
    try:
        _refuse_inflating(content, path)
        chosen = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet, path, prefix)
        _refuse_merged_rows(chosen, path)
        last_row, last_column = chosen.end or (0, 0)
        refuse_oversize(last_row + 1, last_column + 1, path)
        rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook: {error}. Save it again as .xlsx, without a password."
        ) from error
    return Grid.collect(zip(*map(_column_texts, zip(*rows, strict=True)), strict=True), path)


def _refuse_inflating(content: bytes, path: Path) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES:,} bytes. Use CSV or Parquet.")


def _chosen_sheet(book: CalamineWorkbook, name: str | None, path: Path, prefix: str) -> CalamineSheet:
    if name is not None:
        # A workbook cannot have two sheets whose names differ only in case.
        titles = {title.casefold(): title for title in book.sheet_names}
        if name.casefold() not in titles:
            raise InputError(f"{path} has no sheet {name!r}. It has {some_of(map(repr, book.sheet_names))}.")
        return _sheet(book, titles[name.casefold()])
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in (_sheet(book, title) for title in visible) if sheet.height]
    # A single row or column is a note beside the table.
    tables = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1] or filled
    if not tables:
        raise InputError(f"{path} is empty. Check the path, or export the table again.")
    if len(tables) > 1:
        names = some_of(repr(sheet.name) for sheet in tables)
        raise InputError(f"{path} has several sheets: {names}. Choose one with {prefix}sheet=NAME.")
    return tables[0]


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _refuse_merged_rows(sheet: CalamineSheet, path: Path) -> None:
    """Only the first of the merged cells holds the value; the rest would pass for missing."""
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right and top < bottom:
                raise InputError(
                    f"{path}, rows {top + 1} to {bottom + 1}: the cells of column {left + 1} are merged. "
                    "Unmerge them, and fill in each row."
                )


def _column_texts(cells: Sequence[object]) -> list[str]:
    return cell_texts([cell.value if isinstance(cell, CellError) else cell for cell in cells])
