"""Complete a cohort file against the table of patients: which column has which role, and which type."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cohortkg.cohort.table.cohort_file import CohortFile, ColumnSpec
from cohortkg.cohort.table.identifiers import repeating_identifiers
from cohortkg.cohort.table.infer import IDENTIFIER, infer
from cohortkg.cohort.table.levels import recoded
from cohortkg.cohort.table.missing import NEVER_A_CLASS, with_missing
from cohortkg.cohort.table.names import is_patient_id, special_group
from cohortkg.cohort.table.units import known_unit
from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells
from cohortkg.files.cells import words
from cohortkg.files.column import Column
from cohortkg.files.header import ROW_NAME

__all__ = ["ROLES", "PatientTable", "fixed_hours", "resolve_patients", "with_special_groups"]

ROLES = ("id", "group", "outcome", "admission", "follow_up")


@dataclass(frozen=True, eq=False)
class PatientTable:
    """The table of patients, with a cohort file that gives every column a role or a type.

    Attributes:
        identifiers: The columns without a role that identify people, some of them in several rows.
    """

    cells: Cells
    spec: CohortFile
    columns: Mapping[str, Column]
    identifiers: tuple[str, ...] = ()

    def spec_of(self, name: str) -> ColumnSpec:
        return self.spec.columns.get(name) or ColumnSpec()

    @property
    def features(self) -> dict[str, ColumnSpec]:
        roles = {getattr(self.spec, role) for role in ROLES}
        return {
            name: spec
            for name, spec in self.spec.columns.items()
            if name not in roles and spec.type != "ignore"
        }


def fixed_hours(time: str | None) -> float | None:
    """The hours that a feature's `time` gives, unless it names a column."""
    return float(time) if time and re.fullmatch(r"[-+]?\d+(\.\d+)?", time) else None


def resolve_patients(
    cells: Cells, spec: CohortFile, edits: Mapping[str, Mapping[str, object]], missing: Sequence[str]
) -> PatientTable:
    """Infer whatever the cohort file leaves open.

    Args:
        edits: For some columns, keys that settings put in place of the file's.
        missing: Texts that mean "not recorded" in every column.
    """
    cells = _named_as_in(spec, cells)
    roles = {role: cells.require(name, f"cohort.{role}") for role in ROLES if (name := getattr(spec, role))}
    apart = {role: name for role, name in roles.items() if (role, name) != ("group", roles.get("id"))}
    if len(set(apart.values())) < len(apart):
        raise InputError(
            f"{', '.join(apart)} must be different columns: {some_of(map(repr, apart.values()))}."
        )
    given = {name: column for name, column in spec.columns.items() if name in cells.columns}
    for name, edit in edits.items():
        if (found := cells.find(name)) is not None:
            given[found] = given.get(found, ColumnSpec()).model_copy(update=edit)
    if "id" not in roles and (found := _id_column(cells, given, roles)):
        roles["id"] = found

    columns = {name: recoded(Column.of(cells, name), given.get(name, ColumnSpec())) for name in cells.columns}
    given, helpers = _with_helper_columns(cells, given, spec.other_columns == "infer")
    unlisted = [name for name in columns if name not in {*given, *roles.values(), *helpers}]
    if unlisted and spec.other_columns == "refuse":
        raise InputError(
            f"{cells.path} has columns that the cohort file does not list: {some_of(map(repr, unlisted))}. "
            "List them, with `type: ignore` to leave them out, or set `other_columns` to infer or ignore."
        )
    free = [name for name in columns if name not in {*roles.values(), *helpers}]
    stated = {name: given[name].identifier for name in free if name in given}
    identifiers = [name for name in stated if stated[name]]
    identifiers += repeating_identifiers(columns, [name for name in free if stated.get(name) is None])
    resolved = {}
    for name, column in columns.items():
        known = given.get(name, ColumnSpec())
        if name not in (roles.get("id"), roles.get("group")):
            known = with_missing(column, known, missing)
        if name in roles.values():
            if name in given or known.missing:
                resolved[name] = _for_role(known, is_outcome=name == roles.get("outcome"))
        elif name in identifiers:
            resolved[name] = ColumnSpec(type="ignore", why=IDENTIFIER, identifier=known.identifier)
        elif name in helpers and known.type in (None, "ignore"):
            resolved[name] = known.model_copy(update={"type": "ignore", "why": helpers[name]})
        elif name in unlisted and spec.other_columns == "ignore":
            resolved[name] = ColumnSpec(type="ignore")
        else:
            resolved[name] = infer(column, name, known)
    return PatientTable(
        cells, spec.model_copy(update={**roles, "columns": resolved}), columns, tuple(identifiers)
    )


def with_special_groups(*sections: Mapping[str, ColumnSpec]) -> list[dict[str, ColumnSpec]]:
    """Make the one feature named like age the age, and likewise for sex, unless the user chose."""
    result = [dict(section) for section in sections]
    for group, kind in (("age", "quantity"), ("sex", "category")):
        used = [
            (s, name) for s in result for name, spec in sorted(s.items()) if spec.type not in (None, "ignore")
        ]
        chosen = {section[name].name or name for section, name in used if section[name].group == group}
        if len(chosen) > 1:
            raise InputError(f"Only one feature can have `group: {group}`, not {some_of(sorted(chosen))}.")
        for section, name in used if not chosen else ():
            if section[name].type == kind and section[name].group is None and special_group(name) == group:
                section[name] = section[name].model_copy(update={"group": group})
                break
    return result


def _named_as_in(spec: CohortFile, cells: Cells) -> Cells:
    """The cohort file's spelling of a name wins, so that a table saved in capitals gives the same cohort."""
    renamed: dict[str, str] = {}
    for name, column in spec.columns.items():
        if column.type == "ignore" and cells.find(name) is None:
            continue
        found = cells.require(name, "listed in the cohort file")
        if renamed.setdefault(found, name) != name:
            raise InputError(
                f"The cohort file lists the column {found!r} as {renamed[found]!r} and {name!r}."
            )
    return replace(cells, columns={renamed.get(name, name): values for name, values in cells.columns.items()})


def _for_role(spec: ColumnSpec, *, is_outcome: bool) -> ColumnSpec:
    """A column that was saved as a feature, or as left out, may be given a role later."""
    levels = spec.levels
    if levels and spec.type == "category":
        levels = tuple(level for level in levels if level.lower() not in NEVER_A_CLASS)
    kind = "quantity" if is_outcome and spec.type == "quantity" else None
    return spec.model_copy(update={"type": kind, "why": None, "levels": levels})


def _id_column(cells: Cells, given: Mapping[str, ColumnSpec], roles: Mapping[str, str]) -> str | None:
    typed = {name for name, spec in given.items() if spec.type or spec.identifier is False}
    free = [name for name in cells.columns if name not in typed and name not in roles.values()]
    named = [name for name in free if is_patient_id(name)]
    if not named and is_patient_id(roles.get("group", "")):
        return roles["group"]
    if len(named) > 1:
        raise InputError(
            f"{cells.path}: {some_of(map(repr, named))} could each identify the patient. Choose "
            "with cohort.id=COLUMN."
        )
    return named[0] if named else ROW_NAME if ROW_NAME in free else None


def _with_helper_columns(
    cells: Cells, given: Mapping[str, ColumnSpec], find_units: bool
) -> tuple[dict[str, ColumnSpec], dict[str, str]]:
    """Link features to the columns that hold their times and units, and say what each of those is for."""
    linked, helpers = dict(given), {}
    by_words = {words(name): name for name in cells.columns}
    for name in cells.columns:
        spec = linked.get(name, ColumnSpec())
        unit_column = spec.unit_column and cells.require(spec.unit_column, f"the unit_column of {name!r}")
        if unit_column is None and find_units and spec.type in (None, "quantity", "ignore"):
            beside = by_words.get((*words(name), "unit")) or by_words.get((*words(name), "units"))
            unit_column = beside if beside and _holds_units(cells, beside, given) else None
        if unit_column:
            helpers[unit_column] = f"it gives the unit of {name}"
            linked[name] = spec = spec.model_copy(update={"unit_column": unit_column})
        if spec.time and fixed_hours(spec.time) is None:
            time = cells.require(spec.time, f"the time of {name!r}")
            linked[name] = spec.model_copy(
                update={"time": time, "type": spec.type or ("event" if time == name else None)}
            )
            if time != name:
                helpers[time] = f"it gives the time of {name}"
    return linked, helpers


def _holds_units(cells: Cells, name: str, given: Mapping[str, ColumnSpec]) -> bool:
    """`insulin units` beside `insulin` is a dose, and `care unit` a ward."""
    texts = Column.of(cells, name).texts[:100]
    return given.get(name, ColumnSpec()).type in (None, "ignore") and any(
        known_unit(f" {text}") for text in texts
    )
