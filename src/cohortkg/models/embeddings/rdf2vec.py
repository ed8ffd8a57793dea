"""RDF2Vec (Ristoski and Paulheim, 2016): skip-gram vectors of the terms along random walks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohortkg.errors import import_extra
from cohortkg.graph import Graph, PatientGraph
from cohortkg.template import Direction

__all__ = ["END", "random_walks", "rdf2vec_vectors"]

END = -1
_WALKS_PER_CHUNK = 10_000


def random_walks(
    graph: Graph, *, walks: int, hops: int, direction: Direction = "toward", seed: int = 0
) -> NDArray[np.int32]:
    """Walks from each patient, against the way that messages travel. All take each step together.

    Returns:
        Term numbers of nodes and predicates in turn, and `END` once a walk has nowhere to go; shape
        (patients x walks, 2 x hops + 1), in random order. A predicate followed from object to subject has
        its number plus `len(graph.terms)`.
    """
    graph = PatientGraph.from_graph(graph)
    forward, backward = graph.message_directions(direction)
    sources = np.r_[graph.subjects[forward], graph.objects[backward]]
    order = np.argsort(sources, kind="stable")
    predicates = np.r_[graph.predicates[forward], graph.predicates[backward] + len(graph.terms)][order]
    targets = np.r_[graph.objects[forward], graph.subjects[backward]][order]
    degrees = np.bincount(sources, minlength=len(graph.terms))
    starts = np.cumsum(degrees) - degrees

    rng = np.random.default_rng(seed)
    paths = np.full((len(graph.patients) * walks, 2 * hops + 1), END, dtype=np.int32)
    paths[:, 0] = rng.permutation(np.repeat(graph.patients, walks))
    going = np.arange(len(paths))
    for place in range(0, 2 * hops, 2):
        going = going[degrees[paths[going, place]] > 0]
        nodes = paths[going, place]
        edges = starts[nodes] + rng.integers(degrees[nodes])
        paths[going, place + 1], paths[going, place + 2] = predicates[edges], targets[edges]
    return paths


def rdf2vec_vectors(
    graph: Graph,
    paths: NDArray[np.int32],
    *,
    dimensions: int,
    epochs: int,
    learning_rate: float,
    seed: int = 0,
) -> NDArray[np.float32]:
    """The patients' vectors, from their `random_walks`; shape (patients, dimensions).

    The inner nodes of a record are left out of the sentences. Each has a name that no other patient shares,
    so learning to predict it only adds noise to the patient's vector.
    """
    models = import_extra("gensim.models", "embeddings")
    is_word = np.r_[graph.shared | graph.is_literal, np.ones(len(graph.terms), dtype=bool)]
    is_word[graph.patients] = True
    trained = models.Word2Vec(
        _Sentences(paths, is_word),
        vector_size=dimensions,
        sg=1,
        # What was observed stands at a walk's end, so the patient's window must span all of it.
        window=paths.shape[1] - 1,
        shrink_windows=False,
        # Thinning out frequent words would drop the very codes that many patients share.
        sample=0,
        min_count=1,
        epochs=epochs,
        alpha=learning_rate,
        seed=seed,
        # With more, the result would depend on how the threads are scheduled.
        workers=1,
    )
    return trained.wv[[str(patient) for patient in graph.patients]]


@dataclass(frozen=True, eq=False)
class _Sentences:
    """Walks as words, made anew for each pass, as lists of them all would take many times the memory."""

    paths: NDArray[np.int32]
    is_word: NDArray[np.bool_]

    def __iter__(self) -> Iterator[list[str]]:
        for start in range(0, len(self.paths), _WALKS_PER_CHUNK):
            chunk = self.paths[start : start + _WALKS_PER_CHUNK]
            is_kept = (chunk != END) & self.is_word[chunk]
            words = list(map(str, chunk[is_kept].tolist()))
            for first, end in pairwise([0, *np.cumsum(is_kept.sum(axis=1)).tolist()]):
                yield words[first:end]
