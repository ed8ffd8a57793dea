"""Which of a patient's events come before which."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph.grouping import groups_of, incidence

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
    rows, hours = events.index.to_numpy(np.int64), events["hours"].to_numpy()
    keys, firsts = groups_of(events["patient"].to_numpy(), group[events["feature"]] * within_groups)
    earlier, later = incidence(keys, np.arange(len(keys)), (len(firsts), len(keys)))[keys].tocoo().coords
    ordered = np.flatnonzero(hours[earlier] < hours[later])
    return rows[earlier[ordered]], rows[later[ordered]]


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
