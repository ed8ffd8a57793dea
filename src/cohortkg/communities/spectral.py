"""Algebraic connectivity and the Fiedler vector (Fiedler 1973), in bounded time, residual checked."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, lobpcg

from cohortkg.errors import import_extra

__all__ = ["Spectrum", "State", "fiedler"]

State = Literal["simple", "repeated", "disconnected", "single node", "unconverged"]
Vectors = NDArray[np.float64]

# Up to this size LAPACK is the quicker, and LOBPCG does not take the smallest graphs at all.
DENSE_NODES = 600
MAX_ITERATIONS = 500
MULTIGRID_ROUNDS = 3
ROUGH_RESIDUAL = 1e-4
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
    for values, vectors in _estimates(laplacian, null / np.linalg.norm(null)):
        residuals = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0)
        allowed = RELATIVE_RESIDUAL * values[0] + rounding
        gap = values[1] - values[0] if len(values) > 1 else np.inf
        # The next eigenvalue need only be known well enough to tell it from this one.
        if residuals[0] <= allowed and residuals[-1] <= max(allowed, gap / 100):
            if gap <= 2 * allowed:
                return Spectrum("repeated", float(values[0]), None, float(residuals[0]))
            return Spectrum("simple", float(values[0]), _oriented(vectors[:, 0]), float(residuals[0]))
    return Spectrum("unconverged", np.nan, None, float(residuals[0]))


def _estimates(laplacian: csr_array, null: Vectors) -> Iterator[tuple[Vectors, Vectors]]:
    """The second and third eigenpairs, ever more exactly and at ever more cost.

    Clinical networks are well connected, so LOBPCG converges with the diagonal as its preconditioner. Long
    thin graphs need multigrid, as in scikit-learn's spectral embedding. A block of two vectors finds a
    repeated eigenvalue twice, where Lanczos finds it once.
    """
    if len(null) <= DENSE_NODES:
        yield eigh(laplacian.toarray(), subset_by_index=(1, min(2, len(null) - 1)))
        return

    def solve(start: Vectors, tolerance: float) -> tuple[Vectors, Vectors]:
        with warnings.catch_warnings():
            # It warns when it stops early; the caller checks the residual itself.
            warnings.simplefilter("ignore")
            values, vectors = lobpcg(
                laplacian,
                start,
                M=preconditioner,
                Y=null[:, None],
                tol=tolerance,
                maxiter=MAX_ITERATIONS,
                largest=False,
            )
        return np.sort(values), vectors[:, np.argsort(values)]

    preconditioner = diags_array(1 / laplacian.diagonal())
    values, vectors = solve(np.random.default_rng(0).standard_normal((len(null), 2)), ROUGH_RESIDUAL)
    for attempt in range(1 + MULTIGRID_ROUNDS):
        if attempt == 1:
            preconditioner = _multigrid(laplacian, null)
        # The tolerances depend on the eigenvalues, so each round estimates them for the next.
        tolerance = max(RELATIVE_RESIDUAL * values[0] / 100, 1e-14)
        values, vectors = solve(vectors, max(tolerance, (values[1] - values[0]) / 200))
        values[:1], vectors[:, :1] = solve(vectors[:, :1].copy(), tolerance)
        yield values, vectors


def _multigrid(laplacian: csr_array, null: Vectors) -> LinearOperator:
    # The shift makes the matrix definite. PyAMG takes only 32-bit indices.
    shifted = csr_array(laplacian + 1e-10 * eye_array(len(null)))
    shifted.indices, shifted.indptr = shifted.indices.astype(np.int32), shifted.indptr.astype(np.int32)
    # Smoothing the aggregates fills in around common diseases, which makes clinical networks slower to solve.
    solver = import_extra("pyamg", "communities").smoothed_aggregation_solver(
        shifted,
        B=null[:, None],
        smooth=None,
        improve_candidates=None,
        presmoother=("gauss_seidel", {"sweep": "forward"}),
        postsmoother=("gauss_seidel", {"sweep": "backward"}),
        max_coarse=DENSE_NODES,
        coarse_solver="splu",
    )
    return solver.aspreconditioner()


def _oriented(vector: Vectors) -> Vectors:
    signs = np.sign(vector) * (np.abs(vector) > ZERO * np.abs(vector).max())
    direction = np.sign(signs.sum()) or signs[np.flatnonzero(signs)[0]]
    return np.where(signs == 0, 0.0, direction * vector)
