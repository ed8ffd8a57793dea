"""The long file: one row per observation, with a patient, a time, a feature and perhaps a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS, ENCOUNTER_TIMES
from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec, EventsSpec
from cohortkg.cohort.table.infer import infer
from cohortkg.cohort.table.levels import as_listed, one_spelling, recoded
from cohortkg.cohort.table.missing import NO, marked_missing, with_missing
from cohortkg.cohort.table.names import code_in, group_of_code, is_patient_id
from cohortkg.cohort.table.observations import Block, Reader, feature_of
from cohortkg.cohort.table.times import Clock, Times, time_unit
from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells
from cohortkg.files.cells import words
from cohortkg.files.column import Column, Mask

__all__ = ["MAX_FEATURES", "EventTable", "resolve_events", "role_of"]

MAX_FEATURES = 50_000

_USUAL_NAMES = {
    "time": "time hours hour minutes days day date datetime timestamp charttime timehours timeh eventtime",
    "feature": "feature variable parameter code event item test concept measurement name",
    "value": "value result valuenum numericvalue",
    "unit": "unit units uom valueuom",
}


@dataclass(frozen=True, eq=False)
class EventTable:
    """The long file, with a spec that names its columns and types every feature.

    Attributes:
        positions: Each feature's rows in `cells`, from 0.
        values: Each feature's values, unless it has none.
        respelled: What was done to the features' names.
    """

    cells: Cells
    spec: EventsSpec
    positions: Mapping[str, NDArray[np.intp]]
    values: Mapping[str, Column]
    respelled: Mapping[str, int]

    def column(self, role: str) -> Column:
        return Column.of(self.cells, getattr(self.spec, role))

    @cached_property
    def _units(self) -> Column:
        return self.column("unit")

    def link(self, ids: Column, reader: Reader) -> tuple[NDArray[np.intp], Times]:
        """Each row's position in the table of patients (-1 if it is not there), and its time."""
        ids.refuse(
            ids.counts > 1,
            f"is in several rows, so {self.cells.path} does not say which of them an event belongs to. "
            "Give both files a column that identifies the row, such as the stay, and name it in cohort.id.",
        )
        patients = _patients(self.column("patient"), ids, reader.cleaning)
        times, known = Times.fixed(np.nan, len(patients)), patients >= 0
        read = self._times("time", known, patients[known], reader.clock)
        times.hours[known], times.whole_day[known] = read.hours, read.whole_day

        for name in _other_columns(self.cells, self.spec):
            warning = f"{self.cells.path}: the column {name!r} is not used."
            if {"encounter", "visit"} & set(words(name)) and not self.spec.encounter:
                warning += f" If it groups the rows into encounters, say cohort.events_encounter={name}."
            reader.cleaning.add(f"events: the column {name} is not used", len(patients), warning)
        repeats = self.cells.rows[_repeats(self.cells)]
        warning = f"{self.cells.path}, rows {some_of(repeats)}: the same as an earlier row, and kept."
        reader.cleaning.add("events: row repeats an earlier one, and was kept", len(repeats), warning)
        reader.cleaning.counts.update(self.respelled)
        return patients, times

    def observe(self, name: str, patients: NDArray[np.intp], times: Times, reader: Reader) -> Block:
        spec, at, column = self.spec.features[name], self.positions[name], self.values.get(name)
        if column is not None and spec.type != "event":
            units = self._units.select(at, name) if self.spec.unit else None
            reader.cleaning.cells(
                column, column.blank, "row without a value left out", "An `event` needs no value."
            )
            block = reader.observe(column, spec, patients[at], times[at], units)
        else:
            rows = self.cells.rows[at]
            block = Block(feature_of(name, spec), self.cells.path, rows, patients[at], times[at])
            if spec.type != "event":
                reader.cleaning.add(f"{name}: row without a value left out", len(block))
                block = block[np.zeros(len(block), bool)]
            elif column is not None:
                denied = column.among(NO)
                reader.cleaning.cells(column, denied, "row saying no or 0 is no event")
                reader.cleaning.cells(column, ~denied & ~marked_missing(column), "value of an event not used")
                block = block[~denied[column.codes]]
        return replace(block, in_events=True)[block.patients >= 0]

    def encounters(self, blocks: Sequence[Block], clock: Clock) -> pd.DataFrame:
        """The encounter columns of the observations that come from this file, indexed as `pooled` does."""
        index = np.flatnonzero(np.repeat([block.in_events for block in blocks], list(map(len, blocks))))
        at = np.searchsorted(self.cells.rows, np.concatenate([block.rows for block in blocks])[index])
        patients = np.concatenate([block.patients for block in blocks])[index]
        names = self.column("encounter").select(at)
        columns = {"encounter": names.texts.mask(marked_missing(names)).to_numpy(object)[names.codes]}
        for role in (role for role in ENCOUNTER_TIMES if getattr(self.spec, role)):
            times = self._times(role, at, patients, clock)
            # A bare date may be any time until the next midnight, so an encounter lasts until then.
            columns[role] = times.hours + 24 * (times.whole_day & (role == "encounter_end"))
        return pd.DataFrame(columns, index)

    def _times(
        self, role: str, cells: Mask | NDArray[np.intp], patients: NDArray[np.intp], clock: Clock
    ) -> Times:
        column = self.column(role).select(cells)
        unit = self.spec.time_unit or time_unit(column)
        unit = unit or (time_unit(self.column("time")) if role != "time" else None)
        return clock.read(column, ColumnSpec(), unit or "hours", patients)


def resolve_events(
    cells: Cells,
    spec: EventsSpec,
    id_name: str,
    edits: Mapping[str, Mapping[str, object]],
    missing: Sequence[str],
) -> EventTable:
    roles = {role: role_of(cells, spec, role, id_name) for role in ("patient", *_USUAL_NAMES)}
    roles |= {role: role_of(cells, spec, role, id_name) for role in ENCOUNTER_COLUMNS if getattr(spec, role)}
    if roles.keys() & ENCOUNTER_COLUMNS and not spec.encounter:
        raise InputError("Times of encounters need their identifiers. Say cohort.events_encounter=COLUMN.")
    spec = spec.model_copy(update=roles)
    _refuse_unnamed_values(cells, spec)
    assert spec.feature is not None
    names = Column.of(cells, spec.feature)
    names.refuse(names.blank, "names no feature. Fill it in, or delete the row.")
    if len(names.distinct) > MAX_FEATURES:
        raise InputError(
            f"{cells.path}: {spec.feature!r} has more than {MAX_FEATURES:,} different features. Group the "
            "codes, or name the right column with cohort.events_feature=COLUMN."
        )
    cleaning = Cleaning()
    listed = as_listed(names, names.texts, spec.features, cleaning)
    keep = "list both under `events: features` in the cohort file"
    others = one_spelling(names, names.texts.where(listed.isna()), cleaning, keep)
    names = names.respelled(listed.fillna(others).tolist())
    by_feature = np.split(np.argsort(names.codes, kind="stable"), np.cumsum(names.counts)[:-1])
    positions = dict(sorted(zip(names.texts, by_feature, strict=True), key=lambda pair: pair[0]))
    all_values = Column.of(cells, spec.value) if spec.value else None
    edited = {words(name): edit for name, edit in edits.items()}
    features, values = dict(spec.features), {}
    for name, at in positions.items():
        known = features.get(name, ColumnSpec()).model_copy(update=edited.get(words(name), {}))
        if known.time or known.unit_column:
            raise InputError(
                f"{name!r} takes its time and unit from {cells.path}. Remove `time` and `unit_column`."
            )
        if all_values is not None and not all_values.blank[all_values.codes[at]].all():
            values[name] = recoded(all_values.select(at, name), known)
            features[name] = infer(values[name], name, with_missing(values[name], known, missing))
        else:
            group = known.group or (None if known.type else group_of_code(name))
            features[name] = known.model_copy(
                update={"type": known.type or "event", "code": known.code or code_in(name), "group": group}
            )
    return EventTable(
        cells, spec.model_copy(update={"features": features}), positions, values, cleaning.counts
    )


def role_of(cells: Cells, spec: EventsSpec, role: str, id_name: str) -> str | None:
    if named := getattr(spec, role):
        return cells.require(named, f"cohort.events_{role}")
    if role == "patient":
        found = cells.find(id_name)
        usual = [found] if found else [name for name in cells.columns if is_patient_id(name)]
    else:
        usual = [name for name in cells.columns if "".join(words(name)) in _USUAL_NAMES[role].split()]
        usual = [name for name in usual if words(name) == (role,) and role != "time"] or usual
    if len(usual) == 1 or (not usual and role in ("value", "unit")):
        return next(iter(usual), None)
    raise InputError(
        f"{cells.path}: which of {some_of(map(repr, usual or cells.columns), 10)} gives the {role}? "
        f"Say cohort.events_{role}=COLUMN."
        + " If each feature has a column, say cohort.events_wide=true."
        * (role == "feature")
    )


def _repeats(cells: Cells) -> Mask:
    return (
        pd.DataFrame({name: Column.of(cells, name).codes for name in cells.columns}).duplicated().to_numpy()
    )


def _other_columns(cells: Cells, spec: EventsSpec) -> list[str]:
    known = {spec.patient, spec.time, spec.feature, spec.value, spec.unit, *map(cells.find, spec.unused)}
    known |= {getattr(spec, role) for role in ENCOUNTER_COLUMNS}
    return [name for name in cells.columns if name not in known]


def _refuse_unnamed_values(cells: Cells, spec: EventsSpec) -> None:
    """Without its column of values, every measurement would pass for a bare event."""
    has_values = spec.value is not None and not Column.of(cells, spec.value).blank.all()
    if spec.unit and not has_values and not _other_columns(cells, spec) and not spec.features:
        units = Column.of(cells, spec.unit)
        units.refuse(
            ~units.blank, "is a unit, but no row has a value. Export the values, or delete the units."
        )
    if spec.value is None and (others := _other_columns(cells, spec)):
        raise InputError(
            f"{cells.path}: does {some_of(map(repr, others))} hold the values? Say "
            "cohort.events_value=COLUMN, or else 'cohort.events_unused=[COLUMN]'."
        )


def _patients(column: Column, ids: Column, cleaning: Cleaning) -> NDArray[np.intp]:
    found = pd.Index(ids.series()).get_indexer(column.texts)
    unknown = found < 0
    column.refuse(column.blank, "names no patient. Fill it in, or delete the row.")
    if unknown.any():
        column.refuse(
            unknown & _loosely(column).isin(_loosely(ids)).to_numpy(),
            f"is written otherwise in {ids.cells.path}, with other zeros or letter case. "
            "Write ids alike in both.",
        )
    if unknown.all():
        column.refuse(
            unknown, f"is not in {ids.name!r} of {ids.cells.path}, nor is any other. Check cohort.id."
        )
    cleaning.cells(
        column,
        unknown,
        "event of a patient who is not in the table left out",
        "Check the ids if that is unexpected.",
    )
    return found[column.codes]


def _loosely(ids: Column) -> pd.Series:
    return ids.texts.str.lower().str.replace(r"^0+|\.0+$", "", regex=True)
