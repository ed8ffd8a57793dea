"""The landmark: the time after admission at which the prediction is made, and from which nothing is used."""

import logging
import re
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from cohortkg.cohort.encounters import encounters_known_before
from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of

__all__ = [
    "HOURS_IN",
    "MINUTES_PER",
    "Duration",
    "before_landmark",
    "check_landmark",
    "duration_hours",
    "log_left_out",
    "refuse_untimed",
    "spelled_hours",
]

log = logging.getLogger(__name__)

Duration: TypeAlias = float | str

# Longer than a life, and short enough to add to any date.
LONGEST_HOURS = 1_500_000
HOURS_IN = {"year": 24 * 365.25, "day": 24.0, "hour": 1.0}
# A month is a twelfth of 365.25 days. `a` is the year in UCUM.
MINUTES_PER: dict[str, float] = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1 / 60),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 1),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 60),
    **dict.fromkeys(["d", "day", "days"], 24 * 60),
    **dict.fromkeys(["w", "wk", "week", "weeks"], 7 * 24 * 60),
    **dict.fromkeys(["mo", "month", "months"], 1461 * 30),
    **dict.fromkeys(["a", "y", "yr", "yrs", "year", "years"], 1461 * 6 * 60),
}


def before_landmark(cohort: Cohort, hours: Duration) -> Cohort:
    """What was known strictly before `hours` after admission: at 24, 23:59 is kept and 24:00 is not.

    Every patient and feature stays. Leaving out patients who are no longer at risk is the source's job.

    Raises:
        InputError: If a feature has observations without a time and is not declared known at baseline.
    """
    hours = check_landmark(hours)
    if cohort.landmark not in (None, hours):
        # Its summaries, and who was at risk, hold for that landmark only.
        raise InputError(
            f"This cohort was already cut at {cohort.landmark:g} hours. "
            f"Load its source again with landmark={hours:g}."
        )
    marked = replace(cohort, landmark=hours)
    refuse_untimed(marked)
    rows = cohort.observations[~(cohort.observations["hours"] >= hours)].reset_index(drop=True)
    rows["category"] = rows["category"].cat.remove_unused_categories()
    return replace(marked, observations=encounters_known_before(rows, hours))


def duration_hours(duration: Duration, setting: str) -> float:
    """The hours in a number with a unit: `min`, `h`, `d`, `w`, `mo` or `y` (365.25 days); by default `h`.

    >>> [duration_hours(given, "landmark") for given in (24, "36h", "90min", "365 days")]
    [24.0, 36.0, 1.5, 8760.0]
    """
    match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)\s*", str(duration).lower())
    if not match or (match[2] or "h") not in MINUTES_PER:
        raise InputError(
            f"{setting}={duration} should be a positive number of hours, or be like 90min, 36h or 365d."
        )
    hours = float(match[1]) * MINUTES_PER[match[2]] / 60 if match[2] else float(match[1])
    if not 0 <= hours <= LONGEST_HOURS:
        raise InputError(
            f"{setting}={duration} must be a positive number of hours, at most {LONGEST_HOURS:,}."
        )
    return hours


def spelled_hours(hours: float) -> str:
    """In the largest unit that makes it a whole number, but up to three days in hours.

    >>> [spelled_hours(hours) for hours in (8766, 8760, 24)]
    ['1 year', '365 days', '24 hours']
    """
    lengths = {"year": HOURS_IN["year"], "month": HOURS_IN["year"] / 12, "day": HOURS_IN["day"]}
    whole = ((unit, hours / length) for unit, length in lengths.items() if hours > 72 and not hours % length)
    unit, amount = next(whole, ("hour", hours))
    return f"{amount:,.7g} {unit}{'s' * int(amount != 1)}"


def check_landmark(landmark: Duration) -> float:
    """The landmark in hours. Every source reads its `landmark` setting with this."""
    if not (hours := duration_hours(landmark, "landmark")):
        raise InputError(f"landmark={landmark} must be a positive number of hours.")
    return hours


def log_left_out(landmark: float, late: int, total: int) -> None:
    """Say how much a landmark drops, so that one given in the wrong unit is noticed."""
    if late:
        days = f" ({landmark / 24:.4g} days)" if landmark > 48 else ""
        hint = " A landmark without a unit is in hours; days are written like 30d."
        log.warning(
            f"The landmark at {landmark:g} hours{days} leaves out {late:,} of {total:,} observations "
            f"({late / total:.0%}).{hint if 'hour' in spelled_hours(landmark) else ''}"
        )


def refuse_untimed(cohort: Cohort) -> None:
    """Refuse observations that nothing places before the cohort's landmark."""
    rows = cohort.observations
    untimed = (cohort.features[i] for i in np.unique(rows["feature"][rows["hours"].isna()]))
    if unplaced := [repr(feature.name) for feature in untimed if not feature.baseline]:
        raise InputError(
            f"With a landmark at {cohort.landmark:g} hours, observations without a time may come from after "
            f"it: {some_of(unplaced, shown=20)}. Declare a feature `baseline` if it is known at admission, "
            "as with 'cohort.baseline=[a,b]'; otherwise give it times or leave it out. Length of stay and "
            "billed diagnoses are known only at discharge."
        )
