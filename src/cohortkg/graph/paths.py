"""The shortest predicate path from a patient to each node."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.model import Positions
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import shorten
from cohortkg.traversal import breadth_first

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
    """Search along `graph.steps`. With `forward_only`, every step goes from subject to object."""
    tails, heads, steps = graph.steps(forward_only=forward_only)
    hops, parents, _ = breadth_first(tails, heads, graph.term_mask(graph.patients))
    on_tree = parents[heads] == tails
    last_steps = pd.Series(steps[on_tree]).groupby(heads[on_tree]).min()
    step_into = np.zeros(len(hops), dtype=np.int64)
    step_into[last_steps.index] = last_steps.to_numpy()

    names = ["", f"(over {LONGEST_PATH} hops)"]
    path_ids = np.select([hops == 0, hops > 0], [0, 1], -1)
    for depth in range(1, min(hops.max(initial=0), LONGEST_PATH) + 1):
        nodes = np.flatnonzero(hops == depth)
        key = (path_ids[parents[nodes]], step_into[nodes])
        path_ids[nodes] = len(names) + group_ids(*key)
        firsts = nodes[first_of_each(*key)[0]]
        for node, predicate in zip(firsts, graph.texts(step_into[firsts] // 2), strict=True):
            step = "^" * (step_into[node] % 2) + shorten(predicate, graph.prefixes)
            names.append(f"{names[path_ids[parents[node]]]}/{step}".removeprefix("/"))
    return PredicatePaths(hops, path_ids, names)
