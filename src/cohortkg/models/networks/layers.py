"""The layers and the head of `rgcn`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cohortkg.models.networks.compiler import CompiledGraph, CompiledLayer, Compiler
from cohortkg.models.networks.encoding import CURVES
from cohortkg.models.networks.torch_tools import Dropout

__all__ = ["Network", "Noise"]


class Noise(NamedTuple):
    """Dropout in training: of whole facts, and of the entries of a patient's vector."""

    facts: Dropout
    patients: Dropout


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

    def patient_vectors(self, graph: CompiledGraph, dropout: Dropout | None = None) -> Tensor:
        """Shape (patients, width). `dropout` drops whole facts."""
        states = inputs = graph.basis @ self.embedding
        for number, layer in enumerate(graph.layers):
            if dropout and layer.is_fact is not None:
                states = dropout.of_rows(states, layer.is_fact)
            states = self.update(number, layer, layer.convolve(states, self.relations[number]), inputs)
        return graph.of_patients(states)

    def update(self, number: int, layer: CompiledLayer, sums: Tensor, inputs: Tensor) -> Tensor:
        """The states of a layer's rows, from the sums of their messages, which are overwritten."""
        if layer.binding:
            curves, keys = layer.binding
            sums = sums.add_((curves @ self.literal_encoder) * (keys @ self.embedding))
        states = _PReLU.apply(sums, self.slopes[number]) if number < len(self.slopes) else sums
        return states if layer.inputs is None else states.add_(layer.inputs @ inputs)

    def hidden_layer(self, centred: Tensor) -> Tensor:
        return functional.silu(torch.addmm(self.hidden_bias, centred, self.hidden))

    def head(self, centred: Tensor) -> Tensor:
        """Raw scores, shape (patients, outputs), from patient vectors less their mean."""
        direct = torch.addmm(self.bias, centred, self.from_patient)
        return direct.addmm(self.hidden_layer(centred), self.from_hidden)

    def forward(self, graph: CompiledGraph, noise: Noise | None = None) -> Tensor:
        """`noise` is given in training, which also records the patients' mean vector."""
        vectors = self.patient_vectors(graph, noise and noise.facts)
        if noise is None:
            return self.head(vectors - self.centre)
        # Centring removes what all patients share, which would otherwise dominate the gradient.
        shift = vectors.sum(dim=0) / -vectors.shape[0]
        torch.neg(shift.detach(), out=self.centre)
        return self.head(noise.patients(vectors + shift))


class _PReLU(torch.autograd.Function):
    """The gradient of torch's own is not vectorised, and takes several times as long."""

    @staticmethod
    def forward(context: Any, states: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(states, slopes)
        return functional.prelu(states, slopes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        states, slopes = context.saved_tensors
        below = torch.ops.aten.threshold_backward(gradients[0], states, 0)
        torch.sub(gradients[0], below, out=below)
        by_slope = (below * states).sum(dim=0)
        return torch.addcmul(gradients[0], below, slopes - 1, out=below), by_slope
