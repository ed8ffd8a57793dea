"""A message graph with its repeats folded together, small enough to keep for a whole cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.messages import BLANK, INPUT_COLUMNS, MessageGraph
from cohortkg.models.plan.merging import entries_of, merge_rows, message_matrix
from cohortkg.storage import read_arrays, write_arrays

__all__ = ["CompactGraph", "compact", "concatenate"]

SELF_LOOP = "self"


@dataclass(frozen=True, eq=False)
class CompactGraph(MessageGraph):
    """A message graph whose edges are sorted by receiver."""

    @classmethod
    def sort(cls, graph: MessageGraph) -> "CompactGraph":
        order = np.argsort(graph.receivers, kind="stable")
        parts = {field.name: getattr(graph, field.name) for field in fields(graph)}
        per_edge = ("senders", "receivers", "relations", "edge_features")
        return cls(**parts | {name: parts[name][order] for name in per_edge})

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each node's incoming edges begin; shape (nodes + 1,)."""
        return np.append(0, np.cumsum(np.bincount(self.receivers, minlength=self.node_count)))

    def with_self_loops(self) -> "CompactGraph":
        """With an edge from each node to itself, of one more relation: R-GCN's root weight."""
        nodes = np.arange(self.node_count, dtype=np.int32)
        looped = replace(
            self,
            senders=np.r_[self.senders, nodes],
            receivers=np.r_[self.receivers, nodes],
            relations=np.r_[self.relations, np.full_like(nodes, len(self.relation_names))],
            edge_features=np.r_[self.edge_features, np.full_like(nodes, -1)],
            relation_names=(*self.relation_names, SELF_LOOP),
        )
        return self.sort(looped)

    def renumbered(self, kept: NDArray, number: NDArray[np.int32], anchors: NDArray) -> "CompactGraph":
        """With only the `kept` nodes and their incoming edges. `number` gives each old node's stand-in."""
        edges = entries_of(self.starts, kept)[0]
        return replace(
            self,
            senders=number[self.senders[edges]],
            receivers=number[self.receivers[edges]],
            relations=self.relations[edges],
            edge_features=self.edge_features[edges],
            node_inputs=self.node_inputs[kept],
            depths=self.depths[kept],
            anchors=np.where(anchors < 0, -1, number[anchors]),
        )

    def mean_weights(self) -> NDArray[np.float64]:
        """Edge weights that average the messages of each relation."""
        group = pd.factorize(self.receivers.astype(np.int64) * len(self.relation_names) + self.relations)[0]
        return 1 / np.bincount(group)[group]

    def arrivals(self, layers: int, weights: NDArray[np.float64]) -> sparse.csr_array:
        """How much of each input reaches each patient along shortest routes; shape (patients, inputs)."""
        has_input = self.node_inputs[self.senders] != BLANK
        is_inward = ~has_input & (self.depths[self.senders] == self.depths[self.receivers] + 1)

        def edges(chosen: NDArray[np.bool_], columns: NDArray, width: int) -> sparse.csr_array:
            starts = np.append(0, np.cumsum(chosen))[self.starts]
            return sparse.csr_array((weights[chosen], columns[chosen], starts), (self.node_count, width))

        heard = edges(has_input, self.node_inputs[self.senders], len(self.inputs))
        inward = edges(is_inward, self.senders, self.node_count)
        total, frontier = heard[self.patients], inward[self.patients]
        for _ in range(layers - 1):
            total, frontier = total + frontier @ heard, frontier @ inward
        total.sum_duplicates()
        return total

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        inputs, names = arrays.pop("inputs"), arrays.pop("relation_names")
        arrays |= {column: inputs[column].to_numpy() for column in INPUT_COLUMNS if column != "term"}
        write_arrays(path, {"relation_names": names, "term": inputs["term"].tolist()}, arrays)

    @classmethod
    def load(cls, path: Path) -> "CompactGraph":
        texts, arrays = read_arrays(path)
        arrays["term"] = texts["term"]
        inputs = pd.DataFrame({column: arrays.pop(column) for column in INPUT_COLUMNS})
        return cls(**arrays, inputs=inputs, relation_names=tuple(texts["relation_names"]))


def compact(messages: MessageGraph, layers: int) -> CompactGraph:
    """Keep one of each set of nodes that no network of this depth can tell apart.

    Anchors are all kept, so each patient still has a record of their own.
    """
    graph = CompactGraph.sort(messages)
    anchors = graph.anchors[graph.anchors >= 0]
    colours: NDArray[np.integer] = graph.node_inputs.astype(np.int64) * 2**16 + graph.depths
    colours[anchors] = -2 - np.arange(len(anchors))
    colours = pd.factorize(colours)[0]
    labels = pd.factorize(graph.edge_features.astype(np.int64) * len(graph.relation_names) + graph.relations)[
        0
    ]
    ones = np.ones(len(labels))
    for _ in range(layers):
        matrix = message_matrix(graph.starts, labels * graph.node_count + colours[graph.senders], ones)[0]
        colours, kept = merge_rows(matrix, colours)

    return graph.renumbered(kept, colours.astype(np.int32), graph.anchors)


def concatenate(batches: Sequence[CompactGraph]) -> CompactGraph:
    """Join batches of patients. Inputs and relations are sorted, so their numbers ignore the batching."""
    names = sorted({name for batch in batches for name in batch.relation_names})
    listed = pd.concat([batch.inputs for batch in batches], ignore_index=True)
    # The blank input sorts first.
    order = ["feature", "term", "is_time", "number"]
    numbers = listed.groupby(order).ngroup().to_numpy(np.int32)
    input_numbers = np.split(numbers, np.cumsum([len(batch.inputs) for batch in batches]))
    firsts = np.cumsum([0, *(batch.node_count for batch in batches)]).astype(np.int32)
    placed = list(zip(batches, firsts, input_numbers, strict=False))
    relation = pd.Index(names)
    return CompactGraph(
        senders=np.concatenate([batch.senders + first for batch, first, _ in placed]),
        receivers=np.concatenate([batch.receivers + first for batch, first, _ in placed]),
        relations=np.concatenate(
            [
                relation.get_indexer(batch.relation_names).astype(np.int32)[batch.relations]
                for batch in batches
            ]
        ),
        edge_features=np.concatenate([batch.edge_features for batch in batches]),
        relation_names=tuple(names),
        node_inputs=np.concatenate([number[batch.node_inputs] for batch, _, number in placed]),
        inputs=listed.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True),
        depths=np.concatenate([batch.depths for batch in batches]),
        anchors=np.concatenate([np.where(b.anchors < 0, -1, b.anchors + first) for b, first, _ in placed]),
    )
