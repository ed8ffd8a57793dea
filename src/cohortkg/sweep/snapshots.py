"""A copy of each dataset in the output folder, so that workers and later reports need no source file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ConfigDict, TypeAdapter

from cohortkg.cohort import Cohort, Dataset, Exclusion, Feature, FollowUp, Outcome
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.storage import OutputFolder, digest, read_arrays, write_arrays

__all__ = ["load_dataset", "save_dataset"]

_COLUMNS = ("patient", "feature", "hours", "value")


@dataclass(frozen=True)
class _Details:
    __pydantic_config__ = ConfigDict(ser_json_inf_nan="strings")

    name: str
    patients: tuple[str, ...]
    features: tuple[Feature, ...]
    levels: tuple[str, ...]
    landmark: float | None
    outcome: str
    classes: tuple[str, ...]
    exclusions: tuple[Exclusion, ...]
    # `Dataset.cleaning`, under its name in format 1.
    treatments: dict[str, int]
    # The name of the follow-up, and whether it is in hours.
    follow_up: tuple[str, bool] | None = None
    held_apart: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    synthetic: bool = False
    start: str = "admission"
    group_name: str = ""


_DETAILS = TypeAdapter(_Details)


def save_dataset(dataset: Dataset, folder: OutputFolder) -> str:
    """Returns the key by which to load it."""
    cohort, outcome = dataset.cohort, dataset.require_outcome()
    rows = cohort.observations
    details = _Details(
        dataset.name,
        cohort.patients,
        cohort.features,
        tuple(rows["category"].cat.categories),
        cohort.landmark,
        outcome.name,
        outcome.classes,
        dataset.exclusions,
        {step: int(count) for step, count in dataset.cleaning.items()},
        (dataset.follow_up.name, dataset.follow_up.in_hours) if dataset.follow_up else None,
        {name: list(map(str, texts)) for name, texts in dataset.held_apart.items()},
        dict(dataset.left_out),
        dataset.synthetic,
        dataset.start,
        dataset.group_name,
    )
    arrays = {column: rows[column].to_numpy() for column in (*_COLUMNS, *ENCOUNTER_COLUMNS) if column in rows}
    arrays |= {"category": rows["category"].cat.codes.to_numpy(), "labels": outcome.labels}
    if outcome.true_probabilities is not None:
        arrays["true_probabilities"] = outcome.true_probabilities
    if dataset.groups is not None:
        arrays["groups"] = dataset.groups
    if dataset.follow_up is not None:
        arrays["follow_up"] = dataset.follow_up.times
    # Held-apart columns decide no prediction, except through the splits, which have a key of their own.
    further = [arrays[name].tolist() for name in ("groups", "follow_up") if name in arrays]
    key = digest(cohort.key, outcome.name, outcome.classes, outcome.labels.tolist(), *further)
    write_arrays(
        _path(folder, key), _DETAILS.dump_json(details, fallback=lambda n: n.item()).decode(), arrays
    )
    return key


def load_dataset(key: str, folder: OutputFolder) -> Dataset:
    text, arrays = read_arrays(_path(folder, key))
    details = _DETAILS.validate_json(text)
    rows = pd.DataFrame({column: arrays[column] for column in _COLUMNS})
    rows["category"] = pd.Categorical.from_codes(arrays["category"], pd.Index(details.levels, dtype=str))
    rows = rows.assign(**{column: arrays[column] for column in ENCOUNTER_COLUMNS if column in arrays})
    return Dataset(
        details.name,
        Cohort(details.patients, details.features, rows, details.landmark),
        Outcome(details.outcome, details.classes, arrays["labels"], arrays.get("true_probabilities")),
        details.exclusions,
        details.treatments,
        arrays.get("groups"),
        details.synthetic,
        follow_up=details.follow_up
        and FollowUp(details.follow_up[0], arrays["follow_up"], details.follow_up[1]),
        held_apart={name: np.array(texts, dtype=object) for name, texts in details.held_apart.items()},
        left_out=details.left_out,
        start=details.start,
        group_name=details.group_name,
    )


def _path(folder: OutputFolder, key: str) -> Path:
    return folder.private / "cohorts" / f"{key}.npz"
