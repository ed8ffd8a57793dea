"""A relational graph network that is fair to every schema."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse

from cohortkg.models.encoder import Encoder, Encoding, encode_inputs
from cohortkg.models.interface import (
    Fitted,
    GraphModel,
    GraphSource,
    Positions,
    Training,
)
from cohortkg.models.network import Batch, Network
from cohortkg.models.plan import compile_plan
from cohortkg.models.pooling import VIEWS, Pooled, View, pool_repeats, series_weights
from cohortkg.models.pretraining import masked_batches, pretrain
from cohortkg.models.torch_tools import Device, Dropout, open_device
from cohortkg.models.trainer import Trainer
from cohortkg.ontology.interface import directions
from cohortkg.tasks import Predictions, Task

__all__ = ["RGCN", "Prepared"]

Share = Annotated[float, Field(ge=0, lt=1)]
_VECTOR_DIMENSIONS = 64
_STEPS_PER_CHECK = 3
# A signal that lies deep in the graph shows late. So while the validation loss is above this share of that
# of guessing by class size, patience is multiplied.
_PLATEAU, _PLATEAU_PATIENCE = 0.98, 5


@dataclass(frozen=True, eq=False)
class Prepared:
    pooled: Pooled
    layers: int
    arrivals: sparse.csr_array
    vectors: NDArray[np.float32] | None
    patients: Positions

    def __getitem__(self, patients: Positions) -> "Prepared":
        return replace(self, patients=self.patients[patients])


@dataclass(frozen=True, kw_only=True)
class RGCN(GraphModel):
    """See `Network` for the layers, `encode_inputs` for the inputs and `Trainer` for the steps.

    Attributes:
        levels: How finely a number's rank is told apart.
        views: What the patient hears of a repeated feature besides its mean; see `pool_repeats`.
        pretraining: Steps of filling in hidden values of the training patients, before any label is seen.
        focus: How much faster the features that are in use learn; see `Trainer`.
        batch: The most patients in one gradient step, which bounds memory.
        steps, patience: Training stops at `steps`, or when `patience` steps have not helped validation.
        averaging: How much of the running average of the weights each step keeps.
    """

    name = "rgcn"

    width: Annotated[int, Field(ge=1, le=1024)] = 32
    encoder: Encoder = "per_feature"
    levels: Annotated[int, Field(ge=2, le=4096)] = 64
    views: tuple[View, ...] = VIEWS
    pretraining: NonNegativeInt = 0
    learning_rate: PositiveFloat = 0.01
    focus: Share = 0.5
    dropout: Share = 0.3
    averaging: Share = 0.9
    batch: PositiveInt = 8192
    steps: PositiveInt = 1000
    patience: PositiveInt = 30
    device: Device = "auto"

    def prepare(self, source: GraphSource, seed: int) -> Prepared:
        graph = source.messages()
        weights = series_weights(graph)
        vectors = source.vectors([term for term in graph.inputs["term"] if term], seed)
        return Prepared(
            pool_repeats(graph, weights, self.views),
            source.layers,
            graph.arrivals(source.layers, weights),
            None if vectors is None else directions(vectors, _VECTOR_DIMENSIONS),
            np.arange(len(graph.patients)),
        )

    def fit(self, prepared: Prepared, training: Training) -> Fitted:
        fold = self.start(prepared, training)
        validation = fold.batches(training.validation.patients)
        # More patients take longer to validate, so they are validated less often.
        interval = max(_STEPS_PER_CHECK, len(validation))
        plateau = _PLATEAU * training.baseline_loss
        best, least, best_step = fold.trainer.average, np.inf, 0
        for step, (batch, labels) in enumerate(islice(cycle(fold.lessons), self.steps), start=1):
            fold.trainer.step(batch, labels, training.task)
            if step % interval:
                continue
            loss = training.validation_loss(_predict(fold.trainer.average, validation, training.task))
            if loss < least:
                best, least, best_step = copy.deepcopy(fold.trainer.average), loss, step
            patience = max(self.patience, 2 * interval) * (_PLATEAU_PATIENCE if least > plateau else 1)
            if step - best_step >= patience:
                break

        return Fitted(
            lambda patients: _predict(best, fold.batches(patients.patients), training.task),
            epochs=-(-fold.trainer.steps // len(fold.lessons)),
            chosen={"step": best_step},
        )

    def start(self, prepared: Prepared, training: Training) -> "_Fold":
        """A fold's untrained network with its compiled batches."""
        return _Fold(self, prepared, training)


class _Fold:
    def __init__(self, settings: RGCN, prepared: Prepared, training: Training) -> None:
        self._prepared, self._size, self._device = prepared, settings.batch, open_device(settings.device)
        self.encoding: Encoding = encode_inputs(
            prepared.pooled.graph.inputs,
            prepared.arrivals[training.train.patients],
            levels=settings.levels,
            encoder=settings.encoder,
            vectors=prepared.vectors,
        )
        generator = torch.Generator().manual_seed(training.seed)
        network = Network(
            self.encoding.basis,
            relations=len(prepared.pooled.graph.relation_names),
            views=prepared.pooled.views,
            layers=prepared.layers,
            width=settings.width,
            initial_scores=training.task.initial_scores(training.train_labels),
            generator=generator,
            device=self._device,
        )
        rng = np.random.default_rng(training.seed)
        dealt = [np.sort(rows) for rows in self._cut(rng.permutation(len(training.train.patients)))]
        if settings.pretraining:
            scores, parts = self._scores(), [training.train.patients[rows] for rows in dealt]
            exercises = list(masked_batches(prepared.pooled, scores, parts, self.compile, rng))
            pretrain(network, exercises, scores.shape[1], settings.pretraining)
        dropout = Dropout(settings.dropout, generator)
        self.trainer = Trainer(
            network,
            self.encoding.groups,
            focus=settings.focus,
            learning_rate=settings.learning_rate,
            dropout=dropout,
            averaging=settings.averaging,
        )
        self.lessons = [
            (
                self.batches(training.train.patients[rows])[0],
                training.train_labels[rows],
            )
            for rows in dealt
        ]

    def batches(self, patients: Positions) -> list[Batch]:
        return [self.compile(self._prepared.pooled, part) for part in self._cut(patients)]

    def compile(self, pooled: Pooled, patients: Positions) -> Batch:
        classes = self.encoding.classes
        plan = compile_plan(
            pooled.graph, patients, self._prepared.layers, input_classes=classes, weights=pooled.weights
        )
        return Batch.of(plan, self.encoding.basis.shape[0], self._device)

    def _scores(self) -> sparse.csr_array:
        """Each patient's mean normal score of each feature; shape (patients, features)."""
        graph, arrivals = self._prepared.pooled.graph, self._prepared.arrivals
        values = np.flatnonzero((graph.inputs["feature"] >= 0) & ~graph.inputs["is_time"])
        entries = (
            self.encoding.scores[self.encoding.classes[values]],
            (values, graph.inputs["feature"].iloc[values]),
        )
        return arrivals @ sparse.csr_array(entries, (arrivals.shape[1], graph.edge_features.max() + 1))

    def _cut(self, patients: Positions) -> list[Positions]:
        return np.array_split(patients, -(-len(patients) // self._size))


@torch.no_grad()
def _predict(network: Network, batches: Sequence[Batch], task: Task) -> Predictions:
    return task.link(torch.cat([network(batch) for batch in batches]).cpu().numpy())
