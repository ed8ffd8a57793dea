"""What a graph's records hold (values, times, texts, classes and codes), grouped by predicate path."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import rdflib

from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.literals import NUMBER_TYPES, TIME_TYPES
from cohortkg.graph.model import Graph, Mask, Positions
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import has_datatype, has_ends, shorten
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
    """

    triples: Positions
    holders: Positions
    group_ids: Positions
    groups: pd.DataFrame


def describes_terms(graph: Graph) -> Mask:
    """Per triple, whether its predicate is one of those that ontologies describe their terms with."""
    predicates = np.flatnonzero(graph.term_mask(graph.predicates))
    texts = graph.terms.take(predicates)
    is_describing = np.any([has_ends(texts, start) for start in _DESCRIBING], axis=0)
    return graph.term_mask(predicates[is_describing])[graph.predicates]


def is_background(graph: PatientGraph) -> Mask:
    """Per triple, whether it only describes a term, as an ontology does, and touches no record."""
    return describes_terms(graph) & (graph.hops[graph.subjects] < 0) & ~graph.private[graph.objects]


def content_triples(graph: PatientGraph) -> Positions:
    """The triples that end in a literal, a class, a shared node or a leaf, except the background."""
    degrees = np.bincount(np.r_[graph.subjects, graph.objects], minlength=len(graph.terms))
    is_end = ~graph.private | ((degrees == 1) & ~graph.term_mask(graph.patients))
    return np.flatnonzero((is_end[graph.objects] | ~graph.private[graph.subjects]) & ~is_background(graph))


def group_contents(graph: PatientGraph, triples: Positions, direction: Direction, **flags: Mask) -> Contents:
    """Group some triples by path. Each flag, with an entry per triple, splits groups and is a column."""
    subjects, predicates, objects = graph.subjects[triples], graph.predicates[triples], graph.objects[triples]
    backward = ~graph.private[subjects] & graph.private[objects]
    holders, held = np.where(backward, objects, subjects), np.where(backward, subjects, objects)
    tests = [
        has_datatype(graph, f"{NUMBER_TYPES}|boolean"),
        has_datatype(graph, TIME_TYPES),
        graph.is_literal,
        graph.is_class,
    ]
    kinds = np.select(tests, range(len(tests)), len(tests))[held]

    shortest = predicate_paths(graph)
    hops, path_ids, names = shortest.hops[holders], shortest.path_ids[holders], shortest.names
    passable = hops >= 0
    if direction == "published":
        forward = predicate_paths(graph, forward_only=True)
        passable = (forward.hops[holders] >= 0) & ~backward
        hops = np.where(passable, forward.hops[holders], hops)
        path_ids = np.where(passable, forward.path_ids[holders] + len(names), path_ids)
        names = [*names, *forward.names]

    ids = group_ids(path_ids + 1, predicates, backward, kinds, *flags.values())
    firsts = first_of_each(ids)[0]
    records = graph.records[holders]
    last_steps = (shorten(predicate, graph.prefixes) for predicate in graph.texts(predicates[firsts]))
    paths = [
        f"{names[max(path_ids[first], 0)]}/{'^' * int(backward[first])}{step}".removeprefix("/")
        for first, step in zip(firsts, last_steps, strict=True)
    ]
    one_per_record = first_of_each(ids, records + 1)[0]
    groups = pd.DataFrame(
        {
            "path": pd.Series(paths, dtype=str),
            "holds": np.array(_KINDS)[kinds[firsts]],
            "hops": pd.Series(hops + 1).groupby(ids).max().to_numpy(),
            "nodes": np.bincount(ids[first_of_each(ids, holders)[0]]),
            "patients": np.bincount(ids[one_per_record], records[one_per_record] >= 0).astype(int),
            "passable": passable[firsts],
            **{name: flag[firsts] for name, flag in flags.items()},
        }
    )
    return Contents(triples, holders, ids, groups)
