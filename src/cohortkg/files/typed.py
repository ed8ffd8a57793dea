"""Workbooks, Parquet files and data frames: typed cells, spelled as a CSV file would have them."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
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
from cohortkg.files.grid import MAX_BYTES, Grid, refuse_oversize, stripped

__all__ = ["read_parquet", "read_workbook", "series_text"]

_EXACT_INTEGERS = 2**53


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
    return Grid.collect(zip(*map(_column_text, zip(*rows, strict=True)), strict=True), path)


def read_parquet(path: Path, content: bytes | None) -> tuple[list[str], list[pd.Series]]:
    """The names and the columns."""
    try:
        with pq.ParquetFile(path if content is None else pa.BufferReader(content)) as file:
            refuse_oversize(file.metadata.num_rows, len(file.schema_arrow), path)
            table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error} Export it again.") from error
    # pandas stores the row positions of a filtered or shuffled frame under this name.
    kept = [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    return [table.column_names[i] for i in kept], [_arrow_text(table.column(i)) for i in kept]


def series_text(series: pd.Series) -> pd.Series:
    try:
        return _arrow_text(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return stripped(pa.array(_column_text(series.astype(object).where(series.notna(), None).tolist())))


def _refuse_inflating(content: bytes, path: Path) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES:,} bytes. Use CSV or Parquet.")


def _chosen_sheet(book: CalamineWorkbook, name: str | None, path: Path, prefix: str) -> CalamineSheet:
    if name is not None:
        if name not in book.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}. It has {some_of(map(repr, book.sheet_names))}.")
        return _sheet(book, name)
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


def _arrow_text(column: pa.Array | pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), float(_EXACT_INTEGERS)))
        integers = pc.if_else(whole, column, None).cast(pa.int64())
        return stripped(pc.coalesce(integers.cast(pa.string()), column.cast(pa.string())))
    if pa.types.is_duration(column.type) or pa.types.is_nested(column.type):
        return stripped(pa.array(_column_text(column.to_pylist()), pa.string()))
    try:
        return stripped(column.cast(pa.large_string()))
    except pa.ArrowException:
        return stripped(pa.array(_column_text(column.to_pylist()), pa.string()))


def _column_text(cells: Sequence[object]) -> list[str]:
    # A workbook gives midnight as a bare date, which would mean "at some time that day".
    if any(isinstance(cell, datetime) for cell in cells):
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return [_cell_text(cell) for cell in cells]


def _cell_text(cell: object) -> str:
    match cell:
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) < _EXACT_INTEGERS:
            return str(int(cell))
        case timedelta():
            minutes, seconds = divmod(abs(cell.total_seconds()), 60)
            return f"{'-' * (cell < timedelta())}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        case CellError():
            return cell.value
        case bytes():
            return cell.hex()
    return str(cell)
