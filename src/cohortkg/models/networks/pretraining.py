"""Before it sees a label, `rgcn` may learn to fill in values that are masked from it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from cohortkg.models.networks.compiler import CompiledGraph, Compiler
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.optimiser import Adam
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.networks.pooling import series_names
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.ranks import RAMPS

__all__ = ["pretrain"]

_MASKED_SHARE = 0.3
# Each mask is a plan of its own, so a few are drawn once and gone through in turn.
_MASKS = 8
_HEAD_RATE, _INPUT_RATE = 0.02, 0.006
_SPREAD, _OUTPUT_SHRINKAGE = 0.5, 0.2


def pretrain(
    network: Network, compiler: Compiler, parts: Sequence[GraphRecords], steps: int, seed: int
) -> None:
    """Fit the input vectors and the head's hidden layer, so that values which move together lie together.

    Args:
        parts: The training patients, in batches.
    """
    batches = list(_masked_batches(compiler, parts, network.bias.device, np.random.default_rng(seed)))
    if not batches:
        return
    channels = len(compiler.encoding.quantiles.channels)
    decoder = network.hidden.new_zeros(2 * len(network.hidden), channels, requires_grad=True)
    head = [decoder, network.hidden, network.hidden_bias]
    optimisers = Adam(head, _HEAD_RATE), Adam([network.embedding], _INPUT_RATE)
    for graph, places, targets in islice(cycle(batches), steps):
        vectors = network.patient_vectors(graph)
        centred = vectors - vectors.mean(dim=0)
        guesses = torch.cat([centred, network.hidden_layer(centred)], dim=1) @ decoder
        functional.mse_loss(guesses.flatten()[places], targets.to(guesses)).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    with torch.no_grad():
        network.embedding.mul_(_SPREAD / centred.std().clamp(min=1e-6))
        network.from_patient.mul_(_OUTPUT_SHRINKAGE)


def _masked_batches(
    compiler: Compiler, parts: Sequence[GraphRecords], device: torch.device, rng: np.random.Generator
) -> Iterator[tuple[CompiledGraph, Tensor, Tensor]]:
    """Graphs in which each patient lacks some series, with the places and normal scores of their values."""
    quantiles = compiler.encoding.quantiles
    for part in parts[:_MASKS]:
        plain, graph = part.graph, compiler.extended(part.graph)
        cells = quantiles.cells(plain.inputs)
        values = np.flatnonzero((cells >= 0) & ~plain.inputs["is_time"])
        channel, level = np.divmod(cells[values], quantiles.bounds.shape[1])
        # The ramps add up to a straight line.
        score = quantiles.curves[channel, level, :RAMPS].sum(axis=1) * quantiles.scales[channel]
        shape = (len(plain.inputs), len(quantiles.channels))
        scores, presence = (
            sparse.csr_array((entries, (values, channel)), shape) for entries in (score, score != 0)
        )
        known = (part.arrivals() @ scores).tocoo()
        plain_series, series = (_series(own, part) for own in (plain, graph))
        for _ in range(-(-_MASKS // len(parts))):
            distinct = plain_series.unique()
            masked = distinct[(rng.random(len(distinct)) < _MASKED_SHARE) & (distinct != 0)]
            unmasked = replace(plain, weights=plain.weights * ~plain_series.isin(masked))
            left = unmasked.arrivals(plain.patients, compiler.layers) @ presence
            asked = left[known.row, known.col] == 0 if known.nnz else np.zeros(0, dtype=bool)
            if asked.any():
                factors = np.where(series == 0, 1, ~series.isin(masked) / (1 - _MASKED_SHARE))
                places = np.ravel_multi_index((known.row[asked], known.col[asked]), known.shape)
                compiled = compiler.compile(replace(graph, weights=graph.weights * factors), device)
                yield compiled, torch.tensor(places), torch.tensor(known.data[asked])


def _series(graph: CompactGraph, part: GraphRecords) -> pd.Index:
    """A name for each exit edge's series and patient together; zero for other edges."""
    names = series_names(graph)
    return pd.Index(np.where(names == 0, 0, names + part.owners[graph.receivers].astype(np.uint64)))
