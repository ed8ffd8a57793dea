"""Rows that are no records: units below the header, totals at the end, and a header that is repeated."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort.table.missing import marked_missing
from cohortkg.cohort.table.units import known_unit
from cohortkg.errors import InputError
from cohortkg.files.cells import Cells, words
from cohortkg.files.column import Column
from cohortkg.files.numbers import parse_numbers
from cohortkg.files.typed import as_text

__all__ = ["without_extra_rows"]

log = logging.getLogger(__name__)

_TOTALS = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|(?P<mean>mean|average)):?")
# "No unit", or the line below the header of a Markdown table.
_DASHES = re.compile(r":?[-–]+:?")


def without_extra_rows(cells: Cells) -> Cells:
    _refuse_repeated_header(cells)
    return _without_totals(_without_units(cells))


def _without_units(cells: Cells) -> Cells:
    """The first row gives units if it has no number, and a known unit above numbers or only dashes."""
    texts = {name: text.strip("()[]") for name, text in _filled(cells, 0).items()}
    if len(cells.rows) < 2 or parse_numbers(pa.array(texts.values(), pa.large_string())).bare.any():
        return cells
    units = {name: unit for name, text in texts.items() if (unit := known_unit(f" {text}"))}
    units = {name: unit for name, unit in units.items() if _is_mostly_numbers(Column.of(cells, name))}
    # A single letter is too little to go by: m may be male.
    if not any(len(texts[name]) > 1 for name in units) and not all(map(_DASHES.fullmatch, texts.values())):
        return cells
    cells = replace(cells, units={words(name): unit for name, unit in units.items()})
    return _only(cells, slice(1, None), "row below the column names read as their units")


def _without_totals(cells: Cells) -> Cells:
    """A last row that is labelled like "Total" is left out if it adds up. Otherwise it may be a patient."""
    end, labels = len(cells.rows), {}
    while end > 1:
        # The label may follow a row number.
        leading = list(_filled(cells, end - 1).items())[:2]
        name, text = next((pair for pair in leading if _TOTALS.fullmatch(pair[1])), ("", ""))
        if not name or pc.equal(cells.columns[name], text).true_count > 1:
            break
        end -= 1
        labels[end] = text
    for position, label in labels.items():
        statistic = "mean" if _TOTALS.findall(label)[0] else "sum"
        others = (Column.of(cells, name) for name, text in _filled(cells, position).items() if text != label)
        agree = [
            _sums_up(column, position, end, statistic)
            for column in others
            if not marked_missing(column)[column.codes[position]]
        ]
        if 2 * sum(agree) < len(agree):
            raise InputError(
                f"{cells.path}, row {cells.rows[position]}: {label!r} may start a row of totals or a "
                f"record, as its numbers are not the {statistic}s of their columns. Delete the row or, if it "
                "is a record, move it up."
            )
    return _only(cells, slice(end), "row of totals left out") if labels else cells


def _sums_up(column: Column, position: int, end: int, statistic: str) -> bool:
    """Under either decimal mark, and allowing for rounding."""
    readings = (numbers[column.codes] for numbers in (column.numbers.point, column.numbers.comma))
    return any(np.isclose(own[position], pd.Series(own[:end]).agg(statistic), rtol=0.01) for own in readings)


def _refuse_repeated_header(cells: Cells) -> None:
    # The first name may have been made up, for a column that had none.
    again = np.arange(len(cells.rows))
    for name in list(cells.columns)[1:] or cells.columns:
        if not len(again) or not pa.types.is_large_string(cells.columns[name].type):
            return
        again = again[pc.equal(cells.columns[name].take(again), name).to_numpy(False)]
    if len(again):
        raise InputError(
            f"{cells.path}, row {cells.rows[again[0]]} repeats the column names, so the file may be several "
            "tables. If they belong together, delete the row."
        )


def _filled(cells: Cells, position: int) -> dict[str, str]:
    texts = ((name, as_text(values.slice(position, 1))[0].as_py()) for name, values in cells.columns.items())
    return {name: text for name, text in texts if text}


def _is_mostly_numbers(column: Column) -> bool:
    return 2 * column.count(column.numbers.readable) >= column.count(~marked_missing(column))


def _only(cells: Cells, kept: slice, step: str) -> Cells:
    dropped = np.setdiff1d(cells.rows, cells.rows[kept])
    log.warning(f"{cells.path}, row {dropped[0]}: {step}.")
    columns = {name: values[kept] for name, values in cells.columns.items()}
    return replace(
        cells, columns=columns, rows=cells.rows[kept], cleaning={**cells.cleaning, step: len(dropped)}
    )
