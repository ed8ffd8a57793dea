"""A message graph with its equal nodes merged, small enough to keep for a whole cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import group_ids
from cohortkg.graph.messages import BLANK, INPUT_COLUMNS, EdgeRole, MessageGraph
from cohortkg.models.networks.plan.merging import Integers, entries_of, merge_rows, message_matrix
from cohortkg.storage import Unreadable, read_arrays, write_arrays

__all__ = ["CompactGraph", "compact", "concatenate"]

_PER_EDGE = ("senders", "receivers", "relations", "roles", "edge_features")
_PER_NODE = ("node_inputs", "depths", "signatures", "hours")


@dataclass(frozen=True, eq=False)
class CompactGraph(MessageGraph):
    """A message graph whose edges are sorted by receiver."""

    @classmethod
    def sort(cls, graph: MessageGraph) -> Self:
        parts = {field.name: getattr(graph, field.name) for field in fields(graph)}
        return cls(**parts).with_edges(np.argsort(graph.receivers, kind="stable"))

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each node's incoming edges begin; shape (nodes + 1,)."""
        return np.append(0, np.cumsum(np.bincount(self.receivers, minlength=self.node_count)))

    def with_edges(self, edges: Integers) -> Self:
        """With these edges alone, which may repeat and must be in order of receiver."""
        return replace(self, **{name: getattr(self, name)[edges] for name in _PER_EDGE})

    def with_nodes(self, kept: Integers, number: NDArray[np.int32]) -> Self:
        """With only the `kept` nodes and their incoming edges. `number` gives each old node's new one."""
        part = self.with_edges(entries_of(self.starts, kept)[0])
        return replace(
            part,
            senders=number[part.senders],
            receivers=number[part.receivers],
            patients=number[self.patients],
            **{name: getattr(self, name)[kept] for name in _PER_NODE},
        )

    def of_patients(self, positions: Integers) -> Self:
        """The nodes, edges and inputs from which messages can reach some patients."""
        is_kept = np.zeros(self.node_count, dtype=bool)
        frontier: Integers = self.patients[positions]
        while len(frontier):
            is_kept[frontier] = True
            senders = self.senders[entries_of(self.starts, frontier)[0]]
            frontier = pd.unique(senders[~is_kept[senders]])
        part = self.with_nodes(np.flatnonzero(is_kept), np.cumsum(is_kept, dtype=np.int32) - 1)
        is_used = np.bincount(np.append(part.node_inputs, BLANK), minlength=len(self.inputs)) > 0
        return replace(
            part,
            patients=part.patients[positions],
            node_inputs=(np.cumsum(is_used, dtype=np.int32) - 1)[part.node_inputs],
            inputs=self.inputs[is_used].reset_index(drop=True),
        )

    def arrivals(
        self, nodes: Integers, hops: Integers | int, weights: NDArray[np.float64]
    ) -> sparse.csr_array:
        """How much of each input reaches some nodes, over all walks of up to so many weighted edges.

        Walks that pass from a record through a shared node are not counted. The shape is (nodes, inputs).
        """
        counts = (weights != 0) & ((self.depths[self.receivers] >= 0) | (self.depths[self.senders] < 0))

        def adjacency(chosen: NDArray[np.bool_], columns: Integers, width: int) -> sparse.csr_array:
            starts = np.append(0, np.cumsum(chosen))[self.starts]
            return sparse.csr_array((weights[chosen], columns[chosen], starts), (self.node_count, width))

        inputs = self.node_inputs[self.senders]
        direct = adjacency(counts & (inputs != BLANK), inputs, len(self.inputs))
        onward = adjacency(counts & (np.diff(self.starts) > 0)[self.senders], self.senders, self.node_count)
        total, frontier, limits = direct[nodes], onward[nodes], np.broadcast_to(hops, len(nodes))
        for hop in range(2, limits.max(initial=0) + 1):
            if (limits < hop).any():
                frontier = sparse.diags_array((limits >= hop).astype(float), format="csr") @ frontier
            total, frontier = total + frontier @ direct, frontier @ onward
        total.sum_duplicates()
        return total

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        inputs, names = arrays.pop("inputs"), arrays.pop("relation_names")
        arrays |= {column: inputs[column].to_numpy() for column in INPUT_COLUMNS if column != "term"}
        write_arrays(path, {"relation_names": names, "term": inputs["term"].tolist()}, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        texts, arrays = read_arrays(path)
        arrays["term"] = texts["term"]
        if not arrays.keys() >= {*INPUT_COLUMNS, *_PER_EDGE, *_PER_NODE}:
            raise Unreadable(f"{path} was written by another release.")
        inputs = pd.DataFrame({column: arrays.pop(column) for column in INPUT_COLUMNS})
        return cls(**arrays, inputs=inputs, relation_names=tuple(texts["relation_names"]))


def compact(messages: MessageGraph, layers: int) -> CompactGraph:
    """Keep one of each set of nodes that no network of this depth can tell apart.

    Patients and hubs are all kept, so each patient's observations can still be moved to another.
    """
    graph = messages if isinstance(messages, CompactGraph) else CompactGraph.sort(messages)
    own = np.zeros(graph.node_count, dtype=np.int64)
    hubs = np.r_[graph.patients, graph.receivers[graph.roles == EdgeRole.EXIT]]
    own[hubs] = hubs + 1
    codes = (pd.factorize(column)[0] + 1 for column in (graph.signatures, graph.hours))
    colours: Integers = group_ids(graph.node_inputs, graph.depths + 1, *codes, own)
    labels = graph.relations.astype(np.int64) * len(EdgeRole) + graph.roles
    ones = np.ones(len(labels))
    for _ in range(layers):
        matrix = message_matrix(graph.starts, labels * graph.node_count + colours[graph.senders], ones)[0]
        colours, kept = merge_rows(matrix, colours)
    return graph.with_nodes(kept, colours.astype(np.int32))


def concatenate(batches: Sequence[CompactGraph]) -> CompactGraph:
    """Join batches of patients. Inputs and relations are sorted, so their numbers ignore the batching."""
    names = pd.Index(sorted({name for batch in batches for name in batch.relation_names}))
    listed = pd.concat([batch.inputs for batch in batches], ignore_index=True)
    # The blank input sorts first.
    numbers = listed.groupby(INPUT_COLUMNS).ngroup().to_numpy(np.int32)
    input_numbers = np.split(numbers, np.cumsum([len(batch.inputs) for batch in batches]))
    firsts = np.cumsum([0, *(batch.node_count for batch in batches)]).astype(np.int32)
    moved = [
        replace(
            batch,
            senders=batch.senders + first,
            receivers=batch.receivers + first,
            patients=batch.patients + first,
            relations=names.get_indexer(batch.relation_names).astype(np.int32)[batch.relations],
            node_inputs=number[batch.node_inputs],
        )
        for batch, first, number in zip(batches, firsts, input_numbers, strict=False)
    ]
    return CompactGraph(
        **{
            name: np.concatenate([getattr(batch, name) for batch in moved])
            for name in (*_PER_EDGE, *_PER_NODE, "patients")
        },
        relation_names=tuple(names),
        inputs=listed.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True),
    )
