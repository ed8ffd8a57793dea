"""Breadth-first search from many start nodes at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

__all__ = ["SearchTree", "breadth_first"]


@dataclass(frozen=True, eq=False)
class SearchTree:
    """Shortest paths from the start nodes. Each array has shape (nodes,), and -1 where no path leads.

    Attributes:
        reached: Whether a path leads to a node.
        parents: The previous node on that path; -1 for a start node.
    """

    reached: NDArray[np.bool_]
    parents: NDArray[np.int32]

    @property
    def hops(self) -> NDArray[np.int32]:
        """The number of edges from the nearest start node."""
        return self._ascent[0]

    @property
    def roots(self) -> NDArray[np.int32]:
        """The nearest start node."""
        return self._ascent[1]

    @cached_property
    def _ascent(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        # Pointer jumping: each round doubles how far up the tree `roots` points.
        has_parent = self.parents >= 0
        roots = np.where(has_parent, self.parents, np.arange(len(has_parent)))
        hops = has_parent.astype(np.int32)
        while (further := hops[roots]).any():
            hops += further
            roots = roots[roots]
        return np.where(self.reached, hops, -1), np.where(self.reached, roots.astype(np.int32), -1)


def breadth_first(
    tails: NDArray[np.integer], heads: NDArray[np.integer], starts: NDArray[np.bool_]
) -> SearchTree:
    """Follow the edges `tails[i] -> heads[i]` from every node that is true in `starts`.

    The cost is O(edges + nodes * log(depth)), so a long chain such as an RDF list is no slower than a tree.

    >>> breadth_first(np.array([0, 1]), np.array([1, 2]), np.array([True, False, False, False])).hops.tolist()
    [0, 1, 2, -1]
    """
    # SciPy searches from one node, so an extra node points at all the starts.
    extra, first = len(starts), np.flatnonzero(starts)
    rows = np.concatenate([tails, np.full(len(first), extra)], dtype=np.int32)
    columns = np.concatenate([heads, first], dtype=np.int32)
    edges = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(extra + 1, extra + 1))
    parents = csgraph.breadth_first_order(edges, extra)[1][:-1].clip(-1)
    parents[first] = -1
    return SearchTree((parents >= 0) | starts, parents)
