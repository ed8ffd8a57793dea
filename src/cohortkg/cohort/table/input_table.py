"""Read the table of patients, or of events, in the format that the cohort file gives."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from cohortkg.cohort.table.cohort_file import FileFormat
from cohortkg.cohort.table.extra_rows import without_extra_rows
from cohortkg.cohort.table.missing import marked_missing
from cohortkg.errors import InputError
from cohortkg.files import Cells, frame_cells, read_cells
from cohortkg.files.column import Column
from cohortkg.files.grid import stripped
from cohortkg.files.header import refuse_repeated_names
from cohortkg.files.numbers import extract

__all__ = ["PathOrFrame", "read_table"]

PathOrFrame: TypeAlias = str | Path | pd.DataFrame

_PART = re.compile(r"\{([^{}]+)\}")


def read_table(table: PathOrFrame, file_format: FileFormat, prefix: str, frame_name: str) -> Cells:
    if isinstance(table, pd.DataFrame):
        cells = frame_cells(table, frame_name)
    else:
        cells = read_cells(
            table,
            header=False if file_format.names and file_format.header is None else file_format.header,
            encoding=file_format.encoding or "utf-8",
            separator=file_format.separator,
            sheet=file_format.sheet,
            first_row=file_format.first_row,
            prefix=prefix,
        )
    if not len(cells.rows):
        raise InputError(f"{cells.path} has column names, but no rows. Export the table again.")
    if file_format.names:
        cells = _named(cells, file_format.names)
    cells = without_extra_rows(cells)
    for name, template in file_format.split.items():
        cells = _split(cells, cells.require(name, "under split"), template)
    return cells


def _named(cells: Cells, names: tuple[str, ...]) -> Cells:
    found = list(cells.columns)
    if len(found) < len(names) or not all(Column.of(cells, name).blank.all() for name in found[len(names) :]):
        raise InputError(
            f"{cells.path} has {len(found)} columns, and the cohort file has {len(names)} names. "
            "Give one name for each column."
        )
    refuse_repeated_names(names, "The cohort file's names")
    return replace(cells, columns=dict(zip(names, cells.columns.values(), strict=False)))


def _split(cells: Cells, name: str, template: str) -> Cells:
    pieces = _PART.split(template)
    literals, parts = pieces[::2], pieces[1::2]
    if not parts or "" in literals[1:-1]:
        raise InputError(
            f"Cannot split {name!r} by {template!r}. Write it like '{{systolic}}/{{diastolic}}'."
        )
    refuse_repeated_names([*(cells.columns.keys() - {name}), *parts], f"{cells.path}, once {name!r} is split")
    groups = [f"(?P<part{i}>.*?)" for i in range(len(parts))]
    pattern = "".join(
        re.escape(literal) + group for literal, group in zip(literals, [*groups, ""], strict=True)
    )
    column = Column.of(cells, name)
    fitting = column.matching(pattern)
    column.refuse(~fitting & ~marked_missing(column), f"does not have the form {template}. Correct the cell.")
    found = extract(column.texts, pattern).set_axis(parts, axis=1)
    split = {part: stripped(pa.array(found[part].tolist())).take(column.codes) for part in parts}
    columns: dict[str, pa.Array] = {}
    for other, values in cells.columns.items():
        columns |= split if other == name else {other: values}
    return replace(cells, columns=columns)
