"""The features that a report may not name, as the name alone would say what a few patients have."""

import numpy as np

from cohortkg.cohort import Cohort
from cohortkg.cohort.summaries import measurement_of

__all__ = ["FEWEST_PATIENTS", "rare_features"]

# Reports may say nothing of fewer patients than this.
FEWEST_PATIENTS = 11


def rare_features(cohort: Cohort) -> set[str]:
    """Their names, and those of the measurements that they sum up."""
    pairs = cohort.observations[["patient", "feature"]].drop_duplicates()
    counts = np.bincount(pairs["feature"], minlength=len(cohort.features))
    names = {cohort.features[position].name for position in np.flatnonzero(counts < FEWEST_PATIENTS)}
    return names | set(map(measurement_of, names))
