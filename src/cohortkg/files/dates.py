"""Dates as people write them. The order of day and month is proved by the data or named by the user.

pandas parses the days, by explicit formats. Of the eight spellings in the tests, its `guess_datetime_format`
fails on two, and `format="mixed"` under `dayfirst` on three: it reads 2024-02-01 as 2 January. It also takes
02/13/2024 among day-first dates, and a bare 8:30 for today, without an error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.files.column import Column, Mask
from cohortkg.files.numbers import extract
from cohortkg.files.typed import is_moment

__all__ = ["COMPACT_DAY", "Moments", "clock_hours", "dates_in", "day_comes_first", "read_moments"]

COMPACT_DAY = r"(?:18|19|20|21)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_DAY = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    r"|\d{1,2}[-. ]*[A-Za-z]{3,9}[-., ]*(?:\d{4}|\d{2})|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
    rf"|{COMPACT_DAY}"
)
DATE = (
    rf"(?P<day>{_DAY})(?:(?:T|:|,? +)(?P<clock>\d{{1,2}}:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?)"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[-+]\d{2}(?::?\d{2})?)?)?"
)
_EITHER_ORDER = r"(?P<first>\d{1,2})[-/](?P<second>\d{1,2})[-/]\d{2}.*"
_CLOCK = r"(?P<sign>[-+]?)(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
_SPELLED = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%d %B %y", "%b %d %Y", "%B %d %Y")
_COMPACT = "%Y%m%d"
_EPOCH = pd.Timestamp("1970-01-01")


@dataclass(frozen=True, eq=False)
class Moments:
    """One entry per distinct text of a column.

    Attributes:
        milliseconds: Since 1970, in UTC if `zoned`; NaN where the text was not wanted.
        whole_day: The time of day is unknown, and midnight stands for it.
    """

    milliseconds: NDArray[np.float64]
    whole_day: Mask
    zoned: bool


def dates_in(column: Column) -> Mask:
    """Which of a column's distinct values are dates."""
    if is_moment(column.distinct):
        return ~column.blank
    if column.only_numbers and not (column.numbers.point > 1e7).any():
        return np.zeros(len(column.distinct), bool)
    dates = column.matching(DATE)
    # A number such as 19450312 is a date only among others like it.
    is_compact = column.numbers.bare
    return dates if dates[is_compact].all() else dates & ~is_compact


def clock_hours(texts: pd.Series) -> NDArray[np.float64]:
    """Hours from `H:MM` or `H:MM:SS`; NaN for any other text.

    >>> clock_hours(pd.Series(["47:30", "-0:15", "noon"])).tolist()
    [47.5, -0.25, nan]
    """
    parts = extract(texts, _CLOCK)
    hour, minute, second = (
        pd.to_numeric(parts[name].str.replace(",", "."), errors="coerce").to_numpy(float)
        for name in ("hour", "minute", "second")
    )
    return np.where(parts["sign"] == "-", -1, 1) * (hour + minute / 60 + np.nan_to_num(second) / 3600)


def day_comes_first(columns: Sequence[Column], prefix: str = "") -> bool:
    """Whether 01/02/2024 is in February, as shown by a day above 12 in any of these columns."""
    proof: dict[bool, tuple[Column, Mask]] = {}
    doubt = None
    for column in (column for column in columns if not is_moment(column.distinct)):
        parts = extract(column.texts, _EITHER_ORDER)
        first, second = (pd.to_numeric(parts[name], errors="coerce").to_numpy(float) for name in parts)
        for day_first, shown in ((True, first > 12), (False, second > 12)):
            if shown.any():
                proof.setdefault(day_first, (column, shown))
        if (differ := np.abs(first - second) > 0).any():
            doubt = doubt or (column, differ)
    if len(proof) == 2:
        (column, shown), (other, contrary) = proof[True], proof[False]
        column.refuse(shown, f"has the day first, but {other.place(contrary)} the month. Write all one way.")
    if doubt and not proof:
        doubt[0].refuse(
            doubt[1], f"may have the day or the month first. Say {prefix}day_first=true or false."
        )
    return False not in proof


def read_moments(column: Column, wanted: Mask, *, day_first: bool) -> Moments:
    if is_moment(column.distinct):
        return _stored_moments(column, wanted)
    parts = extract(column.texts, DATE)
    timed, half = (parts["clock"] != "").to_numpy(), parts["half"].str.lower().to_numpy(str)
    hours = np.nan_to_num(_per_distinct(parts["clock"], clock_hours))
    valid = np.where(half == "", hours <= 24, (hours >= 1) & (hours < 13))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    days = _per_distinct(parts["day"], lambda texts: _days(texts, day_first))
    column.refuse(wanted & (np.isnan(days) | ~valid), "is not a date. Write it like 2024-03-31 14:30.")

    zoned = wanted & (parts["zone"] != "").to_numpy()
    if zoned.any():
        column.refuse(wanted & ~zoned, "has no time zone, and other times do. Give one to all, or to none.")
    offsets = parts["zone"].str.replace(r"^([-+]\d\d):?(\d\d)?$", r"\1:\2", regex=True)
    shift = np.nan_to_num(_per_distinct(offsets.str.replace(r":$", ":00", regex=True), clock_hours))
    milliseconds = days * 86_400_000 + np.round((hours - shift) * 3_600_000)
    # Exports write a column of bare dates with midnight after each.
    whole_day = ~timed | (not hours[wanted].any())
    return Moments(np.where(wanted, milliseconds, np.nan), whole_day & wanted, bool(zoned.any()))


def _stored_moments(column: Column, wanted: Mask) -> Moments:
    stamps = pd.DatetimeIndex(column.distinct.to_pandas(date_as_object=False))
    in_utc = stamps.tz_convert(None) if stamps.tz else stamps
    milliseconds = np.round((in_utc - _EPOCH).total_seconds().to_numpy() * 1000)
    whole_day = (stamps == stamps.normalize())[wanted].all()
    return Moments(np.where(wanted, milliseconds, np.nan), wanted & whole_day, stamps.tz is not None)


def _per_distinct(texts: pd.Series, read: Callable[[pd.Series], NDArray[np.float64]]) -> NDArray[np.float64]:
    codes, distinct = pd.factorize(texts)
    return read(pd.Series(distinct, dtype="str"))[codes]


def _days(texts: pd.Series, day_first: bool) -> NDArray[np.float64]:
    spaced = texts.str.findall(r"\d+|[A-Za-z]+").str.join(" ")
    # Nobody puts the month first between dots.
    leading_day = day_first | texts.str.contains(".", regex=False).to_numpy(bool)
    days = np.full(len(texts), np.nan)
    for formats, applies in (
        ((*_SPELLED, _COMPACT), np.ones(len(texts), bool)),
        (("%d %m %Y", "%d %m %y"), leading_day),
        (("%m %d %Y", "%m %d %y"), ~leading_day),
    ):
        for spelling in formats:
            if (open_ := applies & np.isnan(days)).any():
                parsed = pd.to_datetime(spaced[open_], format=spelling, errors="coerce")
                days[open_] = (parsed - _EPOCH).dt.days
    return days
