"""Gradient steps for `rgcn`, and the running average of its weights that makes the predictions."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from cohortkg.models.network import Batch, Network
from cohortkg.models.torch_tools import Dropout

__all__ = ["Trainer"]

_MOMENTUM, _SCALE_MEMORY = 0.9, 0.99
# Shares of the learning rate, by the start of a parameter's name.
_RATES = {"embedding": 0.1, "relations": 0.3}


class Trainer:
    """Adam, except that all input vectors share one step size.

    Adam proper moves each weight equally fast, so noise and rare codes are learned as soon as the
    strong features are. With one step size, strong features come first, and stopping early acts
    as a ridge penalty.
    """

    def __init__(
        self,
        network: Network,
        *,
        learning_rate: float,
        dropout: Dropout,
        averaging: float,
        shared_step: bool = True,
    ) -> None:
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self._dropout, self._averaging, self._shared_step = dropout, averaging, shared_step
        self._rates = {
            name: learning_rate * _RATES.get(name.split(".")[0], 1) for name, _ in network.named_parameters()
        }
        self._weights = list(network.parameters())
        self._averages = list(self.average.parameters())
        self._momenta = [torch.zeros_like(weight) for weight in self._weights]
        self._scales = [torch.zeros_like(weight) for weight in self._weights]
        self.steps = 0

    def step(self, batch: Batch, labels: Tensor) -> None:
        vectors = self.network.patient_vectors(batch)
        # Centring removes what all patients share, which would otherwise dominate the gradient.
        centre = vectors.mean(dim=0)
        loss = functional.cross_entropy(self.network.head(self._dropout(vectors - centre)), labels)
        gradients = torch.autograd.grad(loss, self._weights)
        self.steps += 1
        with torch.no_grad():
            taken = 1 - self._averaging
            self.average.centre.lerp_(centre, taken if self.steps > 1 else 1)
            torch._foreach_lerp_(self._averages, self._weights, taken)
            self._descend(gradients)

    def _descend(self, gradients: tuple[Tensor, ...]) -> None:
        unbiased = (1 - _SCALE_MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        state = zip(self._rates.items(), self._weights, gradients, self._momenta, self._scales, strict=True)
        for (name, rate), weight, gradient, momentum, scale in state:
            squares = gradient.square()
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            scale.lerp_(
                squares.mean() if name == "embedding" and self._shared_step else squares, 1 - _SCALE_MEMORY
            )
            weight.addcdiv_(momentum, scale.sqrt().add_(1e-9), value=-rate * unbiased)
