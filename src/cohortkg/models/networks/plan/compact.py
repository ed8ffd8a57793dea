"""A message graph with its equal nodes merged, small enough to keep for a whole cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph.messages import INPUT_COLUMNS, EdgeRole, MessageGraph
from cohortkg.models.networks.plan.merging import Integers, colours_of, edge_words, entries_of, words
from cohortkg.storage import Unreadable, read_arrays, write_arrays

__all__ = ["CompactGraph", "compact", "concatenate"]

_PER_NODE = ("node_inputs", "depths", "signatures", "hours")


@dataclass(frozen=True, eq=False)
class CompactGraph(MessageGraph):
    """A message graph whose edges are sorted by receiver."""

    _PER_EDGE: ClassVar[tuple[str, ...]] = ("senders", "receivers", "relations", "roles", "edge_features")

    @classmethod
    def sort(cls, graph: MessageGraph) -> Self:
        return cls(**graph.parts()).with_edges(np.argsort(graph.receivers, kind="stable"))

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each node's incoming edges begin; shape (nodes + 1,)."""
        return np.append(0, np.cumsum(np.bincount(self.receivers, minlength=self.node_count)))

    def with_edges(self, edges: Integers) -> Self:
        """With these edges alone, which may repeat and must be in order of receiver."""
        return replace(self, **{name: getattr(self, name)[edges] for name in self._PER_EDGE})

    def with_edges_of(self, other: Self) -> Self:
        """With the edges of another graph on the same nodes, too."""
        both = replace(
            self, **{name: np.r_[getattr(self, name), getattr(other, name)] for name in self._PER_EDGE}
        )
        return both.with_edges(np.argsort(both.receivers, kind="stable"))

    def with_nodes(self, kept: Integers, number: NDArray[np.int32]) -> Self:
        """With only the `kept` nodes and their incoming edges. `number` gives each node's place in `kept`."""
        edges, starts = entries_of(self.starts, kept)
        part = self.with_edges(edges)
        return replace(
            part,
            senders=number[part.senders],
            receivers=np.arange(len(kept), dtype=np.int32).repeat(np.diff(starts)),
            patients=number[self.patients],
            **{name: getattr(self, name)[kept] for name in _PER_NODE},
        )

    def reaching(self, nodes: Integers) -> Self:
        """The part from which messages can reach some nodes, which are its patients. `inputs` stays whole."""
        is_kept, frontier = np.zeros(self.node_count, dtype=bool), nodes
        number = np.empty(self.node_count, dtype=np.int32)
        while len(frontier):
            is_kept[frontier] = True
            senders = self.senders[entries_of(self.starts, frontier)[0]]
            senders = senders[~is_kept[senders]]
            # Of the places of a repeated sender, only the last one written reads itself back.
            number[senders] = places = np.arange(len(senders), dtype=np.int32)
            frontier = senders[number[senders] == places]
        kept = np.flatnonzero(is_kept)
        number[kept] = np.arange(len(kept))
        return replace(self.with_nodes(kept, number), patients=number[nodes])

    def save(self, path: Path) -> None:
        arrays = self.parts()
        inputs, names = arrays.pop("inputs"), arrays.pop("relation_names")
        arrays |= {column: inputs[column].to_numpy() for column in INPUT_COLUMNS if column != "term"}
        write_arrays(path, {"relation_names": names, "term": inputs["term"].tolist()}, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        texts, arrays = read_arrays(path)
        arrays["term"] = texts["term"]
        if not arrays.keys() >= {*INPUT_COLUMNS, *cls._PER_EDGE, *_PER_NODE}:
            raise Unreadable(f"{path} was written by another release.")
        inputs = pd.DataFrame({column: arrays.pop(column) for column in INPUT_COLUMNS})
        return cls(**arrays, inputs=inputs, relation_names=tuple(texts["relation_names"]))


def compact(messages: MessageGraph, layers: int) -> CompactGraph:
    """Keep one of each set of nodes that no network of this depth can tell apart.

    Patients and hubs are all kept, so each patient's observations can still be moved to another.
    """
    graph = messages if isinstance(messages, CompactGraph) else CompactGraph.sort(messages)
    own = words(graph.node_inputs, "own")
    hubs = np.r_[graph.patients, graph.receivers[graph.roles == EdgeRole.EXIT]]
    own[hubs] += words(hubs, "colour")
    for column in (graph.depths.astype(np.uint64), graph.signatures, graph.hours.view(np.uint64)):
        own = pd.util.hash_array(own) + column
    labels = words(graph.relations * len(EdgeRole) + graph.roles, "relation")
    edges = edge_words(labels, graph.senders, graph.starts, graph.node_count)
    fingerprints = own = pd.util.hash_array(own)
    for _ in range(layers):
        fingerprints = pd.util.hash_array(edges @ fingerprints + own)
    colours, kept = colours_of(fingerprints)
    return graph.with_nodes(kept, colours.astype(np.int32))


def concatenate(batches: Sequence[CompactGraph], layers: int) -> CompactGraph:
    """Join and `compact` batches of patients. Inputs and relations are sorted, whatever the batching."""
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
    joined = CompactGraph(
        **{
            name: np.concatenate([getattr(batch, name) for batch in moved])
            for name in (*CompactGraph._PER_EDGE, *_PER_NODE, "patients")
        },
        relation_names=tuple(names),
        inputs=listed.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True),
    )
    del moved
    return compact(joined, layers)
