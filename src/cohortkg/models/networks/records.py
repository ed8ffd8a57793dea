"""Some patients' records, in the form that the graph networks read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.cohort.summaries import measurement_of
from cohortkg.graph.grouping import group_ids
from cohortkg.graph.messages import EdgeRole
from cohortkg.models.interface import GraphSource, Positions
from cohortkg.models.networks.plan import CompactGraph, WeightedGraph
from cohortkg.models.networks.pooling import with_mean_weights
from cohortkg.models.table import next_in
from cohortkg.traversal import breadth_first

__all__ = ["GraphRecords"]


@dataclass(frozen=True, eq=False)
class GraphRecords:
    """The patients at some `positions` of a cohort's graph. Index it to select among them.

    Attributes:
        vectors: The ontology's vector of each term, by term; None if it gives none.
        features: For each of the cohort's features, the position of its measurement in `feature_names`.
        source_key: Names the graph, so that a transductive model can refuse any other.
    """

    whole: WeightedGraph
    positions: Positions
    layers: int
    vectors: pd.DataFrame | None
    features: NDArray[np.intp]
    feature_names: tuple[str, ...]
    source_key: str

    @classmethod
    def create(cls, source: GraphSource, seed: int) -> Self:
        graph = source.messages()
        terms = graph.inputs["term"][graph.inputs["term"] != ""].tolist()
        vectors = source.vectors(terms, seed)
        measurements = [measurement_of(feature.name) for feature in source.cohort.features]
        if (graph.edge_features == len(measurements)).any():
            measurements.append("the ancestors of codes")
        features, names = pd.factorize(np.array(measurements, dtype=object))
        return cls(
            with_mean_weights(graph),
            np.arange(len(graph.patients)),
            source.layers,
            None if vectors is None else pd.DataFrame(vectors, terms),
            features,
            tuple(names),
            source.key,
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, patients: Positions) -> Self:
        return replace(self, positions=self.positions[patients])

    @cached_property
    def graph(self) -> WeightedGraph:
        """The part of the graph from which messages reach these patients."""
        is_whole = np.array_equal(self.positions, np.arange(len(self.whole.patients)))
        return self.whole if is_whole else self.whole.reaching(self.whole.patients[self.positions])

    def arrivals(self) -> sparse.csr_array:
        """How much of each input reaches each patient; shape (patients, inputs)."""
        return self.whole.patient_arrivals(self.layers)[self.positions]

    def batches(self, size: int) -> list[Self]:
        """Consecutive runs of at most so many patients."""
        if len(self) <= size:
            return [self]
        return [self[rows] for rows in np.array_split(np.arange(len(self)), -(-len(self) // size))]

    def permuted(self, features: Positions, order: Positions) -> Self:
        """The records in which each patient has these measurements from the next patient in `order`."""
        graph, edges = self.graph, self.movable(self.graph)
        is_moved = np.isin(self.features, features)[graph.edge_features[edges]]
        receivers = graph.receivers.copy()
        receivers[edges[is_moved]] = self._targets(edges, order)[is_moved]
        moved = with_mean_weights(CompactGraph.sort(replace(graph, receivers=receivers)))
        return replace(self, whole=moved, positions=np.arange(len(self)))

    def movable(self, graph: CompactGraph) -> Positions:
        """The exit edges of these patients' features, in a graph with the nodes of theirs."""
        is_exit = (graph.roles == EdgeRole.EXIT) & (graph.edge_features >= 0)
        return np.flatnonzero(is_exit & (self.owners[graph.receivers] >= 0))

    def _targets(self, edges: Positions, order: Positions) -> Positions:
        """Where some edges lead when permuted: to the same hub of the new patient, if there is one."""
        graph = self.graph
        receivers = graph.receivers[edges]
        depths, owners = graph.depths[receivers], self.owners[receivers]
        places = group_ids(depths, graph.relations[edges] * (depths > 0))
        hubs = np.full((len(self), places.max(initial=-1) + 1), -1)
        hubs[owners, places] = receivers
        hubs[:, np.flatnonzero(np.bincount(places[depths == 0]))] = graph.patients[:, None]
        # A patient takes from the next in `order`, and so gives to the one before.
        targets = hubs[next_in(order[::-1])[owners], places]
        return np.where(targets >= 0, targets, receivers)

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        """For each patient or hub of `graph`, the position of the patient; -1 for a node of nobody."""
        graph = self.graph
        position = np.full(graph.node_count + 1, -1, dtype=np.int32)
        position[graph.patients] = np.arange(len(self))
        inward = (graph.depths[graph.senders] > graph.depths[graph.receivers]) & (
            graph.depths[graph.receivers] >= 0
        )
        tree = breadth_first(graph.receivers[inward], graph.senders[inward], position[:-1] >= 0)
        return position[tree.roots]
