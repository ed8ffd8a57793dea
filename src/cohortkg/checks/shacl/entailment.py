"""RDFS entailment as joins of integer columns. pySHACL's reasoner takes a millisecond for each triple."""

import numpy as np
import pandas as pd
from rdflib import RDF, RDFS, URIRef

from cohortkg.graph import Graph
from cohortkg.graph.editing import with_terms, with_triples
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.model import Positions

__all__ = ["rdfs_closure"]

# Some triples: their subjects, their predicates or the one that they share, and likewise their objects.
_Columns = tuple[Positions, Positions | int, Positions | int]
# An instance of the class has the predicate, with the object or, for None, with itself.
_RULES_OF_CLASSES = [
    (RDF.Property, RDFS.subPropertyOf, None),  # rdfs6
    (RDFS.Class, RDFS.subClassOf, RDFS.Resource),  # rdfs8
    (RDFS.Class, RDFS.subClassOf, None),  # rdfs10
    (RDFS.ContainerMembershipProperty, RDFS.subPropertyOf, RDFS.member),  # rdfs12
    (RDFS.Datatype, RDFS.subClassOf, RDFS.Literal),  # rdfs13
]
_TERMS = [RDF.type, RDFS.domain, RDFS.range, *filter(None, (t for rule in _RULES_OF_CLASSES for t in rule))]


def rdfs_closure(graph: Graph) -> Graph:
    """The triples of pySHACL's `inference="rdfs"`, for a graph without named graphs.

    The rules are those of RDF 1.1 Semantics, section 9.2.1, without the axioms. Literals get classes too.
    """
    graph, numbers = with_terms(graph, [term.n3() for term in _TERMS])
    number = dict(zip(_TERMS, numbers.tolist(), strict=True))
    nodes = np.unique(np.r_[graph.subjects, graph.objects])
    inferred: list[_Columns] = [(nodes, number[RDF.type], number[RDFS.Resource])]  # rdfs4
    inferred += _inferred(graph, number)
    count = -1
    while len(graph) > count:
        count = len(graph)
        columns = zip(*(np.broadcast_arrays(*triples) for triples in inferred), strict=True)
        graph = with_triples(graph, *map(np.concatenate, columns))
        graph = graph.select(first_of_each(graph.subjects, graph.predicates, graph.objects)[0])
        inferred = _inferred(graph, number)
    return graph


def _inferred(graph: Graph, number: dict[URIRef, int]) -> list[_Columns]:
    """One round of the rules."""
    subjects, predicates, objects = graph.subjects, graph.predicates, graph.objects
    is_typing, has_type = predicates == number[RDF.type], number[RDF.type]

    def step(
        column: Positions, predicate: URIRef, among: np.ndarray | bool = True
    ) -> tuple[Positions, Positions]:
        """The triples whose term in a column has the predicate, once for each of its objects; and those."""
        stated = predicates == number[predicate]
        if predicate in (RDFS.subClassOf, RDFS.subPropertyOf):
            stated &= subjects != objects
        rows = np.flatnonzero(graph.term_mask(subjects[stated])[column] & among)
        pairs = pd.DataFrame({"row": rows, "term": column[rows]}).merge(
            pd.DataFrame({"term": subjects[stated], "object": objects[stated]})
        )
        return pairs["row"].to_numpy(), pairs["object"].to_numpy()

    found: list[_Columns] = [
        (np.flatnonzero(graph.term_mask(predicates)), has_type, number[RDF.Property])  # rdfD2
    ]
    for ends, predicate in ((subjects, RDFS.domain), (objects, RDFS.range)):  # rdfs2 and rdfs3
        rows, classes = step(predicates, predicate)
        found.append((ends[rows], has_type, classes))
    for predicate, hierarchy in (
        (RDFS.subPropertyOf, RDFS.subPropertyOf),  # rdfs5
        (RDF.type, RDFS.subClassOf),  # rdfs9
        (RDFS.subClassOf, RDFS.subClassOf),  # rdfs11
    ):
        rows, parents = step(objects, hierarchy, predicates == number[predicate])
        found.append((subjects[rows], number[predicate], parents))
    rows, parents = step(predicates, RDFS.subPropertyOf)  # rdfs7
    fits = ~graph.is_literal[parents]
    found.append((subjects[rows[fits]], parents[fits], objects[rows[fits]]))
    for rdf_class, predicate, target in _RULES_OF_CLASSES:
        instances = subjects[is_typing & (objects == number[rdf_class])]
        found.append((instances, number[predicate], number[target] if target else instances))
    return found
