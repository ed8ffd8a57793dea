"""What a source provides so that a `CohortDefinition` can be applied to it."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple

import duckdb
import pandas as pd

from cohortkg.cohort.features import Code, Group
from cohortkg.cohort.streams.definition import DEATH, FIRST_VISIT, CohortDefinition
from cohortkg.errors import InputError, some_of

__all__ = ["Description", "EventStream", "Match"]

log = logging.getLogger(__name__)

_PROBLEMS = """
SELECT coalesce(fault, 'records of an unknown patient') AS problem, origin, count(*), min(place)
FROM records LEFT JOIN people USING (person) WHERE fault IS NOT NULL OR people.person IS NULL
GROUP BY ALL ORDER BY ALL
"""
_EVENTS = "CREATE VIEW events AS FROM records SEMI JOIN people USING (person) WHERE fault IS NULL"


class Match(NamedTuple):
    """What a user's code stands for: its label, and the values of `code` or `alias` at or below it."""

    label: str
    keys: Collection[str]


class Description(NamedTuple):
    """How a value of `code` or `answer` is named in the cohort. `group` defaults to the records' kind."""

    name: str
    label: str
    code: Code
    group: Group | None = None


class EventStream(ABC):
    """A source as tables or views of a DuckDB database, which a subclass creates before it calls `check`.

    A time is a pair of bounds, both included. They are equal for an instant, and span the day for a date.

    `people`: `person` (a number), `id`, `sex` (female, male or NULL), `birth` and `birth_until`,
    `is_dead`, and `death` and `death_until`.

    `periods`, if the source says when people were observed: `person`, `time` and `until`.

    `records`:
        - `person`, and `kind`: `visit` or a feature group.
        - `code`, and `alias`: any other coding by which a user may ask for the record.
        - `time` and `until`; `ended`, for a visit; and `known`, by when the record surely existed. A static
          record has no time and is known from minus infinity.
        - `value` with its `unit`, or a coded `answer`, or neither.
        - `encounter`: the identifier of the visit that it is or belongs to, if any.
        - `fault`: why it is left out; `note`: how it was cleaned.
        - `origin` and `place`, which together read like "a.ndjson, line 17".

    Attributes:
        cleaning, left_out: They become those of the `Dataset`.
    """

    name: ClassVar[str]
    has_periods = False

    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self.database = database
        self.cleaning, self.left_out = Counter[str](), dict[str, str]()

    @abstractmethod
    def matching(self, codes: Sequence[str]) -> Mapping[str, Match]:
        """Each of a user's codes with its descendants."""

    @abstractmethod
    def describe(self, codes: pd.DataFrame) -> Mapping[str, Description]:
        """Name the `code` of each row, which also has its `alias`. An answer is a code without one."""

    def report(self, step: str, count: int, first: str) -> None:
        """Count a cleaning step, and tell the terminal where it first applied. Reports never show places."""
        if count:
            self.cleaning[step] += count
            log.warning(f"{step[0].upper()}{step[1:]}. There are {count:,}, such as at {first}.")

    def check(self, definition: CohortDefinition) -> None:
        """Count the faulty records, make the view `events` of the others, and look up the user's codes."""
        problems = self.database.execute(_PROBLEMS).df().set_axis(["step", "origin", "n", "place"], axis=1)
        for step, rows in problems.groupby("step"):
            first = rows.iloc[0]
            self.report(f"{step}: left out", int(rows["n"].sum()), f"{first['origin']} {first['place']}")
        self.database.execute(_EVENTS)

        settings = {
            "index": [code for code in definition.index if code != FIRST_VISIT],
            "outcome": [code for code in definition.outcome if code != DEATH],
            "exclude": [code for code in definition.exclude if code not in ("age", "sex")],
        }
        wanted = sorted({code for codes in settings.values() for code in codes})
        self.matches = self.matching(wanted) if wanted else {}
        for setting, codes in settings.items():
            keys = sorted({key for code in codes for key in self.matches[code].keys})
            self.database.execute(
                f"CREATE TABLE {setting}_keys AS SELECT unnest(?::VARCHAR[]) AS key", [keys]
            )
            unused = [code for code in codes if not self.matches[code].keys]
            if unused and len(unused) == len(codes) and setting != "exclude":
                raise InputError(
                    f"cohort.{setting} names {some_of(unused)}, but no record has such a code or one below "
                    "it. Check the code and its system, as in SNOMED:74474003."
                )
            if unused:
                log.warning(f"cohort.{setting} names {some_of(unused, 20)}, which no record has.")

    def condition(self, setting: str) -> str:
        """SQL that is true of the events that `index`, `outcome` or `exclude` names by their codes."""
        if not len(self.database.table(f"{setting}_keys")):
            return "false"
        return f"coalesce(code IN (FROM {setting}_keys) OR alias IN (FROM {setting}_keys), false)"
