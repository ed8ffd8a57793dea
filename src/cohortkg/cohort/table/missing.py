"""Which texts mean "not recorded". Among numbers `NA` does; among words it may be an answer."""

import numpy as np
import pandas as pd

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
    return column.lowered.isin(_NEVER_A_NUMBER).to_numpy(bool)


def declared_missing(column: Column, spec: ColumnSpec) -> Mask:
    return column.lowered.isin([text.lower() for text in spec.missing]).to_numpy(bool)


def missing_numbers(column: Column, spec: ColumnSpec) -> Mask:
    """For quantities and times. A declared marker such as -999 also matches -999.0."""
    missing = marked_missing(column) | declared_missing(column, spec)
    if spec.missing:
        markers, numbers = parse_numbers(pd.Series(spec.missing, dtype="str")), column.numbers
        values = np.where(np.isnan(numbers.point), numbers.comma, numbers.point)
        missing |= numbers.bare & np.isin(values, markers.point[markers.bare])
    return missing


def missing_levels(column: Column, spec: ColumnSpec, *, outcome: bool = False) -> Mask:
    """For categories. A text that is listed under `levels` is a level, whatever it looks like."""
    missing = column.lowered.isin(NEVER_A_CLASS if outcome else _NEVER_A_LEVEL).to_numpy(bool)
    missing = missing | declared_missing(column, spec)
    rest = ~missing & ~marked_missing(column)
    if rest.any() and (column.numbers.bare[rest].all() or column.lowered[rest].isin(["true", "false"]).all()):
        missing = missing_numbers(column, spec)
    listed = column.texts.isin(spec.levels or ()).to_numpy(bool) & ~declared_missing(column, spec)
    return missing & ~listed
