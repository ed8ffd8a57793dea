"""Compare a partition's modularity with what the same search finds in networks without structure.

A sparse network has communities of high modularity even if its edges are random (Guimerà, Sales-Pardo and
Amaral 2004), so modularity alone is no evidence of structure.
"""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from cohortkg.communities.detection import Partition, detect, seeded_igraph
from cohortkg.communities.network import Network
from cohortkg.progress import track

__all__ = ["CLEAR_EXCESS", "CONFIDENCE", "ShuffleTest", "Structure", "shuffle_test", "shuffled"]

Structure = Literal["none", "weak", "clear"]

# Each attempt draws two edges, so an edge is never drawn with probability exp(-10).
SWAPS_PER_EDGE = 5
CONFIDENCE = 0.99
# A rule of thumb: a smaller excess is real, but most of the modularity is then chance.
CLEAR_EXCESS = 0.1


@dataclass(frozen=True)
class ShuffleTest:
    """The modularity of a network against that of its shuffled copies.

    Attributes:
        modularities: Of the communities found in each copy, from one seed.
        excess: The network's modularity less their mean.
        bound: The one-sided 99% prediction limit for the modularity of a further copy.
        structure: "none" unless the network's seeds exceed `bound` on average. The best seed would not be
            a fair comparison, as each copy gets one.
    """

    modularities: tuple[float, ...]
    excess: float
    bound: float
    structure: Structure

    @property
    def modularity(self) -> float:
        return float(np.mean(self.modularities))


def shuffled(network: Network, seed: int = 0) -> Network:
    """A copy in which each patient has as many diseases, and each disease as many patients, as before.

    Pairs of edges swap their diseases unless that would repeat an edge (Maslov and Sneppen 2002). A level of
    a category swaps only with another of that category. Otherwise the copy would have patients of two sexes,
    and even independent columns would seem to have structure.
    """
    categories = np.array([network.category_of.get(disease, "") for disease in network.diseases])
    stratum = np.unique(categories, return_inverse=True)[1][network.edges[:, 1] - len(network.patients)]
    swapped = []
    with seeded_igraph(seed):
        for number in np.unique(stratum):
            # Directed from patient to disease, so that no swap links two patients.
            graph = network.to_igraph(stratum == number, directed=True)
            graph.rewire(n=SWAPS_PER_EDGE * graph.ecount())
            swapped.append(np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int64))
    return replace(network, edges=np.concatenate(swapped).reshape(-1, 2))


def shuffle_test(network: Network, partition: Partition, *, shuffles: int, seed: int = 0) -> ShuffleTest:
    """Search each of at least two shuffled copies as `partition` was searched for."""
    # On a shuffled network label propagation finds one community, and any partition would beat that.
    method = "leiden" if partition.method == "label_propagation" else partition.method
    modularities = tuple(
        detect(
            shuffled(network, each), method=method, resolution=partition.resolution, seeds=1, seed=each
        ).modularity
        for each in track(range(seed, seed + shuffles), "Shuffles")
    )
    mean, spread = float(np.mean(modularities)), float(np.std(modularities, ddof=1))
    bound = mean + float(stdtrit(shuffles - 1, CONFIDENCE) * spread * np.sqrt(1 + 1 / shuffles))
    excess = partition.modularity - mean
    # The margin keeps rounding from deciding for a network that no swap can change.
    if np.mean(partition.modularities) <= bound + 1e-9:
        return ShuffleTest(modularities, excess, bound, "none")
    return ShuffleTest(modularities, excess, bound, "clear" if excess >= CLEAR_EXCESS else "weak")
