"""Turn some patients' graph into the constant matrices that the layers of `rgcn` multiply with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from cohortkg.graph.messages import EdgeRole
from cohortkg.graph.observations import Hashes
from cohortkg.models.networks.encoding import Bases, Encoding
from cohortkg.models.networks.plan import CompactGraph, Plan, compile_plan, merge_further
from cohortkg.models.networks.plan.layer import Convolution, SparseMatrix, selection
from cohortkg.models.networks.plan.merging import Integers
from cohortkg.models.networks.pooling import View, mean_weights, with_views

__all__ = ["CompiledGraph", "Compiler", "edge_weights"]


class CompiledLayer(NamedTuple):
    """One step of a plan, on a device.

    Attributes:
        inputs: Picks each row's input, unless all are blank.
        binding: The curves and the keys that have met in each row, if any have.
        nodes: A node that each row stands for.
        is_fact: Which rows of the layer before are facts of a patient, if any are; shape (rows before, 1).
    """

    convolve: Convolution
    inputs: SparseMatrix | None
    binding: tuple[SparseMatrix, SparseMatrix] | None
    nodes: Integers
    is_fact: Tensor | None


class CompiledGraph(NamedTuple):
    """A plan on a device. `basis` is `Bases.states` for the inputs that it uses."""

    basis: SparseMatrix
    layers: list[CompiledLayer]
    patients: SparseMatrix | None


@dataclass(frozen=True, eq=False)
class Compiler:
    """Turns any patients' graph into a network's input.

    Attributes:
        relations: Those that have weights, by name, with the `views` last. Any other carries nothing.
        repeated: The series that get the views.
        links: Whether messages pass between observations.
    """

    encoding: Encoding
    relations: pd.Index
    views: tuple[View, ...]
    repeated: Hashes
    layers: int
    links: bool

    def weighted(self, graph: CompactGraph) -> tuple[CompactGraph, NDArray[np.float64]]:
        """The graph with its views and with the network's relation numbers, and the weight of each edge."""
        graph, weights = with_views(graph, edge_weights(graph, links=self.links), self.repeated, self.views)
        relations = self.relations.get_indexer(graph.relation_names).astype(np.int32)[graph.relations]
        renumbered = replace(graph, relations=relations.clip(0), relation_names=tuple(self.relations))
        return renumbered, weights * (relations >= 0)

    def compile(
        self,
        graph: CompactGraph,
        weights: NDArray[np.float64],
        device: torch.device,
        apart: Integers | None = None,
    ) -> CompiledGraph:
        """Curves and keys are passed on without trained weights, so their sums are taken here, once.

        Args:
            apart: Nodes that must each keep a row of their own.
        """
        ids, input_ids = np.unique(self.encoding.input_ids(graph.inputs), return_inverse=True)
        bases, binds = self.encoding.bases(ids), self.encoding.term_keys.shape[1] > 0
        is_exit = binds & (graph.signatures != 0)
        colours = is_exit.astype(np.int64)
        if apart is not None:
            colours[apart] = 2 + np.arange(len(apart))
        plan = compile_plan(
            replace(graph, relations=2 * graph.relations + (binds & (graph.roles == EdgeRole.INNER))),
            self.layers,
            input_ids=input_ids,
            weights=weights,
            colours=colours,
        )
        bindings = list(_bindings(plan, bases, is_exit)) if binds else [None] * self.layers
        plan, kept = merge_further(
            replace(plan, steps=tuple(replace(step, relations=step.relations // 2) for step in plan.steps)),
            input_ids=np.arange(len(ids)) * (np.diff(bases.states.indptr) > 0),
            apart=[
                (colours[step.nodes] > 1) | (binding is not None and np.diff(binding[0].indptr) > 0)
                for step, binding in zip(plan.steps, bindings, strict=True)
            ],
        )
        is_fact, layers = _facts(graph), []
        facts_before = np.bincount(input_ids[graph.node_inputs[is_fact]], minlength=len(ids)) > 0
        for step, binding, rows in zip(plan.steps, bindings, kept, strict=True):
            layers.append(
                CompiledLayer(
                    Convolution(step, len(facts_before), device),
                    SparseMatrix(_picking(step.inputs, len(ids)), device) if step.inputs.any() else None,
                    binding
                    and (SparseMatrix(binding[0][rows], device), SparseMatrix(binding[1][rows], device)),
                    step.nodes,
                    torch.tensor(facts_before[:, None], device=device) if facts_before.any() else None,
                )
            )
            facts_before = is_fact[step.nodes]
        is_in_order = np.array_equal(plan.patients, np.arange(len(facts_before)))
        patients = None if is_in_order else selection(plan.patients, len(facts_before), device)
        return CompiledGraph(SparseMatrix(bases.states, device), layers, patients)

    def __call__(self, graph: CompactGraph, device: torch.device) -> CompiledGraph:
        return self.compile(*self.weighted(graph), device)


def _facts(graph: CompactGraph) -> NDArray[np.bool_]:
    """The nodes that a patient or a hub lists, other than hubs: observations, or the terms themselves."""
    is_fact, is_listing = np.zeros(graph.node_count, dtype=bool), graph.roles == EdgeRole.EXIT
    is_fact[graph.senders[is_listing]] = True
    is_fact[graph.receivers[is_listing]] = False
    return is_fact


def _bindings(
    plan: Plan, bases: Bases, is_exit: NDArray[np.bool_]
) -> Iterator[tuple[sparse.csr_array, sparse.csr_array] | None]:
    """For each step, the curves and the keys in the rows of exits that have both. Inner relations are odd."""
    curves, keys = bases.curves, bases.keys
    for step in plan.steps[:-1]:
        inner, inputs = np.flatnonzero(step.relations % 2), _picking(step.inputs, bases.keys.shape[0])
        curves = step.sums[:, inner] @ curves[step.senders[inner]] + inputs @ bases.curves
        keys = step.sums[:, inner] @ keys[step.senders[inner]] + inputs @ bases.keys
        meet = is_exit[step.nodes] & (np.diff(curves.indptr) > 0) & (np.diff(keys.indptr) > 0)
        kept = sparse.diags_array(meet.astype(float), format="csr")
        yield (kept @ curves, kept @ keys) if meet.any() else None
    # The last step has only patients, which are no exits.
    yield None


def _picking(inputs: NDArray[np.integer], count: int) -> sparse.csr_array:
    """The matrix that gives each row its input, and nothing for input 0."""
    given = np.flatnonzero(inputs)
    return sparse.csr_array((np.ones(len(given)), (given, inputs[given])), (len(inputs), count))


def edge_weights(graph: CompactGraph, *, links: bool) -> NDArray[np.float64]:
    return mean_weights(graph) * (links | (graph.roles != EdgeRole.ACROSS))
