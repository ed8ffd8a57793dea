"""The columns of a table that are no features: their values for splits, and their names for reports."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.cohort.table.columns import PatientTable
from cohortkg.cohort.table.events import EventTable
from cohortkg.cohort.table.missing import missing_levels
from cohortkg.cohort.table.times import Clock
from cohortkg.errors import InputError
from cohortkg.files.dates import dates_in

__all__ = ["held_apart", "left_out"]

_EXCLUDED = "excluded by the authors"


def held_apart(table: PatientTable, clock: Clock, rows: NDArray[np.intp]) -> dict[str, NDArray[np.object_]]:
    """The texts of these rows in the group, the admission time and each column that is left out."""
    spec, columns = table.spec, {}
    ignored = [name for name, own in spec.columns.items() if own.type == "ignore"]
    for name in filter(None, [spec.group, spec.admission, *ignored]):
        column = table.columns[name]
        missing = column.blank if name == spec.group else missing_levels(column, table.spec_of(name))
        texts = np.where(missing, "", column.texts.to_numpy(object))[column.codes]
        if not column.only_numbers and dates_in(column)[~missing].all():
            # Dates that cannot be read stay as they are, and are refused only if a split needs them.
            with suppress(InputError):
                texts = clock.iso_dates(column)
        columns[name] = texts[rows]
    return columns


def left_out(table: PatientTable, events: EventTable | None) -> dict[str, str]:
    """Why each was left out. One that few patients have is not named, as the name would describe them."""
    reasons = {}
    for name, spec in table.spec.columns.items():
        if spec.type == "ignore":
            column = table.columns[name]
            if not 0 < column.count(~missing_levels(column, spec)) < SMALLEST_COUNT:
                reasons[name] = spec.why or _EXCLUDED
    if events and (
        ignored := [name for name in events.positions if events.spec.features[name].type == "ignore"]
    ):
        patients = events.column("patient").codes
        for name in ignored:
            if len(np.unique(patients[events.positions[name]])) >= SMALLEST_COUNT:
                reasons[name] = events.spec.features[name].why or _EXCLUDED
    return reasons
