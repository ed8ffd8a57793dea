"""Move features between patients inside a graph, to see what a model relies on."""

from dataclasses import replace

import numpy as np

from cohortkg.models.plan.compact import CompactGraph
from cohortkg.models.plan.merging import Integers, entries_of

__all__ = ["records_of", "scaffolds", "with_features_of"]


def records_of(graph: CompactGraph, patients: Integers) -> tuple[CompactGraph, Integers]:
    """The part of a graph from which some patients can hear, and where its edges were in the whole."""
    is_kept = np.zeros(graph.node_count, dtype=bool)
    anchors = graph.anchors[patients]
    frontier = anchors[anchors >= 0]
    while len(frontier):
        is_kept[frontier] = True
        senders = graph.senders[entries_of(graph.starts, frontier)[0]]
        frontier = np.unique(senders[~is_kept[senders]])
    kept, number = np.flatnonzero(is_kept), np.cumsum(is_kept, dtype=np.int32) - 1
    return graph.renumbered(kept, number, anchors), entries_of(graph.starts, kept)[0]


def scaffolds(graph: CompactGraph) -> Integers:
    """Numbers the patients by which anchors they have, such as a timeline."""
    return np.unique(graph.anchors >= 0, axis=0, return_inverse=True)[1].ravel()


def with_features_of(
    graph: CompactGraph, donors: Integers, features: Integers
) -> tuple[CompactGraph, Integers]:
    """The graph in which patient `i` has some features from `donors[i]`, and where its edges were before.

    A donor must have the same scaffold.
    """
    heir = np.arange(graph.node_count, dtype=np.int32)
    exists = graph.anchors >= 0
    heir[graph.anchors[donors][exists]] = graph.anchors[exists]
    receivers = np.where(np.isin(graph.edge_features, features), heir[graph.receivers], graph.receivers)
    return CompactGraph.sort(replace(graph, receivers=receivers)), np.argsort(receivers, kind="stable")
