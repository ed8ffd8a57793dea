"""Score records with some features permuted among patients, without compiling the graph again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from cohortkg.graph.grouping import group_ids
from cohortkg.graph.messages import BLANK
from cohortkg.models.interface import Positions
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.plan import WeightedGraph
from cohortkg.models.networks.records import GraphRecords

__all__ = ["permuted_scores"]

_CPU = torch.device("cpu")


@torch.no_grad()
def permuted_scores(
    compiler: Compiler, network: Network, patients: GraphRecords, order: Positions
) -> Callable[[Positions], Tensor]:
    """A function that gives the raw scores of `patients.permuted(features, order)` for any features.

    A patient or hub adds up its messages, so those of each of its features are summed once, as a bundle. A
    permutation then only hands bundles to other receivers, and runs the few nodes above them. That is exact
    unless a receiver passes facts back to observations, or a series is weighed by the span of its record.
    """
    graph, (edges, targets) = patients.graph, patients.moves(order)
    receivers, measurements = graph.receivers[edges], patients.features[graph.edge_features[edges]]
    bundle_of_edge = np.full(len(graph.senders), -1)
    _, first, bundle_of_edge[edges] = np.unique(
        group_ids(receivers, targets, measurements), return_index=True, return_inverse=True
    )
    receivers, targets, measurements = receivers[first], targets[first], measurements[first]

    cut = _cut_at_bundles(compiler.extended(replace(graph, edge_features=bundle_of_edge)))
    top = compiler.compile(cut, _CPU, apart=np.union1d(receivers, targets))
    by_layer: dict[int, tuple[Any, ...]] = {}
    for depth in np.unique(graph.depths[receivers]):
        if (layers := compiler.layers - int(depth)) > 0:
            bundles = np.flatnonzero(graph.depths[receivers] == depth)
            below = replace(cut, patients=(graph.node_count + bundles).astype(np.int32))
            sums = network.patient_vectors(replace(compiler, layers=layers).compile(below, _CPU))
            rows = pd.Index(top.layers[layers - 1].nodes)
            ends = rows.get_indexer(receivers[bundles]), rows.get_indexer(targets[bundles])
            is_heard = np.minimum(*ends) >= 0
            parts = (sums.numpy(), *ends, measurements[bundles])
            by_layer[layers - 1] = *(part[is_heard] for part in parts), len(rows)

    @torch.no_grad()
    def scores(features: Positions) -> Tensor:
        is_moved, added = np.isin(np.arange(len(patients.feature_names)), features), {}
        for layer, (sums, stay, move, measurement, count) in by_layer.items():
            rows = np.where(is_moved[measurement], move, stay)
            ones, starts = np.ones(len(rows), sums.dtype), np.arange(len(rows) + 1)
            added[layer] = torch.from_numpy(sparse.csc_array((ones, rows, starts), (count, len(rows))) @ sums)
        return network.head(network.patient_vectors(top, added=added) - network.centre)

    return scores


def _cut_at_bundles(graph: WeightedGraph) -> WeightedGraph:
    """Lead the edges of each bundle, which `edge_features` numbers, to a new node that sends nothing."""
    added = (0, int(graph.edge_features.max(initial=-1)) + 1)
    receivers = np.where(graph.edge_features < 0, graph.receivers, graph.node_count + graph.edge_features)
    cut = replace(
        graph,
        receivers=receivers,
        node_inputs=np.pad(graph.node_inputs, added, constant_values=BLANK),
        depths=np.pad(graph.depths, added),
        signatures=np.pad(graph.signatures, added),
        hours=np.pad(graph.hours, added),
    )
    return cut.with_edges(np.argsort(receivers, kind="stable"))
