"""The features that a report may not name, as the name alone would say what a few patients have."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.summaries import measurement_of

__all__ = ["SMALLEST_COUNT", "first_rows", "one_per_person", "patients_per_feature", "rare_features"]

# Reports may say nothing of fewer patients than this.
SMALLEST_COUNT = 11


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


def patients_per_feature(cohort: Cohort) -> NDArray[np.int64]:
    pairs = cohort.observations[["patient", "feature"]].drop_duplicates()
    return np.bincount(pairs["feature"], minlength=len(cohort.features))


def rare_features(cohort: Cohort) -> set[str]:
    """Their names, and those of the measurements that they sum up."""
    counts = patients_per_feature(cohort)
    names = {cohort.features[position].name for position in np.flatnonzero(counts < SMALLEST_COUNT)}
    return names | set(map(measurement_of, names))
