"""Read a file as its cohort file lays it out."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cohortkg.cohort.table.cohort_file import FileFormat
from cohortkg.cohort.table.missing import marked_missing
from cohortkg.errors import InputError
from cohortkg.files import Cells, frame_cells, read_cells
from cohortkg.files.column import Column
from cohortkg.files.header import refuse_repeated_names
from cohortkg.files.numbers import extract

__all__ = ["PathOrFrame", "read_table"]

PathOrFrame: TypeAlias = str | Path | pd.DataFrame

_PART = re.compile(r"\{([^{}]+)\}")
_SUMMARY = r"(?i)(?:grand )?(?:totals?|sum|mean|average|summe|gesamt):?"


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
    if cells.frame.empty:
        raise InputError(f"{cells.path} has column names, but no rows. Export the table again.")
    if file_format.names:
        cells = _named(cells, file_format.names)
    _refuse_rows_that_are_no_data(cells)
    for name, template in file_format.split.items():
        cells = _split(cells, cells.require(name, "under split"), template)
    return cells


def _named(cells: Cells, names: tuple[str, ...]) -> Cells:
    frame = cells.frame
    if frame.shape[1] < len(names) or (frame.iloc[:, len(names) :] != "").any(axis=None):
        raise InputError(
            f"{cells.path} has {frame.shape[1]} columns, and the cohort file has {len(names)} names. "
            "Give one name for each column."
        )
    refuse_repeated_names(names, "The cohort file's names")
    return replace(cells, frame=frame.iloc[:, : len(names)].set_axis(names, axis=1))


def _refuse_rows_that_are_no_data(cells: Cells) -> None:
    frame, first = cells.frame, Column.of(cells, cells.frame.columns[0])
    summary = first.matching(_SUMMARY) & (first.counts == 1)
    if summary[first.codes[-1]]:
        first.refuse(summary, "looks like a row of totals. Delete the row.")
    alike = frame[frame.iloc[:, -1] == frame.columns[-1]]
    again = alike.index[(alike.iloc[:, 1:] == frame.columns[1:]).all(axis=1)]
    if len(again):
        raise InputError(f"{cells.path}, row {again[0]} repeats the column names. Delete the row.")


def _split(cells: Cells, name: str, template: str) -> Cells:
    pieces = _PART.split(template)
    literals, parts = pieces[::2], pieces[1::2]
    if not parts or "" in literals[1:-1]:
        raise InputError(
            f"Cannot split {name!r} by {template!r}. Write it like '{{systolic}}/{{diastolic}}'."
        )
    refuse_repeated_names([*cells.frame.columns.drop(name), *parts], f"{cells.path}, once {name!r} is split")
    groups = [f"(?P<part{i}>.*?)" for i in range(len(parts))]
    pattern = "".join(
        re.escape(literal) + group for literal, group in zip(literals, [*groups, ""], strict=True)
    )
    column = Column.of(cells, name)
    fitting = column.matching(pattern)
    column.refuse(~fitting & ~marked_missing(column), f"does not have the form {template}. Correct the cell.")
    found = extract(cells.frame[name], pattern).set_axis(parts, axis=1).set_axis(cells.frame.index)
    position = cells.frame.columns.get_loc(name)
    before, after = cells.frame.iloc[:, :position], cells.frame.iloc[:, position + 1 :]
    return replace(
        cells, frame=pd.concat([before, found.apply(lambda part: part.str.strip()), after], axis=1)
    )
