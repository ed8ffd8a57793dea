"""A graph as a network sees it: who sends to whom, and what each node starts from."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph.grouping import factorize, groups_of
from cohortkg.graph.model import Numbers, Positions
from cohortkg.graph.observations import Hashes, Observations, find_observations
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.template import Direction

__all__ = ["BLANK", "INPUT_COLUMNS", "EdgeRole", "MessageGraph", "message_graph"]

BLANK = 0
INPUT_COLUMNS = ["channel", "path", "term", "is_time", "number", "is_neighbour"]


class EdgeRole(IntEnum):
    """Where an edge runs, in the terms of `Observations`."""

    INNER = 0  # inside an observation, or into a shared node from what describes it
    EXIT = 1  # from an observation to its patient or hub
    ACROSS = 2  # any other way, as between events that are ordered


@dataclass(frozen=True, eq=False)
class MessageGraph:
    """Directed, typed edges, taken from the triples alone.

    Attributes:
        senders, receivers, relations, roles: One entry per edge. `roles` holds an `EdgeRole`.
        edge_features: The feature to which an exit edge belongs, or -1. It serves to measure permutation
            importance, and no network reads it.
        relation_names: A predicate, with `^` before it where messages run from subject to object.
        node_inputs: Each node's row in `inputs`. A patient's own nodes have `BLANK`, and start from zero.
        inputs: What nodes start from: a shared `term`, or a `number` that is a value or a time (`is_time`),
            with its `channel` and `path`. Unused columns hold "", zero and False. A term `is_neighbour`
            if it is one of `PatientGraph.neighbours`.
        depths: Hops from each node of a record to its patient; -1 for all other nodes.
        signatures, hours: Those of a node's observation if the node has an exit edge, or else 0 and NaN.
        patients: Each patient's node.
    """

    senders: Numbers
    receivers: Numbers
    relations: Numbers
    roles: NDArray[np.int8]
    edge_features: Numbers
    relation_names: tuple[str, ...]
    node_inputs: Numbers
    inputs: pd.DataFrame
    depths: NDArray[np.int16]
    signatures: Hashes
    hours: NDArray[np.float64]
    patients: Numbers

    @property
    def node_count(self) -> int:
        return len(self.node_inputs)

    def parts(self) -> dict[str, Any]:
        """The attributes above, by name."""
        return {field.name: getattr(self, field.name) for field in fields(MessageGraph)}


def message_graph(
    graph: PatientGraph,
    direction: Direction = "toward",
    features: Numbers | None = None,
    *,
    pools_values: bool = False,
) -> MessageGraph:
    """Orient a graph's triples as `PatientGraph.message_directions` says.

    Args:
        features: For permutation importance, the feature to which each triple belongs, or -1.
        pools_values: Whether a feature's values on one path are one channel. Otherwise each status, performer
            or category in their observation, as a user's own graph has them, gives them another scale.
    """
    found = find_observations(graph)
    if pools_values and features is not None:
        own = features[found.numbers]
        is_pooled = (own >= 0) & ~np.isnan(graph.values[graph.objects[found.numbers]])
        pooled = pd.util.hash_array(found.paths + own.astype(np.uint64))
        found = replace(found, channels=np.where(is_pooled, pooled, found.channels))
    objects, inputs, node_inputs = _inputs(graph, found)
    to_subject, to_object = map(np.flatnonzero, graph.message_directions(direction))

    def per_edge(forward: NDArray, backward: NDArray) -> NDArray:
        return np.concatenate([forward[to_subject], backward[to_object]])

    senders, receivers = per_edge(objects, graph.subjects), per_edge(graph.subjects, objects)
    steps = 2 * per_edge(graph.predicates, graph.predicates)
    steps[len(to_subject) :] += 1
    relations, keys = factorize(steps)
    names = ["^" * (key % 2) + text for key, text in zip(keys, graph.texts(keys // 2), strict=True)]
    padding = (0, len(node_inputs) - len(graph.terms))
    depths = np.pad(np.where(graph.private, graph.hops, -1), padding, constant_values=-1)
    is_private = depths >= 0
    is_inner = per_edge(found.is_inner, found.is_inner) & (is_private[receivers] | ~is_private[senders])
    roles = np.where(is_inner, np.int8(EdgeRole.INNER), np.int8(EdgeRole.ACROSS))
    exits = np.flatnonzero(per_edge(*found.is_listing))
    roles[exits] = EdgeRole.EXIT
    edge_features = np.full(len(roles), -1, dtype=np.int32)
    if features is not None:
        edge_features[exits] = per_edge(features, features)[exits]
    exiting = senders[exits][depths[senders[exits]] > 0]
    signatures, hours = np.zeros(len(depths), dtype=np.uint64), np.full(len(depths), np.nan)
    # One is added so that an observation without any term differs from no observation.
    signatures[exiting], hours[exiting] = found.signatures[exiting] + 1, found.hours[exiting]
    return MessageGraph(
        senders=senders.astype(np.int32),
        receivers=receivers.astype(np.int32),
        relations=relations.astype(np.int32),
        roles=roles,
        edge_features=edge_features,
        relation_names=tuple(names),
        node_inputs=node_inputs,
        inputs=inputs,
        depths=depths.clip(max=np.iinfo(np.int16).max).astype(np.int16),
        signatures=signatures,
        hours=hours,
        patients=graph.patients,
    )


def _inputs(graph: PatientGraph, found: Observations) -> tuple[Positions, pd.DataFrame, Numbers]:
    """Give a number a node per channel, as 37 degrees and 37 years are one literal in RDF."""
    literals = graph.objects[found.numbers]
    choice, firsts = groups_of(factorize(found.channels)[0], literals)
    hours = graph.hours[literals[firsts]]
    objects = graph.objects.copy()
    objects[found.numbers] = len(graph.terms) + choice
    is_node = np.zeros(len(graph.terms) + len(firsts), dtype=bool)
    is_node[graph.subjects] = is_node[objects] = True
    shared = np.flatnonzero(graph.shared & is_node[: len(graph.terms)])

    before = (1 + len(shared), 0)
    inputs = pd.DataFrame(
        {
            "channel": np.pad(found.channels[firsts], before),
            "path": np.pad(found.paths[firsts], before),
            "term": ["", *graph.texts(shared), *[""] * len(firsts)],
            "is_time": np.pad(~np.isnan(hours), before),
            "number": np.pad(np.where(np.isnan(hours), graph.values[literals[firsts]], hours), before),
            "is_neighbour": np.pad(graph.neighbours[shared], (1, len(firsts))),
        }
    )
    node_inputs = np.full(len(graph.terms) + len(firsts), BLANK, dtype=np.int32)
    node_inputs[np.r_[shared, len(graph.terms) : len(node_inputs)]] = np.arange(1, len(inputs))
    return objects, inputs, node_inputs
