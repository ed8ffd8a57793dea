"""Reduce a network's pass over a graph to the distinct computations that some patients need."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.models.networks.plan.compact import CompactGraph
from cohortkg.models.networks.plan.merging import Integers, entries_of, merge_rows, message_matrix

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
    graph: CompactGraph,
    layers: int,
    *,
    input_ids: Integers | None = None,
    weights: NDArray[np.float64] | None = None,
    colours: Integers | None = None,
) -> Plan:
    """Prune each layer to the nodes that can still reach a patient, and merge those that compute alike.

    Takes time linear in the edges that are kept. The result is exact.

    Args:
        input_ids: For each of the graph's inputs, a number shared by those that the network cannot
            tell apart; by default each has its own.
        weights: One per edge; by default all 1, which sums.
        colours: One per node, from zero. Nodes of different colours are never merged.
    """
    nodes: Integers = graph.patients
    needed = []
    for _ in range(layers):
        edges, starts = entries_of(graph.starts, nodes)
        needed.append((nodes, edges, starts))
        is_sender = np.zeros(graph.node_count, dtype=bool)
        is_sender[graph.senders[edges]] = True
        nodes = np.flatnonzero(is_sender)

    inputs = graph.node_inputs if input_ids is None else input_ids[graph.node_inputs]
    row_of, span = inputs.astype(np.int64), max(graph.node_count, int(inputs.max(initial=0)) + 1)
    steps = []
    for nodes, edges, starts in reversed(needed):
        messages = graph.relations[edges].astype(np.int64) * span + row_of[graph.senders[edges]]
        amounts = np.ones(len(edges)) if weights is None else weights[edges]
        matrix, distinct = message_matrix(starts, messages, amounts)
        own = inputs[nodes] if colours is None else pd.factorize(colours[nodes] * span + inputs[nodes])[0]
        row_of[nodes], kept = merge_rows(matrix, own)
        rows = nodes[kept]
        steps.append(Step(distinct % span, distinct // span, matrix[kept], inputs[rows], rows))
    return Plan(tuple(steps), row_of[graph.patients])


def merge_further(
    plan: Plan, *, input_ids: Integers, apart: Sequence[NDArray[np.bool_]]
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
        column, distinct = pd.factorize(step.relations * span + row_of[step.senders], sort=True)
        sums = sparse.csr_array(
            (step.sums.data, column[step.sums.indices], step.sums.indptr),
            (len(inputs), len(distinct)),
            copy=True,
        )
        # The last step has a row per patient and most of the entries, so little would be gained there.
        if step is plan.steps[-1]:
            row_of = kept = np.arange(len(inputs))
        else:
            sums.sum_duplicates()
            row_of, kept = merge_rows(
                sums, np.where(is_apart, len(input_ids) + np.arange(len(inputs)), inputs)
            )
        steps.append(Step(distinct % span, distinct // span, sums[kept], inputs[kept], step.nodes[kept]))
        kept_rows.append(kept)
    return Plan(tuple(steps), row_of[plan.patients]), kept_rows
