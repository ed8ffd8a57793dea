"""Variants of `rgcn` that were tried on PhysioNet 2012 and are not in the product."""

from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd
import torch
from torch import nn

from cohortkg.graph.messages import EdgeRole
from cohortkg.models.networks.encoding import CURVES
from cohortkg.models.networks.layers import Compiler, Network
from cohortkg.models.networks.optimiser import BETAS, EmbeddingAdam
from cohortkg.models.networks.pooling import series_names
from cohortkg.models.networks.torch_tools import Dropout
from cohortkg.models.networks.training import Learner
from cohortkg.models.rgcn import RGCN

CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class PlainAdam(RGCN):
    """`torch.optim.Adam` for the input vectors too."""

    def learner(self, training):
        learner = super().learner(training)
        adam = torch.optim.Adam([learner.network.embedding], self.learning_rate / 10, BETAS)
        return replace(learner, optimisers=(learner.optimisers[0], adam))


@dataclass(frozen=True, kw_only=True)
class WithAttention(RGCN):
    """Beside the fixed views, each series is pooled by learned attention to its values and their recency.

    For one batch, and for schemas in which an observation holds its value and is linked to the patient.
    """

    def learner(self, training):
        compiler, generator = self.compiler(training.train), torch.Generator().manual_seed(training.seed)
        scores = training.task.initial_scores(training.train_labels)
        network, collate = _Attentive(compiler, self.width, scores, generator), _SeriesCollator(compiler)
        rate, own = self.learning_rate / 10, ("embedding", "relations", "queries", "pooled")
        head = [weight for name, weight in network.named_parameters() if not name.startswith(own)]
        groups = [
            {"params": head},
            {"params": network.relations, "lr": rate},
            {"params": network.queries, "lr": 0.05},
        ]
        series = np.arange(len(compiler.repeated)).repeat(CURVES)
        optimisers = (
            torch.optim.Adam(groups, self.learning_rate, BETAS),
            EmbeddingAdam(network.embedding, compiler.encoding.groups, rate=rate, focus=self.focus),
            EmbeddingAdam(network.pooled, series, rate=rate / 2, focus=self.focus),
        )
        batch, dropout = collate(training.train.graph, CPU), Dropout(self.dropout, generator)
        steps = ((network(batch, dropout), labels) for labels in repeat(training.train_labels))
        return Learner(network, collate, steps, 1, optimisers)


@dataclass(frozen=True)
class _SeriesCollator:
    """Adds, for each series, the patient, the curves and the recency of every observation."""

    compiler: Compiler

    def __call__(self, graph, device):
        quantiles, series = self.compiler.encoding.quantiles, pd.Index(self.compiler.repeated)
        cells = np.where(graph.inputs["is_time"], -1, quantiles.cells(graph.inputs))[graph.node_inputs]
        holds = (cells[graph.senders] >= 0) & (graph.roles == EdgeRole.INNER)
        cells[graph.receivers[holds]] = cells[graph.senders[holds]]
        which, patient = (
            series.get_indexer(series_names(graph)),
            pd.Index(graph.patients).get_indexer(graph.receivers),
        )
        is_usable = (cells[graph.senders] >= 0) & ~np.isnan(graph.hours[graph.senders])
        parts = []
        for number in range(len(series)):
            edges = np.flatnonzero(is_usable & (which == number))
            nodes = graph.senders[edges]
            recency = graph.hours[nodes, None] / 24 - 1
            seen = np.c_[quantiles.curves.reshape(-1, CURVES)[cells[nodes]], recency, recency**2]
            parts.append((torch.tensor(patient[edges]), torch.tensor(seen.T.copy(), dtype=torch.float32)))
        return self.compiler(graph, device), parts


class _Attentive(Network):
    def __init__(self, compiler, width, initial_scores, generator):
        super().__init__(compiler, width, initial_scores, generator)
        self.queries = nn.Parameter(torch.zeros(len(compiler.repeated), CURVES + 2))
        self.pooled = nn.Parameter(torch.zeros(len(compiler.repeated) * CURVES, width))

    def patient_vectors(self, batch):
        vectors, means = super().patient_vectors(batch[0]), []
        for query, (patients, seen) in zip(self.queries, batch[1], strict=True):
            weights = (query @ seen).clamp(max=20).exp()
            sums = torch.zeros(CURVES, len(vectors)).index_add(1, patients, weights * seen[:CURVES])
            means.append(sums / (torch.zeros(len(vectors)).index_add(0, patients, weights) + 1e-9))
        return vectors + torch.cat(means).T @ self.pooled
