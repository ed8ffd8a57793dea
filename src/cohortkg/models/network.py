"""The layers of `rgcn`, run on a plan."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from cohortkg.models.plan import Plan
from cohortkg.models.plan.layer import Convolution, SparseMatrix, selection

__all__ = ["Batch", "Network"]


@dataclass(frozen=True, eq=False)
class Batch:
    """A plan on a device. `inputs` holds, per layer, the rows that have an input and its class."""

    layers: list[Convolution]
    inputs: list[SparseMatrix | None]
    patients: SparseMatrix | None

    @classmethod
    def of(cls, plan: Plan, classes: int, device: torch.device) -> "Batch":
        layers, inputs, rows = [], [], classes
        for step in plan.steps:
            layers.append(Convolution(step, rows, device))
            rows, given = len(step.inputs), np.flatnonzero(step.inputs)
            matrix = sparse.csr_array((np.ones(len(given)), (given, step.inputs[given])), (rows, classes))
            inputs.append(SparseMatrix(matrix, device) if len(given) else None)
        is_in_order = np.array_equal(plan.patients, np.arange(rows))
        return cls(layers, inputs, None if is_in_order else selection(plan.patients, rows, device))


class Network(nn.Module):
    """`h = x + PReLU(sum over edges of W[relation] h)` per layer, then a small head on the patient.

    `x` is a node's input. There is no root weight and no bias, so each fact arrives once, however much
    slack the depth leaves. All `W` start as the identity and all slopes at one: before training, the
    network is the same sum of facts under every schema, and it learns only the departures that pay.
    """

    def __init__(
        self,
        basis: sparse.csr_array,
        *,
        relations: int,
        views: int,
        layers: int,
        width: int,
        initial_scores: np.ndarray,
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        """`initial_scores` are the task's best constant scores, and `views` is as in `Pooled`."""
        super().__init__()

        def noise(*shape: int, scale: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape, generator=generator) * scale)

        self.basis = SparseMatrix(basis, device)
        self.embedding = noise(basis.shape[1], width, scale=0.01)
        # Each view starts as a rotation, so that the head can read it apart from the mean.
        turns = torch.linalg.qr(torch.randn(views, width, width, generator=generator))[0]
        start = torch.cat([torch.eye(width).repeat(relations - views, 1, 1), turns])
        self.relations = nn.ParameterList(start.clone() for _ in range(layers))
        self.slopes = nn.ParameterList(torch.ones(width) for _ in range(layers - 1))
        self.hidden = noise(width, width, scale=width**-0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(width))
        self.from_hidden = nn.Parameter(torch.zeros(width, len(initial_scores)))
        self.from_patient = noise(width, len(initial_scores), scale=0.05)
        self.bias = nn.Parameter(torch.tensor(initial_scores, dtype=torch.get_default_dtype()))
        # The training patients' mean vector.
        self.centre = nn.Buffer(torch.zeros(width))
        self.to(device)

    def inputs(self) -> Tensor:
        """The input of each class; shape (classes, width)."""
        return self.basis @ self.embedding

    def patient_vectors(self, batch: Batch) -> Tensor:
        """Shape (patients, width)."""
        states = inputs = self.inputs()
        for number, (convolve, given) in enumerate(zip(batch.layers, batch.inputs, strict=True)):
            states = convolve(states, self.relations[number])
            if number < len(self.slopes):
                # PReLU, spelled out: the gradient of torch's own takes four times as long.
                slope = self.slopes[number]
                states = torch.addcmul(states * slope, states.relu(), 1 - slope)
            if given is not None:
                states = states + given @ inputs
        return states if batch.patients is None else batch.patients @ states

    def hidden_layer(self, centred: Tensor) -> Tensor:
        return functional.silu(torch.addmm(self.hidden_bias, centred, self.hidden))

    def head(self, centred: Tensor) -> Tensor:
        """Log odds, shape (patients, classes), from patient vectors less their mean."""
        direct = torch.addmm(self.bias, centred, self.from_patient)
        return direct.addmm(self.hidden_layer(centred), self.from_hidden)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.patient_vectors(batch) - self.centre)
