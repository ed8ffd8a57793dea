"""A copy of each dataset in the output folder, so that workers and later reports need no source file."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import ConfigDict, TypeAdapter

from cohortkg.cohort import Cohort, Dataset, Exclusion, Feature, Outcome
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
    )
    arrays = {column: rows[column].to_numpy() for column in _COLUMNS}
    arrays |= {"category": rows["category"].cat.codes.to_numpy(), "labels": outcome.labels}
    if outcome.true_probabilities is not None:
        arrays["true_probabilities"] = outcome.true_probabilities
    if dataset.groups is not None:
        arrays["groups"] = dataset.groups
    groups = [] if dataset.groups is None else [dataset.groups.tolist()]
    key = digest(cohort.key, outcome.name, outcome.classes, outcome.labels.tolist(), *groups)
    write_arrays(
        _path(folder, key), _DETAILS.dump_json(details, fallback=lambda n: n.item()).decode(), arrays
    )
    return key


def load_dataset(key: str, folder: OutputFolder) -> Dataset:
    text, arrays = read_arrays(_path(folder, key))
    details = _DETAILS.validate_json(text)
    rows = pd.DataFrame({column: arrays[column] for column in _COLUMNS})
    rows["category"] = pd.Categorical.from_codes(arrays["category"], pd.Index(details.levels, dtype=str))
    return Dataset(
        details.name,
        Cohort(details.patients, details.features, rows, details.landmark),
        Outcome(details.outcome, details.classes, arrays["labels"], arrays.get("true_probabilities")),
        details.exclusions,
        details.treatments,
        arrays.get("groups"),
    )


def _path(folder: OutputFolder, key: str) -> Path:
    return folder.private / "cohorts" / f"{key}.npz"
