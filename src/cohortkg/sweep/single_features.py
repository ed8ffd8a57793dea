"""What a cohort's features reach alone, and which of its values are unbelievable."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError
from threadpoolctl import threadpool_limits

from cohortkg.cohort import Cohort
from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.cohort.summaries import measurement_of
from cohortkg.comparison.screening import screen
from cohortkg.models import Table, tabulate
from cohortkg.storage import OutputFolder, Unreadable, read_arrays, write_arrays
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.study import Study
from cohortkg.tasks.metrics import auc
from cohortkg.template import TimeSetting
from cohortkg.template.layout import has_timestamps

__all__ = ["MAX_COLUMNS", "SMALLEST_COUNT", "Alone", "Diagnosis", "Implausible", "diagnose", "implausible"]

# The most recorded columns are screened. The cost grows with the square of their number.
MAX_COLUMNS = 400
# With more distinct records than this, an AUC no longer stands for a small cross-table.
_FEW_PATTERNS = 12

Columns = NDArray[np.int64]


@dataclass(frozen=True)
class Alone:
    """A feature with its summaries and its time, or a group or kind of features as `features=` names it.

    Attributes:
        aucs: By test fold.
        has_small_cell: Whether it takes few values, one of which only a few patients of some class have.
    """

    name: str
    kind: Literal["feature", "group"]
    aucs: dict[int, float]
    has_small_cell: bool

    @property
    def auc(self) -> float:
        return float(np.mean(list(self.aucs.values())))


@dataclass(frozen=True)
class Implausible:
    """A feature with values outside its plausible range. The counts and extremes are not for reports.

    Attributes:
        patients, recorded: How many patients have such a value, and how many have any.
        extremes: The lowest and the highest value.
        reached: How far down and how far up `SMALLEST_COUNT` patients go; None where that is in range.
    """

    name: str
    plausible: tuple[float, float]
    patients: int
    recorded: int
    extremes: tuple[float, float]
    reached: tuple[float | None, float | None]


@dataclass(frozen=True)
class Diagnosis:
    """Each list has the most striking first. `is_complete` is false if rare columns were left out."""

    alone: list[Alone]
    is_complete: bool
    implausible: list[Implausible]


_DIAGNOSIS = TypeAdapter(Diagnosis)


def diagnose(study: Study, folder: OutputFolder) -> Diagnosis:
    """On the folds that the study's runs have, with times only if a run saw any. Kept in `folder`."""
    folds = [int(fold) for fold in study.fold_aucs.index]
    is_timed = any(has_timestamps(run.record.settings["time"]) for run in study.runs)
    time: TimeSetting = "timestamps" if is_timed else "none"
    cohort = study.dataset.cohort
    key = key_of(cohort.key, study.outcome.labels.tolist(), study.folds, folds, time)
    path = folder.private / "diagnoses" / f"{key}.npz"
    try:
        return _DIAGNOSIS.validate_python(read_arrays(path)[0])
    except (Unreadable, ValidationError):
        alone, is_complete = _screened(study, tabulate(cohort, time), folds) if folds else ([], True)
        found = Diagnosis(sorted(alone, key=lambda one: -one.auc), is_complete, implausible(cohort))
        write_arrays(path, _DIAGNOSIS.dump_python(found, mode="json"), {})
        return found


def implausible(cohort: Cohort) -> list[Implausible]:
    """A measurement's summaries count as that measurement."""
    families = defaultdict(list)
    for position, feature in enumerate(cohort.features):
        if feature.kind == "quantity" and feature.plausible:
            families[measurement_of(feature.name), feature.plausible].append(position)
    rows = cohort.observations
    places = rows.groupby("feature").indices
    found = []
    for (name, (low, high)), members in families.items():
        own = rows.iloc[np.concatenate([places.get(member, np.empty(0, int)) for member in members])]
        if own["value"].between(low, high).all():
            continue
        values = own.groupby("patient")["value"]
        lowest, highest = values.min(), values.max()
        below, above = np.sort(lowest[lowest < low]), np.sort(highest[highest > high])[::-1]
        down, up = (
            float(s[SMALLEST_COUNT - 1]) if len(s) >= SMALLEST_COUNT else None for s in (below, above)
        )
        count, extremes = int(((lowest < low) | (highest > high)).sum()), (lowest.min(), highest.max())
        found.append(Implausible(name, (low, high), count, len(lowest), extremes, (down, up)))
    return sorted(found, key=lambda one: -one.patients)


def _screened(study: Study, whole: Table, folds: list[int]) -> tuple[list[Alone], bool]:
    recorded = np.bincount(whole.cells.indices, minlength=len(whole.names))
    common = np.argsort(-recorded, kind="stable")[:MAX_COLUMNS]
    table = whole.of_columns(np.sort(common[recorded[common] >= SMALLEST_COUNT]))
    sets = _sets(table, study.dataset.cohort)
    labels, aucs = study.outcome.labels, {}
    with threadpool_limits(1):
        for split in (study.splits[fold] for fold in folds if sets):
            predicted = screen(table, list(sets.values()), split.training(study.outcome, 0), split.test)
            aucs[split.number] = [auc(labels[split.test], probabilities) for probabilities in predicted]
    by_column = table.cells.tocsc()
    # A stored zero must differ from a gap.
    by_column.data = by_column.data + np.pi
    mixture, alone = np.random.default_rng(0).random(len(table.names)), []
    for number, ((name, kind), columns) in enumerate(sets.items()):
        patterns = pd.factorize(by_column[:, columns] @ mixture[columns])[0]
        cells = np.bincount(patterns * len(study.outcome.classes) + labels)
        is_small = patterns.max() < _FEW_PATTERNS and cells[cells > 0].min() < SMALLEST_COUNT
        alone.append(Alone(name, kind, {fold: aucs[fold][number] for fold in folds}, bool(is_small)))
    return alone, len(table.names) == len(whole.names)


def _sets(table: Table, cohort: Cohort) -> dict[tuple[str, Literal["feature", "group"]], Columns]:
    """Each feature, and each group or kind that has several and is not the same as another."""
    features = [cohort.features[position] for position in table.features]
    families = np.array([measurement_of(feature.name) for feature in features], dtype=object)
    sets: dict[tuple[str, Literal["feature", "group"]], Columns] = {
        (name, "feature"): np.flatnonzero(families == name) for name in dict.fromkeys(families)
    }
    for name in dict.fromkeys([*(f.group for f in features), *(f.kind for f in features)]):
        columns = np.flatnonzero([name in (feature.group, feature.kind) for feature in features])
        is_new = not any(np.array_equal(columns, known) for known in sets.values())
        if is_new and len(set(families[columns])) > 1 and len(columns) < len(features):
            sets[name, "group"] = columns
    return sets
