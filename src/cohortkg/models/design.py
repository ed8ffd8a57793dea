"""Encode a table for the models that take no gaps. Only the training patients shape the encoding."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from cohortkg.graph.grouping import factorize, groups_of
from cohortkg.models.ranks import RAMPS, Ranks, curves
from cohortkg.models.table import Table

__all__ = ["Design", "Matrix"]

Matrix: TypeAlias = NDArray[np.float32] | sparse.csr_array
# From this share of filled cells on, dense products are faster.
_DENSE_SHARE = 0.15


class _Distinct(NamedTuple):
    """A table's distinct pairs of a column and a value, which are encoded once each.

    Attributes:
        cells: Holds one more than each cell's position among the pairs.
        ranks: NaN for a count, and in a column that no training patient has.
    """

    cells: sparse.csr_array
    is_number: NDArray[np.bool_]
    values: NDArray[np.float64]
    ranks: NDArray[np.float64]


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
        cells, is_number, values, ranks = self._distinct(patients)
        recorded = np.where(is_number, 0.5, np.sign(values) * np.log2(1 + np.abs(values)))
        shapes = curves(ranks)
        shapes[np.isnan(ranks)] = 0
        return self._filled((cells, recorded), (cells[:, self._is_number], shapes))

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
        cells, is_number, values, ranks = self._distinct(patients)
        return self._filled((cells, np.where(is_number, np.nan_to_num(1 + ranks), values)))

    def standard(self, patients: Table) -> Matrix:
        """For any estimator: a number becomes its normal score. A gap is zero, and a column marks it."""
        cells, is_number, values, ranks = self._distinct(patients)
        scores = np.where(is_number, np.nan_to_num(ndtri(ranks)), values)
        return self._filled((cells, scores), (cells[:, self._with_gaps], np.ones(len(values))))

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

    def _distinct(self, patients: Table) -> _Distinct:
        patients.require_columns(self._names)
        cells = patients.cells
        ids, first = groups_of(factorize(cells.data)[0], cells.indices)
        columns, values = cells.indices[first], cells.data[first]
        numbered = sparse.csr_array((ids.astype(np.int32) + 1, cells.indices, cells.indptr), cells.shape)
        return _Distinct(numbered, self._is_number[columns], values, self._ranks(columns, values))

    def _filled(self, *blocks: tuple[sparse.csr_array, NDArray[np.floating]]) -> Matrix:
        """Blocks side by side. Each has numbered cells, and what every number becomes: a value or a row."""
        parts = []
        for cells, encoded in blocks:
            rows = np.insert(np.column_stack([encoded]).astype(np.float32), 0, 0, axis=0)
            shape = cells.shape[0], cells.shape[1] * rows.shape[1]
            if self._is_dense:
                parts.append(rows.take(cells.toarray(), axis=0).reshape(shape))
            else:
                entries = rows.take(cells.data, axis=0)[:, None], cells.indices, cells.indptr
                parts.append(sparse.bsr_array(entries, shape).tocsr())
        if self._is_dense:
            return np.hstack(parts)
        matrix = sparse.hstack(parts, format="csr")
        # Scikit-learn's trees take only 32-bit indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix
