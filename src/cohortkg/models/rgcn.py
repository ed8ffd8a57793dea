"""A relational graph network that reads the triples alone, and its control without structure."""

import importlib
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.networks import Device, Share
from cohortkg.models.networks.encoding import Encoder
from cohortkg.models.networks.pooling import VIEWS, View
from cohortkg.models.networks.records import GraphRecords
from cohortkg.template import Direction

__all__ = ["RGCN", "Bag"]


@dataclass(frozen=True, kw_only=True)
class RGCN(GraphModel):
    """See `Network` for the layers, `Encoding` for the inputs and `fit_networks` for the training.

    Attributes:
        width: The length of a node's vector.
        encoder: `shared` leaves it to message passing to bind a value to its name. `per_feature` gives each
            measurement weights of its own, which bypasses the graph.
        levels: How finely a number's rank is told apart. By default 64, or fewer if there are many channels.
        views: How repeats are aggregated besides by their mean: recent, first or count.
        pretraining: Steps of filling in masked values of the training patients, before any label is seen.
        learning_rate: That of the head. The rest learns at a tenth of it. From 4,000 training patients it
            rises with them, by up to half, and `patience` and the memory of `averaging` fall alike.
        focus: How much faster the inputs that are in use learn. By default 0.25, or 0.5 where the inputs
            outnumber the training patients.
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
    levels: Annotated[int, Field(ge=2, le=4096)] | None = None
    views: tuple[View, ...] = VIEWS
    pretraining: NonNegativeInt = 0
    learning_rate: PositiveFloat = 0.01
    focus: Share | None = None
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
        # Loaded here and not above: stored folds need no torch, and a fold's time should not include it.
        importlib.import_module("cohortkg.models.networks.fitting")
        return GraphRecords.create(source, seed)

    def fit(self, prepared: GraphRecords, training: Training[GraphRecords]) -> Fitted[GraphRecords]:
        from cohortkg.models.networks.fitting import fit_rgcn

        return fit_rgcn(self, prepared, training)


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
