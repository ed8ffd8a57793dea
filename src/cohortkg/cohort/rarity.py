"""The features that a report may not name, as the name alone would say what a few patients have."""

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.cohort.summaries import measurement_of

__all__ = ["SMALLEST_COUNT", "patients_per_feature", "rare_features"]

# Reports may say nothing of fewer patients than this.
SMALLEST_COUNT = 11


def patients_per_feature(cohort: Cohort) -> NDArray[np.int64]:
    pairs = cohort.observations[["patient", "feature"]].drop_duplicates()
    return np.bincount(pairs["feature"], minlength=len(cohort.features))


def rare_features(cohort: Cohort) -> set[str]:
    """Their names, and those of the measurements that they sum up."""
    counts = patients_per_feature(cohort)
    names = {cohort.features[position].name for position in np.flatnonzero(counts < SMALLEST_COUNT)}
    return names | set(map(measurement_of, names))
