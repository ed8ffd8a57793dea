"""Algebraic connectivity and the Fiedler vector (Fiedler 1973), in bounded time, residual checked."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lobpcg

from cohortkg.errors import import_extra

__all__ = ["Spectrum", "State", "fiedler"]

State = Literal["simple", "repeated", "disconnected", "single node", "unconverged"]
Vectors = NDArray[np.float64]

# Up to this size LAPACK is the quicker, and LOBPCG does not take the smallest graphs at all.
DENSE_NODES = 600
MAX_ITERATIONS = 500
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
    if nodes <= DENSE_NODES:
        values, vectors = eigh(laplacian.toarray(), subset_by_index=(1, min(2, nodes - 1)))
    else:
        values, vectors = _sparse_eigenpairs(laplacian, null / np.linalg.norm(null))
    residuals = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0)
    allowed = RELATIVE_RESIDUAL * values[0] + rounding
    gap = values[1] - values[0] if len(values) > 1 else np.inf
    # The next eigenvalue need only be known well enough to tell it from this one.
    if not (residuals[0] <= allowed and residuals[-1] <= max(allowed, gap / 100)):
        return Spectrum("unconverged", np.nan, None, float(residuals[0]))
    if gap <= 2 * allowed:
        return Spectrum("repeated", float(values[0]), None, float(residuals[0]))
    return Spectrum("simple", float(values[0]), _oriented(vectors[:, 0]), float(residuals[0]))


def _sparse_eigenpairs(laplacian: csr_array, null: Vectors) -> tuple[Vectors, Vectors]:
    """The second and third eigenpairs, by LOBPCG with PyAMG's multigrid as the preconditioner.

    scikit-learn's spectral embedding solves it the same way, but returns no eigenvalue. A block of two
    vectors finds a repeated eigenvalue twice, where Lanczos finds it once.
    """
    # The shift makes the matrix definite. PyAMG takes only 32-bit indices.
    shifted = csr_array(laplacian + 1e-10 * eye_array(len(null)))
    shifted.indices, shifted.indptr = shifted.indices.astype(np.int32), shifted.indptr.astype(np.int32)
    # Smoothing the aggregates fills in around common diseases, which makes clinical networks slower to solve.
    multigrid = import_extra("pyamg", "communities").smoothed_aggregation_solver(
        shifted,
        B=null[:, None],
        smooth=None,
        improve_candidates=None,
        presmoother=("gauss_seidel", {"sweep": "forward"}),
        postsmoother=("gauss_seidel", {"sweep": "backward"}),
        max_coarse=DENSE_NODES,
        coarse_solver="splu",
    )
    vectors, tolerance = np.random.default_rng(0).standard_normal((len(null), 2)), 1e-4
    # The tolerance that is needed depends on the eigenvalue, so each round estimates it for the next.
    for _ in range(3):
        with warnings.catch_warnings():
            # It warns when it stops early; the caller checks the residual itself.
            warnings.simplefilter("ignore")
            values, vectors = lobpcg(
                laplacian,
                vectors,
                M=multigrid.aspreconditioner(),
                Y=null[:, None],
                tol=tolerance,
                maxiter=MAX_ITERATIONS,
                largest=False,
            )
        tolerance = max(RELATIVE_RESIDUAL * values.min() / 100, 1e-14)
    order = np.argsort(values)
    return values[order], vectors[:, order]


def _oriented(vector: Vectors) -> Vectors:
    signs = np.sign(vector) * (np.abs(vector) > ZERO * np.abs(vector).max())
    direction = np.sign(signs.sum()) or signs[np.flatnonzero(signs)[0]]
    return np.where(signs == 0, 0.0, direction * vector)
