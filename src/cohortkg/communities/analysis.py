"""The whole analysis: the network's shape, its communities, and the Fiedler split of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.communities.characteristic import CharacteristicDisease, characteristic_diseases
from cohortkg.communities.detection import Method, Partition, detect
from cohortkg.communities.distances import Diameter, diameter
from cohortkg.communities.network import Network
from cohortkg.communities.shuffles import ShuffleTest, shuffle_test
from cohortkg.communities.spectral import Spectrum, fiedler
from cohortkg.errors import InputError
from cohortkg.progress import track

__all__ = ["DISEASES_IN_NAME", "Analysis", "Community", "Laplacian", "analyse"]

Laplacian = Literal["plain", "normalised"]

DISEASES_IN_NAME = 3
MAX_DEPTH = 10
MAX_SHUFFLES = 1_000
# A side with fewer patients than this is not split again.
MIN_PATIENTS_TO_SPLIT = 4


@dataclass(frozen=True, eq=False)
class Community:
    """A community, or one side of a split.

    Attributes:
        number: The community's own, then a letter for each split: "3", "3A", "3AB".
        nodes: Sorted, so patients come first.
        conductance: Edges that leave it, over the edge ends in it or, if fewer, outside it.
            NaN if it is the whole network.
        characteristic: The diseases that set it apart from all other patients or, for a side, from the
            other side.
        plain: Of L = D - A on its own edges. None for a side that was not examined.
        normalised: The same for the normalised Laplacian.
        vector: The Fiedler vector that splits it, if there is just one.
        sides: A, where the vector is zero or positive, and B; or none.
    """

    number: str
    nodes: NDArray[np.intp]
    patients: int
    edges: int
    conductance: float
    characteristic: tuple[CharacteristicDisease, ...]
    plain: Spectrum | None = None
    normalised: Spectrum | None = None
    vector: NDArray[np.float64] | None = None
    sides: tuple["Community", ...] = ()

    @property
    def diseases(self) -> int:
        return len(self.nodes) - self.patients

    @property
    def name(self) -> str:
        """Its most characteristic diseases. If a report may list it, as there, those that are not rare."""
        common = [each for each in self.characteristic if not each.is_rare or self.patients < SMALLEST_COUNT]
        return "; ".join(each.disease for each in (common or self.characteristic)[:DISEASES_IN_NAME])

    def walk(self) -> Iterator["Community"]:
        """This community, then its sides and theirs."""
        yield self
        for side in self.sides:
            yield from side.walk()


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` found.

    Attributes:
        plain: Of the largest component. The whole network's value is `algebraic_connectivity`.
        normalised: The same for the normalised Laplacian.
        shuffle_test: The partition's modularity against that of shuffled networks; None if none were made.
        laplacian: Which of the two splits the communities.
    """

    network: Network
    components: int
    diameter: Diameter
    plain: Spectrum
    normalised: Spectrum
    partition: Partition
    shuffle_test: ShuffleTest | None
    laplacian: Laplacian
    communities: tuple[Community, ...]

    def __repr__(self) -> str:
        return f"Analysis({len(self.communities):,} communities of {self.network!r})"

    @property
    def algebraic_connectivity(self) -> float:
        return self.plain.value if self.components == 1 else 0.0

    def walk(self) -> Iterator[Community]:
        """Each community, followed by its sides and theirs."""
        for community in self.communities:
            yield from community.walk()

    def nodes(self) -> pd.DataFrame:
        """One row per node: `kind, id, name, degree, community, fiedler, side`.

        `fiedler` is the node's entry in its community's vector, and `side` has a letter for each split.
        """
        network = self.network
        values, sides = np.full(len(network), np.nan), np.full(len(network), "", dtype=object)
        for community in self.communities:
            if community.vector is not None:
                values[community.nodes] = community.vector
            for side in community.walk():
                sides[side.nodes] = side.number.removeprefix(community.number)
        return pd.DataFrame(
            {
                "kind": np.repeat(["patient", "disease"], [len(network.patients), len(network.diseases)]),
                "id": network.patients + network.diseases,
                "name": network.patients + network.names,
                "degree": network.degrees,
                "community": self.partition.community,
                "fiedler": values,
                "side": sides,
            }
        )


def analyse(
    network: Network,
    *,
    method: Method = "leiden",
    resolution: float = 1.0,
    seeds: int = 10,
    seed: int = 0,
    shuffles: int = 5,
    laplacian: Laplacian = "plain",
    depth: int = 1,
) -> Analysis:
    """Find communities, and split each by the sign of its Fiedler vector, `depth` times over.

    Args:
        seeds: How many searches to run, from `seed` upward. The one with the highest modularity is kept.
        shuffles: How many degree-preserving shuffles of the network to compare with; 0 for none.
    """
    if shuffles != 0 and not 2 <= shuffles <= MAX_SHUFFLES:
        raise InputError(f"shuffles={shuffles} should be from 2 to {MAX_SHUFFLES:,}, or 0 for none.")
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"depth={depth} should be from 1 to {MAX_DEPTH}.")
    if laplacian not in get_args(Laplacian):
        raise InputError(f"laplacian={laplacian} is not one of {', '.join(get_args(Laplacian))}.")
    partition = detect(network, method=method, resolution=resolution, seeds=seeds, seed=seed)
    adjacency = network.adjacency
    components, component = connected_components(adjacency, directed=False)
    largest = _induced(adjacency, component == np.bincount(component).argmax())
    # In this order each community is a block on the diagonal, which costs only its own size to cut out.
    order = np.argsort(partition.community, kind="stable")
    blocks = adjacency[order][:, order]
    spans = list(pairwise(np.cumsum(np.bincount(partition.community))))
    communities = tuple(
        _community(
            network, str(number), order[start:end], blocks[start:end, start:end], None, laplacian, depth
        )
        for number, (start, end) in enumerate(track(spans, "Communities"), start=1)
    )
    return Analysis(
        network,
        components,
        diameter(adjacency),
        fiedler(largest),
        fiedler(largest, normalised=True),
        partition,
        shuffle_test(network, partition, shuffles=shuffles, seed=seed) if shuffles else None,
        laplacian,
        communities,
    )


def _community(
    network: Network,
    number: str,
    nodes: NDArray[np.intp],
    inner: csr_array,
    sibling: NDArray[np.intp] | None,
    laplacian: Laplacian,
    depth: int,
) -> Community:
    patients = nodes[nodes < len(network.patients)]
    others = None if sibling is None else sibling[sibling < len(network.patients)]
    volume = int(network.degrees[nodes].sum())
    smaller = min(volume, network.adjacency.nnz - volume)
    conductance = (volume - inner.nnz) / smaller if smaller else np.nan
    description = (
        number,
        nodes,
        len(patients),
        inner.nnz // 2,
        conductance,
        characteristic_diseases(network, patients, others),
    )
    if depth == 0 or (sibling is not None and len(patients) < MIN_PATIENTS_TO_SPLIT):
        return Community(*description)
    plain, normalised = fiedler(inner), fiedler(inner, normalised=True)
    vector = (plain if laplacian == "plain" else normalised).vector
    if vector is None:
        return Community(*description, plain, normalised)
    sides = tuple(
        _community(
            network, number + letter, nodes[kept], _induced(inner, kept), nodes[~kept], laplacian, depth - 1
        )
        for letter, kept in (("A", vector >= 0), ("B", vector < 0))
    )
    return Community(*description, plain, normalised, vector, sides)


def _induced(adjacency: csr_array, kept: NDArray[np.bool_]) -> csr_array:
    return adjacency[kept][:, kept]
