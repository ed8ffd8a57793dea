"""Which terms meet which numbers inside an observation, and how many layers that takes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from cohortkg.graph.messages import EdgeRole
from cohortkg.models.networks.plan import CompactGraph, WeightedGraph
from cohortkg.models.networks.plan.merging import colours_of, words

__all__ = ["binding_depth", "observation_contents"]


def observation_contents(graph: WeightedGraph, layers: int) -> sparse.csr_array:
    """The inputs that meet at an exit in time to reach the patient; shape (example exits, inputs)."""
    return _contents(_examples(graph), layers)


def binding_depth(graph: CompactGraph, most: int) -> int | None:
    """The fewest layers at which every value has reached its patient with all that tells it from the others.

    Values are told apart by their predicate path, or by the terms that they meet. None if the graph has no
    value, or `most` layers bring none to a patient. No node of `graph` may have been merged.
    """
    is_value = ((graph.inputs["channel"] != 0) & ~graph.inputs["is_time"]).to_numpy()
    is_direct = is_value[graph.node_inputs[graph.senders[graph.depths[graph.receivers] == 0]]].any()
    part, inputs = _examples(WeightedGraph.of(graph)), graph.inputs
    values = np.unique(part.node_inputs[is_value[part.node_inputs]])
    terms = np.random.default_rng(0).random(len(inputs)) * (inputs["term"] != "").to_numpy()
    told_apart, reachable = [], _contents(part, most).nnz
    for layers in range(1, most + 1):
        met = _contents(part, layers) > 0
        examples, columns = met[:, values].nonzero()
        names = inputs.iloc[values[columns]].assign(terms=(met @ terms)[examples])
        # A value may leave by several exits, and is known by all that it meets at any of them.
        known = (
            names.drop_duplicates(["channel", "terms"]).groupby(["channel", "path"])["terms"].sum().round(9)
        )
        told_apart.append(len(known.droplevel("channel").reset_index().drop_duplicates()))
        if met.nnz == reachable:
            break
    return int(np.argmax(told_apart)) + 1 if max(told_apart) or is_direct else None


def _examples(graph: WeightedGraph) -> WeightedGraph:
    """Example observations, with their exits as its patients: one for each signature and relation of exit."""
    edges = np.flatnonzero(graph.roles == EdgeRole.EXIT)
    nodes = graph.senders[edges]
    names = graph.signatures[nodes]
    examples = nodes[colours_of(names + words(graph.relations[edges], "relation"))[1]]
    part = graph.reaching(pd.unique(examples[graph.signatures[examples] != 0]))
    return replace(part, weights=part.weights * (part.roles == EdgeRole.INNER))


def _contents(examples: WeightedGraph, layers: int) -> sparse.csr_array:
    near = examples.patients[examples.depths[examples.patients] < layers]
    return examples.arrivals(near, layers - examples.depths[near])
