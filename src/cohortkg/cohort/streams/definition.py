"""The settings that define a cohort in a stream of records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pydantic import PositiveInt

from cohortkg.arguments import listed, typed
from cohortkg.cohort.landmark import Duration, check_landmark, duration_hours
from cohortkg.cohort.summaries import Repeated
from cohortkg.errors import InputError

__all__ = ["DEATH", "FIRST_VISIT", "Codes", "CohortDefinition"]

FIRST_VISIT, DEATH = "first_visit", "death"
Codes: TypeAlias = str | int | Sequence[str | int]


@dataclass(frozen=True, kw_only=True)
class CohortDefinition:
    """Who enters, what is known of them, and what is predicted. Durations are in hours.

        ---- lookback ----|---- landmark ----|---- horizon ----|
                     index event        prediction
                       (hour 0)

    Attributes:
        index: `first_visit` or codes. Hour 0 is a patient's first such record.
        outcome: `death` or codes. The first such record counts.
        exclude: Codes that never become features, or `age` or `sex`.
        min_patients: Codes that fewer patients have are left out.
    """

    index: tuple[str, ...]
    outcome: tuple[str, ...]
    landmark: float
    lookback: float | None
    horizon: float | None
    exclude: tuple[str, ...]
    min_patients: int
    repeated: Repeated

    @classmethod
    def create(
        cls,
        *,
        index: Codes | None,
        outcome: Codes | None,
        landmark: Duration,
        lookback: Duration | None,
        horizon: Duration | None,
        exclude: Codes,
        min_patients: int,
        repeated: Repeated,
    ) -> "CohortDefinition":
        """Check a loader's settings, before any file is read."""
        definition = cls(
            index=_codes(index, "index"),
            outcome=_codes(outcome, "outcome"),
            landmark=check_landmark(landmark),
            lookback=None if lookback is None else duration_hours(lookback, "lookback"),
            horizon=None if horizon is None else duration_hours(horizon, "horizon"),
            exclude=_codes(exclude, "exclude"),
            min_patients=typed(min_patients, PositiveInt, "cohort.min_patients"),
            repeated=typed(repeated, Repeated, "cohort.repeated"),
        )
        if definition.horizon == 0 or (definition.horizon and not definition.outcome):
            raise InputError(
                f"cohort.horizon={horizon} must be a positive time, and needs an outcome: "
                "cohort.outcome=death, or codes."
            )
        if DEATH in definition.index or FIRST_VISIT in definition.outcome:
            raise InputError(
                f"cohort.index takes {FIRST_VISIT} or codes, and cohort.outcome {DEATH} or codes."
            )
        return definition


def _codes(given: Codes | None, setting: str) -> tuple[str, ...]:
    codes = tuple(dict.fromkeys(str(code).strip() for code in listed(given)))
    if "" in codes:
        raise InputError(f"cohort.{setting} holds an empty code. Remove it.")
    return codes
