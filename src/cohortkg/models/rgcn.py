"""A relational graph network that reads the triples alone, and its control without structure."""

from dataclasses import dataclass, field
from itertools import cycle
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.networks.encoding import Encoder, Encoding
from cohortkg.models.networks.layers import Compiler, Network, edge_weights
from cohortkg.models.networks.optimiser import BETAS, EmbeddingAdam
from cohortkg.models.networks.pooling import VIEWS, View, repeated_series
from cohortkg.models.networks.pretraining import pretrain
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import Device, Dropout, Share, one_thread, open_device
from cohortkg.models.networks.training import Learner, fit_networks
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
        averaging: How much of the running average of the weights each step keeps.
        batch: The most patients in one gradient step, which bounds memory.
        steps: The most gradient steps.
        patience: Steps without a better validation loss; five times as many while nothing is learned.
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
    focus: Share = 0.5
    dropout: Share = 0.3
    averaging: Share = 0.9
    batch: PositiveInt = 8192
    steps: PositiveInt = 1000
    patience: PositiveInt = 30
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
        with one_thread():
            return fit_networks(
                [self.learner(fold) for fold in training.folds],
                training,
                steps=self.steps,
                patience=self.patience,
                # More patients take longer to validate, so they are validated less often.
                interval=max(_STEPS_PER_CHECK, len(training.validation) // self.batch),
                averaging=self.averaging,
                batch=self.batch,
                transductive=self.transductive,
            )

    def compiler(self, train: GraphRecords) -> Compiler:
        """The vocabulary and scalers of some training patients."""
        graph = train.graph
        weights = edge_weights(graph, links=self.uses_structure)
        encoding = Encoding.fit(
            graph,
            weights,
            train.layers,
            levels=self.levels,
            encoder=self.encoder,
            binds=self.encoder == "shared" and self.uses_structure,
            vectors=train.vectors,
        )
        repeated = repeated_series(graph, weights)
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
        groups: list[dict[str, Any]] = [{"params": fast}, {"params": slow[1:], "lr": rate}]
        optimisers = (
            torch.optim.Adam(groups, self.learning_rate, BETAS, fused=True),
            EmbeddingAdam(network.embedding, compiler.encoding.groups, rate=rate, focus=self.focus),
        )
        dropout = Dropout(self.dropout, generator)
        scores = ((network(graph, dropout), own) for graph, own in cycle(batches))
        return Learner(network, compiler, scores, len(batches), optimisers)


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
