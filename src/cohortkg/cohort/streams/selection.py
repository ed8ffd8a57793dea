"""Who enters a cohort, when their hour 0 is, and what became of them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import CENSORED, apply_exclusions, refuse_overstated_risk
from cohortkg.cohort.dataset import Exclusion
from cohortkg.cohort.landmark import spelled_hours
from cohortkg.cohort.streams.definition import DEATH, FIRST_VISIT, CohortDefinition
from cohortkg.cohort.streams.stream import EventStream
from cohortkg.errors import InputError

__all__ = ["Selection", "middle_of", "select"]

log = logging.getLogger(__name__)

CLASSES = ("no event", "event")
_HOUR, _DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)

# The least of each bound, taken separately, bounds the first occurrence.
_MILESTONES = """
CREATE TABLE milestones AS
SELECT person,
    min(time) FILTER (is_index) AS start, min(until) FILTER (is_index) AS start_until,
    min(time) FILTER (is_outcome) AS event, min(until) FILTER (is_outcome) AS event_until,
    bool_or(is_outcome AND time IS NULL) AS has_undated_event,
    max(greatest(least(until, time + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND), ended)) AS last_record
FROM (SELECT *, {index} AS is_index, {outcome} AS is_outcome FROM events) GROUP BY person
"""
_PERIOD_AROUND_INDEX = """
SELECT person, max(until) AS observed_until FROM periods JOIN milestones USING (person)
WHERE time <= start_until AND start <= until GROUP BY person
"""
_UNTIL_LAST_RECORD = """
SELECT person, coalesce(death_until, last_record) AS observed_until FROM people JOIN milestones USING (person)
"""
_PEOPLE = """
FROM people LEFT JOIN milestones USING (person) LEFT JOIN ({observed}) USING (person) ORDER BY person
"""


@dataclass(frozen=True, eq=False)
class Selection:
    """The patients of a cohort.

    Attributes:
        rows: Those of `people`, with `start` (hour 0) and `cutoff`, before which a record must be known.
            With an outcome also `label` and, without a horizon, `follow_up` in hours from the landmark.
        start: What reports call hour 0.
        outcome: Its name, if there is one.
    """

    rows: pd.DataFrame
    exclusions: tuple[Exclusion, ...]
    start: str
    outcome: str | None = None
    classes: Sequence[str] = CLASSES


def select(
    stream: EventStream, definition: CohortDefinition, outside: Mapping[str, pd.Series] | None = None
) -> Selection:
    """The patients who are at risk at the landmark and, under a horizon, whose outcome by then is known.

    Args:
        outside: Reasons for which the source leaves people out first, each with their `person` numbers.
    """
    rows, start = _milestones(stream, definition), f"the first {_named(stream, definition.index)}"
    cutoff = rows["cutoff"] = rows["start"] + pd.to_timedelta(definition.landmark, "h").as_unit("us")

    def may_precede_landmark(name: str) -> pd.Series:
        return (rows[name] < cutoff) | (rows[f"{name}_until"] <= cutoff)

    def hours_to(time: pd.Series) -> pd.Series:
        # Rounding makes the last microsecond of a day a whole number of hours.
        return ((time - cutoff) / _HOUR).round(7)

    steps = {reason: rows["person"].isin(people) for reason, people in (outside or {}).items()}
    steps["no index event"] = rows["start"].isna()
    steps["index event dated only to a month or year"] = rows["start_until"] - rows["start"] > _DAY
    steps["not born by the landmark"] = rows["birth"] >= cutoff
    steps["index event outside any observation period"] = rows["observed_until"].isna()
    steps["died at an unknown time"] = rows["is_dead"] & rows["death"].isna()
    steps["died by the landmark"] = may_precede_landmark("death")
    steps["outcome recorded without a date"] = rows["has_undated_event"].isin([True])
    steps["had the outcome by the landmark"] = may_precede_landmark("event")
    if not definition.outcome:
        # Only an outcome needs follow-up. The record of a patient who is scored today ends at the landmark.
        chosen, flow = apply_exclusions(rows, _applying(steps), "cohort.index and cohort.landmark")
        return Selection(chosen, flow, start)

    steps["observation ended by the landmark"] = rows["observed_until"] <= cutoff
    if DEATH in definition.outcome:
        for bound in ("", "_until"):
            rows[f"event{bound}"] = rows[[f"event{bound}", f"death{bound}"]].min(axis=1)
    horizon = definition.horizon or np.inf
    to_event, to_death = (hours_to(middle_of(rows, name)) for name in ("event", "death"))
    is_observed = rows["event"] <= rows[["observed_until", "death_until"]].min(axis=1)
    has_event = is_observed & (to_event <= horizon)
    to_censoring = np.fmin(hours_to(rows["observed_until"]), to_death)
    rows["label"] = np.where(has_event, CLASSES[1], CLASSES[0])
    follow_up = to_event.where(has_event, to_censoring)
    if not definition.horizon:
        rows["follow_up"] = follow_up
    else:
        at_risk = ~np.any([*steps.values()], axis=0)
        remedy = "task=survival, with horizon= in place of cohort.horizon"
        refuse_overstated_risk(follow_up.to_numpy()[at_risk], has_event.to_numpy()[at_risk], horizon, remedy)
        # The rest get no follow-up: without those censored early, survival estimates would be biased.
        is_censored = ~has_event & (to_censoring < horizon)
        steps[f"{CENSORED} the horizon, by death"] = is_censored & (to_death <= to_censoring)
        steps[f"{CENSORED} the horizon, as observation ended"] = is_censored

    after_index = (rows["event_until"] >= rows["start"]) & (to_event <= horizon)
    log.info(
        f"Before exclusions, {rows['start'].notna().sum():,} of {len(rows):,} people have an index event, "
        f"and {after_index.sum():,} of them first have the outcome after it"
        + (", by the horizon." if definition.horizon else ".")
    )
    if not definition.horizon:
        log.info("Each patient is followed until the outcome or the end of their observation.")
    if unobserved := int((after_index & ~is_observed).sum()):
        log.warning(f"{unobserved:,} outcomes come after the end of observation, and count as censored.")
        stream.cleaning["outcomes after the end of observation: censored"] = unobserved
    is_vague = has_event & (rows["event_until"] - rows["event"] > _DAY)
    chosen, flow = apply_exclusions(
        rows, _applying(steps), "cohort.index, cohort.landmark and cohort.horizon"
    )
    stream.cleaning["outcomes dated only to a month or year: placed in its middle"] = int(
        is_vague[chosen.index].sum()
    )
    within = f" within {spelled_hours(definition.horizon)}" if definition.horizon else ""
    return Selection(chosen, flow, start, _named(stream, definition.outcome) + within)


def _named(stream: EventStream, codes: Sequence[str]) -> str:
    words = {DEATH: "death", FIRST_VISIT: "visit"}
    return " or ".join(dict.fromkeys(words.get(code) or stream.matches[code].label for code in codes))


def _applying(steps: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """Without the steps that would leave nobody out, of which most sources have several."""
    applying, gone = {}, pd.Series(False, index=next(iter(steps.values())).index)
    for reason, leaves in steps.items():
        if (leaves & ~gone).any():
            applying[reason] = leaves
        gone |= leaves
    return applying


def _milestones(stream: EventStream, definition: CohortDefinition) -> pd.DataFrame:
    if not definition.index:
        raise InputError(
            f"Give cohort.index: {FIRST_VISIT}, or the codes of the event that starts the clock."
        )
    index = stream.condition("index") + (" OR kind = 'visit'" if FIRST_VISIT in definition.index else "")
    stream.database.execute(_MILESTONES.format(index=index, outcome=stream.condition("outcome")))
    observed = _PERIOD_AROUND_INDEX if stream.has_periods else _UNTIL_LAST_RECORD
    rows = stream.database.execute(_PEOPLE.format(observed=observed)).df()
    if definition.outcome == (DEATH,) and len(rows) and not rows["is_dead"].any():
        raise InputError("cohort.outcome=death, but the source records no death. Name the outcome's codes.")
    return rows


def middle_of(rows: pd.DataFrame, name: str) -> pd.Series:
    """The middle of each span, as of a birth or death that is dated only to a year."""
    return rows[name] + (rows[f"{name}_until"] - rows[name]) / 2
