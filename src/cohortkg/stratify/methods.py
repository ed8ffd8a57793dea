"""The four ways from edges to clusters."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import ThreadpoolController

from cohortkg.errors import InputError, import_extra
from cohortkg.models.embeddings.transe import import_pykeen, transe_vectors
from cohortkg.stratify.edges import Edges, for_products
from cohortkg.stratify.mixture import fit_mixture

__all__ = [
    "DESCRIPTIONS",
    "METHODS",
    "UNPLACED",
    "Clustering",
    "Method",
    "cluster",
    "cluster_each",
    "require",
    "spectral_vectors",
]

Method = Literal["mixture", "spectral", "transe", "impute_umap"]
METHODS: tuple[Method, ...] = get_args(Method)
DESCRIPTIONS: dict[Method, str] = {
    "mixture": "a latent class mixture over the observed edges",
    "spectral": "a spectral embedding of the observed edges, then k-means",
    "transe": "TransE vectors of 64 dimensions, then k-means",
    "impute_umap": "median imputation and UMAP, then k-means",
}
UNPLACED = -1
MAX_IMPUTED_CELLS = 200_000_000
UMAP_NEIGHBOURS = 15

Vectors = NDArray[np.floating]
# One thread, as k-means adds up its threads' sums in the order in which they finish.
_threads = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Clustering:
    """One method's answer.

    Attributes:
        labels: Each patient's cluster, from 0 for the largest; `UNPLACED` without an edge.
        confidence: The mixture's probability of that cluster.
        vectors: What k-means saw, for the other methods; shape (patients, dimensions).
        parameters: The mixture's shares and probabilities, by cluster, for the concepts that have an edge.
    """

    labels: NDArray[np.intp]
    confidence: Vectors | None = None
    vectors: Vectors | None = None
    parameters: tuple[Vectors, Vectors] | None = None


def cluster(edges: Edges, method: Method, k: int, seed: int) -> Clustering:
    """Split the patients who have an edge into at most `k` clusters."""
    return cluster_each(edges, method, [k], seed)[0]


def cluster_each(edges: Edges, method: Method, ks: Sequence[int], seed: int) -> list[Clustering]:
    """As `cluster` for several `k`, with one embedding where that does not depend on `k`."""
    placed = np.flatnonzero(edges.degrees)
    seen = edges.select_patients(placed).select_concepts(edges.totals > 0)

    def spread(values: NDArray, gap: float) -> NDArray:
        everyone = np.full((len(edges), *values.shape[1:]), gap, dtype=values.dtype)
        everyone[placed] = values
        return everyone

    if len(placed) < 4 or len(seen.levels) < 2:
        return [Clustering(spread(np.zeros(len(placed), dtype=np.intp), UNPLACED)) for _ in ks]
    found = []
    with _threads.limit(limits=1):
        shared = _EMBEDDINGS[method](seen, seed) if method in _EMBEDDINGS else None
        for k in ks:
            if method == "mixture":
                mixture = fit_mixture(seen, k, seed)
                classes, confidence = mixture.membership.argmax(axis=1), mixture.membership.max(axis=1)
                labels = _largest_first(classes)
                order = classes[np.unique(labels, return_index=True)[1]]
                parameters = mixture.shares[order], mixture.probabilities[order]
                found.append(
                    Clustering(spread(labels, UNPLACED), spread(confidence, np.nan), None, parameters)
                )
            else:
                vectors = spectral_vectors(seen, k, seed) if shared is None else shared
                labels = spread(_largest_first(_k_means(vectors, k, seed)), UNPLACED)
                found.append(Clustering(labels, vectors=spread(vectors, np.nan)))
    return found


def require(method: Method) -> None:
    """Say before any work is done if a method's package is missing."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    if method == "transe":
        import_pykeen()
    if method == "impute_umap":
        import_extra("umap", "umap")


def spectral_vectors(edges: Edges, dimensions: int, seed: int) -> Vectors:
    """Leading singular vectors of the degree-normalised edge matrix (Dhillon, 2001), in rows of length 1."""
    rows, columns = (sparse.diags_array(np.maximum(n, 1) ** -0.5) for n in (edges.degrees, edges.totals))
    scaled = rows @ edges.links @ columns
    _, values, right = randomized_svd(
        for_products(scaled), dimensions, n_oversamples=20, n_iter=15, random_state=seed
    )
    # Identical patients must get identical vectors, or k-means could part them. So each comes from the
    # patient's own row, and none lies past the matrix's rank, where they are arbitrary.
    kept = values > 1e-6
    return normalize(scaled @ (right[kept].T / values[kept]))


def typed_triples(edges: Edges) -> NDArray[np.int64]:
    """The edges with patients numbered first, then concepts, then one predicate for each group."""
    patients, concepts = edges.pairs
    _, predicate_of = np.unique([feature.group for feature in edges.features], return_inverse=True)
    predicates = len(edges) + len(edges.levels) + predicate_of[edges.feature_of[concepts]]
    return np.column_stack([patients, predicates, len(edges) + concepts])


def imputed_table(edges: Edges) -> Vectors:
    """A scale's gaps get its median level, another category's its commonest, and an event's zero."""
    if len(edges) * len(edges.levels) > MAX_IMPUTED_CELLS:
        raise InputError(
            f"impute_umap fills a table of patients by concepts, and takes at most {MAX_IMPUTED_CELLS:,} "
            f"cells; this has {len(edges):,} by {len(edges.levels):,}. Choose another method."
        )
    columns = []
    for feature in np.unique(edges.feature_of):
        concepts = edges.concepts_of(feature)
        known = concepts >= 0
        if edges.features[feature].kind == "event":
            columns.append(known)
        elif edges.ordered[feature]:
            columns.append(np.where(known, concepts, np.median(concepts[known])) - concepts[known].min())
        else:
            filled = np.where(known, concepts, np.bincount(concepts[known]).argmax())
            levels = np.unique(filled)
            # A second column for a yes-or-no feature would count it twice.
            columns.extend(filled == level for level in (levels[1:] if len(levels) == 2 else levels))
    return np.column_stack(columns).astype(np.float32)


def _transe(edges: Edges, seed: int) -> Vectors:
    return transe_vectors(typed_triples(edges), dimensions=64, seed=seed)[: len(edges)]


def _impute_umap(edges: Edges, seed: int) -> Vectors:
    table = StandardScaler().fit_transform(imputed_table(edges))
    neighbours = min(UMAP_NEIGHBOURS, len(table) - 1)
    # Exact neighbours spare UMAP the compilation of its approximate search.
    distances, positions = NearestNeighbors(n_neighbors=neighbours).fit(table).kneighbors(table)
    reducer = import_extra("umap", "umap").UMAP(
        n_neighbors=neighbours,
        n_components=min(10, len(table) - 2),
        min_dist=0.0,
        init="pca" if table.shape[1] >= 10 and table.std() > 0 else "random",
        precomputed_knn=(positions, distances),
        random_state=seed,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn|compatibility_layout")
        return reducer.fit_transform(table)


def _k_means(vectors: Vectors, k: int, seed: int) -> NDArray[np.integer]:
    with warnings.catch_warnings():
        # Fewer distinct patients than clusters: the caller sees fewer clusters.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(min(k, len(vectors)), n_init=10, random_state=seed).fit_predict(vectors)


def _largest_first(labels: NDArray[np.integer]) -> NDArray[np.intp]:
    _, first, codes, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.lexsort((first, -sizes)).argsort()[codes]


_EMBEDDINGS: dict[str, Callable[[Edges, int], Vectors]] = {"transe": _transe, "impute_umap": _impute_umap}
