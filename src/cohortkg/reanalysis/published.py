"""The R-GCN of Jhee et al. (ESWC 2025, arXiv 2502.21138), with its training protocol."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from cohortkg.graph.messages import BLANK
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Positions, Training
from cohortkg.models.plan import CompactGraph, compile_plan
from cohortkg.models.plan.layer import Convolution, SparseMatrix, selection
from cohortkg.models.torch_tools import Device, Dropout, open_device
from cohortkg.tasks import Predictions
from cohortkg.template import Direction

__all__ = ["Pass", "Prepared", "PublishedNetwork", "PublishedRGCN"]

_PRELU_SLOPE = 0.25


@dataclass(frozen=True, eq=False)
class Prepared:
    """A graph with self loops, and what its nodes start from.

    Attributes:
        weights: One per edge, to average each relation.
        classes: Each input's row in `numbers` and `vectors`.
        numbers: Unscaled, and zero for a node that is no number; shape (rows, 1).
        vectors: Never trained; shape (rows, width).
    """

    graph: CompactGraph
    layers: int
    weights: NDArray[np.float64]
    classes: NDArray[np.int64]
    numbers: NDArray[np.float64]
    vectors: NDArray[np.float64]
    patients: Positions

    def __getitem__(self, patients: Positions) -> "Prepared":
        return replace(self, patients=self.patients[patients])


@dataclass(frozen=True, eq=False)
class Pass:
    """The computations that some patients need."""

    steps: list[Convolution]
    patients: SparseMatrix

    @classmethod
    def of(cls, prepared: Prepared, patients: Positions, device: torch.device) -> "Pass":
        plan = compile_plan(
            prepared.graph,
            patients,
            prepared.layers,
            input_classes=prepared.classes,
            weights=prepared.weights,
        )
        rows = [len(prepared.numbers), *(step.sums.shape[0] for step in plan.steps)]
        steps = [Convolution(step, before, device) for step, before in zip(plan.steps, rows, strict=False)]
        return cls(steps, selection(plan.patients, rows[-1], device))


@dataclass(frozen=True, kw_only=True)
class PublishedRGCN(GraphModel):
    """Full-batch Adam for a fixed number of epochs; the one with the best validation accuracy predicts.

    It departs from the study where merging nodes requires it: a patient's own nodes start from zero, and
    merged nodes share a dropout mask. A time is hours since admission.

    Attributes:
        vectors: The scale of the fixed vectors. `tiny` is the study's Xavier range over all the graph's
            nodes, about 0.003 on its table; `unit` is a standard normal. An ontology's vectors replace the
            random ones of shared terms, at the same scale.
        masks: The training patients are cut into this many groups, each with dropout masks of its own.
            The study has one patient a group. Fewer groups are faster, and give a noisier gradient.
    """

    name = "rgcn_published"

    direction: Direction = "published"
    vectors: Literal["tiny", "unit"] = "tiny"
    width: Annotated[int, Field(ge=1, le=1024)] = 32
    bases: Annotated[int, Field(ge=1, le=1024)] = 8
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    masks: PositiveInt = 1
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 5e-4
    epochs: PositiveInt = 2000
    device: Device = "auto"

    def prepare(self, source: GraphSource, seed: int) -> Prepared:
        graph, rng = source.messages().with_self_loops(), np.random.default_rng(seed)
        # As in RDF, 37 years and 37 days are one node, so no vector says whose value a number is.
        same = ["term", "is_time", "number"]
        classes = graph.inputs.groupby(same, sort=False).ngroup().to_numpy()
        distinct = graph.inputs.drop_duplicates(same)
        shape = (len(distinct), self.width)
        if self.vectors == "unit":
            vectors, spread = rng.standard_normal(shape), 1.0
        else:
            triples = source.triples()
            nodes = np.count_nonzero(np.bincount(np.r_[triples.subjects, triples.objects]))
            # Xavier's uniform range with a gain of the root of two.
            bound = math.sqrt(12 / (nodes + self.width))
            vectors, spread = rng.uniform(-bound, bound, shape), bound / math.sqrt(3)
        is_term = (distinct["term"] != "").to_numpy()
        given = source.vectors(distinct["term"][is_term].tolist(), seed)
        if given is not None:
            is_known = given.any(axis=1)
            vectors[np.flatnonzero(is_term)[is_known]] = spread * _leading_components(
                given[is_known], self.width
            )
        vectors[classes[BLANK]] = 0
        numbers = distinct[["number"]].to_numpy(float)
        return Prepared(
            graph,
            source.layers,
            graph.mean_weights(),
            classes,
            numbers,
            vectors,
            np.arange(len(graph.patients)),
        )

    def fit(self, prepared: Prepared, training: Training) -> Fitted:
        device = open_device(self.device)
        # Each fold starts from weights of its own, as in the study: the start can decide what is learned.
        start = np.random.SeedSequence(
            [training.seed, *training.validation.patients.tolist()]
        ).generate_state(1)
        generator = torch.Generator().manual_seed(int(start[0]))
        network = PublishedNetwork(prepared, len(training.task.columns), self.bases, generator).to(device)
        dropout = Dropout(self.dropout, generator)
        optimiser = torch.optim.Adam(
            network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        groups = np.array_split(training.train.patients, min(self.masks, len(training.train_labels)))
        *train, validation = (
            Pass.of(prepared, group, device) for group in (*groups, training.validation.patients)
        )
        labels = torch.tensor(training.train_labels, device=device)
        answers = torch.tensor(training.validation_labels, device=device)

        best, most, best_epoch = network, -1, 0
        with _without_denormals():
            for epoch in range(1, self.epochs + 1):
                optimiser.zero_grad()
                scores = torch.cat([network(group, dropout) for group in train])
                # With the classes first, as torch's softmax is slow along a short last axis.
                functional.cross_entropy(scores.T[None], labels[None]).backward()
                optimiser.step()
                with torch.no_grad():
                    right = int((network(validation).argmax(dim=1) == answers).sum())
                if right > most:
                    best, most, best_epoch = copy.deepcopy(network), right, epoch

        @torch.no_grad()
        def predict(data: Prepared) -> Predictions:
            return best(Pass.of(prepared, data.patients, device)).double().softmax(dim=1).cpu().numpy()

        return Fitted(predict, self.epochs, {"epoch": best_epoch})


class PublishedNetwork(nn.Module):
    """A node starts from `PReLU(Linear(number)) + vector`, and the last layer gives the classes' scores.

    Each layer computes, and is initialised as, PyTorch Geometric's `RGCNConv` with bases: the mean of each
    relation's messages, a root weight and a bias. Between layers come PReLU and dropout.
    """

    numbers: Tensor
    vectors: Tensor

    def __init__(self, prepared: Prepared, classes: int, bases: int, generator: torch.Generator) -> None:
        super().__init__()
        width, relations = prepared.vectors.shape[1], len(prepared.graph.relation_names) - 1
        self.register_buffer("numbers", torch.tensor(prepared.numbers, dtype=torch.get_default_dtype()))
        self.register_buffer("vectors", torch.tensor(prepared.vectors, dtype=torch.get_default_dtype()))
        self.scale, self.shift = (_uniform((width,), 1, generator) for _ in range(2))
        self.slopes = nn.ParameterList(torch.full((width,), _PRELU_SLOPE) for _ in range(prepared.layers))
        sizes = pairwise([width] * prepared.layers + [classes])
        self.layers = nn.ModuleList(_Layer(relations, bases, size, generator) for size in sizes)

    def forward(self, given: Pass, dropout: Callable[[Tensor], Tensor] = lambda states: states) -> Tensor:
        """Shape (patients, classes)."""
        states = torch.addcmul(self.shift, self.numbers, self.scale)
        for depth, (step, slopes, layer) in enumerate(
            zip(given.steps, self.slopes, self.layers, strict=True)
        ):
            states = functional.prelu(states, slopes)
            states = layer(dropout(states) if depth else states + self.vectors, step)
        return given.patients @ states


class _Layer(nn.Module):
    def __init__(self, relations: int, bases: int, size: tuple[int, int], generator: torch.Generator) -> None:
        super().__init__()
        self.bases, self.mixture, self.root = (
            _uniform(shape, math.sqrt(6 / sum(shape[-2:])), generator)
            for shape in ((bases, *size), (relations, bases), size)
        )
        self.bias = nn.Parameter(torch.zeros(size[1]))

    def forward(self, states: Tensor, step: Convolution) -> Tensor:
        weights = torch.cat([torch.tensordot(self.mixture, self.bases, dims=1), self.root[None]])
        return step(states, weights) + self.bias


def _uniform(shape: tuple[int, ...], bound: float, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def _leading_components(vectors: NDArray[np.float32], width: int) -> NDArray[np.float64]:
    """Exactly `width` of them, with zeros for those that are lacking, and entries of mean square one."""
    left, lengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    kept = (left * lengths)[:, :width].astype(float)
    kept = np.pad(kept, ((0, 0), (0, width - kept.shape[1])))
    return kept / (np.sqrt(np.mean(kept**2)) or 1)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Decay takes unused weights ever nearer zero, where arithmetic is slow. The switch is per thread."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
