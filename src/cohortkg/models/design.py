"""Encode a table for the models that take no gaps. Only the training patients shape the encoding."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from cohortkg.models.ranks import RAMPS, Ranks, curves
from cohortkg.models.table import Table

__all__ = ["Design", "Matrix"]

Matrix: TypeAlias = NDArray[np.float32] | sparse.csr_array
# From this share of filled cells on, dense products are faster.
_DENSE_SHARE = 0.15


class Design:
    """Each column says whether, or how often, it was recorded; a number also says where it ranks.

    It keeps the distribution of each column and no patient's row, and encodes any table with those columns.

    Args:
        table: Gives the columns.
        train: The patients among whom numbers are ranked.
    """

    def __init__(self, table: Table, train: Table) -> None:
        self._names, self._features, self._is_number = table.names, table.features, table.is_number
        train.require_columns(self._names)
        cells = train.cells
        is_number = self._is_number[cells.indices]
        self._ranks = Ranks(cells.indices[is_number], cells.data[is_number])
        recorded = np.bincount(cells.indices, minlength=len(self._names))
        self._with_gaps = np.flatnonzero(self._is_number & (recorded < len(train)))
        self._is_dense = cells.nnz >= _DENSE_SHARE * np.prod(cells.shape)

    def smooth(self, patients: Table) -> Matrix:
        """For linear models and networks: a number becomes a few smooth curves of its rank."""
        cells, ranks = self._ranked(patients)
        damped = np.sign(cells.data) * np.log2(1 + np.abs(cells.data))
        recorded = np.where(self._is_number[cells.indices], 0.5, damped)
        is_ranked = ~np.isnan(ranks)
        values = curves(ranks[is_ranked])
        count, width = self._is_number.sum(), values.shape[1]
        first = (np.cumsum(self._is_number, dtype=np.int32) - 1)[cells.indices[is_ranked]] * width
        starts = np.append(0, np.cumsum(is_ranked))[cells.indptr] * width
        columns = first[:, None] + np.arange(width, dtype=np.int32)
        shapes = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(patients), count * width))
        return self._finished(sparse.hstack([self._refilled(cells, recorded), shapes], format="csr"))

    @property
    def smooth_columns(self) -> NDArray[np.int64]:
        """The table's column behind each column of `smooth`."""
        return np.r_[np.arange(len(self._names)), np.repeat(np.flatnonzero(self._is_number), RAMPS + 1)]

    @property
    def smooth_features(self) -> NDArray[np.int64]:
        """The feature behind each column of `smooth`."""
        return self._features[self.smooth_columns]

    def ordinal(self, patients: Table) -> Matrix:
        """For trees: a number becomes one more than its rank, so that zero is left for a gap."""
        cells, ranks = self._ranked(patients)
        is_number = self._is_number[cells.indices]
        return self._finished(
            self._refilled(cells, np.where(is_number, np.nan_to_num(1 + ranks), cells.data))
        )

    def standard(self, patients: Table) -> Matrix:
        """For any estimator: a number becomes its normal score. A gap is zero, and a column marks it."""
        cells, ranks = self._ranked(patients)
        is_number = self._is_number[cells.indices]
        values = self._refilled(cells, np.where(is_number, np.nan_to_num(ndtri(ranks)), cells.data))
        recorded = self._refilled(cells, np.ones(cells.nnz))[:, self._with_gaps]
        return self._finished(sparse.hstack([values, recorded], format="csr"))

    def state(self) -> dict[str, Any]:
        """As saved models store it. The keys are part of their format."""
        return {
            "columns": list(self._names),
            "features": self._features,
            "is_number": self._is_number,
            "ranks": self._ranks.state(),
            "with_gaps": self._with_gaps,
            "is_dense": bool(self._is_dense),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        design = cls.__new__(cls)
        design._names, design._ranks = tuple(state["columns"]), Ranks.from_state(state["ranks"])
        design._features, design._is_number = state["features"], state["is_number"]
        design._with_gaps, design._is_dense = state["with_gaps"], state["is_dense"]
        return design

    def _ranked(self, patients: Table) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        patients.require_columns(self._names)
        return patients.cells, self._ranks(patients.cells.indices, patients.cells.data)

    @staticmethod
    def _refilled(cells: sparse.csr_array, values: NDArray) -> sparse.csr_array:
        return sparse.csr_array((values.astype(np.float32), cells.indices, cells.indptr), cells.shape)

    def _finished(self, matrix: sparse.csr_array) -> Matrix:
        if self._is_dense:
            return matrix.toarray()
        # Scikit-learn's trees take only 32-bit indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix
