"""What a graph's records hold (values, times, texts, classes and codes), grouped by predicate path."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import rdflib
from scipy import sparse

from cohortkg.graph.grouping import groups_of, incidence
from cohortkg.graph.literals import NUMBER_TYPES, TIME_TYPES
from cohortkg.graph.model import Graph, Mask, Positions
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import has_datatype, shorten
from cohortkg.template import Direction
from cohortkg.template.terms import RDF_TYPE

__all__ = ["Contents", "content_triples", "describes_terms", "group_contents", "is_background"]

_KINDS = ["values", "times", "texts", "classes", "codes"]
_NAMESPACES = (rdflib.RDFS, rdflib.OWL, rdflib.SKOS, rdflib.SH, rdflib.DCTERMS, rdflib.DC)
_DESCRIBING = (*(f"<{name}" for name in (*_NAMESPACES, rdflib.RDF.first, rdflib.RDF.rest)), RDF_TYPE)


@dataclass(frozen=True, eq=False)
class Contents:
    """Triples that hold something, in groups that share a path from the patient.

    Attributes:
        triples: Their positions in the graph.
        holders: Per triple, its end that is nearer the patient.
        group_ids: Per triple, its row in `groups`.
        groups: The `path`, what it `holds`, its `hops` (0 if it starts at no patient), the counts of
            `nodes` and `patients`, and whether messages in the given direction can travel it (`passable`).
        members: Which nodes are holders in each group; shape (groups, terms).
    """

    triples: Positions
    holders: Positions
    group_ids: Positions
    groups: pd.DataFrame
    members: sparse.csr_array


def describes_terms(graph: Graph) -> Mask:
    """Per triple, whether its predicate is one of those that ontologies describe their terms with."""
    return graph.has_predicate([text for text in graph.predicate_numbers if text.startswith(_DESCRIBING)])


def is_background(graph: PatientGraph) -> Mask:
    """Per triple, whether it only describes a term, as an ontology does, and touches no record."""
    return describes_terms(graph) & ~graph.shortest_paths.reached[graph.subjects] & ~graph.has_private_object


def content_triples(graph: PatientGraph) -> Positions:
    """The triples that end in a literal, a class, a shared node or a leaf, except the background."""
    degrees = np.bincount(np.r_[graph.subjects, graph.objects], minlength=len(graph.terms))
    is_end = ~graph.private | ((degrees == 1) & ~graph.term_mask(graph.patients))
    return np.flatnonzero((is_end[graph.objects] | ~graph.has_private_subject) & ~is_background(graph))


def group_contents(graph: PatientGraph, triples: Positions, direction: Direction, **flags: Mask) -> Contents:
    """Group some triples by path. Each flag, with an entry per triple, splits groups and is a column."""
    subjects, predicates, objects = graph.subjects[triples], graph.predicates[triples], graph.objects[triples]
    backward = (graph.has_private_object & ~graph.has_private_subject)[triples]
    holders, held = np.where(backward, objects, subjects), np.where(backward, subjects, objects)
    tests = [
        has_datatype(graph, f"{NUMBER_TYPES}|boolean"),
        has_datatype(graph, TIME_TYPES),
        graph.is_literal,
        graph.is_class,
    ]
    kinds = np.select(tests, np.arange(len(tests), dtype=np.int8), len(tests))[held]

    shortest = predicate_paths(graph)
    hops, path_ids, names = shortest.hops[holders], shortest.path_ids[holders], shortest.names
    passable = hops >= 0
    if direction == "published":
        forward = predicate_paths(graph, forward_only=True)
        passable = (forward.hops[holders] >= 0) & ~backward
        hops = np.where(passable, forward.hops[holders], hops)
        path_ids = np.where(passable, forward.path_ids[holders] + len(names), path_ids)
        names = [*names, *forward.names]

    ids, firsts = groups_of(path_ids + 1, predicates, backward, kinds, *flags.values())
    last_steps = (shorten(predicate, graph.prefixes) for predicate in graph.texts(predicates[firsts]))
    paths = [
        f"{names[max(path_ids[first], 0)]}/{'^' * int(backward[first])}{step}".removeprefix("/")
        for first, step in zip(firsts, last_steps, strict=True)
    ]
    members = incidence(holders, ids, (len(graph.terms), len(firsts))).T.tocsr()
    owned = np.flatnonzero(graph.private)
    records = incidence(owned, graph.records[owned], (len(graph.terms), len(graph.patients)))
    longest = np.full(len(firsts), -1, dtype=hops.dtype)
    np.maximum.at(longest, ids, hops)
    groups = pd.DataFrame(
        {
            "path": pd.Series(paths, dtype=str),
            "holds": np.array(_KINDS)[kinds[firsts]],
            "hops": longest + 1,
            "nodes": np.diff(members.indptr).astype(int),
            "patients": np.diff((members @ records).indptr).astype(int),
            "passable": passable[firsts],
            **{name: flag[firsts] for name, flag in flags.items()},
        }
    )
    return Contents(triples, holders, ids, groups, members)
