"""One line for each column of a table: what it is taken to be, and what is in it."""

from contextlib import suppress

import numpy as np
import pandas as pd

from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.columns import ROLES
from cohortkg.cohort.table.levels import read_levels
from cohortkg.cohort.table.missing import missing_levels, missing_numbers
from cohortkg.cohort.table.source import TableSource
from cohortkg.errors import InputError, some_of
from cohortkg.files.column import Column
from cohortkg.files.decimals import DecimalMarks

__all__ = ["overview", "reading_of", "shortened"]

_HEADINGS = ["column", "read as", "recorded", "missing", "values"]


def overview(source: TableSource) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table's columns and the events file's features, as text. Faulty cells do not stop it."""
    source = source.known_only()
    table, events = source.patients, source.events
    marks = DecimalMarks(table.spec.decimal)
    roles = {getattr(table.spec, role): role for role in ROLES}
    columns = [
        _line(column, table.spec_of(name), roles.get(name), marks) for name, column in table.columns.items()
    ]
    features = []
    for name, spec in events.spec.features.items() if events else ():
        assert events is not None
        if name in events.values and spec.type != "event":
            features.append(_line(events.values[name], spec, None, marks))
        else:
            features.append([name, reading_of(spec), f"{len(events.positions.get(name, ())):,}", "", ""])
    return pd.DataFrame(columns, columns=_HEADINGS), pd.DataFrame(
        features, columns=["feature", *_HEADINGS[1:]]
    )


def _line(column: Column, spec: ColumnSpec, role: str | None, marks: DecimalMarks) -> list[str]:
    if role == "outcome" or (role is None and spec.type == "category"):
        present = ~missing_levels(column, spec, outcome=role == "outcome")
        levels = column.texts.where(present).take(column.codes)
        with suppress(InputError):
            levels = pd.Series(read_levels(column, spec, Cleaning(quiet=True), outcome=role == "outcome"))
        counts = levels.value_counts()
        values = some_of((f"{shortened(level)} ({count:,})" for level, count in counts.items()), 4)
    else:
        present = ~missing_numbers(column, spec)
        values = f"{present.sum():,} different"
        if role is None and spec.type == "quantity" and present.any():
            values = _range(column, present, marks)
    recorded = column.count(present)
    reading = role.replace("_", "-") if role else reading_of(spec)
    return [column.name, reading, f"{recorded:,}", f"{len(column.codes) - recorded:,}", values]


def reading_of(spec: ColumnSpec) -> str:
    if spec.type == "ignore":
        return f"left out: {spec.why}" if spec.why else "left out"
    time = spec.time and f"time: {spec.time}"
    details = [spec.group, spec.unit, spec.code, time, "baseline" if spec.baseline else None]
    return ", ".join(filter(None, [spec.type, *details]))


def _range(column: Column, present: np.ndarray, marks: DecimalMarks) -> str:
    try:
        values = marks.read(column, present)[present]
    except InputError:
        return "not all numbers"
    return f"{values.min():.6g} to {values.max():.6g}"


def shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 24 else line[:21] + "..."
