"""Networks from PyTorch Geometric, a user's own among them, on the inputs and the training of `rgcn`."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from cohortkg.errors import InputError
from cohortkg.graph.messages import BLANK
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.networks import Device, Share
from cohortkg.models.networks.encoding import Encoding
from cohortkg.models.networks.optimiser import Adam
from cohortkg.models.networks.plan import CompactGraph, compact
from cohortkg.models.networks.plan.layer import SparseMatrix
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import (
    import_compiler,
    one_thread,
    open_device,
    seeded,
)
from cohortkg.models.networks.training import Learner, fit_networks
from cohortkg.tasks import Labels

# The import adds warning filters.
with warnings.catch_warnings():
    import_compiler()
    from torch_geometric.nn import GATv2Conv, HGTConv, SAGEConv

__all__ = ["GAT", "HGT", "SAGE", "Collator", "GeometricModel"]

_HEADS = 4
# A small cohort has few steps in an epoch.
_LEAST_PATIENCE = 30
_MOST_HGT_RELATIONS = 128


class MiniBatch(NamedTuple):
    """Some patients' records as one graph. `basis` has a row per node."""

    basis: SparseMatrix
    edge_index: Tensor
    edge_type: Tensor
    patients: Tensor


@dataclass(frozen=True, eq=False)
class Collator:
    """Turns any patients' graph into a `MiniBatch`. An edge of an unknown relation is left out."""

    encoding: Encoding
    relations: pd.Index
    layers: int

    def __call__(self, graph: CompactGraph, device: torch.device) -> MiniBatch:
        ids, inputs = self.encoding.input_ids(graph)
        relations = self.relations.get_indexer(graph.relation_names)[graph.relations]
        # With their numbers rounded to levels, many more nodes are equal.
        rounded = replace(
            graph,
            relations=relations,
            node_inputs=inputs,
            signatures=np.zeros_like(graph.signatures),
            hours=np.zeros_like(graph.hours),
        )
        merged = compact(rounded.with_edges(np.flatnonzero(relations >= 0)), self.layers)
        indices = np.stack([merged.senders, merged.receivers]), merged.relations, merged.patients
        return MiniBatch(
            SparseMatrix(self.encoding.unscaled_basis(ids)[merged.node_inputs], device),
            *(torch.tensor(array, dtype=torch.long, device=device) for array in indices),
        )


@dataclass(frozen=True, kw_only=True)
class GeometricModel(GraphModel):
    """Trains the module that a subclass gives, between the input encoder and a linear head.

    Attributes:
        width: The length of a node's vector.
        levels: How finely a number's rank is told apart. By default 64, or fewer if there are many channels.
        learning_rate, weight_decay: AdamW's.
        averaging: How much of the running average of the weights each step keeps.
        batch: The most patients in one gradient step.
        epochs: The most passes over the training patients.
        patience: Epochs without a better validation loss; up to ten times as many while little is learned.
        device: `auto` takes a CUDA GPU if there is one.
    """

    width: Annotated[int, Field(ge=_HEADS, le=1024, multiple_of=_HEADS)] = 32
    levels: Annotated[int, Field(ge=2, le=4096)] | None = None
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.01
    averaging: Share = 0.9
    batch: PositiveInt = 256
    epochs: PositiveInt = 100
    patience: PositiveInt = 3
    device: Device = "auto"

    @abstractmethod
    def module(self, layers: int, relations: int) -> nn.Module:
        """A new module whose `forward(x, edge_index, edge_type)` gives each node's vector, shaped like `x`.

        It must pass messages over at most `layers` edges, from `edge_index[0]` to `edge_index[1]`. Nodes that
        such a module cannot tell apart have been merged, so they share a dropout mask.
        """

    def prepare(self, source: GraphSource, seed: int) -> GraphRecords:
        return GraphRecords.create(source, seed)

    def fit(self, prepared: GraphRecords, training: Training[GraphRecords]) -> Fitted[GraphRecords]:
        with one_thread():
            learners = [self.learner(fold) for fold in training.folds]
            epoch = learners[0].steps_per_epoch
            return fit_networks(
                learners,
                training,
                steps=self.epochs * epoch,
                patience=max(self.patience * epoch, _LEAST_PATIENCE),
                interval=max(epoch // 2, 3),
                averaging=self.averaging,
                batch=4 * self.batch,
                transductive=self.transductive,
            )

    def network(self, collate: Collator, initial_scores: np.ndarray, seed: int) -> nn.Module:
        """The untrained module, between its input encoder and its head."""
        inputs = collate.encoding.unscaled_basis(np.array([BLANK])).shape[1]
        with seeded(seed):
            return _Network(
                self.module(collate.layers, len(collate.relations)), inputs, self.width, initial_scores
            )

    def learner(self, training: Training[GraphRecords]) -> Learner:
        train, labels, device = training.train, training.train_labels, open_device(self.device)
        rng = np.random.default_rng(training.seed)
        encoding = Encoding.fit(train, levels=self.levels, encoder="shared", binds=False)
        collate = Collator(encoding, pd.Index(train.whole.relation_names), train.layers)
        dealt = np.array_split(rng.permutation(len(train)), -(-len(train) // self.batch))
        batches = [(collate(train[rows].graph, device), labels[rows]) for rows in dealt]
        network = self.network(collate, training.task.initial_scores(labels), training.seed).to(device)

        def scores() -> Iterator[tuple[Tensor, Labels]]:
            while True:
                for position in rng.permutation(len(batches)):
                    batch, own = batches[position]
                    # A module's dropout draws from the global generator.
                    with seeded(int(rng.integers(2**31))):
                        raw = network(batch)
                    yield raw, own

        optimiser = Adam(
            network.parameters(), self.learning_rate, weight_decay=self.weight_decay, decoupled=True
        )
        return Learner(network, collate, scores(), len(batches), [optimiser])


@dataclass(frozen=True, kw_only=True)
class SAGE(GeometricModel):
    """GraphSAGE (Hamilton et al., 2017) with mean and max aggregation. It ignores predicates."""

    name = "sage"

    def module(self, layers: int, relations: int) -> nn.Module:
        return _Residual(lambda: _SAGELayer(self.width), layers, self.width)


@dataclass(frozen=True, kw_only=True)
class GAT(GeometricModel):
    """GATv2 (Brody et al., 2022) with four heads, whose attention sees each edge's predicate."""

    name = "gat"

    def module(self, layers: int, relations: int) -> nn.Module:
        return _Residual(lambda: _GATLayer(self.width, relations), layers, self.width)


@dataclass(frozen=True, kw_only=True)
class HGT(GeometricModel):
    """The heterogeneous graph transformer (Hu et al., 2020): four heads, and an edge type per predicate."""

    name = "hgt"

    learning_rate: PositiveFloat = 0.003

    def module(self, layers: int, relations: int) -> nn.Module:
        if relations > _MOST_HGT_RELATIONS:
            raise InputError(
                f"This graph has {relations:,} relations, and hgt takes at most {_MOST_HGT_RELATIONS}, as "
                "its cost grows with their square. Use rgcn, or a schema without a predicate per feature."
            )
        return _Residual(lambda: _HGTLayer(self.width, relations), layers, self.width)


class _Network(nn.Module):
    def __init__(self, module: nn.Module, inputs: int, width: int, initial_scores: np.ndarray) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.3 * torch.randn(inputs, width))
        self.module, self.head = module, nn.Linear(width, len(initial_scores))
        nn.init.zeros_(self.head.weight)
        self.head.bias.data.copy_(torch.tensor(initial_scores))

    def forward(self, batch: MiniBatch) -> Tensor:
        states = self.module(batch.basis @ self.embedding, batch.edge_index, batch.edge_type)
        return self.head(states.index_select(0, batch.patients))


class _Residual(nn.Module):
    """`x = LayerNorm(x + GELU(layer(x)))` for each layer."""

    def __init__(self, layer: Callable[[], nn.Module], layers: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer() for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(x + functional.gelu(layer(x, edge_index, edge_type)))
        return x


class _SAGELayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = SAGEConv(width, width, aggr=["mean", "max"])

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.conv(x, edge_index)


class _GATLayer(nn.Module):
    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.relations = nn.Embedding(relations, _HEADS * 2)
        self.conv = GATv2Conv(width, width // _HEADS, _HEADS, edge_dim=_HEADS * 2, add_self_loops=False)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.conv(x, edge_index, self.relations(edge_type))


class _HGTLayer(nn.Module):
    """An RDF node may have many classes or none, so a sender's type is the relation by which it sends.

    That also spares `HGTConv` from transforming every node for every relation.
    """

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.edge_types = [(f"sender{number}", "to", "node") for number in range(relations)]
        node_types = ["node", *(sender for sender, _, _ in self.edge_types)]
        self.conv = HGTConv(width, width, (node_types, self.edge_types), _HEADS)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        nodes, edges = {"node": x}, {}
        for number, name in enumerate(self.edge_types):
            senders, receivers = edge_index[:, edge_type == number]
            distinct, senders = senders.unique(return_inverse=True)
            nodes[name[0]], edges[name] = x.index_select(0, distinct), torch.stack([senders, receivers])
        return self.conv(nodes, edges)["node"]
