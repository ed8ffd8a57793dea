"""Patients as rows of a sparse matrix, which is what the tabular models read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.errors import InputError

__all__ = ["Table", "next_in"]

Positions = NDArray[np.integer]


def next_in(order: Positions) -> Positions:
    """For each patient, the one who follows in `order`. The first follows the last."""
    return np.roll(order, -1)[np.argsort(order)]


@dataclass(frozen=True, eq=False)
class Table:
    """A sparse matrix in which a stored zero is a value, and what was not recorded is not stored.

    Attributes:
        cells: Shape (patients, columns).
        names: Of the columns.
        features: Each column's feature, as a position in `feature_names`.
        feature_names: What importance is measured for: a measurement with its summaries, a category with
            its levels, an event with its times, the order of events, an ancestor, or pooled vectors.
        is_number: Whether a column holds a value or a time. The others count or add up observations.
    """

    cells: sparse.csr_array
    names: tuple[str, ...]
    features: NDArray[np.int64]
    feature_names: tuple[str, ...]
    is_number: NDArray[np.bool_]

    def __len__(self) -> int:
        return self.cells.shape[0]

    def __getitem__(self, patients: Positions) -> "Table":
        return replace(self, cells=self.cells[patients])

    def columns_of(self, features: Sequence[int] | Positions) -> NDArray[np.int64]:
        return np.flatnonzero(np.isin(self.features, features))

    def of_columns(self, kept: Positions) -> "Table":
        names = tuple(self.names[i] for i in kept)
        return Table(
            self.cells[:, kept], names, self.features[kept], self.feature_names, self.is_number[kept]
        )

    def patients_per_feature(self) -> NDArray[np.int64]:
        """How many patients have each feature's most recorded column."""
        counts = np.zeros(len(self.feature_names), dtype=np.int64)
        np.maximum.at(counts, self.features, np.bincount(self.cells.indices, minlength=len(self.names)))
        return counts

    def fingerprints(self, columns: Positions | slice = slice(None)) -> NDArray[np.float64]:
        """A number per patient, equal for those with the same cells and gaps in these columns."""
        weights = np.zeros(len(self.names))
        weights[columns] = np.random.default_rng(0).random(len(self.names))[columns]
        # Shifted, as a stored zero must differ from a gap.
        shifted = (self.cells.data + np.pi, self.cells.indices, self.cells.indptr)
        return sparse.csr_array(shifted, self.cells.shape) @ weights

    def permuted(self, features: Positions, order: Positions) -> "Table":
        """The table in which each patient has these features from the next patient in `order`."""
        receiver, cells = next_in(order[::-1]), self.cells.tocoo()
        rows = np.where(np.isin(self.features, features)[cells.col], receiver[cells.row], cells.row)
        entries = (cells.data, (rows.astype(cells.row.dtype), cells.col))
        return replace(self, cells=sparse.csr_array(entries, shape=cells.shape))

    def require_columns(self, names: tuple[str, ...]) -> None:
        """Refuse a table that a model fitted on `names` would misread."""
        if self.names is not names and self.names != names:
            raise InputError(
                "This table does not have the columns on which the model was fitted. Make it with the "
                "`Flattening` that made the training table."
            )
