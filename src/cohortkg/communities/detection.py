"""Find communities from several seeds, and measure how far the seeds agree."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from cohortkg.communities.network import Network
from cohortkg.comparison.agreement import adjusted_rand_index
from cohortkg.errors import InputError, import_extra
from cohortkg.progress import track

if TYPE_CHECKING:
    import igraph

__all__ = ["STABLE_ARI", "Method", "Partition", "detect", "seeded_igraph"]

Method = Literal["leiden", "louvain", "label_propagation"]

MAX_ITERATIONS = 10
MIN_GAIN = 1e-4
MAX_SEEDS = 100
STABLE_ARI = 0.7


@dataclass(frozen=True, eq=False)
class Partition:
    """The best of several runs.

    Attributes:
        community: Numbered from 1, by falling number of patients; shape (nodes,).
        modularity: Newman's, at resolution 1 whichever was optimised, so that runs compare.
        modularities: The same for each seed.
        counts: How many communities each seed found.
        stability: The mean adjusted Rand index between seeds, on patients. NaN with one seed.
    """

    method: Method
    resolution: float
    community: NDArray[np.intp]
    modularity: float
    modularities: tuple[float, ...]
    counts: tuple[int, ...]
    stability: float

    @property
    def stable(self) -> bool | None:
        return None if np.isnan(self.stability) else self.stability >= STABLE_ARI


def detect(
    network: Network, *, method: Method = "leiden", resolution: float = 1.0, seeds: int = 10, seed: int = 0
) -> Partition:
    """Run `method` from the seeds `seed`, `seed + 1`, ... and keep the highest modularity at `resolution`."""
    if method not in get_args(Method):
        raise InputError(f"method={method} is not one of {', '.join(get_args(Method))}.")
    if not 0 < resolution < np.inf:
        raise InputError(
            f"resolution={resolution} should be above 0. Higher values give smaller communities."
        )
    if method == "label_propagation" and resolution != 1:
        raise InputError("Label propagation has no resolution. Leave it at 1, or use method=leiden.")
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds={seeds} should be from 1 to {MAX_SEEDS}.")
    graph = network.to_igraph()
    runs = [_run(graph, method, resolution, each) for each in track(range(seed, seed + seeds), "Seeds")]
    best = int(np.argmax([graph.modularity(run, resolution=resolution) for run in runs]))
    modularities = tuple(graph.modularity(run) for run in runs)
    patients = [np.array(run[: len(network.patients)]) for run in runs]
    agreements = [adjusted_rand_index(a, b) for a, b in combinations(patients, 2)]
    return Partition(
        method,
        resolution,
        _numbered(np.array(runs[best]), len(network.patients)),
        modularities[best],
        modularities,
        tuple(len(set(run)) for run in runs),
        float(np.mean(agreements)) if agreements else np.nan,
    )


@contextmanager
def seeded_igraph(seed: int) -> Iterator[None]:
    """igraph has one random generator for the process, by default the `random` module."""
    igraph = import_extra("igraph", "communities")
    igraph.set_random_number_generator(random.Random(seed))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)


def _run(graph: "igraph.Graph", method: Method, resolution: float, seed: int) -> list[int]:
    with seeded_igraph(seed):
        if method == "louvain":
            return graph.community_multilevel(resolution=resolution).membership
        if method == "label_propagation":
            return graph.community_label_propagation().membership
        return _leiden(graph, resolution)


def _leiden(graph: "igraph.Graph", resolution: float) -> list[int]:
    """Traag, Waltman and van Eck (2019). Iterating until nothing moves may never end, hence the cap."""
    membership, quality = list(range(graph.vcount())), -np.inf
    for _ in range(MAX_ITERATIONS):
        found = graph.community_leiden(
            "modularity", resolution=resolution, initial_membership=membership, n_iterations=1
        )
        gain, membership, quality = found.quality - quality, found.membership, found.quality
        if gain < MIN_GAIN:
            break
    return membership


def _numbered(membership: NDArray[np.intp], patients: int) -> NDArray[np.intp]:
    _, first, dense = np.unique(membership, return_index=True, return_inverse=True)
    order = np.lexsort((first, -np.bincount(dense[:patients], minlength=len(first))))
    return np.argsort(order)[dense] + 1
