"""Each feature as one value per patient, which is the form that the tests for proxies read."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Feature

__all__ = ["FeatureValues", "feature_values"]


@dataclass(frozen=True, eq=False)
class FeatureValues:
    """One feature, for the patients who have it. All arrays have the shape of `patients`.

    Attributes:
        patients: Ascending positions in the cohort.
        first: The first value, the first level's position in the cohort's levels, or 1 for an event.
        last: Likewise, the last.
        hours: The time of the first observation; NaN if it has none.
        known: Whether the feature is declared known at baseline, or timed before the landmark.
    """

    feature: Feature
    patients: NDArray[np.intp]
    first: NDArray[np.float64]
    last: NDArray[np.float64]
    hours: NDArray[np.float64]
    known: bool

    @property
    def name(self) -> str:
        return self.feature.name

    def at(self, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        """The last values of these patients. A lacking event is 0, and any other lacking value is NaN."""
        found = np.searchsorted(self.patients, positions).clip(max=len(self.patients) - 1)
        lacking = 0.0 if self.feature.kind == "event" else np.nan
        return np.where(self.patients[found] == positions, self.last[found], lacking)


def feature_values(cohort: Cohort) -> list[FeatureValues]:
    """The features that any patient has, in the cohort's order."""
    rows = cohort.observations
    if rows.empty:
        return []
    patient, feature, hours, value = (rows[c].to_numpy() for c in ("patient", "feature", "hours", "value"))
    level = rows["category"].cat.codes.to_numpy()
    value = np.where(level >= 0, level, np.nan_to_num(value, nan=1.0))
    first = np.flatnonzero(np.diff(patient, prepend=-1) | np.diff(feature, prepend=-1))
    last = np.append(first[1:], len(rows)) - 1
    order = np.argsort(feature[first], kind="stable")
    first, last = first[order], last[order]
    bounds = np.searchsorted(feature[first], np.arange(len(cohort.features) + 1))
    landmark = -np.inf if cohort.landmark is None else cohort.landmark
    return [
        FeatureValues(
            described,
            patient[first[start:end]].astype(np.intp),
            value[first[start:end]],
            value[last[start:end]],
            hours[first[start:end]],
            known=described.baseline or bool((hours[last[start:end]] < landmark).all()),
        )
        for described, (start, end) in zip(cohort.features, pairwise(bounds), strict=True)
        if start < end
    ]
