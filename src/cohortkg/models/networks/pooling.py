"""Aggregate a patient's repeated observations of one measurement, as found in the triples."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph.grouping import factorize
from cohortkg.graph.messages import EdgeRole
from cohortkg.graph.observations import Hashes
from cohortkg.models.networks.plan import CompactGraph, WeightedGraph

__all__ = ["VIEWS", "View", "repeated_series", "series_names", "with_mean_weights", "with_views"]

View = Literal["recent", "first", "count"]
VIEWS: tuple[View, ...] = ("recent", "first", "count")
# An observation's weight in "recent" falls by a factor e over this share of the patient's record.
_MEMORY = 1 / 12
_RECENT_WEIGHT = 1.5
_NEGLIGIBLE = 0.01

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]


def series_names(graph: CompactGraph) -> Hashes:
    """For each exit edge, the signature of its observation or the channel of its number; otherwise zero."""
    return np.where(graph.roles == EdgeRole.EXIT, _node_names(graph)[graph.senders], 0)


def with_mean_weights(graph: CompactGraph) -> WeightedGraph:
    """Weigh the edges so that a node adds up different facts and averages the rest of each relation.

    The repeats of one measurement are averaged, or sixty heart rates would drown one lactate. Links between
    events grow with the square of the events, so they are divided by the root of their number. The
    neighbours in a linked graph are averaged too, as one person may have two of them and another two hundred.
    """
    is_term = ((graph.inputs["term"] != "") & ~graph.inputs["is_neighbour"]).to_numpy()[graph.node_inputs]
    edges = np.flatnonzero(~is_term[graph.senders] | (graph.depths[graph.receivers] < 0))
    series = _series(graph, edges)
    weights = np.ones(len(graph.senders))
    weights[edges] = 1 / np.bincount(series)[series]
    is_link = (graph.roles == EdgeRole.ACROSS) & (graph.depths[graph.receivers] >= 0)
    return WeightedGraph.of(graph, np.sqrt(weights, out=weights, where=is_link))


def repeated_series(graph: WeightedGraph) -> Hashes:
    """The `series_names` that some patient has more than once."""
    names = pd.unique(series_names(graph.with_edges(np.flatnonzero(graph.weights < 1))))
    return np.sort(names[names != 0])


def with_views(graph: WeightedGraph, repeated: Hashes, views: tuple[View, ...]) -> WeightedGraph:
    """Add a relation for each view of the `repeated` series that their mean would lose.

    The new edges run beside the exit edges and are weighted by the times in the triples, so they add no fact
    and no hop.
    """
    if not views:
        return graph
    repeats = pd.Index(_node_names(graph)).isin(repeated)
    edges = np.flatnonzero(repeats[graph.senders] & (graph.roles == EdgeRole.EXIT))
    series, hours = _series(graph, edges), graph.hours[graph.senders[edges]]
    start, end = (_spread(reduce, hours, graph.receivers[edges]) for reduce in (np.fmin, np.fmax))
    first, last = (_spread(reduce, hours, series) for reduce in (np.fmin, np.fmax))
    recency = np.exp((hours - last) / (end - start).clip(1e-9) / _MEMORY)
    counts = np.log(np.bincount(series))[series] / 2
    shares = {
        "recent": _RECENT_WEIGHT * _normalised(np.nan_to_num(recency), series),
        "first": _normalised(hours == first, series),
        "count": counts * _normalised((hours == last) | np.isnan(last), series),
    }
    kept = [np.flatnonzero(shares[view] > _NEGLIGIBLE) for view in views]
    source = np.concatenate([np.arange(len(graph.weights)), *(edges[rows] for rows in kept)])
    added = [np.full(len(rows), len(graph.relation_names) + i, np.int32) for i, rows in enumerate(kept)]
    amounts = np.concatenate(
        [graph.weights, *(shares[view][rows] for view, rows in zip(views, kept, strict=True))]
    )
    order = np.argsort(graph.receivers[source], kind="stable")
    return replace(
        graph.with_edges(source[order]),
        relations=np.concatenate([graph.relations, *added])[order],
        relation_names=(*graph.relation_names, *views),
        weights=amounts[order],
    )


def _node_names(graph: CompactGraph) -> Hashes:
    return graph.signatures + graph.inputs["channel"].to_numpy()[graph.node_inputs]


def _series(graph: CompactGraph, edges: Integers) -> Integers:
    """Numbers some edges by receiver, relation and series name."""
    codes = factorize(_node_names(graph))[0]
    own = (codes + 1)[graph.senders[edges]] * (graph.roles[edges] == EdgeRole.EXIT)
    labels, distinct = factorize(own * len(graph.relation_names) + graph.relations[edges])
    keys = graph.receivers[edges].astype(np.int64) * len(distinct) + labels
    # The keys are nearly in order, so sorting them is several times faster than hashing.
    order, series = np.argsort(keys, kind="stable"), np.empty(len(keys), dtype=np.int64)
    series[order] = np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) > 0)
    return series


def _spread(reduce: np.ufunc, hours: Floats, groups: Integers) -> Floats:
    """Reduce each group, and give every member the result."""
    results = np.full(groups.max(initial=-1) + 1, np.nan)
    reduce.at(results, groups, hours)
    return results[groups]


def _normalised(amounts: NDArray[np.floating | np.bool_], series: Integers) -> Floats:
    """Shares that add up to one in each series, or to zero in one without times."""
    return amounts / np.maximum(np.bincount(series, amounts), 1e-300)[series]
