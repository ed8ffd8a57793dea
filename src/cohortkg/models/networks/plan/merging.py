"""Colour refinement by hashing: find the nodes that receive the same messages.

A node's fingerprint is `own + sum over its edges of weight * relation * sender`, modulo 2^64, where each
factor but the weight is a random 64-bit word. So one sparse product refines a whole graph. Among a million
different nodes, two share a fingerprint with a chance of about one in a million.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.graph.grouping import factorize, first_positions

__all__ = ["Integers", "Words", "colours_of", "edge_words", "entries_of", "weight_words", "words"]

Integers = NDArray[np.integer]
Words = NDArray[np.uint64]

# Weights are told apart to eleven decimals. A round factor would end their words in zero bits.
_WEIGHT_UNIT = 314_159_265_359


def entries_of(starts: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """The positions of some rows' entries in a compressed sparse layout, and those rows' new starts."""
    firsts = starts[rows]
    counts = starts[rows + 1] - firsts
    new_starts = np.append(0, np.cumsum(counts))
    entries = np.repeat(firsts - new_starts[:-1], counts)
    entries += np.arange(len(entries))
    return entries, new_starts


def words(numbers: Integers, role: Literal["own", "colour", "relation", "sender"]) -> Words:
    """A random word for each number from zero. Those of different roles are independent."""
    generator = np.random.default_rng(list(role.encode())).bit_generator
    return generator.random_raw(int(numbers.max(initial=0)) + 1)[numbers]


def weight_words(weights: NDArray[np.float64]) -> Words:
    return (weights * _WEIGHT_UNIT).astype(np.int64).view(np.uint64)


def edge_words(factors: Words, columns: Integers, starts: Integers, width: int) -> sparse.csr_array:
    """A row per receiver, in which each edge has its factor in the column of its sender."""
    return sparse.csr_array((factors, columns, starts.astype(columns.dtype)), (len(starts) - 1, width))


def colours_of(fingerprints: Words) -> tuple[Integers, Integers]:
    """Number the distinct fingerprints in order of appearance, and give the first position of each."""
    colours = factorize(fingerprints)[0]
    return colours, first_positions(colours)
