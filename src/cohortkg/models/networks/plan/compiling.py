"""Reduce a network's pass over a graph to the distinct computations that some patients need."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import factorize
from cohortkg.models.networks.plan.merging import (
    Integers,
    colours_of,
    edge_words,
    entries_of,
    weight_words,
    words,
)
from cohortkg.models.networks.plan.weighted import WeightedGraph

__all__ = ["Plan", "Step", "compile_plan", "merge_further"]


@dataclass(frozen=True, eq=False)
class Step:
    """One layer. A row stands for all nodes that have the same computation tree up to it.

    Attributes:
        senders, relations: Each distinct message: a row of the step before, and the relation whose
            weight transforms it. Sorted by relation; shape (messages,).
        sums: How much of each message each row receives; shape (rows, messages).
        inputs, nodes: The input id of each row, and one of the nodes that it stands for; shape (rows,).
    """

    senders: Integers
    relations: Integers
    sums: sparse.csr_array
    inputs: Integers
    nodes: Integers


@dataclass(frozen=True, eq=False)
class Plan:
    """The first step reads the inputs by id; `patients` gives each patient's row in the last."""

    steps: tuple[Step, ...]
    patients: Integers


def compile_plan(
    graph: WeightedGraph, layers: int, inputs: Integers, colours: Integers | None = None
) -> Plan:
    """Prune each layer to the nodes that can still reach a patient, and merge those that compute alike.

    Takes time linear in the edges that are kept.

    Args:
        inputs: For each node, a number from zero, shared by the inputs that the network cannot tell apart.
        colours: One per node, from zero. Nodes of different colours are never merged.
    """
    factors = weight_words(graph.weights)
    factors *= words(graph.relations, "relation")
    all_edges = edge_words(factors, graph.senders, graph.starts, graph.node_count)
    nodes: Integers = graph.patients
    needed = []
    for _ in range(layers):
        needed.append((nodes, edges := all_edges[nodes]))
        is_sender = np.zeros(graph.node_count, dtype=bool)
        is_sender[edges.indices] = True
        nodes = np.flatnonzero(is_sender)

    row_of, span, steps = inputs.copy(), int(inputs.max(initial=0)) + 1, []
    for nodes, edges in reversed(needed):
        own = words(inputs[nodes], "own") + (0 if colours is None else words(colours[nodes], "colour"))
        merged, first = colours_of(edges @ words(row_of, "sender") + own)
        rows = nodes[first]
        entries, starts = entries_of(graph.starts, rows)
        messages = graph.relations[entries] * np.int64(span) + row_of[graph.senders[entries]]
        sums, distinct = _message_matrix(graph.weights[entries], messages, starts)
        steps.append(Step(distinct % span, distinct // span, sums, inputs[rows], rows))
        row_of[nodes], span = merged, len(rows)
    return Plan(tuple(steps), row_of[graph.patients])


def _message_matrix(
    weights: NDArray[np.float64], messages: Integers, starts: Integers
) -> tuple[sparse.csr_array, Integers]:
    """A row per receiver and a column per distinct message, and those messages in rising order."""
    columns, distinct = factorize(messages, sort=True)
    matrix = sparse.csr_array(
        (weights, columns.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1, len(distinct))
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix, distinct


def merge_further(
    plan: Plan, *, input_ids: Integers, apart: Sequence[NDArray[np.bool_] | bool]
) -> tuple[Plan, list[Integers]]:
    """The plan for a network that tells fewer inputs apart, and which rows of each step it has kept.

    Args:
        input_ids: The new id of each old one.
        apart: For each step, the rows that must not be merged.
    """
    row_of, steps, kept_rows = input_ids, list[Step](), list[Integers]()
    kept: Integers
    for step, is_apart in zip(plan.steps, apart, strict=True):
        span, inputs = len(row_of), input_ids[step.inputs]
        column, distinct = factorize(step.relations * span + row_of[step.senders], sort=True)
        columns = column.astype(np.int32)[step.sums.indices]
        sums = sparse.csr_array((step.sums.data, columns, step.sums.indptr), (len(inputs), len(distinct)))
        # The last step has a row per patient and most of the entries, so little would be gained there.
        if step is plan.steps[-1]:
            row_of = kept = np.arange(len(inputs))
        else:
            edges = edge_words(weight_words(sums.data), columns, sums.indptr, len(distinct))
            own = np.where(is_apart, len(input_ids) + np.arange(len(inputs)), inputs)
            row_of, kept = colours_of(edges @ words(np.arange(len(distinct)), "sender") + words(own, "own"))
            sums = sums[kept]
            sums.sum_duplicates()
        steps.append(Step(distinct % span, distinct // span, sums, inputs[kept], step.nodes[kept]))
        kept_rows.append(kept)
    return Plan(tuple(steps), row_of[plan.patients]), kept_rows
