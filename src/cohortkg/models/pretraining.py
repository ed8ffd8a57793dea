"""Before it sees a label, `rgcn` may learn to fill in values that are hidden from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from cohortkg.models.interface import Positions
from cohortkg.models.network import Batch, Network
from cohortkg.models.plan.shuffling import records_of
from cohortkg.models.pooling import Pooled

__all__ = ["masked_batches", "pretrain"]

_HIDDEN_SHARE = 0.3
# Each mask is a plan of its own, so a few are drawn once and gone through in turn.
_MASKS = 8
_HEAD_RATE, _INPUT_RATE = 0.02, 0.006
_SPREAD, _OUTPUT_SHRINKAGE = 0.5, 0.2

Exercise = tuple[Batch, Tensor, Tensor]


def masked_batches(
    pooled: Pooled,
    scores: sparse.csr_array,
    parts: Sequence[Positions],
    compile_batch: Callable[[Pooled, Positions], Batch],
    rng: np.random.Generator,
) -> Iterator[Exercise]:
    """Batches in which each patient lacks some features, with the places and scores of the values hidden.

    Args:
        scores: Each patient's normal score of each feature that they have a value of.
        parts: The training patients, in batches.
    """
    for patients in islice(cycle(parts), _MASKS):
        graph, edges = records_of(pooled.graph, patients)
        owner = np.full(graph.node_count, -1)
        owner[graph.anchors[graph.anchors >= 0]] = np.nonzero(graph.anchors >= 0)[0]
        is_hidden = rng.random((len(patients), scores.shape[1]), dtype=np.float32) < _HIDDEN_SHARE
        entries = np.flatnonzero((owner[graph.receivers] >= 0) & (graph.edge_features >= 0))
        weights = pooled.weights[edges]
        weights[entries] *= ~is_hidden[owner[graph.receivers[entries]], graph.edge_features[entries]] / (
            1 - _HIDDEN_SHARE
        )
        known = scores[patients].tocoo()
        asked = is_hidden[known.row, known.col]
        places = np.ravel_multi_index((known.row[asked], known.col[asked]), is_hidden.shape)
        if len(places):
            batch = compile_batch(replace(pooled, graph=graph, weights=weights), np.arange(len(patients)))
            yield (
                batch,
                torch.tensor(places),
                torch.tensor(known.data[asked], dtype=torch.get_default_dtype()),
            )


def pretrain(network: Network, exercises: Sequence[Exercise], features: int, steps: int) -> None:
    """Fit the input vectors and the head's hidden layer, so that values which move together lie together."""
    if not exercises:
        return
    decoder = network.hidden.new_zeros(2 * len(network.hidden), features, requires_grad=True)
    head = {"params": [decoder, network.hidden, network.hidden_bias], "lr": _HEAD_RATE}
    optimiser = torch.optim.Adam([head, {"params": [network.embedding], "lr": _INPUT_RATE}])
    for batch, places, answers in islice(cycle(exercises), steps):
        vectors = network.patient_vectors(batch)
        centred = vectors - vectors.mean(dim=0)
        guesses = torch.cat([centred, network.hidden_layer(centred)], dim=1) @ decoder
        optimiser.zero_grad()
        functional.mse_loss(guesses.flatten()[places], answers.to(guesses)).backward()
        optimiser.step()
    with torch.no_grad():
        network.embedding.mul_(_SPREAD / centred.std().clamp(min=1e-6))
        network.from_patient.mul_(_OUTPUT_SHRINKAGE)
