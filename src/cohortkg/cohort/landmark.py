"""Cut a cohort's record at the moment when the prediction is made."""

from dataclasses import replace

import numpy as np

from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of

__all__ = ["LONGEST_HOURS", "before_landmark", "check_landmark", "refuse_untimed"]

# Longer than a life, and short enough to add to any date.
LONGEST_HOURS = 1_500_000


def before_landmark(cohort: Cohort, hours: float) -> Cohort:
    """What was known strictly before `hours` after admission: at 24, 23:59 is kept and 24:00 is not.

    Every patient and feature stays. Leaving out patients who are no longer at risk is the source's job.

    Raises:
        InputError: If a feature has observations without a time and is not declared known at baseline.
    """
    check_landmark(hours)
    if cohort.landmark not in (None, hours):
        # Its summaries, and who was at risk, hold for that landmark only.
        raise InputError(
            f"This cohort was already cut at {cohort.landmark:g} hours. "
            f"Load its source again with landmark={hours:g}."
        )
    marked = replace(cohort, landmark=float(hours))
    refuse_untimed(marked)
    rows = cohort.observations[~(cohort.observations["hours"] >= hours)].reset_index(drop=True)
    rows["category"] = rows["category"].cat.remove_unused_categories()
    return replace(marked, observations=rows)


def check_landmark(hours: float) -> None:
    """Refuse a landmark that is not a positive number of hours."""
    if not 0 < hours <= LONGEST_HOURS:
        raise InputError(
            f"The landmark must be a positive number of hours, at most {LONGEST_HOURS:,}, not {hours:g}."
        )


def refuse_untimed(cohort: Cohort) -> None:
    """Refuse observations that nothing places before the cohort's landmark."""
    rows = cohort.observations
    untimed = (cohort.features[i] for i in np.unique(rows["feature"][rows["hours"].isna()]))
    if unplaced := [repr(feature.name) for feature in untimed if not feature.baseline]:
        raise InputError(
            f"With a landmark at {cohort.landmark:g} hours, observations without a time may come from after "
            f"it: {some_of(unplaced, shown=20)}. Declare a feature `baseline` if it is known at admission; "
            "otherwise give it times or leave it out. Length of stay and billed diagnoses are known only "
            "at discharge."
        )
