"""Graphs with other terms or triples than those that were read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.model import Graph, Numbers, Positions

__all__ = ["compacted", "united", "with_objects", "with_terms", "with_triples"]

AnyGraph = TypeVar("AnyGraph", bound=Graph)


def with_terms(graph: AnyGraph, texts: Sequence[str] | pa.Array) -> tuple[AnyGraph, Numbers]:
    """The graph with some terms in its table, and their numbers. A new term is not shared."""
    wanted = pc.dictionary_encode(pa.array(texts, pa.large_string()))
    numbers = graph.numbers(wanted.dictionary)
    is_new = numbers < 0
    numbers[is_new] = len(graph.terms) + np.arange(is_new.sum())
    terms = pa.concat_arrays([graph.terms, wanted.dictionary.filter(is_new)])
    extended = replace(graph, terms=terms, shared=np.pad(graph.shared, (0, is_new.sum())))
    return extended, numbers[wanted.indices.to_numpy()]


def with_objects(graph: AnyGraph, triples: Positions, terms: Positions) -> AnyGraph:
    """The graph in which some triples have other objects."""
    objects = graph.objects.copy()
    objects[triples] = terms
    return replace(graph, objects=objects)


def with_triples(graph: AnyGraph, subjects: Positions, predicates: Positions, objects: Positions) -> AnyGraph:
    """A graph without named graphs, and further triples after its own."""
    return replace(
        graph,
        subjects=np.r_[graph.subjects, subjects].astype(np.int32),
        predicates=np.r_[graph.predicates, predicates].astype(np.int32),
        objects=np.r_[graph.objects, objects].astype(np.int32),
    )


def united(graph: Graph, other: Graph) -> Graph:
    """The triples of all their named graphs, each once. Blank nodes of one name are taken to be one node."""
    other = compacted(other)[0]
    columns = (graph.terms, graph.subjects, graph.predicates, graph.objects)
    graph, number = with_terms(
        Graph(*columns, None, graph.patients, graph.shared, graph.prefixes), other.terms
    )
    graph = with_triples(graph, number[other.subjects], number[other.predicates], number[other.objects])
    return graph.select(first_of_each(graph.subjects, graph.predicates, graph.objects)[0])


def compacted(graph: AnyGraph) -> tuple[AnyGraph, Positions]:
    """A graph without named graphs, less the terms that it does not use; and the former number of each."""
    is_used = graph.term_mask(np.r_[graph.subjects, graph.predicates, graph.objects, graph.patients])
    number, used = np.cumsum(is_used, dtype=np.int32) - 1, np.flatnonzero(is_used)
    return replace(
        graph,
        terms=graph.terms.take(used),
        subjects=number[graph.subjects],
        predicates=number[graph.predicates],
        objects=number[graph.objects],
        patients=number[graph.patients],
        shared=graph.shared[used],
    ), used
