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
from cohortkg.models.networks.plan import CompactGraph, Plan, WeightedGraph, compile_plan, merge_further
from cohortkg.models.networks.plan.layer import Convolution, SparseMatrix, selection
from cohortkg.models.networks.pooling import View, with_views

__all__ = ["CompiledGraph", "Compiler"]


class CompiledLayer(NamedTuple):
    """One step of a plan, on a device.

    Attributes:
        inputs: Picks each row's input, unless all are blank.
        binding: The curves and the keys that have met in each row, if any have.
        is_fact: Which rows of the layer before are facts of a patient, if any are; shape (rows before, 1).
    """

    convolve: Convolution
    inputs: SparseMatrix | None
    binding: tuple[SparseMatrix, SparseMatrix] | None
    is_fact: Tensor | None


class CompiledGraph(NamedTuple):
    """A plan on a device. `basis` is `Bases.states` for the inputs that it uses."""

    basis: SparseMatrix
    layers: list[CompiledLayer]
    patients: SparseMatrix | None

    def of_patients(self, states: Tensor) -> Tensor:
        """Each patient's row of the last layer."""
        return states if self.patients is None else self.patients @ states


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

    def extended(self, graph: WeightedGraph) -> WeightedGraph:
        """The graph with its views, and with the network's relation numbers."""
        graph = with_views(graph if self.links else graph.unlinked, self.repeated, self.views)
        if graph.relation_names == (names := tuple(self.relations)):
            return graph
        relations = self.relations.get_indexer(graph.relation_names).astype(np.int32)[graph.relations]
        weights = graph.weights * (relations >= 0)
        return replace(graph, relations=relations.clip(0), relation_names=names, weights=weights)

    def compile(self, graph: WeightedGraph, device: torch.device, variants: int = 1) -> CompiledGraph:
        """Curves and keys are passed on without trained weights, so their sums are taken here, once.

        Args:
            variants: As for `Convolution`.
        """
        ids, inputs = self.encoding.input_ids(graph)
        bases, binds = self.encoding.bases(ids), self.encoding.term_keys.shape[1] > 0
        is_exit = binds & (graph.signatures != 0)
        plan = compile_plan(
            replace(graph, relations=2 * graph.relations + (binds & (graph.roles == EdgeRole.INNER))),
            self.layers,
            inputs,
            is_exit.astype(np.int8),
        )
        bindings = list(_bindings(plan, bases, is_exit)) if binds else [None] * self.layers
        # A number that is only bound has no state, and so looks like the blank input from here on.
        has_state = np.diff(bases.states.indptr) > 0
        states, state_of = bases.states[np.r_[0, np.flatnonzero(has_state)]], np.cumsum(has_state) * has_state
        plan, kept = merge_further(
            replace(plan, steps=tuple(replace(step, relations=step.relations // 2) for step in plan.steps)),
            input_ids=state_of,
            apart=[binding is not None and np.diff(binding[0].indptr) > 0 for binding in bindings],
        )
        is_fact, layers = _facts(graph), []
        facts_before = np.zeros(states.shape[0], dtype=bool)
        facts_before[state_of[inputs[is_fact]]] = True
        for step, binding, rows in zip(plan.steps, bindings, kept, strict=True):
            own = _picking(step.inputs, states.shape[0])
            layers.append(
                CompiledLayer(
                    Convolution(step, len(facts_before), device, variants),
                    SparseMatrix(own, device) if own.nnz else None,
                    binding
                    and (SparseMatrix(binding[0][rows], device), SparseMatrix(binding[1][rows], device)),
                    torch.tensor(facts_before[:, None], device=device) if facts_before.any() else None,
                )
            )
            facts_before = is_fact[step.nodes]
        is_in_order = np.array_equal(plan.patients, np.arange(len(facts_before)))
        patients = None if is_in_order else selection(plan.patients, len(facts_before), device)
        return CompiledGraph(SparseMatrix(states, device), layers, patients)

    def __call__(self, graph: WeightedGraph, device: torch.device) -> CompiledGraph:
        return self.compile(self.extended(graph), device)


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
        sums, senders = step.sums[:, inner], step.senders[inner]
        curves = sums @ curves[senders] + inputs @ bases.curves
        keys = sums @ keys[senders] + inputs @ bases.keys
        meet = is_exit[step.nodes] & (np.diff(curves.indptr) > 0) & (np.diff(keys.indptr) > 0)
        kept = sparse.diags_array(meet.astype(float), format="csr")
        yield (kept @ curves, kept @ keys) if meet.any() else None
    # The last step has only patients, which are no exits.
    yield None


def _picking(inputs: NDArray[np.integer], count: int) -> sparse.csr_array:
    """The matrix that gives each row its input, and nothing for input 0."""
    given, starts = inputs[inputs > 0], np.r_[0, np.cumsum(inputs > 0)]
    return sparse.csr_array((np.ones(len(given)), given, starts), (len(inputs), count))
