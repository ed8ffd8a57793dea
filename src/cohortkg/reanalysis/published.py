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

from cohortkg.graph.grouping import group_ids
from cohortkg.graph.messages import BLANK, EdgeRole
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Positions, Training
from cohortkg.models.networks import Device, Share
from cohortkg.models.networks.optimiser import Adam
from cohortkg.models.networks.plan import CompactGraph, WeightedGraph, compile_plan
from cohortkg.models.networks.plan.layer import Convolution, SparseMatrix, selection
from cohortkg.models.networks.torch_tools import Dropout, one_thread, open_device
from cohortkg.models.networks.training import backpropagate
from cohortkg.models.transductive import refuse_other_graph
from cohortkg.tasks import Predictions, Task
from cohortkg.template import Direction

__all__ = ["Pass", "PublishedInput", "PublishedNetwork", "PublishedRGCN", "relation_means", "with_self_loops"]

_PRELU_SLOPE = 0.25


def with_self_loops(graph: CompactGraph) -> CompactGraph:
    """With an edge from each node to itself, of one more relation: R-GCN's root weight."""
    nodes = np.arange(graph.node_count, dtype=np.int32)
    looped = replace(
        graph,
        senders=np.r_[graph.senders, nodes],
        receivers=np.r_[graph.receivers, nodes],
        relations=np.r_[graph.relations, np.full_like(nodes, len(graph.relation_names))],
        roles=np.r_[graph.roles, np.full(len(nodes), EdgeRole.INNER, dtype=np.int8)],
        edge_features=np.r_[graph.edge_features, np.full_like(nodes, -1)],
        relation_names=(*graph.relation_names, "self"),
    )
    return CompactGraph.sort(looped)


def relation_means(graph: CompactGraph) -> NDArray[np.float64]:
    """Edge weights that average the messages of each relation."""
    group = group_ids(graph.receivers, graph.relations)
    return 1 / np.bincount(group)[group]


@dataclass(frozen=True, eq=False)
class PublishedInput:
    """The patients at some `positions` of a graph with self loops, and what its nodes start from.

    Attributes:
        graph: Weighted to average each relation.
        input_ids: Each input's row in `numbers` and `vectors`.
        numbers: Unscaled, and zero for a node that is no number; shape (rows, 1).
        vectors: Never trained; shape (rows, width).
    """

    graph: WeightedGraph
    layers: int
    input_ids: NDArray[np.int64]
    numbers: NDArray[np.float64]
    vectors: NDArray[np.float64]
    positions: Positions
    source_key: str

    def __getitem__(self, patients: Positions) -> "PublishedInput":
        return replace(self, positions=self.positions[patients])


@dataclass(frozen=True, eq=False)
class Pass:
    """The inputs and the computations that some patients need.

    Attributes:
        spreads: For each row of each step, one over the root of the number of nodes that it stands for.
    """

    numbers: Tensor
    vectors: Tensor
    steps: list[Convolution]
    patients: SparseMatrix
    spreads: list[Tensor]

    @classmethod
    def of(cls, given: PublishedInput, device: torch.device) -> "Pass":
        graph = replace(given.graph, patients=given.graph.patients[given.positions])
        plan = compile_plan(graph, given.layers, given.input_ids[graph.node_inputs])
        rows = [len(given.numbers), *(step.sums.shape[0] for step in plan.steps)]
        steps = [Convolution(step, before, device) for step, before in zip(plan.steps, rows, strict=False)]
        counts, spreads = np.bincount(plan.patients, minlength=rows[-1]).astype(float), list[np.ndarray]()
        for step, before in zip(plan.steps[::-1], rows[-2::-1], strict=True):
            # A term or a literal is one node, however many records use it.
            spreads.insert(
                0, np.where(step.inputs == given.input_ids[BLANK], counts.clip(1) ** -0.5, 1)[:, None]
            )
            counts = np.bincount(step.senders, counts @ (step.sums > 0), before)
        numbers, vectors, *scales = (
            torch.tensor(array, dtype=torch.get_default_dtype(), device=device)
            for array in (given.numbers, given.vectors, *spreads)
        )
        return cls(numbers, vectors, steps, selection(plan.patients, rows[-1], device), scales)


@dataclass(frozen=True, eq=False)
class PublishedPredictor:
    """The fixed vectors are drawn for one graph, so the network can score no other."""

    task: Task
    network: "PublishedNetwork"
    source_key: str

    def __call__(self, patients: PublishedInput) -> Predictions:
        refuse_other_graph(self.source_key, patients.source_key)
        with one_thread(), torch.no_grad():
            return self.task.link(self.network(Pass.of(patients, torch.device("cpu"))).double().numpy())


@dataclass(frozen=True, kw_only=True)
class PublishedRGCN(GraphModel):
    """Full-batch Adam for a fixed number of epochs; the one with the best validation accuracy predicts.

    It departs from the study where merging nodes requires it: a patient's own nodes start from zero, and
    merged nodes cannot each have a dropout mask. A time is hours since admission.

    Attributes:
        width, bases: The length of a node's vector, and the bases from which relation weights are mixed.
        dropout: The share of a node's vector that is dropped between layers.
        learning_rate, weight_decay: Adam's.
        epochs: The one with the best validation accuracy predicts.
        device: `auto` takes a CUDA GPU if there is one.
        vectors: The scale of the fixed vectors. `tiny` is the study's Xavier range over all the graph's
            nodes, about 0.003 on its table; `unit` is a standard normal. An ontology's vectors replace the
            random ones of shared terms, at the same scale.
        masks: By default a merged node's dropout has the variance of the mean of its nodes' masks. A number
            cuts the training patients into that many groups, in each of which merged nodes share one mask.
    """

    name = "rgcn_published"

    direction: Direction = "published"
    vectors: Literal["tiny", "unit"] = "tiny"
    width: Annotated[int, Field(ge=1, le=1024)] = 32
    bases: Annotated[int, Field(ge=1, le=1024)] = 8
    dropout: Share = 0.2
    masks: PositiveInt | None = None
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 5e-4
    epochs: PositiveInt = 2000
    device: Device = "auto"

    def prepare(self, source: GraphSource, seed: int) -> PublishedInput:
        graph, rng = with_self_loops(source.messages()), np.random.default_rng(seed)
        # As in RDF, 37 years and 37 days are one node, so no vector says whose value a number is.
        same = ["term", "is_time", "number"]
        input_ids = graph.inputs.groupby(same, sort=False).ngroup().to_numpy()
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
        vectors[input_ids[BLANK]] = 0
        numbers = distinct[["number"]].to_numpy(float)
        positions = np.arange(len(graph.patients))
        weighted = WeightedGraph.of(graph, relation_means(graph))
        return PublishedInput(weighted, source.layers, input_ids, numbers, vectors, positions, source.key)

    def fit(self, prepared: PublishedInput, training: Training[PublishedInput]) -> Fitted[PublishedInput]:
        with one_thread(), _without_denormals():
            network, epoch = self._train(prepared, training)
        return Fitted(
            PublishedPredictor(training.task, network, prepared.source_key), self.epochs, {"epoch": epoch}
        )

    def _train(
        self, prepared: PublishedInput, training: Training[PublishedInput]
    ) -> tuple["PublishedNetwork", int]:
        task, device = training.task, open_device(self.device)
        # Each fold starts from weights of its own, as in the study: the start can decide what is learned.
        start = np.random.SeedSequence([training.seed, *training.validation.positions.tolist()])
        generator = torch.Generator().manual_seed(int(start.generate_state(1)[0]))
        network = PublishedNetwork(prepared, task.outputs, self.bases, generator).to(device)
        mask = Dropout(self.dropout, generator)

        def dropout(states: Tensor, spreads: Tensor) -> Tensor:
            return mask(states) if self.masks else torch.lerp(states, mask(states), spreads)

        optimiser = Adam(network.parameters(), self.learning_rate, weight_decay=self.weight_decay)
        count = len(training.train_labels)
        groups = np.array_split(np.arange(count), min(self.masks or 1, count))
        train = [Pass.of(training.train[group], device) for group in groups]
        validation, accuracy = Pass.of(training.validation, device), task.metrics.get("accuracy")

        best, highest, best_epoch = network, -np.inf, 0
        for epoch in range(1, self.epochs + 1):
            optimiser.zero_grad()
            backpropagate(
                torch.cat([network(group, dropout) for group in train]), training.train_labels, task
            )
            optimiser.step()
            with torch.no_grad():
                predictions = task.link(network(validation).cpu().numpy())
            # The study only classifies. A score of ranks alone would leave other outcomes uncalibrated.
            score = (
                accuracy.compute(training.validation_labels, predictions)
                if accuracy
                else -training.validation_loss(predictions)
            )
            if score > highest:
                best, highest, best_epoch = copy.deepcopy(network), score, epoch
        return best.cpu(), best_epoch


class PublishedNetwork(nn.Module):
    """A node starts from `PReLU(Linear(number)) + vector`, and the last layer gives the raw scores.

    Each layer computes, and is initialised as, PyTorch Geometric's `RGCNConv` with bases: the mean of each
    relation's messages, a root weight and a bias. Between layers come PReLU and dropout.
    """

    def __init__(
        self, prepared: PublishedInput, outputs: int, bases: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        width, relations = prepared.vectors.shape[1], len(prepared.graph.relation_names) - 1
        self.scale, self.shift = (_uniform((width,), 1, generator) for _ in range(2))
        self.slopes = nn.ParameterList(torch.full((width,), _PRELU_SLOPE) for _ in range(prepared.layers))
        sizes = pairwise([width] * prepared.layers + [outputs])
        self.layers = nn.ModuleList(_Layer(relations, bases, size, generator) for size in sizes)

    def forward(
        self, given: Pass, dropout: Callable[[Tensor, Tensor], Tensor] = lambda states, _: states
    ) -> Tensor:
        """Shape (patients, outputs)."""
        states = torch.addcmul(self.shift, given.numbers, self.scale)
        for depth, (step, slopes, layer) in enumerate(
            zip(given.steps, self.slopes, self.layers, strict=True)
        ):
            states = functional.prelu(states, slopes)
            states = layer(
                dropout(states, given.spreads[depth - 1]) if depth else states + given.vectors, step
            )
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
    # Torch has no way to ask for it.
    was_on = bool(torch.tensor(1e-30, dtype=torch.float32) * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)
