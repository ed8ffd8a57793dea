"""Infer a column's type from its values, with its name as a hint. Faulty cells are refused later."""

import numpy as np

from cohortkg.cohort.table import names
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.levels import RANGE
from cohortkg.cohort.table.missing import missing_levels, missing_numbers
from cohortkg.cohort.table.units import known_unit, split_unit
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import COMPACT_DAY, dates_in
from cohortkg.files.typed import is_number

__all__ = ["IDENTIFIER", "MAX_LEVELS", "infer"]

IDENTIFIER = "it looks like an identifier"
MAX_LEVELS = 1000
# Below this many distinct texts, a column is a category however few rows it has.
_FEW_LEVELS = 20
_COMPACT_DATE = rf"{COMPACT_DAY}(?:\d{{4}}|\d{{6}})?(?:\.0)?"
# A spreadsheet counts days from 1900. These are the years 1990 to 2039.
_SERIAL_DATES = (32_874, 51_135)


def infer(column: Column, name: str, spec: ColumnSpec) -> ColumnSpec:
    """The spec with a type, and with the unit and code that the name gives."""
    if spec.type is None or (spec.why == IDENTIFIER and spec.identifier is False):
        kind, why = _type(column, name, spec)
        spec = spec.model_copy(update={"type": kind, "why": why})
    if spec.type == "ignore":
        return spec
    unit = split_unit(name)[1] if spec.type == "quantity" else None
    return spec.model_copy(
        update={"why": None, "unit": spec.unit or unit, "code": spec.code or names.code_in(name)}
    )


def _type(column: Column, name: str, spec: ColumnSpec) -> tuple[str, str | None]:
    """The type, and the reason if that is `ignore`."""
    if spec.levels or spec.codes or spec.system:
        return "category", None
    if spec.unit or spec.plausible or spec.convert:
        return "quantity", None
    present = ~missing_numbers(column, spec)
    if not present.any():
        is_empty = missing_levels(column, spec, outcome=True).all()
        return ("ignore", "it has no values") if is_empty else ("category", None)
    if doubt := _dates_as_numbers(column, name, present):
        return "ignore", doubt
    if spec.identifier is None and _is_identifier(column, name, present):
        return "ignore", IDENTIFIER
    if _is_numeric(column, present) and not _numbers_are_codes(column, name, present):
        return "quantity", None
    # Dates among ranges were ranges themselves, until a spreadsheet changed them. Reading refuses them.
    if (
        2 * column.count(present & dates_in(column)) > column.count(present)
        and not column.matching(RANGE).any()
    ):
        return "ignore", "it holds dates"
    levels = ~missing_levels(column, spec)
    distinct, filled = int(levels.sum()), column.count(levels)
    if distinct > MAX_LEVELS or (distinct > _FEW_LEVELS and 2 * distinct > filled) or distinct == filled > 10:
        return "ignore", "it has too many different texts for a category"
    return "category", None


def _dates_as_numbers(column: Column, name: str, present: Mask) -> str | None:
    """Why the numbers are no quantity, if they are dates such as 19450312, or a spreadsheet's day numbers."""
    if not column.numbers.bare[present].all() or split_unit(name)[1]:
        return None
    values = np.fmin(column.numbers.point, column.numbers.comma)[present]
    if np.median(values) > 1e7 and column.matching(_COMPACT_DATE)[present].mean() > 0.95:
        return "it holds dates"
    if names.names_a_date(name) and np.median(values) > 3000:
        return "it holds dates stored as numbers"
    in_range = _SERIAL_DATES[0] <= values.min() and values.max() <= _SERIAL_DATES[1]
    if in_range and len(values) >= _FEW_LEVELS and not names.names_a_code(name) and (values % 10).any():
        return "it may hold dates stored as numbers"
    return None


def _is_identifier(column: Column, name: str, present: Mask) -> bool:
    """Whether nearly every row has a number of its own. `identifiers` finds those that repeat."""
    distinct, filled = int(present.sum()), column.count(present)
    if names.is_patient_id(name):
        return True
    if names.names_an_identifier(name):
        return 2 * distinct > filled
    values = column.numbers.point[present]
    if distinct < max(0.9 * filled, _FEW_LEVELS) or not ((values >= 0) & (values == np.floor(values))).all():
        return False
    if distinct == filled and values.min() in (0, 1) and np.ptp(values) == distinct - 1:
        return True
    # Record numbers have one length. Large measurements have several, and are often rounded.
    digits = column.texts[present].str.removesuffix(".0").str.len() if values.max() >= 1e6 else None
    return bool(
        digits is not None and (digits == max(7, digits.median())).mean() > 0.85 and (values % 100).any()
    )


def _is_numeric(column: Column, present: Mask) -> bool:
    """Mostly numbers. The rest are then stray words, to be refused and not to become levels."""
    numbers = column.numbers
    if not (present & numbers.readable).any():
        return False
    is_unit = np.array([suffix == "" or known_unit(suffix) is not None for suffix in numbers.suffixes])
    # A unit that we do not know, such as that of "5.2 cmH2O": one word after numbers that have decimals.
    if len(is_unit) == 2 and numbers.suffixes[1].startswith(" ") and (numbers.point[present] % 1 > 0).any():
        is_unit[1] = True
    numeric = present & numbers.readable & is_unit[numbers.suffix]
    exact = numeric & ~numbers.bounded
    # Bands such as "<30", "30-50", ">50" have no exact number.
    return bool(exact.any()) and (
        2 * column.count(numeric) >= column.count(present) or exact.sum() >= max(5, present.sum() / 2)
    )


def _numbers_are_codes(column: Column, name: str, present: Mask) -> bool:
    if group := names.special_group(name):
        return group == "sex"
    numbers = column.numbers
    values = np.fmax(numbers.point, numbers.comma)[present & numbers.bare]
    others = present & ~numbers.bare
    if not others.any() and np.isin(values, (0, 1)).all():
        return True
    if not is_number(column.distinct) and (present & column.matching(r"0\d[\d.]*")).any():
        return True
    # ICD-9 has V30 and E888 among its numbers.
    if others.sum() > 1 and column.matching(r"[A-Z]\d[\d.]*")[others].all():
        return True
    if present.sum() <= 8 and (present & numbers.bounded).any() and column.matching(r"\D*\d+")[present].all():
        return True
    if (values < 0).sum() > 2 or (np.round(values, 2) != values).any():
        return False
    # A measurement fills its range, and a terminology's codes are scattered over theirs.
    fills_range = len(values) > 10 and len(values) > np.ptp(values) / 2
    return names.names_a_code(name) or (names.starts_like_a_code(name) and not fills_range)
