"""Boosted trees as a sum over leaves, of which permuting a feature concerns few."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import groups_of
from cohortkg.models.table import Positions

if TYPE_CHECKING:
    import xgboost

__all__ = ["Leaves"]

_LEAVES_AT_ONCE = 1024


class Leaves:
    """Each leaf as the conditions on its path, and each condition as the patients who meet it.

    XGBoost can only predict with whole rounds of trees, so each permutation would cost a full prediction.
    Here it costs the leaves whose paths read a permuted column.

    Args:
        boosters: Their mean is taken.
        cells: The patients' rows, in which what is not stored is missing.
        permutation: For each patient, the one whose values they get when a column is permuted.
    """

    def __init__(
        self,
        boosters: Sequence["xgboost.Booster"],
        outputs: int,
        cells: sparse.csr_array,
        permutation: Positions,
    ) -> None:
        models = [
            json.loads(own.save_raw("json"))["learner"]["gradient_booster"]["model"] for own in boosters
        ]
        trees = [tree for model in models for tree in model["trees"]]

        def field(key: str) -> NDArray:
            return np.array([number for tree in trees for number in tree[key]])

        left, right, columns = field("left_children"), field("right_children"), field("split_indices")
        # A split's number is its threshold, and a leaf's is its value.
        numbers, gaps_left = field("split_conditions").astype(np.float32), field("default_left")
        sizes = [len(tree["left_children"]) for tree in trees]
        roots = (np.cumsum(sizes) - sizes).repeat(sizes)
        output = np.concatenate([model["tree_info"] for model in models]).repeat(sizes)
        splits, leaves = np.flatnonzero(left >= 0), np.flatnonzero(left < 0)
        self._values, self._output = numbers[leaves].astype(float), output[leaves]
        self._shape, self._boosters = (outputs, len(permutation)), len(boosters)

        # Many splits ask the same question. Condition 0 always holds, and then come all yeses and all noes.
        question, first = groups_of(columns[splits], numbers[splits].view(np.uint32), gaps_left[splits])
        asked = splits[first]
        read, position = np.unique(columns[asked], return_inverse=True)
        values, stored = np.full((len(read), len(permutation)), np.nan, np.float32), cells[:, read].tocoo()
        values[stored.col, stored.row] = stored.data
        values = values[position]
        yes = np.where(np.isnan(values), gaps_left[asked, None] == 1, values < numbers[asked, None])
        met = np.vstack([np.ones(len(permutation), dtype=bool), yes, ~yes])
        self._own, self._permuted = (
            np.packbits(met, axis=1),
            np.packbits(met.take(permutation, axis=1), axis=1),
        )
        self._columns = np.r_[-1, columns[asked], columns[asked]]

        parent, condition = np.arange(len(left)), np.zeros(len(left), dtype=int)
        for children, offset in ((left, 1), (right, 1 + len(asked))):
            nodes = roots[splits] + children[splits]
            parent[nodes], condition[nodes] = splits, offset + question
        ancestors = [leaves]
        while condition[above := parent[ancestors[-1]]].any():
            ancestors.append(above)
        self._paths = condition[np.array(ancestors)]
        self._intact = self._sum(np.arange(len(leaves)), self._own)

    def scores(self, permuted: Positions) -> NDArray[np.float64]:
        """Raw scores without the intercept when these columns are permuted; shape (patients, outputs)."""
        is_permuted = np.isin(self._columns, permuted)
        leaves = np.flatnonzero(is_permuted[self._paths].any(axis=0))
        met = np.where(is_permuted[:, None], self._permuted, self._own)
        # Sums of float32 values are exact in float64, so patients who reach the same leaves stay tied.
        return (self._intact - self._sum(leaves, self._own) + self._sum(leaves, met)).T / self._boosters

    def _sum(self, leaves: Positions, met: NDArray[np.uint8]) -> NDArray[np.float64]:
        total = np.zeros(self._shape)
        for start in range(0, len(leaves), _LEAVES_AT_ONCE):
            some = leaves[start : start + _LEAVES_AT_ONCE]
            reached = np.bitwise_and.reduce(met.take(self._paths[:, some], axis=0))
            entries = self._values[some], self._output[some], np.arange(len(some) + 1)
            values = sparse.csc_array(entries, (len(total), len(some)))
            total += values @ np.unpackbits(reached, axis=1, count=total.shape[1])
        return total
