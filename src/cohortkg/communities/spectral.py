"""Algebraic connectivity and the Fiedler vector (Fiedler 1973), in bounded time, residual checked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components

from cohortkg.errors import import_extra

__all__ = ["Spectrum", "State", "fiedler"]

State = Literal["simple", "repeated", "disconnected", "single node", "unconverged"]
Vectors = NDArray[np.float64]

# Up to this size LAPACK is the quicker, and LOBPCG does not take the smallest graphs at all.
DENSE_NODES = 600
MAX_ITERATIONS = 1_000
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
    diagonal, start = laplacian.diagonal(), np.random.default_rng(0).standard_normal((2, len(null)))
    values, vectors = _lobpcg(laplacian, null, start, lambda residual: residual / diagonal)
    yield values, vectors.T
    multigrid = _multigrid(laplacian, null)
    for _ in range(MULTIGRID_ROUNDS):
        values, vectors = _lobpcg(laplacian, null, vectors, multigrid)
        yield values, vectors.T


def _lobpcg(
    laplacian: csr_array, null: Vectors, start: Vectors, precondition: Callable[[Vectors], Vectors]
) -> tuple[Vectors, Vectors]:
    """The two lowest eigenpairs orthogonal to `null` (Knyazev 2001), with vectors as rows.

    SciPy's solver takes one fixed tolerance. Here each vector has its own, which follows the eigenvalues.
    """
    # Orthonormal rows: `null`, the two estimates, their last two steps, and two new directions.
    basis, images = np.zeros((2, 7, len(null)))
    basis[0], size, directions = null, 1, list(start)
    for _ in range(MAX_ITERATIONS):
        for direction in directions:
            # The second pass removes what rounding left of the basis in the first.
            for _ in range(2):
                direction = direction - basis[:size] @ direction @ basis[:size]
                direction /= (length := np.linalg.norm(direction)) or 1
            if length > 0.5:
                basis[size], images[size], size = direction, laplacian @ direction, size + 1
        values, mixes = np.linalg.eigh(basis[1:size] @ images[1:size].T)
        kept = np.linalg.qr(np.hstack([mixes[:, :2], np.eye(size - 1, 2)]))[0].T
        rows, size = slice(1, size), 1 + len(kept)
        basis[1:size], images[1:size] = kept @ basis[rows], kept @ images[rows]
        residuals = images[1:3] - values[:2, None] * basis[1:3]
        exact = max(RELATIVE_RESIDUAL * values[0] / 100, 1e-14)
        tolerances = exact, max(exact, min(ROUGH_RESIDUAL, (values[1] - values[0]) / 200))
        pairs = zip(residuals, tolerances, strict=True)
        if not (directions := [precondition(each) for each, most in pairs if np.linalg.norm(each) > most]):
            break
    return values[:2], basis[1:3]


def _multigrid(laplacian: csr_array, null: Vectors) -> Callable[[Vectors], Vectors]:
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
    return solver.aspreconditioner().matvec


def _oriented(vector: Vectors) -> Vectors:
    signs = np.sign(vector) * (np.abs(vector) > ZERO * np.abs(vector).max())
    direction = np.sign(signs.sum()) or signs[np.flatnonzero(signs)[0]]
    return np.where(signs == 0, 0.0, direction * vector)
