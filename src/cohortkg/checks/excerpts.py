"""Run the built-in shapes on an excerpt: one triple of each kind that a shape can tell apart.

Loading a triple into a SHACL engine costs more than building it, and nearly all of a cohort's triples
repeat another's pattern. Weights turn the counts of the excerpt into those of the whole graph.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import pyoxigraph
import rdflib
from rdflib.namespace import SH

from cohortkg.checks.shacl.results import ShapeRun, shape_run
from cohortkg.graph import Graph
from cohortkg.graph.model import Positions
from cohortkg.graph.reading import read_graph
from cohortkg.graph.terms import CKG
from cohortkg.resources import data_folder

__all__ = ["RUN", "Excerpt", "Fact", "built_in_shapes", "run_on_excerpt", "triple_weights"]

# The one focus node of the built-in shapes. What they need to know is stated of it.
RUN = CKG.run
Fact = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some triples of a graph, and the facts that the shapes are told besides, in N-Triples syntax.

    Attributes:
        weights: How many of the whole graph's nodes or triples one stands for, where that is not one.
    """

    graph: Graph
    facts: Sequence[Fact]
    weights: Mapping[str, int] = field(default_factory=dict)

    def lines(self) -> Iterator[bytes]:
        yield from self.graph.lines()
        yield "".join(f"{' '.join(fact)} .\n" for fact in self.facts).encode()


@cache
def built_in_shapes(check: str) -> rdflib.Graph:
    return read_graph(data_folder("shapes") / f"{check}.ttl").to_rdflib()


def run_on_excerpt(excerpt: Excerpt, check: str) -> ShapeRun:
    """Run the shapes of a check on Oxigraph. Their report holds only examples, but the counts are whole."""
    # Imported here, as a sweep whose graphs are all stored checks none.
    from pyshacl import Validator
    from pyshacl.graph_abstraction import DataGraph

    store, shapes = pyoxigraph.Store(), built_in_shapes(check)
    for lines in excerpt.lines():
        # Store.load would give each chunk's blank nodes new names.
        store.extend(pyoxigraph.parse(lines, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True))
    # Unlike `pyshacl.validate`, the class leaves logging and rdflib's global settings alone.
    validator = Validator(DataGraph.from_oxigraph_store(store), shacl_graph=shapes, options={"inplace": True})
    run = shape_run(validator.run()[1], shapes, dict.fromkeys(shapes.subjects(CKG.examines), 0))
    results = []
    for result in run.shapes:
        examined = _count(store.query(str(shapes.value(result.node, CKG.examines))), excerpt.weights)
        result = replace(result, examined=examined)
        if result.failures:
            select = str(shapes.value(shapes.value(result.node, SH.sparql), SH.select))
            rows: list[Any] = list(store.query(re.sub(r"LIMIT \d+\s*$", "", select)))  # type: ignore[arg-type]
            found = sorted({(str(row["value"]), str(row["path"] or "")) for row in rows})
            failures = tuple(replace(result.failures[0], value=value, path=path) for value, path in found)
            result = replace(result, failing=_count(rows, excerpt.weights), failures=failures)
        results.append(result)
    return replace(run, shapes=results)


def triple_weights(graph: Graph, positions: Positions, counts: Positions) -> dict[str, int]:
    weights: Counter[str] = Counter()
    columns = (graph.texts(column[positions]) for column in (graph.subjects, graph.predicates, graph.objects))
    for subject, predicate, target, count in zip(*columns, counts.tolist(), strict=True):
        weights[_triple_key(subject, predicate, target)] += count
    return dict(weights)


def _triple_key(subject: str, predicate: str, target: str) -> str:
    """Names a triple without the spelling of its literal, which a store may change."""
    return f"{subject} {predicate} {target.rpartition(chr(34))[2]}"


def _count(rows: Any, weights: Mapping[str, int]) -> int:
    """How many things some rows stand for. A row names a triple by ?s ?p ?o, or else a node by ?value."""
    keys = {
        _triple_key(str(row["s"]), str(row["p"]), str(row["o"])) if row["s"] else str(row["value"])
        for row in rows
    }
    return sum(weights.get(key, 1) for key in keys)
