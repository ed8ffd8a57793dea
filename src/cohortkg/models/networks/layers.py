"""The layers of `rgcn`, and a graph compiled for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from cohortkg.graph.messages import EdgeRole
from cohortkg.graph.observations import Hashes
from cohortkg.models.networks.encoding import CURVES, Bases, Encoding
from cohortkg.models.networks.plan import CompactGraph, Plan, compile_plan, merge_further
from cohortkg.models.networks.plan.layer import Convolution, SparseMatrix, selection
from cohortkg.models.networks.pooling import View, mean_weights, with_views
from cohortkg.models.networks.torch_tools import Dropout

__all__ = ["CompiledGraph", "Compiler", "Network", "edge_weights"]


class CompiledLayer(NamedTuple):
    """`inputs` picks each row's input. `binding` has the curves and the keys that have met in each row."""

    convolve: Convolution
    inputs: SparseMatrix | None
    binding: tuple[SparseMatrix, SparseMatrix] | None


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
        self, graph: CompactGraph, weights: NDArray[np.float64], device: torch.device
    ) -> CompiledGraph:
        """Curves and keys are passed on without trained weights, so their sums are taken here, once."""
        ids, input_ids = np.unique(self.encoding.input_ids(graph.inputs), return_inverse=True)
        bases, binds = self.encoding.bases(ids), self.encoding.term_keys.shape[1] > 0
        plan = compile_plan(
            replace(graph, relations=2 * graph.relations + (binds & (graph.roles == EdgeRole.INNER))),
            self.layers,
            input_ids=input_ids,
            weights=weights,
            marks=binds & (graph.signatures != 0),
        )
        bindings = list(_bindings(plan, bases)) if binds else [None] * self.layers
        plan, kept = merge_further(
            replace(plan, steps=tuple(replace(step, relations=step.relations // 2) for step in plan.steps)),
            input_ids=np.arange(len(ids)) * (np.diff(bases.states.indptr) > 0),
            apart=[
                np.zeros(len(s.marks), bool) if b is None else np.diff(b[0].indptr) > 0
                for s, b in zip(plan.steps, bindings, strict=True)
            ],
        )
        layers, rows = [], len(ids)
        for step, binding, own in zip(plan.steps, bindings, kept, strict=True):
            layers.append(
                CompiledLayer(
                    Convolution(step, rows, device),
                    SparseMatrix(_picking(step.inputs, len(ids)), device) if step.inputs.any() else None,
                    binding
                    and (SparseMatrix(binding[0][own], device), SparseMatrix(binding[1][own], device)),
                )
            )
            rows = len(own)
        is_in_order = np.array_equal(plan.patients, np.arange(rows))
        patients = None if is_in_order else selection(plan.patients, rows, device)
        return CompiledGraph(SparseMatrix(bases.states, device), layers, patients)

    def __call__(self, graph: CompactGraph, device: torch.device) -> CompiledGraph:
        return self.compile(*self.weighted(graph), device)


def _bindings(plan: Plan, bases: Bases) -> Iterator[tuple[sparse.csr_array, sparse.csr_array] | None]:
    """For each step, the curves and the keys in the marked rows that have both. Inner relations are odd."""
    curves, keys = bases.curves, bases.keys
    for step in plan.steps[:-1]:
        inner, inputs = np.flatnonzero(step.relations % 2), _picking(step.inputs, bases.keys.shape[0])
        curves = step.sums[:, inner] @ curves[step.senders[inner]] + inputs @ bases.curves
        keys = step.sums[:, inner] @ keys[step.senders[inner]] + inputs @ bases.keys
        meet = step.marks & (np.diff(curves.indptr) > 0) & (np.diff(keys.indptr) > 0)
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


class Network(nn.Module):
    """`h = x + PReLU(sum over edges of W[relation] h + value * key)` per layer, then a head on the patient.

    `x` is a node's input. There is no root weight and no bias, so each fact arrives once, however much slack
    the depth leaves. Each `W` starts at the identity and each slope at one, so early stopping shrinks the
    network toward a plain sum of facts.

    A sum cannot tell which value belongs to which name, and a product can. So the numbers and the terms of
    an observation also travel along its edges, one hop per layer. The node by which it leaves for its patient
    multiplies, entry by entry, the encoded numbers that have arrived with the keys of the terms that have.
    """

    centre: Tensor

    def __init__(
        self, compiler: Compiler, width: int, initial_scores: NDArray[np.floating], generator: torch.Generator
    ) -> None:
        super().__init__()

        def noise(*shape: int, scale: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape, generator=generator) * scale)

        encoding, views = compiler.encoding, len(compiler.views)
        rows = len(encoding.groups)
        self.embedding = noise(rows, width, scale=0.1 / max(rows, 100) ** 0.5)
        paths = encoding.quantiles.paths.max(initial=-1) + 1 if encoding.term_keys.shape[1] else 0
        self.literal_encoder = noise(paths * CURVES, width, scale=1)
        # Each view starts as a rotation, so that the head can read it apart from the mean.
        turns = torch.linalg.qr(torch.randn(views, width, width, generator=generator))[0]
        start = torch.cat([torch.eye(width).repeat(len(compiler.relations) - views, 1, 1), turns])
        self.relations = nn.ParameterList(start.clone() for _ in range(compiler.layers))
        self.slopes = nn.ParameterList(torch.ones(width) for _ in range(compiler.layers - 1))
        self.hidden = noise(width, width, scale=width**-0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(width))
        self.from_hidden = nn.Parameter(torch.zeros(width, len(initial_scores)))
        self.from_patient = noise(width, len(initial_scores), scale=0.05)
        self.bias = nn.Parameter(torch.tensor(initial_scores, dtype=torch.get_default_dtype()))
        self.register_buffer("centre", torch.zeros(width))

    def patient_vectors(self, graph: CompiledGraph) -> Tensor:
        """Shape (patients, width)."""
        states = inputs = graph.basis @ self.embedding
        for number, layer in enumerate(graph.layers):
            states = layer.convolve(states, self.relations[number])
            if layer.binding:
                curves, keys = layer.binding
                states = torch.addcmul(states, curves @ self.literal_encoder, keys @ self.embedding)
            if number < len(self.slopes):
                slope = self.slopes[number]
                # PReLU, spelled out: the gradient of torch's own takes four times as long.
                states = torch.addcmul(states * slope, states.relu(), 1 - slope)
            if layer.inputs is not None:
                states = states + layer.inputs @ inputs
        return states if graph.patients is None else graph.patients @ states

    def hidden_layer(self, centred: Tensor) -> Tensor:
        return functional.silu(torch.addmm(self.hidden_bias, centred, self.hidden))

    def head(self, centred: Tensor) -> Tensor:
        """Raw scores, shape (patients, outputs), from patient vectors less their mean."""
        direct = torch.addmm(self.bias, centred, self.from_patient)
        return direct.addmm(self.hidden_layer(centred), self.from_hidden)

    def forward(self, graph: CompiledGraph, dropout: Dropout | None = None) -> Tensor:
        """`dropout` is given in training, which also records the patients' mean vector."""
        vectors = self.patient_vectors(graph)
        if dropout is None:
            return self.head(vectors - self.centre)
        # Centring removes what all patients share, which would otherwise dominate the gradient.
        centre = vectors.mean(dim=0)
        self.centre.copy_(centre.detach())
        return self.head(dropout(vectors - centre))
