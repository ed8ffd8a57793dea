"""The encounters that the long file names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortkg.cohort.encounters import ENCOUNTER_TIMES
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.events import EventTable
from cohortkg.cohort.table.missing import marked_missing
from cohortkg.cohort.table.observations import Block
from cohortkg.cohort.table.times import Clock, time_unit_in

__all__ = ["read_encounters"]


def read_encounters(events: EventTable, blocks: Sequence[Block], clock: Clock) -> pd.DataFrame:
    """The encounter columns of the observations that come from the long file, indexed as `pooled` does."""
    index = np.flatnonzero(np.repeat([block.in_events for block in blocks], list(map(len, blocks))))
    at = np.searchsorted(events.cells.rows, np.concatenate([block.rows for block in blocks])[index])
    patients = np.concatenate([block.patients for block in blocks])[index]
    names = events.column("encounter").select(at)
    columns = {"encounter": names.texts.mask(marked_missing(names)).to_numpy(object)[names.codes]}
    for role in ENCOUNTER_TIMES:
        if name := getattr(events.spec, role):
            unit = events.spec.time_unit or time_unit_in(name) or time_unit_in(events.spec.time or "")
            times = clock.read(events.column(role).select(at), ColumnSpec(), unit or "hours", patients)
            # A bare date may be any time until the next midnight, so an encounter lasts until then.
            columns[role] = times.hours + 24 * (times.whole_day & (role == "encounter_end"))
    return pd.DataFrame(columns, index)
