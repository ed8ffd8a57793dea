"""Gradient steps for `rgcn`, and the running average of its weights that makes the predictions."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cohortkg.models.network import Batch, Network
from cohortkg.models.torch_tools import Dropout
from cohortkg.tasks import Labels, Task

__all__ = ["Trainer"]

_MOMENTUM, _SCALE_MEMORY = 0.9, 0.99
# The graph layers learn at this share of the head's rate.
_GRAPH_RATE = 0.1
_LEAST_USE = 0.1


class Trainer:
    """Adam, except for the input vectors.

    Adam moves each weight equally fast, so noise and rare codes are learned as soon as the strong
    features are. Here all input vectors share one scale, so strong features come first and stopping
    early acts as a ridge penalty. On top of that, each group of them steps in proportion to
    `(how far it has moved)^(2 * focus)`, which acts as a sparse prior.
    """

    def __init__(
        self,
        network: Network,
        groups: NDArray[np.int64],
        *,
        learning_rate: float,
        focus: float,
        dropout: Dropout,
        averaging: float,
    ) -> None:
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self._dropout, self._averaging, self._focus, self._groups = dropout, averaging, focus, groups
        self._start = network.embedding.detach().clone()
        self._weights, self._averages = list(network.parameters()), list(self.average.parameters())
        slow = {id(weight) for weight in (network.embedding, *network.relations)}
        self._rates = [learning_rate * (_GRAPH_RATE if id(weight) in slow else 1) for weight in self._weights]
        self._momenta = [torch.zeros_like(weight) for weight in self._weights]
        self._scales = [torch.zeros_like(weight) for weight in self._weights]
        self.steps = 0

    def step(self, batch: Batch, labels: Labels, task: Task) -> None:
        vectors = self.network.patient_vectors(batch)
        # Centring removes what all patients share, which would otherwise dominate the gradient.
        centre = vectors.mean(dim=0)
        scores = self.network.head(self._dropout(vectors - centre))
        by_score = torch.from_numpy(task.objective(labels, scores.detach().cpu().numpy())[1] / len(labels))
        gradients = torch.autograd.grad(scores, self._weights, by_score.to(scores))
        self.steps += 1
        with torch.no_grad():
            taken = 1 - self._averaging
            self.average.centre.lerp_(centre, taken if self.steps > 1 else 1)
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, taken)
            self._descend(gradients)

    def _descend(self, gradients: Sequence[Tensor]) -> None:
        unbiased = (1 - _SCALE_MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        state = zip(self._rates, self._weights, gradients, self._momenta, self._scales, strict=True)
        for rate, weight, gradient, momentum, scale in state:
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            squares, direction = gradient.square(), momentum
            if weight is self.network.embedding:
                squares, direction = self._pooled(squares), momentum * self._emphasis()
            scale.lerp_(squares, 1 - _SCALE_MEMORY)
            weight.addcdiv_(direction, scale.sqrt().add_(1e-9), value=-rate * unbiased)

    def _pooled(self, squares: Tensor) -> Tensor:
        """Apart, so that an experiment can put plain Adam back."""
        return squares.mean()

    def _emphasis(self) -> Tensor:
        moved = (self.network.embedding - self._start).square().sum(dim=1)
        # In NumPy, as a scatter on a GPU would not repeat exactly.
        use = np.bincount(self._groups, moved.cpu().numpy())[self._groups]
        emphasis = (use / (use.mean() or 1) + _LEAST_USE) ** self._focus
        return torch.tensor(emphasis / emphasis.mean()).to(moved)[:, None]
