"""How a patient hears a feature that was observed many times."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph.messages import BLANK
from cohortkg.models.plan import CompactGraph

__all__ = ["VIEWS", "Pooled", "View", "pool_repeats", "series_weights"]

View = Literal["recent", "first", "count"]
VIEWS: tuple[View, ...] = ("recent", "first", "count")
# An observation's say in "recent" falls by a factor e over this share of the patient's record.
_MEMORY = 1 / 12
_RECENT_WEIGHT = 1.5
_NEGLIGIBLE = 0.01

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Pooled:
    """A graph with a weight per edge. Its last `views` relations were added by `pool_repeats`."""

    graph: CompactGraph
    weights: Floats
    views: int = 0


def series_weights(graph: CompactGraph) -> Floats:
    """Messages add up, except where their number says little.

    A patient averages the repeats of one feature, or sixty heart rates would drown one lactate.
    A shared node, if it hears at all, averages each relation.
    """
    is_shared = graph.node_inputs[graph.receivers] != BLANK
    edges = np.flatnonzero(is_shared | _is_entry(graph))
    series = _series(graph, edges, np.where(is_shared[edges], -1, graph.edge_features[edges]))
    weights = np.ones(len(graph.senders))
    weights[edges] = 1 / np.bincount(series)[series]
    return weights


def pool_repeats(graph: CompactGraph, weights: Floats, views: tuple[View, ...] = VIEWS) -> Pooled:
    """Add a relation for each view of a series that its mean would lose, with weights of its own.

    The new edges run beside existing ones and are weighted by the times in the triples, so they add no
    fact and no hop. A graph in which nothing repeats stays as it is.
    """
    is_entry = _is_entry(graph)
    edges = np.flatnonzero(
        is_entry & np.isin(graph.edge_features, graph.edge_features[is_entry & (weights < 1)])
    )
    if not len(edges) or not views:
        return Pooled(graph, weights)
    series, hours = (
        _series(graph, edges, graph.edge_features[edges]),
        pd.Series(_hours(graph)[graph.senders[edges]]),
    )
    record = hours.groupby(graph.receivers[edges])
    memory = _MEMORY * (record.transform("max") - record.transform("min"))
    times = hours.groupby(series)
    shares = {
        "recent": _RECENT_WEIGHT
        * _normalised(np.exp((hours - times.transform("max")) / memory.clip(1e-9)), series),
        "first": _normalised(hours == times.transform("min"), series),
        "count": np.log(np.bincount(series))[series]
        / 2
        * _normalised(hours == times.transform("max"), series, even=True),
    }
    kept = [np.flatnonzero(shares[view] > _NEGLIGIBLE) for view in views]
    source = np.concatenate([np.arange(len(weights)), *(edges[rows] for rows in kept)])
    added = [np.full(len(rows), len(graph.relation_names) + i, np.int32) for i, rows in enumerate(kept)]
    order = np.argsort(graph.receivers[source], kind="stable")
    extended = replace(
        graph,
        senders=graph.senders[source[order]],
        receivers=graph.receivers[source[order]],
        edge_features=graph.edge_features[source[order]],
        relations=np.concatenate([graph.relations, *added])[order],
        relation_names=(*graph.relation_names, *views),
    )
    amounts = np.concatenate([weights, *(shares[view][rows] for view, rows in zip(views, kept, strict=True))])
    return Pooled(extended, amounts[order], len(views))


def _is_entry(graph: CompactGraph) -> NDArray[np.bool_]:
    """The edges by which observations enter a patient, or another node that a patient has one of."""
    return _is_anchor(graph)[graph.receivers] & (graph.edge_features >= 0)


def _is_anchor(graph: CompactGraph) -> NDArray[np.bool_]:
    is_anchor = np.zeros(graph.node_count, dtype=bool)
    is_anchor[graph.anchors[graph.anchors >= 0]] = True
    return is_anchor


def _series(graph: CompactGraph, edges: Integers, features: Integers) -> Integers:
    """Numbers the edges by receiver, relation and feature."""
    key = graph.receivers[edges].astype(np.int64) * len(graph.relation_names) + graph.relations[edges]
    return pd.factorize(key * (features.max(initial=0) + 2) + features + 1)[0]


def _hours(graph: CompactGraph) -> Floats:
    """The time of the observation to which each node belongs, or NaN."""
    hours = np.where(graph.inputs["is_time"], graph.inputs["number"], np.nan)[graph.node_inputs]
    is_inner = (
        (graph.edge_features >= 0)
        & ~_is_anchor(graph)[graph.receivers]
        & (graph.node_inputs[graph.receivers] == BLANK)
    )
    senders, receivers = graph.senders[is_inner], graph.receivers[is_inner]
    while (tells := ~np.isnan(hours[senders]) & np.isnan(hours[receivers])).any():
        hours[receivers[tells]] = hours[senders[tells]]
    return hours


def _normalised(amounts: pd.Series, series: Integers, *, even: bool = False) -> Floats:
    """Shares that add up to one in each series. One without times gets none, or `even` shares."""
    values = np.nan_to_num(amounts.to_numpy(float))
    if even:
        values = values + (np.bincount(series, values) == 0)[series]
    return values / np.maximum(np.bincount(series, values), 1e-300)[series]
