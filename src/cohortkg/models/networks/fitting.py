"""Set up and train the networks of `rgcn` on one fold."""

from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from cohortkg.errors import InputError
from cohortkg.models.interface import Fitted, Training
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.encoding import Encoding
from cohortkg.models.networks.layers import Network, Noise
from cohortkg.models.networks.optimiser import BETAS, Adam, EmbeddingAdam
from cohortkg.models.networks.pooling import repeated_series
from cohortkg.models.networks.pretraining import pretrain
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import Dropout, one_thread, open_device
from cohortkg.models.networks.training import Learner, fit_networks
from cohortkg.tasks.classification import Classification

if TYPE_CHECKING:
    from cohortkg.models.rgcn import RGCN

__all__ = ["fit_compiler", "fit_rgcn", "new_learner"]

_STEPS_PER_CHECK = 3
# The inputs and the relation weights learn at this share of the head's rate.
_GRAPH_RATE = 0.1
# With more inputs than patients, the noise of the many would drown the few that carry signal.
_FOCUS, _FOCUS_IF_WIDE = 0.25, 0.5
# Small steps guard against noise, which large cohorts have less of. Twice the rate cost some score.
_SMALL_COHORT, _LARGEST_RATE_SCALE = 4000, 1.5


def fit_rgcn(model: "RGCN", prepared: GraphRecords, training: Training[GraphRecords]) -> Fitted[GraphRecords]:
    if model.patience is not None:
        scale = float(np.clip(len(training.train) / _SMALL_COHORT, 1, _LARGEST_RATE_SCALE))
        rate, averaging, patience = (
            model.learning_rate * scale,
            model.averaging**scale,
            model.patience / scale,
        )
        model = replace(model, learning_rate=rate, averaging=averaging, patience=round(patience))
        # More patients take longer to validate, so they are validated less often.
        return _fit(model, training, max(_STEPS_PER_CHECK, len(training.validation) // model.batch))
    first = replace(training, further_folds=())
    everyone = replace(
        first,
        train=replace(prepared, positions=np.r_[first.train.positions, first.validation.positions]),
        train_labels=np.r_[first.train_labels, first.validation_labels],
    )
    return replace(_fit(model, everyone, model.steps), held_out=_fit(model, first, model.steps).held_out)


def _fit(model: "RGCN", training: Training[GraphRecords], interval: int) -> Fitted[GraphRecords]:
    with one_thread():
        return fit_networks(
            [new_learner(model, fold) for fold in training.folds],
            training,
            steps=model.steps,
            patience=model.patience or model.steps,
            interval=interval,
            averaging=model.averaging,
            batch=model.batch,
            transductive=model.transductive,
        )


def fit_compiler(model: "RGCN", train: GraphRecords) -> Compiler:
    """The vocabulary and scalers of some training patients."""
    if not model.uses_structure:
        train = replace(train, whole=train.whole.unlinked)
    graph, binds = train.graph, model.encoder == "shared" and model.uses_structure
    encoding = Encoding.fit(train, levels=model.levels, encoder=model.encoder, binds=binds)
    repeated = repeated_series(graph)
    views = model.views if len(repeated) else ()
    relations = pd.Index([*graph.relation_names, *views])
    return Compiler(encoding, relations, views, repeated, train.layers, model.uses_structure)


def new_learner(model: "RGCN", training: Training[GraphRecords]) -> Learner:
    train, labels, device = training.train, training.train_labels, open_device(model.device)
    compiler, generator = fit_compiler(model, train), torch.Generator().manual_seed(training.seed)
    network = Network(compiler, model.width, training.task.initial_scores(labels), generator).to(device)
    shuffled = np.random.default_rng(training.seed).permutation(len(train))
    dealt = [np.sort(rows) for rows in np.array_split(shuffled, -(-len(train) // model.batch))]
    parts = [train[rows] for rows in dealt] if len(dealt) > 1 else [train]
    if model.pretraining:
        pretrain(network, compiler, parts, model.pretraining, training.seed)
    batches = [(compiler(part.graph, device), labels[rows]) for part, rows in zip(parts, dealt, strict=True)]

    network.relations.requires_grad_(model.uses_structure)
    network.slopes.requires_grad_(model.uses_structure)
    slow, rate = [network.embedding, *network.relations], model.learning_rate * _GRAPH_RATE
    fast = [weight for weight in network.parameters() if not any(weight is other for other in slow)]
    groups = compiler.encoding.groups
    usual = _FOCUS_IF_WIDE if groups.max(initial=-1) >= len(train) else _FOCUS
    optimisers = (
        Adam(fast, model.learning_rate, BETAS),
        Adam(network.relations, rate, BETAS),
        EmbeddingAdam(
            network.embedding, groups, rate=rate, focus=usual if model.focus is None else model.focus
        ),
    )
    class_weights = _class_weights(training) if model.balanced else None
    noise = Noise(Dropout(model.fact_dropout, generator), Dropout(model.dropout, generator))
    scores = ((network(graph, noise), own) for graph, own in cycle(batches))
    return Learner(network, compiler, scores, len(batches), optimisers, class_weights)


def _class_weights(training: Training[GraphRecords]) -> np.ndarray:
    if not isinstance(training.task, Classification):
        raise InputError(
            f"model.balanced weighs classes, and task={training.task.name} has none. Leave it out."
        )
    sizes = np.bincount(training.train_labels)
    return sizes.sum() / np.count_nonzero(sizes) / sizes.clip(1)
