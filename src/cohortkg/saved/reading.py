"""Read new patients as a model's own were read, so that no patient changes how another is read."""

import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cohortkg.arguments import typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.cohort.summaries import measurement_of
from cohortkg.cohort.table import CohortFile, ColumnSpec, TableSource, open_table
from cohortkg.cohort.table.known import only_known
from cohortkg.cohort.table.missing import missing_levels
from cohortkg.errors import InputError
from cohortkg.files.cells import words
from cohortkg.files.column import Column
from cohortkg.resources import data_folder
from cohortkg.saved.description import CohortDescription, Source

__all__ = ["read_patients", "shipped_sources"]

# With these, a source needs no outcome, and keeps a record however few patients have its code.
_FOR_PREDICTION = {
    "outcome": None,
    "horizon": None,
    "repeated": "single",
    "min_patients": 1,
    "min_cases": 1,
    "min_publications": 0,
}
_IGNORED = {"type": "ignore", "why": None, "identifier": False, "levels": None, "unit_column": None}


def read_patients(
    description: CohortDescription, path: str | Path | pd.DataFrame | None, settings: Mapping[str, Any]
) -> Dataset:
    """`settings` are those of the model's source, and take the place of the saved ones."""
    if description.cohort_file is not None:
        if path is None:
            raise InputError("cohort.path is required: the table of new patients.")
        return _read_table(description, description.cohort_file, path, dict(settings))
    if description.source is None:
        raise InputError(
            f"The model does not record how {description.name!r} was read, so name the source of the new "
            "patients: cohort=NAME with its settings or, from Python, a Dataset."
        )
    return _read_source(description.source, {**settings, **({} if path is None else {"path": path})})


def shipped_sources() -> dict[str, dict[str, Any]]:
    """The `_target_` and the default settings of each `cohort=NAME`."""
    files = sorted((data_folder("conf") / "cohort").glob("*.yaml"))
    configs = {file.stem: yaml.safe_load(file.read_bytes()) for file in files}
    return {name: configs[own.pop("defaults", [name])[0]] | own for name, own in configs.items()}


def _read_source(source: Source, settings: Mapping[str, Any]) -> Dataset:
    # By its name, as the folder must not say which function is called.
    if (config := shipped_sources().get(source.name)) is None:
        raise InputError(f"This release has no source cohort={source.name}. Upgrade cohortkg.")
    load = pkgutil.resolve_name(config["_target_"])
    if "path" in config and "path" not in settings:
        raise InputError(f"cohort.path is required: the new patients, as cohort={source.name} reads them.")
    own = {key: value for key, value in _FOR_PREDICTION.items() if key in config}
    return load(**typed_arguments(load, {**source.settings, **own, **settings}, "cohort."))


def _read_table(
    description: CohortDescription,
    saved: CohortFile,
    path: str | Path | pd.DataFrame,
    settings: dict[str, Any],
) -> Dataset:
    landmark = settings.pop("landmark", None) or description.landmark
    # Which measurements are summarised is the model's to say.
    settings.pop("repeated", None)
    file = settings.pop("file", None) or saved
    given = file if isinstance(file, CohortFile) else CohortFile.read(file)
    spec = _for_new_patients(given, description)
    if words(str(settings.get("follow_up"))) != words(given.follow_up or ""):
        spec = spec.model_copy(update={"follow_up_unit": None})
    source = open_table(path, file=spec, **settings)

    table, events = source.patients, source.events
    listed = {*spec.columns, *(spec.events.features if spec.events else ())}
    columns = {
        name: _with_own_levels(own, table.columns[name], description)
        if name in listed
        else own.model_copy(update=_IGNORED)
        for name, own in table.features.items()
    }
    features = {
        name: _with_own_levels(own, events.values[name], description) if name in events.values else own
        for name, own in (events.spec.features.items() if events else ())
        if events
    }
    # No split is made, so the same person may well be scored twice.
    group = table.spec.group or (given.group and table.cells.find(given.group))
    table = replace(table, identifiers=(), spec=table.spec.model_copy(update={"group": group}))
    return TableSource(table, events, source.files).with_specs(columns, features).load(landmark, "single")


def _for_new_patients(spec: CohortFile, description: CohortDescription) -> CohortFile:
    """The cohort file without the outcome, and with only the columns that the model reads as required."""
    used = {name for f in description.features for name in (f.name, measurement_of(f.name))}
    units = {measurement_of(f.name): f.unit for f in description.features if f.unit}
    columns, features = only_known(spec.known, spec.columns, spec.events.features if spec.events else {})
    roles = [name for name in (spec.outcome, spec.follow_up, spec.group) if name and name != spec.id]

    def adapted(name: str, own: ColumnSpec, kept: Collection[str]) -> ColumnSpec:
        feature = own.name or name
        if name not in kept and feature not in used and own.time is None:
            return own.model_copy(update=_IGNORED)
        # With its unit stated, the reader refuses a cell in another.
        return (
            own.model_copy(update={"unit": own.unit or units.get(feature)}) if own.type == "quantity" else own
        )

    columns = {
        name: adapted(name, own, [spec.id or "", spec.admission or ""]) for name, own in columns.items()
    }
    columns |= {name: columns.get(name, ColumnSpec()).model_copy(update=_IGNORED) for name in roles}
    # Every timed observation stays, as without a landmark the last one ends a patient's record.
    features = {name: adapted(name, own, features) for name, own in features.items()}
    return spec.model_copy(
        update={
            **dict.fromkeys(["name", "outcome", "follow_up", "group", "separator", "sheet", "first_row"]),
            "known": (),
            "all_at_risk": True,
            "other_columns": "infer",
            "columns": columns,
            "events": spec.events and spec.events.model_copy(update={"features": features}),
        }
    )


def _with_own_levels(spec: ColumnSpec, column: Column, description: CohortDescription) -> ColumnSpec:
    """List every text as a level, so that none is refused or respelled to suit the other patients."""
    if spec.type != "category":
        return spec
    known = (*(spec.levels or ()), *spec.codes, *description.levels.get(spec.name or column.name, ()))
    missing = missing_levels(column, spec.model_copy(update={"levels": known}))
    return spec.model_copy(update={"levels": tuple(dict.fromkeys([*known, *column.texts[~missing]]))})
