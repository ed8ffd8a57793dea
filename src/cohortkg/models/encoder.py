"""What a graph's shared terms and numbers start from, learned from the training patients alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.models.ranks import RAMPS, Ranks, curves, stretched

__all__ = ["Encoder", "Encoding", "encode_inputs"]

Encoder = Literal["per_feature", "shared"]
Floats = NDArray[np.float64]
Block = tuple[NDArray[np.int64], sparse.csr_array]


@dataclass(frozen=True, eq=False)
class Encoding:
    """A node's input is its class's row of `basis`, times a trained matrix.

    Attributes:
        classes: The class of each of the graph's inputs. Class 0 is zero: a patient's own nodes, and
            whatever the training patients taught nothing about.
        basis: Shape (classes, basis functions).
        groups: Numbers the basis functions by what they encode: a term, or a feature's values or times.
        scores: The normal score of each class of numbers, on the scale of `basis`; zero for the others.
    """

    classes: NDArray[np.int64]
    basis: sparse.csr_array
    groups: NDArray[np.int64]
    scores: Floats


def encode_inputs(
    inputs: pd.DataFrame,
    arrivals: sparse.csr_array,
    *,
    levels: int,
    encoder: Encoder = "per_feature",
    vectors: NDArray[np.float32] | None = None,
) -> Encoding:
    """Encode inputs so that a fact weighs the same however often a schema repeats it.

    Args:
        inputs: As `MessageGraph.inputs`.
        arrivals: How much of each input reaches each training patient.
        levels: A number's rank is rounded to one of this many, which is what lets the plan merge nodes.
        encoder: Whether each feature has its own curves, and so is known by them, or all share one set.
        vectors: One per term, in the order of `inputs`.
    """
    is_number = inputs["feature"].to_numpy() >= 0
    terms, numbers = np.flatnonzero(inputs["term"] != ""), np.flatnonzero(is_number)
    term_classes, term_basis = _terms(arrivals[:, terms], vectors)
    number_classes, number_basis = _numbers(inputs.iloc[numbers], arrivals[:, numbers], levels, encoder)
    classes = np.zeros(len(inputs), dtype=np.int64)
    classes[terms] = term_classes + 1
    classes[numbers] = np.where(number_classes < 0, 0, number_classes + 1 + term_basis.shape[0])
    own = term_basis.shape[1] - (0 if vectors is None else vectors.shape[1])
    groups = np.r_[
        np.arange(term_basis.shape[1]).clip(max=own),
        own + 1 + np.arange(number_basis.shape[1]) // (RAMPS + 1),
    ]
    basis = sparse.block_diag([sparse.csr_array((1, 0)), term_basis, number_basis], "csr")
    # The ramps add up to a straight line.
    is_ramp = np.arange(number_basis.shape[1]) % (RAMPS + 1) < RAMPS
    return Encoding(classes, basis, groups, np.r_[np.zeros(1 + term_basis.shape[0]), number_basis @ is_ramp])


def _terms(arrivals: sparse.csr_array, vectors: NDArray[np.float32] | None) -> Block:
    most = np.zeros(arrivals.shape[1])
    np.maximum.at(most, arrivals.indices, arrivals.data)
    is_seen = most > 0
    most[~is_seen] = 1
    # A label and a code that always arrive together share one term's weight.
    pattern = pd.factorize((np.random.default_rng(0).random(arrivals.shape[0]) @ arrivals / most).round(6))[0]
    scale = 1 / (most * np.sqrt(np.where(is_seen, np.bincount(pattern)[pattern], 1)))
    basis = sparse.diags_array(scale, format="csr")[:, is_seen]
    if vectors is not None:
        return np.arange(len(scale)), sparse.hstack(
            [basis, sparse.csr_array(vectors * scale[:, None])], "csr"
        )
    return np.where(is_seen, np.cumsum(is_seen) - 1, -1), basis[is_seen]


def _numbers(inputs: pd.DataFrame, arrivals: sparse.csr_array, levels: int, encoder: Encoder) -> Block:
    channels, numbers = (2 * inputs["feature"] + inputs["is_time"]).to_numpy(), inputs["number"].to_numpy()
    mass = arrivals.sum(axis=0)
    is_seen = mass > 0
    ranks = Ranks(channels[is_seen], numbers[is_seen], mass[is_seen])(channels, numbers)
    is_known = ~np.isnan(ranks)
    ranks, mass = ranks[is_known], mass[is_known]
    level = np.minimum(stretched(ranks) * levels, levels - 1).astype(np.int64)
    # Times get half the levels, as a timed value has a class for each pair.
    level -= (channels[is_known] % 2) * (level % 2)
    classes = np.full(len(inputs), -1)
    classes[is_known], kinds = pd.factorize(channels[is_known] * levels + level, sort=True)

    # A level stands at the mean rank of its training values; one without any, at the middle of its span.
    grid = np.linspace(0, 1, 1001)
    middle = np.interp((kinds % levels + 0.5) / levels, stretched(grid), grid)
    class_mass, total = (np.bincount(classes[is_known], part, len(kinds)) for part in (mass, mass * ranks))
    values = curves(np.divide(total, class_mass, out=middle, where=class_mass > 0)).astype(float)
    channel, used = pd.factorize(kinds // levels, sort=True)
    of_channel = sparse.csr_array((class_mass, (channel, np.arange(len(kinds)))), (len(used), len(kinds)))
    channel_mass = of_channel.sum(axis=1)
    values -= (of_channel @ values / channel_mass[:, None])[channel]
    values *= (_patients_with(arrivals, channels)[used] / channel_mass)[channel, None]

    block = channel if encoder == "per_feature" else used[channel] % 2
    columns = block[:, None] * (RAMPS + 1) + np.arange(RAMPS + 1)
    starts = np.arange(len(kinds) + 1) * (RAMPS + 1)
    shape = (len(kinds), (block.max(initial=-1) + 1) * (RAMPS + 1))
    return classes, sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)


def _patients_with(arrivals: sparse.csr_array, channels: NDArray[np.integer]) -> NDArray[np.int64]:
    count = channels.max(initial=-1) + 1
    membership = sparse.csr_array(
        (np.ones(len(channels)), (np.arange(len(channels)), channels)), (len(channels), count)
    )
    return np.bincount((arrivals @ membership).indices, minlength=count)
