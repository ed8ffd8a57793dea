"""The optimisers of the networks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.adam import adam

__all__ = ["BETAS", "Adam", "EmbeddingAdam"]

BETAS = (0.9, 0.99)
_LEAST_USE = 0.1
# A step is as long as Adam's would be for this many vectors, however many there are.
_REFERENCE_ROWS = 200


class Adam:
    """Holds the state for torch's functional Adam; with `decoupled` weight decay it is AdamW.

    The class `torch.optim.Adam` imports torch's compiler, which takes two seconds and sets an environment
    variable.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0,
        decoupled: bool = False,
    ) -> None:
        self._rate, self._betas, self._weight_decay, self._decoupled = rate, betas, weight_decay, decoupled
        self._states = [
            (
                weight,
                torch.zeros_like(weight),
                torch.zeros_like(weight),
                weight.new_zeros((), dtype=torch.float32),
            )
            for weight in weights
        ]

    def zero_grad(self) -> None:
        for weight, *_ in self._states:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        if not (states := [state for state in self._states if state[0].grad is not None]):
            return
        weights, means, squares, steps = map(list, zip(*states, strict=True))
        adam(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            steps,
            fused=True,
            decoupled_weight_decay=self._decoupled,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self._rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


class EmbeddingAdam:
    """Adam with one second moment for a whole embedding, and faster steps for the rows that are in use.

    `torch.optim.Adam` moves every weight equally fast, so noise and rare codes are learned as soon as the
    strong features are, which cost about 0.02 of AUC on PhysioNet A. With one scale, strong features come
    first and early stopping acts as a ridge penalty. On top of that, each group of rows steps in proportion
    to `(how far it has moved)^(2 * focus)`, which acts as a sparse prior.
    """

    def __init__(self, embedding: nn.Parameter, groups: NDArray[Any], *, rate: float, focus: float) -> None:
        self._embedding, self._groups, self._focus = embedding, groups, focus
        self._length = rate * (_REFERENCE_ROWS * embedding.shape[1]) ** 0.5
        self._start, self._momentum = embedding.detach().clone(), torch.zeros_like(embedding)
        self._second_moment, self._steps = 0.0, 0

    def zero_grad(self) -> None:
        self._embedding.grad = None

    @torch.no_grad()
    def step(self) -> None:
        if (gradient := self._embedding.grad) is None or not len(gradient):
            return
        self._steps += 1
        emphasis = self._emphasis() if self._focus else gradient.new_ones(len(gradient))
        self._momentum.lerp_(gradient, 1 - BETAS[0])
        squares = float((gradient.norm(dim=1) * emphasis).square().sum())
        self._second_moment += (1 - BETAS[1]) * (squares - self._second_moment)
        scale = (self._second_moment / (1 - BETAS[1] ** self._steps)) ** 0.5 * (1 - BETAS[0] ** self._steps)
        self._embedding.addcmul_(self._momentum, emphasis[:, None], value=-self._length / (scale + 1e-12))

    def _emphasis(self) -> Tensor:
        moved = (self._embedding - self._start).norm(dim=1).square()
        # In NumPy, as a scatter on a GPU would not repeat exactly.
        use = np.bincount(self._groups, moved.cpu().numpy())
        emphasis = (use / (use.mean() or 1) + _LEAST_USE) ** self._focus
        return torch.tensor((emphasis / emphasis.mean())[self._groups]).to(moved)
