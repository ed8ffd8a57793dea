"""A compact graph with a weight on each edge, and what those weights bring to a node."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import factorize
from cohortkg.graph.messages import BLANK, EdgeRole
from cohortkg.models.networks.plan.compact import CompactGraph
from cohortkg.models.networks.plan.merging import Integers, entries_of

__all__ = ["WeightedGraph"]

# Walks are followed from so many patients at a time, which bounds memory.
_PATIENTS = 65_536


@dataclass(frozen=True, eq=False)
class WeightedGraph(CompactGraph):
    """`weights` holds the factor of each edge in its receiver's sum."""

    _PER_EDGE = (*CompactGraph._PER_EDGE, "weights")

    weights: NDArray[np.float64]
    _arrivals: dict[int, sparse.csr_array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, graph: CompactGraph, weights: NDArray[np.float64] | None = None) -> Self:
        """By default every weight is one, which sums."""
        return cls(**graph.parts(), weights=np.ones(len(graph.senders)) if weights is None else weights)

    @cached_property
    def unlinked(self) -> Self:
        """The graph in which no message passes between observations."""
        return replace(self, weights=self.weights * (self.roles != EdgeRole.ACROSS))

    def arrivals(self, nodes: Integers, hops: Integers | int) -> sparse.csr_array:
        """How much of each input reaches some nodes, over all walks of up to so many weighted edges.

        Walks that pass from a record through a shared node are not counted. The shape is (nodes, inputs).
        """
        limits, has_edges = np.broadcast_to(hops, len(nodes)), np.diff(self.starts) > 0
        walks = sparse.eye_array(len(nodes), format="csr")
        total = sparse.csr_array((len(nodes), len(self.inputs)))
        for hop in range(1, limits.max(initial=0) + 1):
            if (limits < hop).any():
                walks = sparse.diags_array((limits >= hop).astype(float), format="csr") @ walks
            edges, starts = entries_of(self.starts, nodes)
            senders, weights = self.senders[edges], self.weights[edges]
            in_record, inputs = (self.depths[nodes] >= 0).repeat(np.diff(starts)), self.node_inputs[senders]
            counts = (weights != 0) & (in_record | (self.depths[senders] < 0))
            direct, onward = (np.flatnonzero(counts & own) for own in (inputs != BLANK, has_edges[senders]))
            total += walks @ _matrix(weights, direct, inputs[direct], starts, len(self.inputs))
            columns, nodes = factorize(senders[onward])
            walks = walks @ _matrix(weights, onward, columns, starts, len(nodes))
        total.sum_duplicates()
        return total

    def patient_arrivals(self, hops: int) -> sparse.csr_array:
        """The `arrivals` at all patients. They are kept, as each fold wants most of the same rows."""
        if hops not in self._arrivals:
            parts = np.array_split(self.patients, 1 + len(self.patients) // _PATIENTS)
            self._arrivals[hops] = sparse.vstack([self.arrivals(part, hops) for part in parts], "csr")
        return self._arrivals[hops]


def _matrix(
    weights: NDArray[np.float64], chosen: Integers, columns: Integers, starts: Integers, width: int
) -> sparse.csr_array:
    """The weights of the chosen edges, where `starts` divides all edges into rows."""
    indices = columns.astype(np.int32), np.searchsorted(chosen, starts).astype(np.int32)
    return sparse.csr_array((weights[chosen], *indices), (len(starts) - 1, width))
