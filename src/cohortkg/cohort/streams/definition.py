"""The settings that define a cohort in a stream of records."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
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

    Make one with `create`, which describes the settings.
    """

    index: tuple[str, ...]
    outcome: tuple[str, ...]
    landmark: float
    lookback: float | None
    horizon: float | None
    exclude: tuple[str, ...]
    min_patients: int
    repeated: Repeated
    encounters: bool

    @classmethod
    def create(
        cls,
        *,
        index: Codes | None = FIRST_VISIT,
        outcome: Codes | None = None,
        landmark: Duration = 24,
        lookback: Duration | None = None,
        horizon: Duration | None = None,
        exclude: Codes = (),
        min_patients: int = 11,
        repeated: Repeated = "summaries",
        encounters: bool = True,
        **unknown: object,
    ) -> "CohortDefinition":
        """Check a loader's settings, before any file is read.

        Args:
            index: `first_visit`, or codes. Hour 0 is a patient's first such record.
            outcome: `death`, or codes, or both in a list. The first such record counts.
            landmark: How long after hour 0 the prediction is made.
            lookback: How long before hour 0 records count; None for the whole history.
            horizon: For classification, how long after the landmark the outcome counts.
            exclude: Codes that never become features, or `age` or `sex`.
            min_patients: Codes that fewer patients have are left out.
            encounters: Whether visits group the records that refer to them.
        """
        if unknown:
            names = ", ".join(field.name for field in fields(cls))
            raise InputError(f"cohort.{min(unknown)} is not a setting. A cohort is defined by: {names}.")
        definition = cls(
            index=_codes(index, "index"),
            outcome=_codes(outcome, "outcome"),
            landmark=check_landmark(landmark),
            lookback=None if lookback is None else duration_hours(lookback, "lookback"),
            horizon=None if horizon is None else duration_hours(horizon, "horizon"),
            exclude=_codes(exclude, "exclude"),
            min_patients=typed(min_patients, PositiveInt, "cohort.min_patients"),
            repeated=typed(repeated, Repeated, "cohort.repeated"),
            encounters=typed(encounters, bool, "cohort.encounters"),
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
