"""Which texts mean "not recorded". Among numbers `NA` does; among words it may be an answer."""

import numpy as np
import pyarrow as pa

from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.files.column import Column, Mask
from cohortkg.files.numbers import parse_numbers

__all__ = [
    "NEVER_A_CLASS",
    "NO",
    "YES",
    "declared_missing",
    "marked_missing",
    "missing_levels",
    "missing_numbers",
]

YES = ("1", "1.0", "t", "true", "y", "yes")
NO = ("0", "0.0", "f", "false", "n", "no")

_NEVER_A_LEVEL = ("", "?", "#n/a", "<na>", "\\n")
NEVER_A_CLASS = (*_NEVER_A_LEVEL, "na", "n/a", "n.a.", "nan", "null", ".")
_NEVER_A_NUMBER = (*NEVER_A_CLASS, "nat", "none", "-", "--", "–", "missing", "unknown")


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
