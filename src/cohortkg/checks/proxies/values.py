"""Each feature as one value per patient, which is the form that the tests for proxies read."""

from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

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
    value = np.where(level >= 0, level, np.where(np.isnan(value), 1.0, value))
    is_first = np.append(True, (patient[1:] != patient[:-1]) | (feature[1:] != feature[:-1]))
    is_last, sizes = np.roll(is_first, -1), np.bincount(patient[is_first], minlength=len(cohort))
    layout = feature[is_first], np.append(0, np.cumsum(sizes)).astype(patient.dtype)

    def by_feature(cells: NDArray) -> sparse.csc_array:
        """A transposition reads the rows in order, where a sort and a gather would jump among them."""
        return sparse.csr_array((cells, *layout), (len(cohort), len(cohort.features))).tocsc()

    first = by_feature(value[is_first])
    last, began = by_feature(value[is_last]).data, by_feature(hours[is_first]).data
    landmark = -np.inf if cohort.landmark is None else cohort.landmark
    late = np.bincount(feature[is_last & ~(hours < landmark)], minlength=len(cohort.features))
    return [
        FeatureValues(
            described,
            first.indices[span].astype(np.intp),
            first.data[span],
            last[span],
            began[span],
            known=described.baseline or not later,
        )
        for described, span, later in zip(
            cohort.features, starmap(slice, pairwise(first.indptr)), late, strict=True
        )
        if span.start < span.stop
    ]
