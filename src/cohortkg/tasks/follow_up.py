"""Make an outcome of an event and any follow-up: for survival, or for classification."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Dataset, FollowUp, Outcome
from cohortkg.cohort.clinical import CENSORED, refuse_overstated_risk
from cohortkg.cohort.landmark import HOURS_IN, Duration, duration_hours, spelled_hours
from cohortkg.errors import InputError, some_of

__all__ = [
    "at_horizon",
    "event_classes",
    "followed",
    "read_horizon",
    "spelled_event",
    "spelled_time",
    "time_unit",
    "with_event_second",
]

log = logging.getLogger(__name__)

_NO_EVENT = re.compile(
    r"(?:0|no|not|without)(?:[ _-].*)?|n|false|f|none|alive|living|survived|survivor|censored|event.free",
    re.I,
)
# In a column with such a name, 0 may well be the event.
_INVERTED_NAME = re.compile(r"surviv|alive|living|cens|free", re.IGNORECASE)


def event_classes(outcome: Outcome, stated: Sequence[str]) -> tuple[str, ...]:
    """The stated classes or else, of two, the one that is not 0, 'no' or 'alive'. Empty if unclear."""
    if unknown := [name for name in stated if name not in outcome.classes]:
        raise InputError(
            f"event={unknown[0]} is not a class of {outcome.name!r}. "
            f"Choose from: {some_of(outcome.classes, 20)}."
        )
    if stated:
        return tuple(stated)
    others = tuple(name for name in outcome.classes if not _NO_EVENT.fullmatch(name))
    is_plain = any(re.search("dead|died|deceased|event", name, re.IGNORECASE) for name in others)
    inverted = _INVERTED_NAME.search(outcome.name) and not is_plain
    return others if len(outcome.classes) == 2 and len(others) == 1 and not inverted else ()


def followed(dataset: Dataset, event: Sequence[str], setting: str) -> Dataset:
    """The patients whose follow-up is recorded, with two classes: first no event, then the event."""
    outcome, follow_up = dataset.require_outcome(), dataset.follow_up
    if follow_up is None:
        raise InputError(
            f"{setting} needs the time until the event or the last contact. For a table, name its "
            "column with cohort.follow_up=COLUMN. For OMOP, FHIR or MEDS, give horizon= in place of "
            "cohort.horizon, which leaves out the patients who were censored early."
        )
    if (negative := follow_up.times < 0).any():
        patients = some_of(np.array(dataset.patient_names)[negative])
        raise InputError(f"The follow-up {follow_up.name!r} is negative for {patients}. Correct or blank it.")
    if not (events := event_classes(outcome, event)):
        raise InputError(
            f"Which of {some_of(map(repr, outcome.classes), 10)} in {outcome.name!r} is the event? Say "
            "event=CLASS or 'event=[a,b]'. The other classes count as censored."
        )
    dataset = replace(dataset, outcome=_against_the_rest(outcome, events))
    return dataset.excluding(np.isnan(follow_up.times), "end of follow-up not recorded")


def with_event_second(dataset: Dataset, event: Sequence[str]) -> Dataset:
    """Of two classes, AUPRC, calibration and the decision curve are those of the second.

    Unless it is stated, the event is the class that is not 0, 'no' or 'alive', or else the rarer.
    """
    outcome = dataset.require_outcome()
    if event:
        events = event_classes(outcome, event)
        if set(events) == set(outcome.classes):
            raise InputError(f"event= lists every class of {outcome.name!r}. Leave at least one out.")
    elif len(outcome.classes) != 2:
        return dataset
    elif len(events := tuple(name for name in outcome.classes if not _NO_EVENT.fullmatch(name))) != 1:
        events = (outcome.classes[int(outcome.labels.mean() <= 0.5)],)
        log.info(f"The event is {outcome.name} = {events[0]}, the rarer class. To change that, give event=.")
    if len(outcome.classes) == 2 and events == outcome.classes[1:]:
        return dataset
    return replace(dataset, outcome=_against_the_rest(outcome, events))


def _against_the_rest(outcome: Outcome, events: Sequence[str]) -> Outcome:
    is_event, truth = np.isin(outcome.classes, events), outcome.true_probabilities
    others = [name for name in outcome.classes if name not in events]
    return Outcome(
        outcome.name,
        (" or ".join(others) or "censored", " or ".join(events)),
        is_event[outcome.labels].astype(np.int64),
        None if truth is None else truth @ np.c_[~is_event, is_event],
    )


def read_horizon(horizon: Duration | None, follow_up: FollowUp) -> float:
    """The horizon in the follow-up's unit. By default, the median follow-up rounded down to one digit."""
    median = float(np.median(follow_up.times))
    if horizon is None:
        if not median:
            raise InputError(f"The follow-up {follow_up.name!r} is zero for most patients. Give horizon=.")
        length = time_unit(median, follow_up)[1]
        step = 10 ** np.floor(np.log10(median / length))
        return float(f"{median / length // step * step:.1g}") * length
    has_unit = re.search("[a-z]$", str(horizon).strip().lower())
    if has_unit and not follow_up.in_hours:
        raise InputError(
            f"horizon={horizon} has a unit, and the follow-up {follow_up.name!r} has none. Say "
            "cohort.follow_up_unit=days, or whichever it is."
        )
    # Where the follow-up is given in days, a bare 365 is hardly meant as hours.
    if not has_unit and follow_up.in_hours and 0 < duration_hours(horizon, "horizon") < median / 4:
        raise InputError(
            f"horizon={horizon} would be in hours, and most patients were followed far longer. Give its "
            f"unit, as in {horizon}d or {horizon}h."
        )
    if not 0 < (time := duration_hours(horizon, "horizon")) <= follow_up.times.max():
        raise InputError(
            f"horizon={horizon} should be after the start of follow-up, and no later than the longest one, "
            f"{spelled_time(follow_up.times.max(), follow_up)}."
        )
    return time


def at_horizon(dataset: Dataset, horizon: float) -> Dataset:
    """The class becomes whether the event came by the horizon. Those censored before it are left out."""
    outcome, follow_up = dataset.require_outcome(), dataset.follow_up
    assert follow_up is not None
    refuse_overstated_risk(follow_up.times, outcome.labels == 1, horizon, "task=survival")
    unknown: NDArray[np.bool_] = (outcome.labels == 0) & (follow_up.times < horizon)
    dataset = replace(dataset, outcome=replace(outcome, labels=outcome.labels * (follow_up.times <= horizon)))
    return dataset.excluding(unknown, f"{CENSORED} {spelled_time(horizon, follow_up)}")


def time_unit(time: float, follow_up: FollowUp) -> tuple[str, float]:
    """The largest unit that fits into the time, and its length. Without a known unit, "" and 1."""
    fitting = [unit for unit in HOURS_IN.items() if time >= unit[1] or unit[0] == "hour"]
    return fitting[0] if follow_up.in_hours else ("", 1.0)


def spelled_event(outcome: Outcome) -> str:
    """Such as "status = 2". A cohort definition calls its classes "no event" and "event"."""
    return f"{outcome.name} = {outcome.classes[1]}".removesuffix(" = event")


def spelled_time(time: float, follow_up: FollowUp) -> str:
    return spelled_hours(time) if follow_up.in_hours else f"{follow_up.name} {time:,.10g}"
