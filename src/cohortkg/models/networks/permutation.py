"""Score records with some features permuted among patients, without compiling the graph again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cohortkg.models.interface import Positions
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.plan import WeightedGraph
from cohortkg.models.networks.plan.layer import Convolution
from cohortkg.models.networks.records import GraphRecords

__all__ = ["permuted_scores"]


@torch.no_grad()
def permuted_scores(
    compiler: Compiler, network: Network, patients: GraphRecords, order: Positions
) -> Callable[[Positions], Tensor]:
    """A function that gives the raw scores of `patients.permuted(features, order)` for any features.

    One graph is compiled in which each observation leads both to its own patient and to the one who gets it
    when it is permuted. A permutation then switches one of the two off. Every edge keeps the weight that
    it has among its own patient's observations, so a series is not weighed by the span of another record.
    """
    count = len(patients.feature_names)
    # Switch 0 is always on. Then come the features in their own records, and then the permuted ones.
    is_on = torch.ones(1 + 2 * count, dtype=network.centre.dtype)
    graph = compiler.compile(_both_ways(compiler, patients, order), torch.device("cpu"), variants=len(is_on))

    states = inputs = graph.basis @ network.embedding
    layers = list(enumerate(graph.layers))
    while layers and not layers[0][1].convolve.variants.any():
        number, layer = layers.pop(0)
        states = network.update(number, layer, layer.convolve(states, network.relations[number]), inputs)
    switched = [(number, layer, _Switched(layer.convolve, is_on)) for number, layer in layers]

    @torch.no_grad()
    def scores(features: Positions) -> Tensor:
        is_moved = np.isin(np.arange(count), features)
        is_on[1:] = torch.from_numpy(np.r_[~is_moved, is_moved])
        vectors = states
        for number, layer, convolve in switched:
            vectors = network.update(number, layer, convolve(vectors, network.relations[number]), inputs)
        return network.head(graph.of_patients(vectors) - network.centre)

    return scores


def _both_ways(compiler: Compiler, patients: GraphRecords, order: Positions) -> WeightedGraph:
    """The records, and the edges that move if every feature is permuted. A relation includes its switch."""
    count = len(patients.feature_names)

    def labelled(records: GraphRecords, first_switch: int) -> WeightedGraph:
        graph = compiler.extended(records.graph)
        edges = patients.movable(graph)
        relations = graph.relations * (1 + 2 * count)
        relations[edges] += first_switch + patients.features[graph.edge_features[edges]]
        return replace(graph, relations=relations)

    moved = labelled(patients.permuted(np.arange(count), order), 1 + count)
    return labelled(patients, 1).with_edges_of(moved.with_edges(patients.movable(moved)))


class _Switched:
    """A convolution of the messages that are switched on. The lowest always gets the same states."""

    def __init__(self, convolution: Convolution, is_on: Tensor) -> None:
        self._convolution, self._is_on, self._switches = (
            convolution,
            is_on,
            torch.tensor(convolution.variants),
        )
        self._states = self._messages = torch.empty(0)

    def __call__(self, states: Tensor, weights: Tensor) -> Tensor:
        if states is not self._states:
            self._states, self._messages = states, self._convolution.transform(states, weights)[1]
        return self._convolution.sums.rows.times(self._messages * self._is_on[self._switches, None])
