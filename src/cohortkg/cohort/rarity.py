"""Whom a report counts, and the features that it may not name, as few patients have them."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.summaries import measurement_of

__all__ = [
    "SMALLEST_COUNT",
    "first_rows",
    "may_share_patients",
    "one_per_person",
    "patients_per_feature",
    "rare_features",
    "subject_of",
    "without_subject",
]

# Reports may say nothing of fewer patients than this.
SMALLEST_COUNT = 11
# As a table without identifiers gets them.
_MADE_UP_ID = re.compile(r"p[0-9a-f]{16}")


def first_rows(dataset: Dataset) -> NDArray[np.int64]:
    """The position of each person's first row. A group counts as one person, however many rows it has."""
    if dataset.groups is None:
        return np.arange(len(dataset.cohort))
    return np.sort(np.unique(dataset.groups, return_index=True)[1])


def one_per_person(dataset: Dataset) -> Dataset:
    """The dataset as reports describe it: with only the first row of each group."""
    if dataset.groups is None:
        return dataset
    rows, outcome = first_rows(dataset), dataset.outcome
    outcome = outcome and replace(outcome, labels=outcome.labels[rows], true_probabilities=None)
    return Dataset(dataset.name, dataset.cohort.select_patients(rows), outcome)


def may_share_patients(first: Cohort, second: Cohort) -> bool:
    """Identifiers that are made from the features change with them, and so cannot tell people apart."""
    is_unknown = any(_MADE_UP_ID.match(cohort.patients[0]) for cohort in (first, second))
    return is_unknown or not set(first.patients).isdisjoint(second.patients)


def patients_per_feature(cohort: Cohort) -> NDArray[np.int64]:
    patient, feature = (cohort.observations[name].to_numpy() for name in ("patient", "feature"))
    # Observations are sorted, so the repeats of a pair stand together.
    is_first = (np.diff(patient, prepend=-1) != 0) | (np.diff(feature, prepend=-1) != 0)
    return np.bincount(feature[is_first], minlength=len(cohort.features))


def rare_features(cohort: Cohort) -> set[str]:
    """Their names, and those of the measurements that have only rare summaries."""
    counts = patients_per_feature(cohort)
    rare = {cohort.features[position].name for position in np.flatnonzero(counts < SMALLEST_COUNT)}
    common = {measurement_of(feature.name) for feature in cohort.features if feature.name not in rare}
    return rare | (set(map(measurement_of, rare)) - common)


def subject_of(step: str, names: Collection[str]) -> str | None:
    """Which of these names a cleaning step starts with. A name may hold a colon itself."""
    parts = step.split(": ")
    return next((name for cut in range(1, len(parts)) if (name := ": ".join(parts[:cut])) in names), None)


def without_subject(step: str, rare: Collection[str]) -> str:
    """A cleaning step as a report may give it.

    >>> without_subject("kuru: marker read as missing", {"kuru"})
    'rare features: marker read as missing'
    """
    name = subject_of(step, rare)
    return f"rare features{step.removeprefix(name)}" if name else step
