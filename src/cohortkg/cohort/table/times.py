"""Read a column of times as hours since admission."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.cohort.table.cohort_file import ColumnSpec, TimeUnit
from cohortkg.cohort.table.missing import marked_missing, missing_numbers
from cohortkg.files.cells import words
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import Moments, clock_hours, dates_in, day_comes_first, read_moments
from cohortkg.files.decimals import DecimalMarks

__all__ = ["Clock", "Times", "time_unit_in"]

_HOURS_PER: dict[TimeUnit, float] = {
    "minutes": 1 / 60,
    "hours": 1,
    "days": 24,
    "weeks": 7 * 24,
    "months": 1461 / 2,
    "years": 1461 * 6,
}
_UNIT_WORDS: dict[TimeUnit, set[str]] = {
    "minutes": {"min", "mins", "minute", "minutes"},
    "hours": {"h", "hr", "hrs", "hour", "hours"},
    "days": {"d", "day", "days"},
    # Only in the plural, as a column named `year` or `month` is part of a date.
    "weeks": {"weeks"},
    "months": {"months"},
    "years": {"years", "yrs"},
}
# A spreadsheet's day numbers pass this in 1954, and Unix times at once.
_SERIAL_DATES_FROM = 20_000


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


def time_unit_in(name: str) -> TimeUnit | None:
    return next((unit for unit, spellings in _UNIT_WORDS.items() if spellings & set(words(name))), None)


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

    def read(
        self, column: Column, spec: ColumnSpec, unit: TimeUnit | None, patients: NDArray[np.intp]
    ) -> Times:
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
            if unit is None:
                column.refuse(plain, "has no unit. Say cohort.follow_up_unit=hours, days, months or years.")
            assert unit is not None
            amounts = self.marks.read(column, plain)
            if np.nanmin(amounts) > _SERIAL_DATES_FROM:
                column.refuse(plain, "looks like a date stored as a number. Format the column as dates.")
            hours = np.where(plain, amounts * _HOURS_PER[unit], hours)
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
