"""Read a column as numbers in one unit."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.missing import (
    declared_missing,
    marked_missing,
    missing_numbers,
    refuse_missing_codes,
)
from cohortkg.cohort.table.units import known_unit, ucum
from cohortkg.files.column import Column, Mask
from cohortkg.files.decimals import DecimalMarks

__all__ = ["read_quantity"]

Floats = NDArray[np.float64]

# Creatinine in mg/dL and umol/L differ 88 times, and glucose 18 times; each spreads over part of that.
_SCALE_GAP = 5
_SCALE_VALUES = 5


def read_quantity(
    column: Column,
    spec: ColumnSpec,
    unit_cells: Column | None,
    marks: DecimalMarks,
    cleaning: Cleaning,
) -> tuple[Floats, str | None]:
    """Each cell's value, NaN where it is missing, and their unit."""
    numbers = column.numbers
    missing = missing_numbers(column, spec)
    declared = {ucum(unit) for unit in (*spec.convert, spec.unit) if unit}
    suffixes = [
        known_unit(text) or (ucum(text) if ucum(text) in declared else "") for text in numbers.suffixes
    ]
    understood = (numbers.suffix == 0) | (np.array(suffixes) != "")[numbers.suffix]
    column.refuse(
        ~missing & ~(numbers.readable & understood),
        "is not a number. Correct the cell, or list the text under `missing` or `recode` in the cohort "
        "file, or name its `unit` there. If the column holds codes, name it in cohort.categories=[...].",
    )
    values = marks.read(column, ~missing)
    column.refuse(np.isinf(values), "is infinite. Correct the cell, or list it under `missing`.")
    if not spec.plausible:
        refuse_missing_codes(column, values)
    maybe_zero = column.among(() if column.only_numbers else ["none", "-"]) & ~declared_missing(column, spec)
    cleaning.cells(column, maybe_zero, "'none' or '-' read as missing", "If it means 0, `recode` it.")
    cleaning.cells(column, missing & ~maybe_zero & ~column.blank, "marker read as missing")
    cleaning.cells(
        column,
        ~missing & numbers.bounded,
        "'<x' or '>x' read as x",
        "For another value, use `recode` or `missing` in the cohort file.",
    )
    grouped = numbers.ambiguous & (np.abs(values) >= 1000)
    cleaning.cells(
        column, grouped, "read as having a thousands separator", "If it has not, correct the cell."
    )

    per_cell, unit = values[column.codes], spec.unit
    if unit_cells is None and column.unit:
        unit_cells = column.respelled([column.unit] * len(column.distinct))
    if unit_cells is not None or any(suffixes):
        written = column.respelled(np.array(suffixes)[numbers.suffix].tolist())
        per_cell, unit = _in_one_unit(column, spec, per_cell, written, unit_cells, cleaning)
    _note_unlikely(column, spec, per_cell, cleaning)
    return per_cell, unit


def _in_one_unit(
    column: Column,
    spec: ColumnSpec,
    values: Floats,
    written: Column,
    unit_cells: Column | None,
    cleaning: Cleaning,
) -> tuple[Floats, str | None]:
    recorded = ~np.isnan(values)
    cleaning.add(
        f"{column.name}: unit read from the cell", int((recorded & ~written.blank[written.codes]).sum())
    )
    if unit_cells is not None:
        beside = unit_cells.texts.mask(marked_missing(unit_cells), "").map(ucum)
        # A unit in the cell itself comes before the one beside it.
        codes = np.where(
            written.blank[written.codes], len(written.distinct) + unit_cells.codes, written.codes
        )
        written = replace(
            written, distinct=pa.array([*written.texts, *beside], pa.large_string()), codes=codes
        )
    units = written.select(recorded)
    named = ~units.blank
    if not named.any():
        return values, spec.unit
    if not spec.unit:
        units.refuse(
            units.matching(".*\ufffd.*"),
            "is a unit that lost a character in a change of encoding. Correct it, or export the file again.",
        )
    target = ucum(spec.unit) if spec.unit else units.texts[named].iloc[units.counts[named].argmax()]
    rules = {ucum(unit): rule for unit, rule in spec.convert.items()}
    # MG/DL is mg/dL in capitals, but G/L is not g/L.
    alike = (units.texts == target) | ((units.texts.str.lower() == target.lower()) & (len(target) > 3))
    other = named & ~alike.to_numpy()
    unruled = other & ~units.texts.isin(rules).to_numpy()
    if unruled.any():
        units.refuse(
            unruled,
            f"is another unit than {target!r}. Convert the values, or give the feature "
            f"`unit: {target}` and `convert: {{{units.texts[unruled].iloc[0]}: FACTOR}}` in the cohort file.",
        )
    if not spec.unit and (other.any() or unit_cells is None):
        units.refuse(
            ~named,
            f"has no unit, and other cells have {target!r}. Name the column's `unit` in the cohort file.",
        )
    cleaning.cells(units, ~named, f"value without a unit read as {target}")
    cleaning.cells(units, other, f"converted to {target}")
    factor, offset = np.array([_rule(rules.get(unit, 1)) for unit in units.texts]).T
    converted = values.copy()
    converted[recorded] = values[recorded] * factor[units.codes] + offset[units.codes]
    return converted, spec.unit or target


def _rule(rule: float | tuple[float, float]) -> tuple[float, float]:
    return rule if isinstance(rule, tuple) else (rule, 0.0)


def _note_unlikely(column: Column, spec: ColumnSpec, values: Floats, cleaning: Cleaning) -> None:
    def note(cells: Mask, done: str, remedy: str) -> None:
        if cells.any():
            marked = column.select(cells)
            cleaning.cells(marked, np.ones(len(marked.distinct), bool), done, remedy)

    if spec.plausible:
        outside = (values < spec.plausible[0]) | (values > spec.plausible[1])
        note(outside, "outside the plausible range, and kept", "To drop a value, list it under `missing`.")
        return
    settle = "Giving the feature a `plausible` range ends this warning."
    positive = np.unique(values[values > 0])
    lower, upper = (
        positive[_SCALE_VALUES - 1 : -_SCALE_VALUES],
        positive[_SCALE_VALUES:][: -_SCALE_VALUES + 1],
    )
    if len(lower) and (gaps := upper / lower).max() >= _SCALE_GAP:
        above, below = values >= upper[gaps.argmax()], values <= lower[gaps.argmax()]
        rarer = above if above.sum() <= below.sum() else below
        note(rarer, "on another scale than the rest, and kept", f"If units are mixed, convert them. {settle}")
