"""A relational graph network that reads the triples alone, and its control without structure."""

from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cohortkg.errors import InputError
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.encoding import Encoder, Encoding
from cohortkg.models.networks.layers import Network, Noise
from cohortkg.models.networks.optimiser import BETAS, Adam, EmbeddingAdam
from cohortkg.models.networks.pooling import VIEWS, View, repeated_series
from cohortkg.models.networks.pretraining import pretrain
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import Device, Dropout, Share, one_thread, open_device
from cohortkg.models.networks.training import Learner, fit_networks
from cohortkg.tasks.classification import Classification
from cohortkg.template import Direction

__all__ = ["RGCN", "Bag"]

_STEPS_PER_CHECK = 3
# The inputs and the relation weights learn at this share of the head's rate.
_GRAPH_RATE = 0.1


@dataclass(frozen=True, kw_only=True)
class RGCN(GraphModel):
    """See `Network` for the layers, `Encoding` for the inputs and `fit_networks` for the training.

    Attributes:
        width: The length of a node's vector.
        encoder: `shared` leaves it to message passing to bind a value to its name. `per_feature` gives each
            measurement weights of its own, which bypasses the graph.
        levels: How finely a number's rank is told apart.
        views: How repeats are aggregated besides by their mean: recent, first or count.
        pretraining: Steps of filling in masked values of the training patients, before any label is seen.
        learning_rate: That of the head. The rest learns at a tenth of it.
        focus: How much faster the inputs that are in use learn.
        dropout: The share of a patient's vector that is dropped in training.
        fact_dropout: The share of a patient's observations that each step drops, ancestors and all.
        balanced: Whether classes weigh alike, so that probabilities assume equally common classes.
        averaging: How much of the running average of the weights each step keeps.
        batch: The most patients in one gradient step, which bounds memory.
        steps: The most gradient steps.
        patience: Steps without a better validation loss; up to ten times as many while little is learned.
            With None it takes all `steps`, and then does so again with the validation patients too.
        device: `auto` takes a CUDA GPU if there is one.
    """

    name = "rgcn"
    # Whether the layers are trained and messages pass between observations.
    uses_structure: ClassVar[bool] = True

    width: Annotated[int, Field(ge=1, le=1024)] = 32
    encoder: Encoder = "shared"
    levels: Annotated[int, Field(ge=2, le=4096)] = 64
    views: tuple[View, ...] = VIEWS
    pretraining: NonNegativeInt = 0
    learning_rate: PositiveFloat = 0.01
    focus: Share = 0.25
    dropout: Share = 0.3
    fact_dropout: Share = 0
    balanced: bool = False
    averaging: Share = 0.9
    batch: PositiveInt = 8192
    steps: PositiveInt = 1000
    patience: PositiveInt | None = 15
    device: Device = "auto"

    @property
    def cautions(self) -> tuple[str, ...]:
        if self.encoder == "shared" or not self.uses_structure:
            return ()
        return (
            "it has an encoder per feature, which bypasses the graph, so its score says little of the schema",
        )

    def prepare(self, source: GraphSource, seed: int) -> GraphRecords:
        return GraphRecords.create(source, seed)

    def fit(self, prepared: GraphRecords, training: Training[GraphRecords]) -> Fitted[GraphRecords]:
        if self.patience is not None:
            # More patients take longer to validate, so they are validated less often.
            return self._fit(training, max(_STEPS_PER_CHECK, len(training.validation) // self.batch))
        first = replace(training, further_folds=())
        everyone = replace(
            first,
            train=replace(prepared, positions=np.r_[first.train.positions, first.validation.positions]),
            train_labels=np.r_[first.train_labels, first.validation_labels],
        )
        return replace(self._fit(everyone, self.steps), held_out=self._fit(first, self.steps).held_out)

    def _fit(self, training: Training[GraphRecords], interval: int) -> Fitted[GraphRecords]:
        with one_thread():
            return fit_networks(
                [self.learner(fold) for fold in training.folds],
                training,
                steps=self.steps,
                patience=self.patience or self.steps,
                interval=interval,
                averaging=self.averaging,
                batch=self.batch,
                transductive=self.transductive,
            )

    def compiler(self, train: GraphRecords) -> Compiler:
        """The vocabulary and scalers of some training patients."""
        if not self.uses_structure:
            train = replace(train, whole=train.whole.unlinked)
        graph, binds = train.graph, self.encoder == "shared" and self.uses_structure
        encoding = Encoding.fit(train, levels=self.levels, encoder=self.encoder, binds=binds)
        repeated = repeated_series(graph)
        views = self.views if len(repeated) else ()
        relations = pd.Index([*graph.relation_names, *views])
        return Compiler(encoding, relations, views, repeated, train.layers, self.uses_structure)

    def learner(self, training: Training[GraphRecords]) -> Learner:
        train, labels, device = training.train, training.train_labels, open_device(self.device)
        compiler, generator = self.compiler(train), torch.Generator().manual_seed(training.seed)
        network = Network(compiler, self.width, training.task.initial_scores(labels), generator).to(device)
        shuffled = np.random.default_rng(training.seed).permutation(len(train))
        dealt = [np.sort(rows) for rows in np.array_split(shuffled, -(-len(train) // self.batch))]
        parts = [train[rows] for rows in dealt] if len(dealt) > 1 else [train]
        if self.pretraining:
            pretrain(network, compiler, parts, self.pretraining, training.seed)
        batches = [
            (compiler(part.graph, device), labels[rows]) for part, rows in zip(parts, dealt, strict=True)
        ]

        network.relations.requires_grad_(self.uses_structure)
        network.slopes.requires_grad_(self.uses_structure)
        slow, rate = [network.embedding, *network.relations], self.learning_rate * _GRAPH_RATE
        fast = [weight for weight in network.parameters() if not any(weight is other for other in slow)]
        optimisers = (
            Adam(fast, self.learning_rate, BETAS),
            Adam(network.relations, rate, BETAS),
            EmbeddingAdam(network.embedding, compiler.encoding.groups, rate=rate, focus=self.focus),
        )
        class_weights = _class_weights(training) if self.balanced else None
        noise = Noise(Dropout(self.fact_dropout, generator), Dropout(self.dropout, generator))
        scores = ((network(graph, noise), own) for graph, own in cycle(batches))
        return Learner(network, compiler, scores, len(batches), optimisers, class_weights)


def _class_weights(training: Training[GraphRecords]) -> np.ndarray:
    if not isinstance(training.task, Classification):
        raise InputError(
            f"model.balanced weighs classes, and task={training.task.name} has none. Leave it out."
        )
    sizes = np.bincount(training.train_labels)
    return sizes.sum() / np.count_nonzero(sizes) / sizes.clip(1)


@dataclass(frozen=True, kw_only=True)
class Bag(RGCN):
    """A control: the sum of a patient's facts, under the head and the training of `rgcn`.

    Each measurement has an encoder of its own, the layers stay at the identity, and no message passes between
    observations. Every schema that holds all the facts gives that same sum, so it is taken under one.
    """

    name = "bag"
    is_control = True
    uses_structure = False
    fixed_schema = "sphn"

    encoder: Encoder = field(default="per_feature", init=False)
    layers: int | None = field(default=None, init=False)
    direction: Direction = field(default="toward", init=False)
