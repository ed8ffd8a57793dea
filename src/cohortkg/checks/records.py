"""Whose record each node of a graph belongs to, and by which predicates it hangs on that patient."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from cohortkg.checks.excerpts import kinds_of, one_of_each
from cohortkg.checks.terms import TYPE, Mask, Positions, marked, shorten
from cohortkg.graph import Graph

__all__ = ["LONGEST_PATH", "Records", "Tree", "find_records"]

# Longer paths, as along an RDF list, are counted but not spelled out.
LONGEST_PATH = 24


@dataclass(frozen=True, eq=False)
class Tree:
    """Shortest paths from the patients. Each array has one entry per term, and -1 where no path leads.

    Attributes:
        owners: The term number of the patient at which the path starts.
        paths: Positions in `names`, which are SPARQL property paths.
    """

    hops: Positions
    owners: Positions
    paths: Positions
    names: list[str]


@dataclass(frozen=True, eq=False)
class Records:
    """How a graph divides among its patients.

    Attributes:
        private: Whether a term is a node of exactly one patient's record.
        anyhow: Paths that take triples either way, and beyond a shared node only forward.
        forward: Paths that go only from subject to object.
    """

    private: Mask
    is_class: Mask
    anyhow: Tree
    forward: Tree


def find_records(graph: Graph, shared: Mask | None = None) -> Records:
    """Trace the records of `graph.patients`. Without a `shared` mask, the links show which nodes are."""
    is_patient = marked(graph, graph.patients)
    is_class = marked(graph, graph.objects[graph.predicates == graph.numbers([TYPE])[0]]) & ~is_patient
    is_node = ~graph.is_literal & ~is_class
    links = np.flatnonzero(is_node[graph.subjects] & is_node[graph.objects])
    subjects, objects, predicates = graph.subjects[links], graph.objects[links], graph.predicates[links]
    if shared is None:
        shared = _shared(subjects, objects, is_patient)

    tails, heads = np.r_[subjects, objects], np.r_[objects, subjects]
    steps = np.r_[predicates * 2, predicates * 2 + 1]
    inner = ~shared[tails] & ~shared[heads]
    private = _search(tails[inner], heads[inner], is_patient)[0] >= 0
    is_forward = steps % 2 == 0
    usable = np.where(private[tails], private[heads] | shared[heads], is_forward & ~private[heads])
    anyhow, forward = (
        _tree(graph, tails[taken], heads[taken], steps[taken]) for taken in (usable, usable & is_forward)
    )
    return Records(private, is_class, anyhow, forward)


def _shared(subjects: Positions, objects: Positions, is_patient: Mask) -> Mask:
    """Nodes that point at several patients, as a dataset does, or that several records point at."""

    def meet(tails: Positions, heads: Positions, starts: Mask, owners: Positions) -> tuple[Mask, Positions]:
        nearest = _search(tails, heads, starts)[2]
        owners = np.where(nearest < 0, -1, owners[nearest])
        clashes = (owners[tails] >= 0) & (owners[tails] != owners[heads]) & ~is_patient[heads]
        suspect, met = np.zeros((2, len(starts)), dtype=bool)
        suspect[heads[clashes]] = True
        # A hub that points into every record does not make those records shared.
        met[heads[clashes & ~suspect[tails]]] = True
        return met, owners

    above, owners = meet(objects, subjects, is_patient, np.arange(len(is_patient)))
    upward = ~above[objects] & ~above[subjects]
    starts = _search(objects[upward], subjects[upward], is_patient)[0] >= 0
    downward = ~above[subjects]
    return above | meet(subjects[downward], objects[downward], starts, owners)[0]


def _search(tails: Positions, heads: Positions, starts: Mask) -> tuple[Positions, Positions, Positions]:
    """Per node, the hops from the nearest start, the node before it, and that start; -1 for none."""
    size = len(starts)
    if not starts.any():
        return np.full(size, -1), np.full(size, -1), np.full(size, -1)
    edges = sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))
    hops, before, nearest = csgraph.dijkstra(
        edges, indices=np.flatnonzero(starts), unweighted=True, min_only=True, return_predecessors=True
    )
    return np.where(np.isinf(hops), -1, hops).astype(np.int64), before.clip(-1), nearest.clip(-1)


def _tree(graph: Graph, tails: Positions, heads: Positions, steps: Positions) -> Tree:
    hops, before, owners = _search(tails, heads, marked(graph, graph.patients))
    on_tree = before[heads] == tails
    last_step = pd.Series(steps[on_tree]).groupby(heads[on_tree]).min()
    step_into = np.zeros(len(hops), dtype=np.int64)
    step_into[last_step.index] = last_step.to_numpy()

    names = ["", f"(over {LONGEST_PATH} hops)"]
    paths = np.select([hops == 0, hops > 0], [0, 1], -1)
    for depth in range(1, min(hops.max(initial=0), LONGEST_PATH) + 1):
        nodes = np.flatnonzero(hops == depth)
        alike = (paths[before[nodes]], step_into[nodes])
        paths[nodes] = len(names) + kinds_of(*alike)
        firsts = one_of_each(nodes, *alike)[0]
        for node, predicate in zip(firsts, graph.texts(step_into[firsts] // 2), strict=True):
            step = "^" * (step_into[node] % 2) + shorten(predicate, graph.prefixes)
            names.append(f"{names[paths[before[node]]]}/{step}".removeprefix("/"))
    return Tree(hops, owners, paths, names)
