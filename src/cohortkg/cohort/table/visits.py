"""Tables with a row per visit and a column per feature, as a table of patients and a long one of events."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort.table.cohort_file import CohortFile, ColumnSpec, EventsSpec
from cohortkg.cohort.table.columns import ROLES
from cohortkg.cohort.table.events import role_of
from cohortkg.cohort.table.names import is_patient_id
from cohortkg.errors import InputError
from cohortkg.files import Cells
from cohortkg.files.column import Column
from cohortkg.files.typed import as_text, is_number

__all__ = ["as_long", "split_visits"]

# Names that no column of the user's has, as those are stripped.
_FEATURE, _VALUE = "feature ", "value "


def split_visits(cells: Cells, spec: CohortFile) -> tuple[Cells, Cells, CohortFile]:
    """The patients, their visits, and the cohort file that reads those two.

    A column belongs to the patient if it is the same in all of each patient's rows. It then has no time, so
    under a landmark it must be declared known. Any other column is observed at the time of the visit. What
    a cohort file lists under `events` stays there, even in an export that has one visit for each patient.
    """
    assert spec.visit_time is not None
    time, events = cells.require(spec.visit_time, "cohort.visit_time"), spec.events or EventsSpec()
    named = [spec.id] if spec.id else [name for name in cells.columns if is_patient_id(name)]
    if len(named) != 1:
        raise InputError("Visits are linked by the patient's identifier. Name it with cohort.id=COLUMN.")
    person = Column.of(cells, cells.require(named[0], "cohort.id"))
    first = np.unique(person.codes, return_index=True)[1]
    roles = {cells.find(name): role for role in ROLES if (name := getattr(spec, role))}
    listed = {cells.find(name): own for name, own in spec.columns.items()}
    timed, features = [], dict(events.features)
    for name in cells.columns:
        column = Column.of(cells, name)
        changes = column.codes != column.codes[first][person.codes]
        if changes.any() and name in roles:
            raise InputError(
                f"{cells.path}, row {cells.rows[changes][0]}: the {roles[name].replace('_', '-')} {name!r} "
                "differs from that in the patient's first row. Give each patient one value. To predict for "
                f"each visit instead, say cohort.group={person.name} in place of cohort.visit_time."
            )
        if name != time and (changes.any() or name in features):
            timed.append(name)
            features.setdefault(name, listed.pop(name, ColumnSpec()))
    patients = {
        name: values.take(first) for name, values in cells.columns.items() if name not in (time, *timed)
    }
    visits = {name: cells.columns[name] for name in (person.name, time, *timed)}
    columns = {name: own for name, own in spec.columns.items() if cells.find(name) not in (time, *timed)}
    events = events.model_copy(
        update={"wide": True, "patient": person.name, "time": time, "features": features}
    )
    return (
        replace(cells, columns=patients, rows=cells.rows[first]),
        replace(cells, columns=visits, cleaning={}),
        spec.model_copy(update={"id": person.name, "columns": columns, "events": events}),
    )


def as_long(cells: Cells, spec: EventsSpec, id_name: str) -> tuple[Cells, EventsSpec]:
    """A row for each filled cell of a feature's column. Messages still give the rows of the file."""
    patient, time = (role_of(cells, spec, role, id_name) for role in ("patient", "time"))
    assert patient is not None
    assert time is not None
    unused = {patient, time, *(cells.require(name, "cohort.events_unused") for name in spec.unused)}
    texts = {name: as_text(values) for name, values in cells.columns.items() if name not in unused}
    filled = [np.flatnonzero(pc.not_equal(values, "").to_numpy(False)) for values in texts.values()]
    if not sum(map(len, filled)):
        raise InputError(
            f"{cells.path} has no value that was observed at a {time!r}. Check that column's name."
        )
    rows, features = np.concatenate(filled), np.repeat(np.arange(len(texts)), list(map(len, filled)))
    columns = {
        patient: cells.columns[patient].take(rows),
        time: cells.columns[time].take(rows),
        _FEATURE: pa.array(list(texts), pa.large_string()).take(features),
        _VALUE: pa.concat_arrays(
            [values.take(at) for values, at in zip(texts.values(), filled, strict=True)]
        ),
    }
    roles = {"patient": patient, "time": time, "feature": _FEATURE, "value": _VALUE}
    is_stored = cells.has_stored_numbers or any(is_number(cells.columns[name]) for name in texts)
    long = replace(cells, columns=columns, rows=cells.rows[rows], has_stored_numbers=is_stored)
    return long, spec.model_copy(update=roles)
