"""A relational graph network that is fair to every schema."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from cohortkg.models.encoder import Encoder, Encoding, encode_inputs
from cohortkg.models.interface import (
    Fitted,
    GraphModel,
    GraphSource,
    Patients,
    Probabilities,
    Shuffle,
    Training,
)
from cohortkg.models.network import Batch, Network
from cohortkg.models.torch_tools import Device, Dropout, open_device
from cohortkg.models.trainer import Trainer
from cohortkg.ontology.interface import centred
from cohortkg.plan import CompactGraph, compile_plan
from cohortkg.plan.shuffling import records_of, scaffolds, with_features_of

__all__ = ["RGCN", "Prepared", "edge_weights"]

Share = Annotated[float, Field(ge=0, lt=1)]
_VECTOR_DIMENSIONS = 64
_STEPS_PER_CHECK = 3


@dataclass(frozen=True, eq=False)
class Prepared:
    graph: CompactGraph
    layers: int
    weights: NDArray[np.float64]
    arrivals: sparse.csr_array
    vectors: NDArray[np.float32] | None


@dataclass(frozen=True, kw_only=True)
class RGCN(GraphModel):
    """See `Network` for the layers, `encode_inputs` for the inputs and `Trainer` for the steps.

    Attributes:
        levels: How finely a number's rank is told apart.
        batch: The most patients in one gradient step, which bounds memory.
        steps, patience: Training stops at `steps`, or when `patience` steps have not helped validation.
        averaging: How much of the running average of the weights each step keeps.
    """

    name = "rgcn"

    width: Annotated[int, Field(ge=1, le=1024)] = 32
    encoder: Encoder = "per_feature"
    levels: Annotated[int, Field(ge=2, le=4096)] = 32
    learning_rate: PositiveFloat = 0.01
    dropout: Share = 0.3
    averaging: Share = 0.9
    batch: PositiveInt = 8192
    steps: PositiveInt = 1000
    patience: PositiveInt = 30
    device: Device = "auto"

    def prepare(self, source: GraphSource, seed: int) -> Prepared:
        graph = source.messages()
        weights = edge_weights(graph)
        vectors = source.vectors([term for term in graph.inputs["term"] if term], seed)
        vectors = None if vectors is None else _directions(vectors)
        return Prepared(graph, source.layers, weights, graph.arrivals(source.layers, weights), vectors)

    def fit(self, prepared: Prepared, training: Training) -> Fitted:
        fold = self.start(prepared, training)
        validation = fold.batches(training.validation)
        # More patients take longer to validate, so they are validated less often.
        interval = max(_STEPS_PER_CHECK, len(validation))
        best, least, best_step = fold.trainer.average, np.inf, 0
        for step, (batch, labels) in enumerate(islice(cycle(fold.lessons), self.steps), start=1):
            fold.trainer.step(batch, labels)
            if step % interval:
                continue
            loss = training.validation_loss(_predict(fold.trainer.average, validation))
            if loss < least:
                best, least, best_step = copy.deepcopy(fold.trainer.average), loss, step
            elif step - best_step >= max(self.patience, 2 * interval):
                break

        def predict_shuffled(patients: Patients, shuffles: Sequence[Shuffle]) -> Iterator[Probabilities]:
            records = records_of(prepared.graph, patients)
            groups, everyone = scaffolds(records), np.arange(len(patients))
            for shuffle in shuffles:
                mixed = with_features_of(records, shuffle.donors(groups), shuffle.features)
                yield _predict(best, [fold.compile(mixed, everyone, edge_weights(mixed))])

        return Fitted(
            lambda patients: _predict(best, fold.batches(patients)),
            epochs=-(-fold.trainer.steps // len(fold.lessons)),
            chosen={"step": best_step},
            predict_shuffled=predict_shuffled if self.direction == "toward" else None,
        )

    def start(self, prepared: Prepared, training: Training) -> "_Fold":
        """A fold's untrained network with its compiled batches."""
        return _Fold(self, prepared, training)


class _Fold:
    def __init__(self, settings: RGCN, prepared: Prepared, training: Training) -> None:
        self._prepared, self._size, self._device = prepared, settings.batch, open_device(settings.device)
        self.encoding: Encoding = encode_inputs(
            prepared.graph.inputs,
            prepared.arrivals[training.train],
            levels=settings.levels,
            encoder=settings.encoder,
            vectors=prepared.vectors,
        )
        generator = torch.Generator().manual_seed(training.seed)
        counts = np.bincount(training.train_labels, minlength=training.classes) + 0.5
        network = Network(
            self.encoding.basis,
            relations=len(prepared.graph.relation_names),
            layers=prepared.layers,
            width=settings.width,
            shares=counts / counts.sum(),
            generator=generator,
            device=self._device,
        )
        dropout = Dropout(settings.dropout, generator)
        self.trainer = Trainer(
            network, learning_rate=settings.learning_rate, dropout=dropout, averaging=settings.averaging
        )
        dealt = self._cut(np.random.default_rng(training.seed).permutation(len(training.train)))
        self.lessons = [
            (
                self.batches(training.train[rows])[0],
                torch.tensor(training.train_labels[rows], device=self._device),
            )
            for rows in map(np.sort, dealt)
        ]

    def batches(self, patients: Patients) -> list[Batch]:
        return [
            self.compile(self._prepared.graph, part, self._prepared.weights) for part in self._cut(patients)
        ]

    def compile(self, graph: CompactGraph, patients: Patients, weights: NDArray[np.float64]) -> Batch:
        plan = compile_plan(
            graph, patients, self._prepared.layers, input_classes=self.encoding.classes, weights=weights
        )
        return Batch.of(plan, self.encoding.basis.shape[0], self._device)

    def _cut(self, patients: Patients) -> list[Patients]:
        return np.array_split(patients, -(-len(patients) // self._size))


def edge_weights(graph: CompactGraph) -> NDArray[np.float64]:
    """Messages add up, except where their number says little.

    A patient averages the repeats of one feature, or sixty heart rates would drown one lactate.
    A shared node, if it hears at all, averages each relation.
    """
    is_anchor = np.zeros(graph.node_count, dtype=bool)
    is_anchor[graph.anchors[graph.anchors >= 0]] = True
    is_shared = graph.node_inputs[graph.receivers] > 0
    averaged = np.flatnonzero(is_shared | (is_anchor[graph.receivers] & (graph.edge_features >= 0)))
    features = np.where(is_shared[averaged], -1, graph.edge_features[averaged]) + 1
    key = graph.receivers[averaged].astype(np.int64) * len(graph.relation_names) + graph.relations[averaged]
    group = pd.factorize(key * (features.max(initial=0) + 1) + features)[0]
    weights = np.ones(len(graph.senders))
    weights[averaged] = 1 / np.bincount(group)[group]
    return weights


def _directions(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit vectors in the leading principal components. Raw label embeddings mostly point one way."""
    left, lengths, _ = np.linalg.svd(centred(vectors), full_matrices=False)
    reduced = (left * lengths)[:, :_VECTOR_DIMENSIONS] * vectors.any(axis=1, keepdims=True)
    return reduced / np.maximum(np.linalg.norm(reduced, axis=1, keepdims=True), 1e-9)


@torch.no_grad()
def _predict(network: Network, batches: Sequence[Batch]) -> Probabilities:
    return torch.cat([network(batch) for batch in batches]).softmax(dim=1).cpu().numpy()
