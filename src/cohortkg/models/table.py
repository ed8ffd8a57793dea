"""A cohort as one row per patient, with what a graph of the same time setting would say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.cohort import Cohort
from cohortkg.cohort.summaries import measurement_of, summarise
from cohortkg.graph.order import ordered_pairs
from cohortkg.template import TimeSetting
from cohortkg.template.layout import has_relations, has_timestamps

__all__ = ["Table", "tabulate"]


@dataclass(frozen=True, eq=False)
class Table:
    """A sparse matrix in which a stored zero is a value, and what was not recorded is not stored.

    Attributes:
        cells: Shape (patients, columns).
        names: Of the columns.
        features: Each column's feature, as a position in `feature_names`.
        feature_names: The cohort's features.
        is_number: Whether a column holds a value or a time. The others count a level, an event or an order.
    """

    cells: sparse.csr_array
    names: tuple[str, ...]
    features: NDArray[np.int64]
    feature_names: tuple[str, ...]
    is_number: NDArray[np.bool_]

    def rows(self, patients: NDArray[np.integer]) -> "Table":
        return replace(self, cells=self.cells[patients])

    def of_features(self, features: Sequence[int] | NDArray[np.integer]) -> "Table":
        return self.of_columns(np.flatnonzero(np.isin(self.features, features)))

    def of_columns(self, kept: NDArray[np.integer]) -> "Table":
        names = tuple(self.names[i] for i in kept)
        return Table(
            self.cells[:, kept], names, self.features[kept], self.feature_names, self.is_number[kept]
        )

    def with_features_of(self, donors: NDArray[np.integer], features: NDArray[np.integer]) -> "Table":
        """The table in which row `i` has some features from row `donors[i]`."""
        cells = self.cells.tocoo()
        moves = np.isin(self.features, features)[cells.col]
        rows = np.where(moves, np.argsort(donors)[cells.row], cells.row).astype(cells.row.dtype)
        return replace(self, cells=sparse.csr_array((cells.data, (rows, cells.col)), shape=cells.shape))


def tabulate(cohort: Cohort, time: TimeSetting = "timestamps") -> Table:
    """Repeated measurements become summaries, and a repeated event its count and first time."""
    summarised = summarise(cohort)
    rows, names = summarised.observations, [feature.name for feature in summarised.features]
    levels = rows["category"].cat.categories
    quantities, others = rows[rows["value"].notna()], rows[rows["value"].isna()]
    timed = rows[rows["hours"].notna() & has_timestamps(time)]
    others = others.assign(level=others["category"].cat.codes, value=1.0)
    pairs = _orders(summarised) if has_relations(time) else others.iloc[:0]

    # Each block: its cells by patient, feature and level; whether they are numbers; how a column is named.
    keys = ["patient", "feature", "level"]
    blocks = [
        (quantities.assign(level=-1).groupby(keys)["value"].mean(), True, lambda _: ""),
        (
            others.groupby(keys)["value"].sum(),
            False,
            lambda level: f" = {levels[level]}" if level >= 0 else "",
        ),
        (timed.assign(level=-1).groupby(keys)["hours"].min(), True, lambda _: ", hours"),
        (pairs.groupby(keys)["value"].sum(), False, lambda later: f" before {names[later]}"),
    ]
    position = {feature.name: i for i, feature in enumerate(cohort.features)}
    entries, columns = [], list[tuple[str, int | None, bool]]()
    for cells, is_number, suffix in blocks:
        index = cells.index.to_frame(index=False)
        column = index.groupby(keys[1:]).ngroup().to_numpy() + len(columns)
        entries.append((cells.to_numpy(float), index["patient"].to_numpy(np.int32), column.astype(np.int32)))
        for feature, level in index[keys[1:]].drop_duplicates().sort_values(keys[1:]).to_numpy():
            # A summary belongs to the feature that it sums up.
            source = position.get(names[feature], position.get(measurement_of(names[feature])))
            columns.append((names[feature] + suffix(level), source, is_number))
    values, patient, column = map(np.concatenate, zip(*entries, strict=True))
    return Table(
        sparse.csr_array((values, (patient, column)), shape=(len(cohort), len(columns))),
        tuple(name for name, _, _ in columns),
        np.array([source for _, source, _ in columns], dtype=np.int64),
        tuple(position),
        np.array([is_number for _, _, is_number in columns], dtype=bool),
    )


def _orders(cohort: Cohort) -> pd.DataFrame:
    earlier, later = ordered_pairs(cohort)
    rows = cohort.observations
    return rows.iloc[earlier].assign(level=rows["feature"].to_numpy()[later], value=1.0)
