"""Numbers as their rank among the training patients, which no unit, skew or outlier disturbs."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

__all__ = ["RAMPS", "Ranks", "curves", "stretched"]

RAMPS = 4
_TAIL = 0.002

Floats = NDArray[np.float64]


class Ranks:
    """The distribution of each channel: a feature's values, or its times.

    >>> Ranks(np.zeros(4, int), np.array([1.0, 1, 5, 900]))(np.array([0, 0, 1]), np.array([1.0, 900, 7]))
    array([0.25 , 0.875,   nan])
    """

    def __init__(self, channels: NDArray[np.integer], numbers: Floats) -> None:
        self._curves = {}
        for channel, rows in _groups(channels):
            distinct, counts = np.unique(numbers[rows], return_counts=True)
            self._curves[channel] = distinct, (np.cumsum(counts) - counts / 2) / len(rows)

    def __call__(self, channels: NDArray[np.integer], numbers: Floats) -> Floats:
        """Mid-ranks between 0 and 1; NaN in a channel that no training patient has."""
        ranks = np.full(len(numbers), np.nan)
        for channel, rows in _groups(channels):
            if channel in self._curves:
                ranks[rows] = np.interp(numbers[rows], *self._curves[channel])
        return ranks

    def state(self) -> dict[str, Any]:
        """As saved models store it: each channel's distinct training `values`, rising, with their `ranks`."""
        values, ranks = (np.concatenate([[], *(c[part] for c in self._curves.values())]) for part in (0, 1))
        sizes = [len(distinct) for distinct, _ in self._curves.values()]
        return {
            "channels": np.repeat(np.array([*self._curves], int), sizes),
            "values": values,
            "ranks": ranks,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        ranks = cls.__new__(cls)
        ranks._curves = {c: (state["values"][at], state["ranks"][at]) for c, at in _groups(state["channels"])}
        return ranks


def stretched(ranks: Floats) -> Floats:
    """Normal scores, scaled from 0 to 1. They give more room to the tails, where the sickest patients are."""
    return ndtri(ranks.clip(_TAIL, 1 - _TAIL)) / (2 * ndtri(1 - _TAIL)) + 0.5


def curves(ranks: Floats, ramps: int = RAMPS) -> NDArray[np.float32]:
    """Encode ranks as consecutive ramps and one parabola; shape (ranks, ramps + 1).

    A penalty on the weights of these columns is one on a curve's slopes, so it prefers smooth curves,
    and the parabola makes "too high or too low" cheap. For the ramps, see Gorishniy et al.,
    "On Embeddings for Numerical Features in Tabular Deep Learning" (2022).

    >>> curves(np.array([0.0, 0.5, 1.0]), ramps=2).round(1)
    array([[-1.5, -0.5,  0.7],
           [ 0.5, -0.5, -0.3],
           [ 0.5,  1.5,  0.7]], dtype=float32)
    """
    places, values = stretched(ranks), np.empty((len(ranks), ramps + 1), dtype=np.float32)
    for step in range(ramps):
        slope = (places * ramps - step).clip(0, 1) - (1 - (step + 0.5) / ramps)
        values[:, step] = slope * np.sqrt(8 / ramps)
    values[:, ramps] = (2 * places - 1) ** 2 - 1 / 3
    return values


def _groups(channels: NDArray[np.integer]) -> list[tuple[int, NDArray[np.int64]]]:
    sizes = np.bincount(channels)
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(channels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    spans = enumerate(pairwise([0, *np.cumsum(sizes).tolist()]))
    return [(channel, order[start:end]) for channel, (start, end) in spans if start < end]
