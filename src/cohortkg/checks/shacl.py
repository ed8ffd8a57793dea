"""Run SHACL with pySHACL, and count what each shape examined."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyoxigraph
import pyshacl
import rdflib
from pyshacl.errors import ReportableRuntimeError
from pyshacl.graph_abstraction import DataGraph
from pyshacl.shapes_graph import ShapesGraph
from rdflib.namespace import SH
from rdflib.term import Node

from cohortkg.checks.excerpts import RUN, Excerpt, triple_key
from cohortkg.errors import InputError
from cohortkg.graph import Graph
from cohortkg.graph.reading import read_graph
from cohortkg.graph.terms import CKG, has_datatype
from cohortkg.template.parsing import local_name

__all__ = ["ShapeResult", "Violation", "parse_shapes", "read_shapes", "run_on_excerpt", "run_on_graph"]

_QUERIES = (SH.select, SH.ask, SH.construct, CKG.examines)
# Oxigraph stores these as xsd:integer and xsd:dateTime.
_REWRITTEN = r"int|long|short|byte|\w+Integer|unsigned\w+|dateTimeStamp"
_LIMIT = re.compile(r"LIMIT \d+\s*$")
# IRIs, strings and comments, in which no word is a keyword.
_INERT = re.compile(
    r"""<[^<>\s"]*>|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*"""
)

_quiet = logging.getLogger(f"{__name__}.pyshacl")
_quiet.propagate = False
_quiet.addHandler(logging.NullHandler())


@dataclass(frozen=True, order=True)
class Violation:
    """Nodes are in N-Triples syntax; those that the result lacks are empty."""

    focus: str
    value: str
    path: str
    message: str


@dataclass(frozen=True)
class ShapeResult:
    """The outcome of one shape that has targets.

    Attributes:
        examined: Its focus nodes or, for a shape with a `ckg:examines` query, what that query selects.
        failing: How many of those violate it.
        warned: How many focus nodes have results of a lower severity.
        may_match_nothing: Whether the shape says, with `ckg:mayMatchNothing`, that zero is no failure.
    """

    name: str
    examined: int
    failing: int
    warned: int
    may_match_nothing: bool
    violations: tuple[Violation, ...]


Results = tuple[list[ShapeResult], rdflib.Graph]


def parse_shapes(text: str) -> rdflib.Graph:
    return rdflib.Graph().parse(data=text, format="turtle")


def read_shapes(path: Path) -> rdflib.Graph:
    """Read shapes in any format of `read_graph`. No `owl:imports` is followed."""
    source = read_graph(path)
    shapes = _in_rdflib(source.lines())
    for prefix, namespace in source.prefixes.items():
        shapes.bind(prefix, namespace, replace=True)
    for predicate in _QUERIES:
        for node, query in list(shapes.subject_objects(predicate)):
            if re.search(r"(?<![\w:?$-])SERVICE\b(?!:)", _INERT.sub(" ", str(query)), re.IGNORECASE):
                raise InputError(f"{path}: a query uses SERVICE. Nothing is fetched: take that shape out.")
            # pySHACL takes this variable, which SPHN's shapes have, for the forbidden keyword VALUES.
            renamed = re.sub(r"([?$]values)\b", r"\1_", str(query), flags=re.IGNORECASE)
            shapes.set((node, predicate, rdflib.Literal(renamed)))
    return shapes


def run_on_excerpt(excerpt: Excerpt, shapes: rdflib.Graph) -> Results:
    """Run shapes of our own, whose reports hold only examples, and count every violation."""
    store = _in_oxigraph(excerpt.lines())
    return _run(store, DataGraph.from_oxigraph_store(store), shapes, excerpt.weights)


def run_on_graph(graph: Graph, shapes: rdflib.Graph, path: Path, more: Iterable[bytes] = ()) -> Results:
    """Run the shapes of a file on the union of a graph's named graphs and some `more` N-Triples."""
    lines = [*graph.lines(), *more]
    has_queries = any((None, predicate, None) in shapes for predicate in _QUERIES)
    needs_datatypes = (None, SH.datatype, None) in shapes and has_datatype(graph, _REWRITTEN)[
        graph.objects
    ].any()
    try:
        # Oxigraph answers queries far faster, and rdflib the look-ups of core constraints.
        if has_queries and not needs_datatypes:
            store = _in_oxigraph(lines)
            return _run(store, DataGraph.from_oxigraph_store(store), shapes, {})
        return _run(None, DataGraph.from_rdflib_graph(_in_rdflib(lines)), shapes, {})
    except (ReportableRuntimeError, SyntaxError, re.error) as error:
        raise InputError(f"{path}: the shapes cannot be run: {error}") from error


def _in_oxigraph(chunks: Iterable[bytes]) -> pyoxigraph.Store:
    store = pyoxigraph.Store()
    for lines in chunks:
        # Store.load would give each chunk's blank nodes new names.
        store.extend(pyoxigraph.parse(lines, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True))
    return store


def _in_rdflib(chunks: Iterable[bytes]) -> rdflib.Graph:
    graph = rdflib.Graph()
    for lines in chunks:
        for quad in pyoxigraph.parse(lines, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True):
            graph.add((_node(quad.subject), _node(quad.predicate), _node(quad.object)))
    return graph


def _node(term: Any) -> Node:
    if not isinstance(term, pyoxigraph.Literal):
        return (rdflib.BNode if isinstance(term, pyoxigraph.BlankNode) else rdflib.URIRef)(term.value)
    is_plain = term.language or term.datatype.value == str(rdflib.XSD.string)
    return rdflib.Literal(term.value, term.language, None if is_plain else term.datatype.value)


def _run(
    store: pyoxigraph.Store | None, data: DataGraph, shapes: rdflib.Graph, weights: Mapping[str, int]
) -> Results:
    _, report, _ = pyshacl.validate(data, shacl_graph=shapes, advanced=True, inplace=True)
    if not isinstance(report, rdflib.Graph):
        raise ReportableRuntimeError(report.message)
    targeted = dict(_targeted(shapes, data))
    found: dict[Node, list[tuple[bool, Violation]]] = {node: [] for node in targeted}
    for result in report.objects(None, SH.result):
        source = next(report.objects(result, SH.sourceShape))
        owners = (node for node in (source, *shapes.subjects(SH.property, source)) if node in targeted)
        is_severe = report.value(result, SH.resultSeverity) == SH.Violation
        found.setdefault(next(owners, source), []).append((is_severe, _violation(report, result)))

    results = []
    for node, own in found.items():
        violations = sorted(violation for is_severe, violation in own if is_severe)
        failing = len({violation.focus for violation in violations})
        examined = targeted.get(node, failing)
        if store is not None and (query := shapes.value(node, CKG.examines)):
            examined = _count(store.query(str(query)), weights)
            if violations and (select := shapes.value(shapes.value(node, SH.sparql), SH.select)):
                rows = list(store.query(_LIMIT.sub("", str(select))))  # type: ignore[arg-type]
                failing, message = _count(rows, weights), violations[0].message
                parts = {(str(row["value"] or ""), str(row["path"] or "")) for row in rows}
                violations = [Violation(f"<{RUN}>", value, path, message) for value, path in sorted(parts)]
        results.append(
            ShapeResult(
                name=_name(shapes, node),
                examined=examined,
                failing=failing,
                warned=len({violation.focus for is_severe, violation in own if not is_severe}),
                may_match_nothing=bool(shapes.value(node, CKG.mayMatchNothing)),
                violations=tuple(violations),
            )
        )
    return sorted(results, key=lambda result: result.name), report


def _targeted(shapes: rdflib.Graph, data: DataGraph) -> Iterator[tuple[Node, int]]:
    """The active shapes that have targets, each with the number of its focus nodes."""
    for shape in ShapesGraph(shapes, False, _quiet).shapes:
        shape.set_advanced(True)
        has_targets = any(any(True for _ in kind) for kind in shape.target()) or shape.advanced_target()
        if has_targets and not shapes.value(shape.node, SH.deactivated):
            # sh:targetNode makes a focus node even of one that the graph lacks.
            named = set(shape.target_nodes()) - {RUN}
            absent = [n for n in named if (n, None, None) not in data and (None, None, n) not in data]
            yield shape.node, len(shape.focus_nodes(data)) - len(absent)


def _count(rows: Any, weights: Mapping[str, int]) -> int:
    """How many things some rows stand for. A row names a triple by ?s ?p ?o, or else a node by ?value."""
    keys = {
        triple_key(str(row["s"]), str(row["p"]), str(row["o"])) if row["s"] else str(row["value"] or row[0])
        for row in rows
    }
    return sum(weights.get(key, 1) for key in keys)


def _name(shapes: rdflib.Graph, node: Node) -> str:
    hints = (shapes.value(node, hint) for hint in (SH.targetClass, SH.targetSubjectsOf, SH.targetObjectsOf))
    unnamed = f"shape of {local_name(str(next(filter(None, hints), 'nodes')))}"
    own = unnamed if isinstance(node, rdflib.BNode) else local_name(str(node))
    return str(shapes.value(node, SH.name) or own)


def _violation(report: rdflib.Graph, result: Node) -> Violation:
    nodes = (report.value(result, part) for part in (SH.focusNode, SH.value, SH.resultPath))
    focus, value, path = ("" if node is None else node.n3() for node in nodes)
    message = report.value(result, SH.resultMessage) or "A constraint is violated."
    return Violation(focus, value, path, str(message))
