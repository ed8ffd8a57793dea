"""What a graph's shared terms and numbers start from, learned from the training patients alone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import factorize
from cohortkg.graph.messages import BLANK
from cohortkg.graph.observations import Hashes
from cohortkg.models.networks.binding import observation_contents
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.ranks import RAMPS, curves, stretched
from cohortkg.ontology.interface import directions

__all__ = ["CURVES", "Bases", "Encoder", "Encoding", "Quantiles"]

Encoder = Literal["shared", "per_feature"]
Floats = NDArray[np.float64]
Integers = NDArray[np.integer]

CURVES = RAMPS + 1
_VECTOR_DIMENSIONS = 64
# Each level of each channel is a row of the plan. On PhysioNet A, 24 levels score as well as 64.
_CELLS, _FEWEST_LEVELS, _MOST_LEVELS = 8192, 16, 64


class Bases(NamedTuple):
    """Some inputs, each as a row of three constant matrices.

    Attributes:
        states: Times the network's embedding, this gives the vector that a node starts from.
        keys: Times the same embedding, the vector by which a term multiplies the numbers that it names.
        curves: The curves of a number, in the columns of its path.
    """

    states: sparse.csr_array
    keys: sparse.csr_array
    curves: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Quantiles:
    """A number's normal score within its channel, rounded to a level, which lets the plan merge nodes.

    Attributes:
        channels: Their names, sorted. One whose training values are all equal is left out.
        paths: Each channel's predicate path, numbered from zero.
        bounds: The least number of each level; shape (channels, levels).
        curves: `ranks.curves` at each level, less their training mean; shape (channels, levels, `CURVES`).
        scales: The factor by which a channel counts once per patient, however often a schema states it.
    """

    channels: Hashes
    paths: Integers
    bounds: Floats
    curves: NDArray[np.float32]
    scales: Floats

    @classmethod
    def fit(cls, inputs: pd.DataFrame, arrivals: sparse.csr_array, mass: Floats, levels: int | None) -> Self:
        """`arrivals` says how much of each input reaches each training patient, and `mass` is its sum."""
        names, numbers = inputs["channel"].to_numpy(), inputs["number"].to_numpy()
        rows = np.flatnonzero((names != 0) & (mass > 0))
        rows = rows[np.lexsort((numbers[rows], names[rows]))]
        counts = np.unique(names[rows], return_counts=True)[1]
        rows = rows[np.repeat(counts > 1, counts)]
        channels, starts, channel = np.unique(names[rows], return_index=True, return_inverse=True)
        levels = levels or int(np.clip(_CELLS // max(len(channels), 1), _FEWEST_LEVELS, _MOST_LEVELS))

        grid = np.linspace(0, 1, 10_001)
        lower, middle = (
            np.interp((np.arange(levels) + at) / levels, stretched(grid), grid) for at in (0, 0.5)
        )
        # Times get half the levels, as a timed value has a row in the plan for each pair.
        merged = lower[np.minimum(np.arange(levels) + np.arange(levels) % 2, levels - 1)]
        bounds, ranks = np.empty((len(channels), levels)), np.empty(len(rows))
        is_time = inputs["is_time"].to_numpy()[rows]
        for number, (start, end) in enumerate(pairwise([*starts, len(rows)])):
            own = mass[rows[start:end]]
            ranks[start:end] = (np.cumsum(own) - own / 2) / own.sum()
            cuts = merged if is_time[start] else lower
            bounds[number] = np.interp(cuts, ranks[start:end], numbers[rows[start:end]], -np.inf, np.inf)
        bounds[:, 0] = -np.inf

        # A level stands at the mean rank of its training values; one without any, at the middle of its span.
        cell = _cells(bounds, channel, numbers[rows])
        weight, total = (np.bincount(cell, mass[rows] * part, bounds.size) for part in (1, ranks))
        places = np.divide(total, weight, out=np.tile(middle, len(channels)), where=weight > 0)
        values, weight = curves(places).reshape(*bounds.shape, CURVES), weight.reshape(bounds.shape)
        values -= np.einsum("cl,clk->ck", weight / weight.sum(axis=1, keepdims=True), values)[:, None]
        patients = _patients_per_channel(arrivals, rows, channel)
        paths = pd.factorize(inputs["path"].to_numpy()[rows[starts]], sort=True)[0]
        return cls(channels, paths, bounds, values, patients / weight.sum(axis=1))

    def cells(self, inputs: pd.DataFrame) -> Integers:
        """Each input's `channel * levels + level`, or -1 if it is no number of a known channel."""
        channel = pd.Index(self.channels).get_indexer(inputs["channel"].to_numpy())
        cells, known = np.full(len(inputs), -1), np.flatnonzero(channel >= 0)
        cells[known] = _cells(self.bounds, channel[known], inputs["number"].to_numpy()[known])
        return cells

    def basis(self, cells: Integers, blocks: Integers, scales: Floats) -> sparse.csr_array:
        """The curves of some cells, each times its channel's scale and in its channel's block of columns."""
        channel, level = np.divmod(cells, self.bounds.shape[1])
        values = self.curves[channel, level] * scales[channel, None]
        columns = blocks[channel, None] * CURVES + np.arange(CURVES)
        shape = (len(cells), (blocks.max(initial=-1) + 1) * CURVES)
        return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(len(cells) + 1) * CURVES), shape)


@dataclass(frozen=True, eq=False)
class Encoding:
    """The vocabulary and scalers of a network. It knows terms and channels by name, so it fits any graph.

    Attributes:
        terms: The shared terms that have an input.
        term_states, term_keys: Their rows of `Bases.states` and `Bases.keys`, in columns of their own.
        blocks: Numbers the channels by the weights that they share: by path, or under `per_feature` singly.
        scales: The factor of each channel's curves in its block.
        groups: Numbers the rows of the embedding by what they encode.
    """

    terms: pd.Index
    term_states: sparse.csr_array
    term_keys: sparse.csr_array
    quantiles: Quantiles
    blocks: Integers
    scales: Floats
    groups: Integers

    @classmethod
    def fit(cls, train: GraphRecords, *, levels: int | None, encoder: Encoder, binds: bool) -> Self:
        """Scale the inputs so that a fact weighs the same however often a schema repeats it.

        A term with a vector from the ontology has an input even if no training patient has it.

        Args:
            binds: Whether terms get keys.
        """
        inputs, arrivals, vectors = train.whole.inputs, train.arrivals(), train.vectors
        mass = arrivals.sum(axis=0)
        quantiles = Quantiles.fit(inputs, arrivals, mass, levels)
        rows = np.flatnonzero((inputs["term"] != "") & (mass > 0))
        seen, of_terms = pd.Index(inputs["term"].iloc[rows]), arrivals[:, rows]
        terms = seen if vectors is None else seen.append(vectors.index.difference(seen))
        reduced = None if vectors is None else directions(vectors.loc[terms].to_numpy(), _VECTOR_DIMENSIONS)
        most = np.zeros(len(rows))
        np.maximum.at(most, of_terms.indices, of_terms.data)
        states, state_groups = _term_basis(of_terms, most, reduced)

        blocks = np.arange(len(quantiles.channels)) if encoder == "per_feature" else quantiles.paths
        # A block that many channels share gets the gradient of them all.
        sharing = np.bincount(blocks)[blocks]
        scales = quantiles.scales / sharing
        keys = sparse.csr_array((len(terms), 0))
        key_groups: Integers = np.zeros(0, dtype=np.int64)
        if binds:
            contents, cells = observation_contents(train.graph, train.layers), np.full(len(inputs), -1)
            cells[contents.indices] = quantiles.cells(inputs.iloc[contents.indices])
            met = contents[(contents @ (cells >= 0) > 0) & (contents[:, rows].sum(axis=1) > 0)]
            if met.nnz:
                keys, key_groups = _term_basis(met[:, rows], met[:, rows].sum(axis=0), reduced)
                # Beside its bound form, a number without its name adds only noise and rows to the plan.
                bound = cells[met.indices][cells[met.indices] >= 0] // quantiles.bounds.shape[1]
                scales[bound[sharing[bound] > 1]] = 0
        parts = [state_groups, key_groups, np.arange(blocks.max(initial=-1) + 1).repeat(CURVES)]
        groups = pd.factorize(np.concatenate([len(parts) * own + at for at, own in enumerate(parts)]))[0]
        return cls(terms, states, keys, quantiles, blocks, scales, groups)

    def input_ids(self, graph: CompactGraph) -> tuple[Integers, NDArray[np.int32]]:
        """The ids of a graph's inputs, sorted, and the position of each node's among them.

        Inputs with one id look alike to the network. Id 0 is the zero vector, for all that is unknown.
        """
        is_used = np.zeros(len(graph.inputs), dtype=bool)
        is_used[graph.node_inputs] = is_used[BLANK] = True
        used, position = np.flatnonzero(is_used), np.empty(len(is_used), dtype=np.int32)
        cells = self.quantiles.cells(graph.inputs[["channel", "number"]].take(used))
        ids, others = 1 + len(self.terms) + cells, np.flatnonzero(cells < 0)
        ids[others] = 1 + self.terms.get_indexer(graph.inputs["term"].take(used[others]))
        position[used], distinct = factorize(ids, sort=True)
        return distinct, position[graph.node_inputs]

    def bases(self, ids: Integers) -> Bases:
        """For distinct, sorted ids that start with 0."""
        is_term = ids[1:] <= len(self.terms)
        terms, cells, quantiles = (
            ids[1:][is_term] - 1,
            ids[1:][~is_term] - 1 - len(self.terms),
            self.quantiles,
        )
        numbers = quantiles.basis(cells, self.blocks, self.scales)
        shared = quantiles.basis(cells, quantiles.paths, np.ones(len(self.blocks)))
        keys_from = self.term_states.shape[1]
        numbers_from, shape = keys_from + self.term_keys.shape[1], (len(ids), len(self.groups))
        return Bases(
            _placed(self.term_states[terms], 1, 0, shape)
            + _placed(numbers, 1 + len(terms), numbers_from, shape),
            _placed(self.term_keys[terms], 1, keys_from, shape),
            _placed(shared, 1 + len(terms), 0, (len(ids), shared.shape[1])),
        )

    def unscaled_basis(self, ids: Integers) -> sparse.csr_array:
        """As `bases`, for layers that normalise: a row of unit length per term, and a number's curves."""
        states, _, numbers = self.bases(ids)
        terms = states[:, : self.term_states.shape[1]]
        lengths = np.sqrt(terms.power(2).sum(axis=1))
        return sparse.hstack([sparse.diags_array(1 / lengths.clip(1e-30)) @ terms, numbers], "csr")


def _patients_per_channel(arrivals: sparse.csr_array, inputs: Integers, channels: Integers) -> Integers:
    """How many patients some of these inputs reach, for each of their channels."""
    # All other inputs share column 0, which leaves the columns in the order of the inputs.
    column = np.zeros(arrivals.shape[1], dtype=np.int32)
    column[inputs] = channels + 1
    entries = np.ones(arrivals.nnz, dtype=bool), column[arrivals.indices], arrivals.indptr.copy()
    present = sparse.csr_array(entries, (arrivals.shape[0], column.max() + 1))
    present.sum_duplicates()
    return np.bincount(present.indices)[1:]


def _cells(bounds: Floats, channels: Integers, numbers: Floats) -> Integers:
    """The position in `bounds.ravel()` of the last bound of its channel that each number reaches."""
    # Complex numbers sort by their real part, and then by their imaginary part.
    keys, wanted = np.empty(bounds.shape, complex), np.empty(len(numbers), complex)
    keys.real, keys.imag = np.arange(len(bounds))[:, None], bounds
    wanted.real, wanted.imag = channels, numbers
    return np.searchsorted(keys.ravel(), wanted, side="right") - 1


def _term_basis(
    occurrences: sparse.csr_array, amounts: Floats, vectors: NDArray[np.float32] | None
) -> tuple[sparse.csr_array, Integers]:
    """A column for each term that occurs, then those of the `vectors`; and the group of each column."""
    occurs = amounts > 0
    amounts = np.where(occurs, amounts, 1)
    # Terms that always occur together, such as a label and a code, share one term's weight.
    pattern = pd.factorize(
        (np.random.default_rng(0).random(occurrences.shape[0]) @ occurrences / amounts).round(6)
    )[0]
    scale = 1 / (amounts * np.sqrt(np.where(occurs, np.bincount(pattern)[pattern], 1)))
    own, groups = sparse.diags_array(scale, format="csr")[:, occurs], np.arange(occurs.sum())
    if vectors is None:
        return own, groups
    own.resize(len(vectors), own.shape[1])
    scaled = vectors * np.pad(scale, (0, len(vectors) - len(scale)), constant_values=1)[:, None]
    return sparse.hstack([own, sparse.csr_array(scaled)], "csr"), np.r_[
        groups, [len(groups)] * scaled.shape[1]
    ]


def _placed(block: sparse.csr_array, row: int, column: int, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix of zeros with a block at some row and column."""
    starts = np.pad(block.indptr, (row, shape[0] - row - block.shape[0]), mode="edge")
    return sparse.csr_array((block.data, block.indices + column, starts), shape)
