"""Parquet files and data frames, whose numbers and times keep their type, and the text of typed cells."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohortkg.errors import InputError
from cohortkg.files.grid import refuse_oversize, stripped

__all__ = ["as_text", "cell_texts", "is_moment", "is_number", "read_parquet", "series_cells"]

_EXACT_INTEGERS = 2**53


def read_parquet(path: Path, content: bytes | None) -> tuple[list[str], list[pa.Array]]:
    """The names and the columns."""
    try:
        with pq.ParquetFile(path if content is None else pa.BufferReader(content)) as file:
            refuse_oversize(file.metadata.num_rows, len(file.schema_arrow), path)
            table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error} Export it again.") from error
    # pandas stores the row positions of a filtered or shuffled frame under this name.
    kept = {i: name for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")}
    return list(kept.values()), [_cells(table.column(i)) for i in kept]


def series_cells(series: pd.Series) -> pa.Array:
    """A column of a data frame. One that mixes types, such as numbers and "<2", becomes text."""
    try:
        return _cells(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return _python_texts(series.astype(object).where(series.notna(), None).tolist())


def is_number(values: pa.Array) -> bool:
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def is_moment(values: pa.Array) -> bool:
    return pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)


def as_text(values: pa.Array) -> pa.Array:
    """Cells as a CSV file would spell them, with "" for null. A whole number has no ".0"."""
    if pa.types.is_large_string(values.type):
        return values
    if pa.types.is_floating(values.type):
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), float(_EXACT_INTEGERS)))
        integers = pc.if_else(whole, values, None).cast(pa.int64())
        values = pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))
    return pc.fill_null(values.cast(pa.large_string()), "")


def cell_texts(cells: Sequence[object]) -> list[str]:
    """One column of Python objects as text."""
    # A workbook gives midnight as a bare date, which would mean "at some time that day".
    if any(isinstance(cell, datetime) for cell in cells):
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return [_cell_text(cell) for cell in cells]


def _cells(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Integers, 64-bit floats, dates and timestamps, or else stripped text."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_floating(values.type):
        # The 32-bit float nearest to 37.1 means 37.1, as its shortest spelling shows, and not 37.099998.
        wide = values if pa.types.is_float64(values.type) else values.cast(pa.string()).cast(pa.float64())
        # Adding zero turns -0.0 into 0.0.
        return pc.if_else(pc.is_nan(wide), None, pc.add(wide, 0.0))
    if is_number(values) or is_moment(values):
        return values
    if pa.types.is_duration(values.type) or pa.types.is_nested(values.type):
        return _python_texts(values.to_pylist())
    try:
        return stripped(values)
    except pa.ArrowException:
        return _python_texts(values.to_pylist())


def _python_texts(cells: Sequence[object]) -> pa.Array:
    return stripped(pa.array(cell_texts(cells), pa.large_string()))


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
        case bytes():
            return cell.hex()
    return str(cell)
