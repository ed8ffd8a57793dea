"""One line for each feature of a flattened graph: what it is taken to be, and where it lies."""

import pandas as pd

from cohortkg.cohort.table.overview import reading_of, shortened
from cohortkg.errors import some_of
from cohortkg.rdf.corrections import known_only
from cohortkg.rdf.source import FlattenedGraph

__all__ = ["feature_overview"]


def feature_overview(source: FlattenedGraph) -> pd.DataFrame:
    """As text, for all the graph's patients and before any correction of a name."""
    flat, specs = source.flat, known_only(source.cohort_file.features, source.cohort_file.known)
    totals = flat.rows.groupby("feature").agg(
        patients=("patient", "nunique"),
        observations=("patient", "size"),
        timed=("hours", "count"),
        low=("value", "min"),
        high=("value", "max"),
    )
    levels: dict[int, list[str]] = {}
    for (position, level), count in (
        flat.rows.groupby(["feature", "category"]).size().sort_values(ascending=False).items()
    ):
        levels.setdefault(position, []).append(f"{shortened(level)} ({count:,})")
    lines = []
    for position, patients, observations, timed, low, high in totals.itertuples():
        name = flat.features[position].name
        values = some_of(levels.get(position, ()), 4) if pd.isna(low) else f"{low:.6g} to {high:.6g}"
        counts = [f"{count:,}" for count in (patients, observations, timed)]
        lines.append([name, reading_of(specs[name]), *counts, values, flat.paths[name]])
    return pd.DataFrame(
        sorted(lines), columns=["feature", "read as", "patients", "recorded", "timed", "values", "path"]
    )
