"""Variants of `rgcn` that were tried on PhysioNet 2012 and are not in the product."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from cohortkg.models.classifiers import fit_logistic, probabilities_of
from scipy import sparse
from scipy.special import softmax

from cohortkg.models import Fitted
from cohortkg.models.rgcn import RGCN

MASKED_COPIES = 8


@dataclass(frozen=True, kw_only=True)
class PlainAdam(RGCN):
    """Each input weight has its own scale, as in Adam."""

    focus: float = 0.0

    def start(self, prepared, training):
        fold = super().start(prepared, training)
        fold.trainer._pooled = lambda squares: squares
        return fold


@dataclass(frozen=True, kw_only=True)
class Ensemble(RGCN):
    members: int = 3

    def fit(self, prepared, training):
        fit = super().fit
        fits = [fit(prepared, replace(training, seed=training.seed + i)) for i in range(self.members)]
        return Fitted(lambda patients: np.mean([one.predict(patients) for one in fits], axis=0))


@dataclass(frozen=True, kw_only=True)
class WithAdditivePath(RGCN):
    """Averages its log odds with those of a ridge regression on all that reaches the patient."""

    def fit(self, prepared, training):
        deep = super().fit(prepared, training)
        sums = _sums(prepared, self.start(prepared, training).encoding)
        ridge = fit_logistic(sums[training.train], sums[training.validation], training)

        def predict(patients):
            both = deep.predict(patients) * probabilities_of(ridge, sums[patients], training)
            return softmax(np.log(both) / 2, axis=1)

        return Fitted(predict)


@dataclass(frozen=True, kw_only=True)
class FeatureDropout(RGCN):
    """Trains on copies of the graph in which each patient lacks some features."""

    share: float = 0.2

    def start(self, prepared, training):
        fold = super().start(prepared, training)
        labels = torch.tensor(training.train_labels)
        fold.lessons = [(batch, labels) for batch in _masked(fold, prepared, training, self.share)]
        return fold


def _sums(prepared, encoding):
    """Per patient, the sum of each basis function over all that arrives."""
    arrivals = prepared.arrivals
    shape = (arrivals.shape[0], encoding.basis.shape[0])
    by_class = sparse.csr_array((arrivals.data, encoding.classes[arrivals.indices], arrivals.indptr), shape)
    return (by_class @ encoding.basis).astype(np.float32).toarray()


def _masked(fold, prepared, training, share):
    """Batches of the training patients, each with another mask."""
    pooled, rng = prepared.pooled, np.random.default_rng(training.seed)
    graph = pooled.graph
    owner = np.full(graph.node_count, -1)
    owner[graph.anchors[graph.anchors >= 0]] = np.nonzero(graph.anchors >= 0)[0]
    edges = np.flatnonzero((owner[graph.receivers] >= 0) & (graph.edge_features >= 0))
    for _ in range(MASKED_COPIES):
        mask = rng.random((len(graph.patients), graph.edge_features.max() + 1)) < share
        weights = pooled.weights.copy()
        weights[edges] *= ~mask[owner[graph.receivers[edges]], graph.edge_features[edges]] / (1 - share)
        yield fold.compile(replace(pooled, weights=weights), training.train)
