"""Which of a patient's events come before which."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError

__all__ = ["MAX_ORDERED_EVENTS", "count_pairs", "ordered_pairs"]

# Pairs grow with the square of this.
MAX_ORDERED_EVENTS = 500


def count_pairs(cohort: Cohort) -> int:
    """At most how many pairs `ordered_pairs` gives, without listing them."""
    counts = _timed_events(cohort)["patient"].value_counts()
    return int((counts * (counts - 1) // 2).sum())


def ordered_pairs(
    cohort: Cohort, *, within_groups: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows of the earlier and of the later event, for every strictly ordered pair."""
    group = np.unique([feature.group for feature in cohort.features], return_inverse=True)[1]
    events = _timed_events(cohort)
    events = pd.DataFrame(
        {
            "row": events.index,
            "patient": events["patient"],
            "group": group[events["feature"]] * within_groups,
            "hours": events["hours"],
        }
    )
    pairs = events.merge(events, on=["patient", "group"], suffixes=("", "_later"))
    pairs = pairs[pairs["hours"] < pairs["hours_later"]].sort_values(["row", "row_later"])
    return pairs["row"].to_numpy(np.int64), pairs["row_later"].to_numpy(np.int64)


def _timed_events(cohort: Cohort) -> pd.DataFrame:
    rows = cohort.observations
    is_event = np.array([feature.kind == "event" for feature in cohort.features], dtype=bool)
    events = rows[is_event[rows["feature"]] & rows["hours"].notna()]
    counts = events["patient"].value_counts()
    if len(counts) and counts.iloc[0] > MAX_ORDERED_EVENTS:
        raise InputError(
            f"Patient {cohort.patients[counts.index[0]]!r} has {counts.iloc[0]:,} timed events, and "
            f"time=relations orders at most {MAX_ORDERED_EVENTS}. Use time=timestamps or an earlier landmark."
        )
    return events
