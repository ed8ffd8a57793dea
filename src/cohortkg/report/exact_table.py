"""Table 1 with every count, for `private/`. It may not leave a secure environment unchecked."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Feature
from cohortkg.cohort.summaries import leading_features
from cohortkg.report.cohort_tables import feature_title, quartiles, table_header, with_share

__all__ = ["exact_table_one"]


def exact_table_one(cohort: Cohort, groups: NDArray[np.integer], group_names: Sequence[str]) -> pd.DataFrame:
    """As `table_one`, with all features and levels, and nothing hidden."""
    sizes = _counts(groups, len(group_names))
    rows = [["Patients", "n", *(f"{size:,}" for size in sizes)]]
    patients, values = (cohort.observations[name].to_numpy() for name in ("patient", "value"))
    levels = cohort.observations["category"].array
    positions = cohort.observations.groupby("feature").indices
    for position in filter(positions.__contains__, leading_features(cohort)):
        feature, at = cohort.features[position], positions[position]
        # Observations are sorted by patient and then by time.
        first = at[np.diff(patients[at], prepend=-1) > 0]
        own, title = groups[patients[first]], feature_title(feature)
        if feature.kind == "quantity":
            parts = [values[first], *(values[first][own == k] for k in range(len(group_names)))]
            rows.append([title, "median [quartiles]", *(quartiles(p) if len(p) else "" for p in parts)])
        counted = [
            (measure, _counts(groups[members], len(group_names)))
            for measure, members in _members(feature, patients[at], levels[at])
        ]
        if feature.kind != "event" and len(first) < len(groups):
            counted.append(("not recorded", sizes - _counts(own, len(group_names))))
        rows += [[title, measure, *map(with_share, counts, sizes)] for measure, counts in counted]
    return pd.DataFrame(rows, columns=table_header(group_names))


def _members(
    feature: Feature, patients: NDArray[np.integer], levels: pd.Categorical
) -> Iterator[tuple[str, NDArray[np.integer]]]:
    if feature.kind == "event":
        yield "recorded", np.unique(patients)
    elif feature.kind == "category":
        for level, at in pd.Series(patients).groupby(levels, observed=True).indices.items():
            yield str(level), np.unique(patients[at])


def _counts(groups: NDArray[np.integer], count: int) -> NDArray[np.int64]:
    """Of all, and of each group."""
    return np.r_[len(groups), np.bincount(groups, minlength=count)[:count]]
