"""Which terms meet which numbers inside an observation, and how many layers that takes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.messages import EdgeRole
from cohortkg.models.networks.plan import CompactGraph

__all__ = ["binding_depth", "observation_contents"]


def observation_contents(graph: CompactGraph, weights: NDArray[np.float64], layers: int) -> sparse.csr_array:
    """The inputs that meet at an exit in time to reach the patient; shape (example exits, inputs)."""
    return _contents(graph, _example_exits(graph), weights, layers)


def binding_depth(graph: CompactGraph, most: int) -> int | None:
    """The fewest layers at which every value has reached its patient with all that tells it from the others.

    Values are told apart by their predicate path, or by the terms that they meet. None if the graph has no
    value, or `most` layers bring none to a patient. No node of `graph` may have been merged.
    """
    is_value = ((graph.inputs["channel"] != 0) & ~graph.inputs["is_time"]).to_numpy()
    is_direct = is_value[graph.node_inputs[graph.senders[graph.depths[graph.receivers] == 0]]].any()
    exits = _example_exits(graph)
    part = replace(graph, patients=exits).of_patients(np.arange(len(exits)))
    inputs, ones = part.inputs, np.ones(len(part.senders))
    values = np.flatnonzero((inputs["channel"] != 0) & ~inputs["is_time"])
    terms = np.random.default_rng(0).random(len(inputs)) * (inputs["term"] != "").to_numpy()
    told_apart = []
    for layers in range(1, most + 1):
        met = _contents(part, part.patients, ones, layers) > 0
        examples, columns = met[:, values].nonzero()
        names = inputs.iloc[values[columns]].assign(terms=(met @ terms)[examples])
        # A value may leave by several exits, and is known by all that it meets at any of them.
        known = (
            names.drop_duplicates(["channel", "terms"]).groupby(["channel", "path"])["terms"].sum().round(9)
        )
        told_apart.append(len(known.droplevel("channel").reset_index().drop_duplicates()))
    return int(np.argmax(told_apart)) + 1 if max(told_apart) or is_direct else None


def _example_exits(graph: CompactGraph) -> NDArray[np.int32]:
    """For each signature, one node for each relation by which its observations leave."""
    edges = np.flatnonzero((graph.roles == EdgeRole.EXIT) & (graph.signatures[graph.senders] != 0))
    nodes = graph.senders[edges]
    return pd.unique(
        nodes[first_of_each(pd.factorize(graph.signatures[nodes])[0], graph.relations[edges])[0]]
    )


def _contents(
    graph: CompactGraph, exits: NDArray[np.int32], weights: NDArray[np.float64], layers: int
) -> sparse.csr_array:
    near = exits[graph.depths[exits] < layers]
    return graph.arrivals(near, layers - graph.depths[near], weights * (graph.roles == EdgeRole.INNER))
