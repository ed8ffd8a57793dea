"""Read a column of times as hours since admission."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.landmark import MINUTES_PER
from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.missing import marked_missing, missing_numbers
from cohortkg.cohort.table.names import names_a_date
from cohortkg.cohort.table.units import split_unit
from cohortkg.files.cells import words
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import Moments, clock_hours, dates_in, day_comes_first, read_moments
from cohortkg.files.decimals import DecimalMarks

__all__ = ["Clock", "Times", "time_unit"]

# A spreadsheet's day numbers pass this in 1954, and Unix times at once.
_SERIAL_DATES_FROM = 20_000
_SERIAL_DATE = (
    "looks like a date stored as a number, which may count from 1900, 1904, 1960 or 1970. Format the column "
    "as dates in the program that wrote it, and save the file again."
)


@dataclass(frozen=True, eq=False)
class Times:
    """For each cell: hours since admission (NaN if not given), and whether only the day is known."""

    hours: NDArray[np.float64]
    whole_day: Mask

    @classmethod
    def fixed(cls, hours: float, count: int) -> "Times":
        return cls(np.full(count, hours), np.zeros(count, bool))

    def __getitem__(self, cells: Mask | NDArray[np.intp]) -> "Times":
        return Times(self.hours[cells], self.whole_day[cells])


def time_unit(column: Column, spec: ColumnSpec | None = None) -> str | None:
    """The unit of time that is stated for a column, or else the first that its name mentions."""
    stated = (spec and spec.unit) or column.unit or split_unit(column.name)[1] or ""
    named = (word for word in words(column.name) if word not in ("a", "s", "w", "y"))
    return next((word for word in (*words(stated), *named) if word in MINUTES_PER), None)


@dataclass(frozen=True, eq=False)
class Clock:
    """Reads numbers, `H:MM`, or dates against each patient's admission.

    Attributes:
        dated: Every column of times, as one date with a day above 12 settles the order for all.
    """

    admission: Column | None
    dated: list[Column]
    day_first: bool | None
    marks: DecimalMarks

    def read(self, column: Column, spec: ColumnSpec, unit: str | None, patients: NDArray[np.intp]) -> Times:
        """`patients` gives each cell's position in the table of patients."""
        given = ~missing_numbers(column, spec)
        if (given & dates_in(column)).any():
            return self._since_admission(column, given, patients)
        hours = np.full(len(given), np.nan) if column.only_numbers else clock_hours(column.texts)
        plain = given & np.isnan(hours)
        if self.admission is not None:
            column.refuse(
                given & ~plain, "may be a time of day or a time since admission. Give hours, or full dates."
            )
        column.refuse(
            plain & ~(column.numbers.bare & np.isfinite(np.fmax(column.numbers.point, column.numbers.comma))),
            "is not a time. Give hours since admission as 23.5 or 23:30, or a date like 2024-03-31 14:30.",
        )
        if plain.any():
            amounts = self.marks.read(column, plain)
            # R counts days from 1970, and so reached the same number only in 2024.
            if np.nanmin(amounts) > (3000 if names_a_date(column.name) else _SERIAL_DATES_FROM):
                column.refuse(plain, _SERIAL_DATE)
            if unit is None:
                column.refuse(plain, "has no unit. Say cohort.follow_up_unit=hours, days, months or years.")
            hours = np.where(plain, amounts * (MINUTES_PER[unit or "hours"] / 60), hours)
        hours = np.round(np.where(given, hours, np.nan) * MILLISECONDS_PER_HOUR) / MILLISECONDS_PER_HOUR
        return Times(hours[column.codes], np.zeros(len(column.codes), bool))

    def iso_dates(self, column: Column) -> NDArray[np.object_]:
        """Each cell's date and time in ISO 8601, or "" if it is missing."""
        day_first = (
            day_comes_first([column, *self.dated], "cohort.") if self.day_first is None else self.day_first
        )
        moments = read_moments(column, ~marked_missing(column), day_first=day_first)
        texts = np.datetime_as_string(moments.milliseconds.astype("datetime64[ms]"), unit="auto")
        return np.where(texts == "NaT", "", texts).astype(object)[column.codes]

    @cached_property
    def _day_first(self) -> bool:
        return day_comes_first(self.dated, "cohort.") if self.day_first is None else self.day_first

    @cached_property
    def _admitted(self) -> Moments:
        assert self.admission is not None
        self.admission.refuse(self.admission.numbers.bare & ~dates_in(self.admission), _SERIAL_DATE)
        return read_moments(self.admission, ~marked_missing(self.admission), day_first=self._day_first)

    def _since_admission(self, column: Column, given: Mask, patients: NDArray[np.intp]) -> Times:
        if self.admission is None:
            column.refuse(given, "is a date. Name the column of admission times: cohort.admission=COLUMN.")
        assert self.admission is not None
        moments = read_moments(column, given, day_first=self._day_first)
        needed = np.zeros(len(self.admission.distinct), bool)
        needed[self.admission.codes[patients[given[column.codes]]]] = True
        self.admission.refuse(
            needed & np.isnan(self._admitted.milliseconds),
            f"is no admission time, and {column.name!r} has a date for that patient. Fill it in.",
        )
        if moments.zoned != self._admitted.zoned:
            column.refuse(given, f"and {self.admission.name!r} must both have a time zone, or neither.")
        start = self._admitted.milliseconds[self.admission.codes[patients]]
        hours = (moments.milliseconds[column.codes] - start) / MILLISECONDS_PER_HOUR
        return Times(hours, moments.whole_day[column.codes])
