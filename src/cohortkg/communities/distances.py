"""The diameter, without a search from every node.

A node's eccentricity is at most a searched node's plus the distance between them (Takes and Kosters
2011). Only nodes whose bound exceeds the longest distance found so far can still change the answer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

__all__ = ["Diameter", "diameter"]

SWEEPS = 6
# Edge visits; a minute or two, and enough to search from each of 100,000 patients with ten diseases.
MAX_WORK = 3 * 10**10
# What a NumPy call costs whatever its size, in edge visits.
_OVERHEAD = 5_000


@dataclass(frozen=True)
class Diameter:
    """The longest shortest path within any component. The bounds differ only if the work ran out."""

    at_least: int
    at_most: int

    def __str__(self) -> str:
        return str(self.at_least) if self.at_least == self.at_most else f"{self.at_least} to {self.at_most}"


def diameter(adjacency: csr_array, *, max_work: int = MAX_WORK) -> Diameter:
    """The diameter of an unweighted graph in which every node has an edge."""
    longest, bounds = _sweep(adjacency)
    # NumPy would convert narrower indices on every use.
    starts, neighbours = adjacency.indptr[:-1].astype(np.intp), adjacency.indices.astype(np.intp)
    searched, is_indirect = np.zeros(len(bounds), dtype=bool), True
    while (undecided := bounds > longest).any():
        max_work -= (longest + 3) * (adjacency.nnz + _OVERHEAD)
        if max_work < 0:
            break
        # A search settles its own node, and that node's neighbours if it lies inward of the rim.
        promise = (adjacency @ undecided + 1.5 * undecided) * (~searched if is_indirect else undecided)
        sources = np.argsort(-promise, kind="stable")[:64]
        searched[sources] = True
        bounds[sources] = _eccentricities(starts, neighbours, sources)
        longest = max(longest, int(bounds[sources].max()))
        for _ in range(2):
            bounds = np.minimum(bounds, np.minimum.reduceat(bounds.take(neighbours), starts) + 1)
        # Once searches settle less than a node each, the neighbours lie on the rim too, and are no help.
        is_indirect &= undecided.sum() - (bounds > longest).sum() >= len(sources)
    return Diameter(longest, max(longest, int(bounds.max())))


def _sweep(adjacency: csr_array) -> tuple[int, NDArray[np.int32]]:
    """First bounds. Each sweep searches every component: from its hub, then its rim and centre in turn."""
    count, component = connected_components(adjacency, directed=False)
    lasts = np.cumsum(np.bincount(component)) - 1
    upper = np.full(len(component), len(component), dtype=np.int32)
    lower = np.zeros_like(upper)
    preference = np.diff(adjacency.indptr)
    for sweep in range(SWEEPS):
        sources = np.lexsort((preference, component))[lasts]
        distance = dijkstra(adjacency, indices=sources, unweighted=True, min_only=True).astype(np.int32)
        farthest = np.zeros(count, dtype=np.int32)
        np.maximum.at(farthest, component, distance)
        upper = np.minimum(upper, farthest[component] + distance)
        lower = np.maximum(lower, np.maximum(distance, farthest[component] - distance))
        if upper.max() <= lower.max():
            break
        preference = -lower if sweep % 2 and sweep > 1 else upper
    return int(lower.max()), upper


def _eccentricities(
    starts: NDArray[np.intp], neighbours: NDArray[np.intp], sources: NDArray[np.intp]
) -> NDArray[np.int32]:
    """Up to 64 breadth-first searches at once, one in each bit of a word."""
    bits = np.uint64(1) << np.arange(len(sources), dtype=np.uint64)
    reached = np.zeros(len(starts), dtype=np.uint64)
    reached[sources] = bits
    levels = np.zeros(len(sources), dtype=np.int32)
    everyone = np.bitwise_or.reduce(bits)
    while (reached != everyone).any():
        new = np.bitwise_or.reduceat(reached.take(neighbours), starts) & ~reached
        if not (moving := np.bitwise_or.reduce(new)):
            break
        levels += (moving & bits) > 0
        reached |= new
    return levels
