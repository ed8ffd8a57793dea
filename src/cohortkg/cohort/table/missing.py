"""Which texts mean "not recorded". Among numbers `NA` does; among words it may be an answer."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.files.column import Column, Mask
from cohortkg.files.numbers import parse_numbers

__all__ = [
    "MISSING_CODES",
    "NEVER_A_CLASS",
    "NO",
    "YES",
    "declared_missing",
    "marked_missing",
    "missing_levels",
    "missing_numbers",
    "refuse_missing_codes",
    "with_missing",
]

YES = ("1", "1.0", "t", "true", "y", "yes")
NO = ("0", "0.0", "f", "false", "n", "no")

_NEVER_A_LEVEL = ("", "?", "#n/a", "<na>", "\\n")
NEVER_A_CLASS = (*_NEVER_A_LEVEL, "na", "n/a", "n.a.", "nan", "null", ".")
_NEVER_A_NUMBER = (*NEVER_A_CLASS, "nat", "none", "-", "--", "–", "missing", "unknown")
# Numbers that statistics packages and questionnaires write for "not recorded".
MISSING_CODES = (-9999, -999, -99, -88, -77, -9, -8, -7, -1, 99, 777, 888, 999, 9999, 99999)


def marked_missing(column: Column) -> Mask:
    return column.blank if column.only_numbers else column.among(_NEVER_A_NUMBER)


def declared_missing(column: Column, spec: ColumnSpec) -> Mask:
    return column.among([text.lower() for text in spec.missing])


def missing_numbers(column: Column, spec: ColumnSpec) -> Mask:
    """For quantities and times. A declared marker such as -999 also matches -999.0."""
    missing = marked_missing(column) | declared_missing(column, spec)
    if spec.missing:
        markers, numbers = parse_numbers(pa.array(spec.missing)), column.numbers
        values = np.where(np.isnan(numbers.point), numbers.comma, numbers.point)
        missing |= numbers.bare & np.isin(values, markers.point[markers.bare])
    return missing


def missing_levels(column: Column, spec: ColumnSpec, *, outcome: bool = False) -> Mask:
    """For categories. A text that is listed under `levels` is a level, whatever it looks like."""
    missing = column.among(NEVER_A_CLASS if outcome else _NEVER_A_LEVEL)
    missing = missing | declared_missing(column, spec)
    rest = ~missing & ~marked_missing(column)
    if rest.any() and (column.numbers.bare[rest].all() or column.among(["true", "false"])[rest].all()):
        missing = missing_numbers(column, spec)
    if not spec.levels:
        return missing
    listed = column.texts.isin(spec.levels).to_numpy(bool) & ~declared_missing(column, spec)
    return missing & ~listed


def with_missing(column: Column, spec: ColumnSpec, markers: Sequence[str]) -> ColumnSpec:
    """The spec with those of the table's markers that occur in the column.

    A number between the column's other numbers is left alone: -1 may be a code in one column, and a base
    excess in the next.
    """
    if not markers:
        return spec
    values = np.fmin(column.numbers.point, column.numbers.comma)
    others = values[column.numbers.bare & ~missing_numbers(column, ColumnSpec(missing=tuple(markers)))]

    def applies(marker: str) -> bool:
        found = missing_numbers(column, ColumnSpec(missing=(marker,)))
        found &= column.among([marker.lower()]) | column.numbers.bare
        return bool(
            found.any() and not ((others < values[found][0]).any() and (others > values[found][0]).any())
        )

    added = [marker for marker in markers if marker not in spec.missing and applies(marker)]
    return spec.model_copy(update={"missing": (*spec.missing, *added)})


def refuse_missing_codes(column: Column, values: NDArray[np.float64]) -> None:
    """Ask about a number such as -99 that stands apart from the rest. `values` has one per distinct text."""
    is_code = np.isin(values, MISSING_CODES)
    others = values[~is_code & ~np.isnan(values)]
    if not is_code.any() or not len(others):
        return
    far = (np.abs(values) >= 99) & (np.abs(values) > 3 * np.abs(others).max())
    far &= (values != 99) | (column.counts >= 3)
    # The only negative value: well below the rest, or too common to be the end of a tail.
    alone = (others.min() - values >= 5) | ((column.counts >= 5) & (len(others) >= 5))
    if (doubtful := is_code & (far | (alone & (values < 0) & (others.min() >= 0)))).any():
        listed = ",".join(f"{value:g}" for value in np.unique(values[doubtful]))
        column.refuse(
            doubtful,
            f"may be a code for missing, as the other values lie from {others.min():g} to {others.max():g}. "
            f"If it is, say 'cohort.missing=[{listed}]', or list it under the column's `missing` in the "
            "cohort file. If it is a measurement, give the column a `plausible` range.",
        )
