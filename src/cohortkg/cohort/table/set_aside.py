"""The columns of a table that are no features: their values for splits, and their names for reports."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.rarity import SMALLEST_COUNT, subject_of, without_subject
from cohortkg.cohort.table.columns import ROLES, PatientTable
from cohortkg.cohort.table.events import EventTable
from cohortkg.cohort.table.missing import missing_levels
from cohortkg.cohort.table.times import Clock
from cohortkg.errors import InputError
from cohortkg.files.dates import dates_in

__all__ = ["held_apart", "left_out", "without_rare_names"]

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
    """Why each column, or feature of the events file, was left out. Rare ones are not named."""
    specs = {**table.spec.columns, **(events.spec.features if events else {})}
    reasons = {name: spec.why or _EXCLUDED for name, spec in specs.items() if spec.type == "ignore"}
    rare = _rarely_recorded(reasons, table, events)
    return {name: reason for name, reason in reasons.items() if name not in rare}


def without_rare_names(
    steps: Mapping[str, int], features: Collection[str], table: PatientTable, events: EventTable | None
) -> dict[str, int]:
    """The cleaning steps in order. A report can tell that one of the cohort's `features` is rare, but not
    that another column is, so the steps of such a column lose its name here.
    """
    roles = [getattr(table.spec, role) for role in ROLES]
    others = {*table.columns, *(events.positions if events else ())} - {*features, *roles}
    named = {name for step in steps if (name := subject_of(step, others))}
    rare, counts = _rarely_recorded(named, table, events), Counter[str]()
    for step, count in steps.items():
        counts[without_subject(step, rare)] += count
    return dict(sorted(counts.items()))


def _rarely_recorded(names: Collection[str], table: PatientTable, events: EventTable | None) -> set[str]:
    """Those that so few patients have that the name alone would describe them."""
    patients = events.column("patient").codes if events and names else np.empty(0, np.intp)

    def is_rare(name: str) -> bool:
        if name in table.columns:
            column = table.columns[name]
            recorded = column.count(~missing_levels(column, table.spec_of(name)))
            return 0 < recorded < min(SMALLEST_COUNT, len(column.codes))
        return events is None or len(np.unique(patients[events.positions.get(name, [])])) < SMALLEST_COUNT

    return set(filter(is_rare, names))
