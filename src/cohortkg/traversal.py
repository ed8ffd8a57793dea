"""Breadth-first search from many start nodes at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

__all__ = ["SearchTree", "breadth_first"]


class SearchTree(NamedTuple):
    """Shortest paths from the start nodes. Each array has shape (nodes,), and -1 where no path leads.

    Attributes:
        hops: The number of edges from the nearest start node.
        parents: The previous node on that path; -1 for a start node.
        roots: That start node.
    """

    hops: NDArray[np.int32]
    parents: NDArray[np.int32]
    roots: NDArray[np.int32]

    @property
    def reached(self) -> NDArray[np.bool_]:
        return self.hops >= 0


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
    ends = np.r_[tails, np.full(len(first), extra)].astype(np.int32), np.r_[heads, first].astype(np.int32)
    edges = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(extra + 1, extra + 1))
    parents = csgraph.breadth_first_order(edges, extra)[1][:-1].clip(-1)
    parents[first] = -1

    # Pointer jumping: each round doubles how far up the tree `roots` points.
    has_parent = parents >= 0
    roots = np.where(has_parent, parents, np.arange(extra, dtype=np.int32))
    hops = has_parent.astype(np.int32)
    while (further := hops[roots]).any():
        hops += further
        roots = roots[roots]
    is_reached = has_parent | starts
    return SearchTree(np.where(is_reached, hops, -1), parents, np.where(is_reached, roots, -1))
