"""One round of colour refinement: find the nodes that receive the same messages."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

__all__ = ["Integers", "entries_of", "merge_rows", "message_matrix"]

Integers = NDArray[np.integer]


def entries_of(starts: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """The positions of some rows' entries in a compressed sparse layout, and those rows' new starts."""
    counts = starts[rows + 1] - starts[rows]
    new_starts = np.append(0, np.cumsum(counts))
    return np.arange(new_starts[-1]) + np.repeat(starts[rows] - new_starts[:-1], counts), new_starts


def message_matrix(
    starts: Integers, messages: Integers, weights: NDArray[np.float64]
) -> tuple[sparse.csr_array, Integers]:
    """A row per receiver and a column per distinct message, and those messages in rising order."""
    columns, distinct = pd.factorize(messages, sort=True)
    # Copied, as summing repeats works in place.
    matrix = sparse.csr_array((weights, columns, starts), shape=(len(starts) - 1, len(distinct)), copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    # Ten tenths and nine ninths differ in their last bit, which would keep equal means apart.
    matrix.data = matrix.data.round(12)
    return matrix, distinct


def merge_rows(matrix: sparse.csr_array, own: Integers) -> tuple[Integers, Integers]:
    """Each row's colour, and a row of each colour. Rows share one if they are equal and so is `own`."""
    guess = pd.factorize(_fingerprints(matrix, own))[0]
    rows = np.arange(len(guess))
    first = np.empty(guess.max(initial=-1) + 1, dtype=np.int64)
    first[guess[::-1]] = rows[::-1]
    twin = first[guess]

    # A fingerprint only proposes a twin. A row that proves to differ from it keeps a colour of its own.
    lengths = np.diff(matrix.indptr)
    twin = np.where((own == own[twin]) & (lengths == lengths[twin]), twin, rows)
    theirs = entries_of(matrix.indptr, twin)[0]
    unequal = np.flatnonzero(
        (matrix.indices != matrix.indices[theirs]) | (matrix.data != matrix.data[theirs])
    )
    differing = np.searchsorted(matrix.indptr, unequal, side="right") - 1
    twin[differing] = differing

    is_kept = twin == rows
    return (np.cumsum(is_kept) - 1)[twin], np.flatnonzero(is_kept)


def _fingerprints(matrix: sparse.csr_array, own: Integers) -> NDArray[np.float64]:
    rng = np.random.default_rng(0)
    return matrix @ rng.random(matrix.shape[1]) + rng.random(own.max(initial=0) + 1)[own]
