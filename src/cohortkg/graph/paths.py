"""The shortest predicate path from a patient to each node."""

from dataclasses import dataclass

import numpy as np

from cohortkg.graph.grouping import groups_of
from cohortkg.graph.model import Positions
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import shorten

__all__ = ["LONGEST_PATH", "PredicatePaths", "predicate_paths"]

# Longer paths, as along an RDF list, are counted but not spelled out.
LONGEST_PATH = 24


@dataclass(frozen=True, eq=False)
class PredicatePaths:
    """Each array has one entry per term, and -1 where no path leads, as for literals and classes.

    Attributes:
        hops: The length of the node's path.
        path_ids: Its position in `names`.
        names: SPARQL property paths, such as `^ex:subject/ex:result`. A patient's own is empty.
    """

    hops: Positions
    path_ids: Positions
    names: list[str]


def predicate_paths(graph: PatientGraph, *, forward_only: bool = False) -> PredicatePaths:
    """Name the paths of `graph.search`. With `forward_only`, every step goes from subject to object."""
    tree = graph.search(forward_only=True) if forward_only else graph.shortest_paths
    hops, parents, subjects, objects = tree.hops, tree.parents, graph.subjects, graph.objects
    # A step is twice its predicate, plus one from object to subject. Of parallel steps, the least is taken.
    step_into = np.full(len(hops), 2 * len(hops))
    forward = np.flatnonzero(parents[objects] == subjects)
    np.minimum.at(step_into, objects[forward], 2 * graph.predicates[forward])
    if not forward_only:
        backward = np.flatnonzero((parents[subjects] == objects) & graph.has_private_object)
        np.minimum.at(step_into, subjects[backward], 2 * graph.predicates[backward] + 1)

    names = ["", f"(over {LONGEST_PATH} hops)"]
    path_ids = np.select([hops == 0, hops > 0], [0, 1], -1)
    for depth in range(1, min(hops.max(initial=0), LONGEST_PATH) + 1):
        nodes = np.flatnonzero(hops == depth)
        ids, firsts = groups_of(path_ids[parents[nodes]], step_into[nodes])
        path_ids[nodes], firsts = len(names) + ids, nodes[firsts]
        for node, predicate in zip(firsts, graph.texts(step_into[firsts] // 2), strict=True):
            step = "^" * (step_into[node] % 2) + shorten(predicate, graph.prefixes)
            names.append(f"{names[path_ids[parents[node]]]}/{step}".removeprefix("/"))
    return PredicatePaths(hops, path_ids, names)
