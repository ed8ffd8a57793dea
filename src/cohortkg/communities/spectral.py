"""Algebraic connectivity and the Fiedler vector (Fiedler 1973), in bounded time, residual checked."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lobpcg, splu

__all__ = ["Spectrum", "State", "fiedler"]

State = Literal["simple", "repeated", "disconnected", "single node", "unconverged"]
Vectors = NDArray[np.float64]

DENSE_NODES = 600
# Affordable as a last resort: 200 MB and some seconds.
MAX_DENSE_NODES = 5_000
MAX_ITERATIONS = 1_500
# Bounds on the work of a sparse factorisation: cheap enough to try first, and still affordable.
CHEAP_FACTOR, MAX_FACTOR = 1e8, 1e11
RELATIVE_RESIDUAL = 1e-6
# Entries this small, relative to the largest, have the sign of their rounding error.
ZERO = 1e-6


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The second smallest eigenvalue of a graph's Laplacian.

    Attributes:
        value: Zero if the graph is disconnected; NaN for a single node, or if no solver converged.
        vector: The Fiedler vector, of unit length, with no more negative than positive entries. None
            unless `state` is "simple": a repeated eigenvalue has many vectors, and any choice is arbitrary.
        residual: The length of `L v - value v`.
    """

    state: State
    value: float
    vector: Vectors | None = None
    residual: float = 0.0


def fiedler(adjacency: csr_array, *, normalised: bool = False) -> Spectrum:
    """Solve for L = D - A, or for the normalised I - D^-1/2 A D^-1/2.

    >>> path = csr_array(np.eye(3, k=1) + np.eye(3, k=-1))
    >>> spectrum = fiedler(path)
    >>> round(spectrum.value, 6), spectrum.vector.round(2).tolist()
    (1.0, [0.71, 0.0, -0.71])
    """
    nodes = adjacency.shape[0]
    if nodes < 2:
        return Spectrum("single node", np.nan)
    if connected_components(adjacency, directed=False, return_labels=False) > 1:
        return Spectrum("disconnected", 0.0)
    degrees = adjacency.sum(axis=1)
    laplacian = csr_array(diags_array(degrees) - adjacency)
    null = np.sqrt(degrees) if normalised else np.ones(nodes)
    if normalised:
        laplacian = csr_array(diags_array(1 / null) @ laplacian @ diags_array(1 / null))
    rounding = 1e-13 * laplacian.diagonal().max()
    for values, vectors in _attempts(laplacian, null / np.linalg.norm(null)):
        residuals = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0)
        allowed = RELATIVE_RESIDUAL * values[0] + rounding
        gap = values[1] - values[0] if len(values) > 1 else np.inf
        # The next eigenvalue need only be known well enough to tell it from this one.
        if residuals[0] <= allowed and residuals[-1] <= max(allowed, gap / 100):
            if gap <= 2 * allowed:
                return Spectrum("repeated", float(values[0]), None, float(residuals[0]))
            return Spectrum("simple", float(values[0]), _oriented(vectors[:, 0]), float(residuals[0]))
    return Spectrum("unconverged", np.nan, None, float(residuals[0]))


def _attempts(laplacian: csr_array, null: Vectors) -> Iterator[tuple[Vectors, Vectors]]:
    """The second and third eigenpairs by one method after another, cheapest first.

    Clinical networks are well connected, so plain iteration converges and a factorisation would fill
    in. Long thin graphs are the reverse.
    """
    nodes = len(null)
    if nodes > DENSE_NODES:
        work = _factor_work(laplacian)
        if work > CHEAP_FACTOR:
            yield from _iterate(laplacian, null, diags_array(1 / laplacian.diagonal()))
        if work <= MAX_FACTOR:
            yield from _iterate(laplacian, null, _inverse(laplacian))
    if nodes <= MAX_DENSE_NODES:
        yield eigh(laplacian.toarray(), subset_by_index=(1, min(2, nodes - 1)))


def _iterate(
    laplacian: csr_array, null: Vectors, preconditioner: object
) -> Iterator[tuple[Vectors, Vectors]]:
    """LOBPCG. A block of two vectors finds a repeated eigenvalue twice, where Lanczos finds it once."""
    vectors = np.random.default_rng(0).standard_normal((len(null), 2))
    # The tolerance that is needed depends on the eigenvalue, which the first round estimates.
    tolerance = 1e-4
    for _ in range(3):
        with warnings.catch_warnings():
            # It warns when it stops early; the caller checks the residual itself.
            warnings.simplefilter("ignore")
            values, vectors = lobpcg(
                laplacian,
                vectors,
                M=preconditioner,
                Y=null[:, None],
                tol=tolerance,
                maxiter=MAX_ITERATIONS // 3,
                largest=False,
            )
        order = np.argsort(values)
        if tolerance < 1e-4:
            yield values[order], vectors[:, order]
        tolerance = max(RELATIVE_RESIDUAL * values.min() / 100, 1e-14)


def _factor_work(laplacian: csr_array) -> float:
    """The operations that a factorisation within the envelope takes; a minimum-degree order does better."""
    order = reverse_cuthill_mckee(laplacian, symmetric_mode=True)
    position = np.argsort(order)
    first = np.minimum.reduceat(position[laplacian.indices], laplacian.indptr[:-1])
    # Column j of the factor has an entry for each later row that starts at or before it.
    heights = np.cumsum(np.bincount(first, minlength=len(order))) - np.arange(len(order))
    return float(np.square(heights, dtype=float).sum())


def _inverse(laplacian: csr_array) -> LinearOperator:
    shifted = (laplacian + 1e-10 * eye_array(laplacian.shape[0])).tocsc()
    factor = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return LinearOperator(laplacian.shape, matvec=factor.solve, matmat=factor.solve, dtype=float)


def _oriented(vector: Vectors) -> Vectors:
    signs = np.sign(vector) * (np.abs(vector) > ZERO * np.abs(vector).max())
    direction = np.sign(signs.sum()) or signs[np.flatnonzero(signs)[0]]
    return np.where(signs == 0, 0.0, direction * vector)
