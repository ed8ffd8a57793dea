"""Run SHACL on a graph held in Oxigraph, and count what each shape examined."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyoxigraph
import pyshacl
import rdflib
from pyshacl.errors import ReportableRuntimeError
from pyshacl.graph_abstraction import DataGraph
from pyshacl.shapes_graph import ShapesGraph
from rdflib.namespace import SH

from cohortkg.errors import InputError
from cohortkg.graph import Graph
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import BASE

__all__ = [
    "CKG",
    "RUN",
    "ShapeResult",
    "Violation",
    "load_store",
    "parse_shapes",
    "read_shapes",
    "run_shapes",
]

CKG = rdflib.Namespace(f"{BASE}terms#")
# The one focus node of the set-at-a-time shapes. What they need to know is stated of it.
RUN = CKG.run

_quiet = logging.getLogger(f"{__name__}.pyshacl")
_quiet.propagate = False
_quiet.addHandler(logging.NullHandler())


@dataclass(frozen=True)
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
        examined: Its focus nodes or, for a shape with a `ckg:examines` query, that query's count.
        may_match_nothing: Whether the shape says, with `ckg:mayMatchNothing`, that zero is no failure.
    """

    name: str
    examined: int
    may_match_nothing: bool
    violations: tuple[Violation, ...]


def load_store(graph: Graph, facts: Iterable[tuple[str, str]] = ()) -> pyoxigraph.Store:
    """The union of a graph's triples, who its patients are, and (predicate, object) facts about `RUN`."""
    store = pyoxigraph.Store()
    for lines in graph.lines():
        store.bulk_load(lines, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)
    stated = [f"{patient} <{CKG.patientIn}> <{RUN}> ." for patient in graph.texts(graph.patients)]
    stated += [f"<{RUN}> <{predicate}> {target} ." for predicate, target in facts]
    try:
        store.bulk_load("\n".join(stated), pyoxigraph.RdfFormat.N_TRIPLES)
    except SyntaxError as error:
        raise InputError(
            f"An outcome term is not a whole IRI, such as https://example.org/died: {error}"
        ) from error
    return store


def parse_shapes(text: str) -> rdflib.Graph:
    return rdflib.Graph().parse(data=text, format="turtle")


def read_shapes(path: Path) -> rdflib.Graph:
    """Read a Turtle file of shapes. No `owl:imports` is followed."""
    try:
        return parse_shapes(path.read_text(encoding="utf-8-sig"))
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as SHACL in Turtle: {error}") from error


def run_shapes(store: pyoxigraph.Store, shapes: rdflib.Graph) -> tuple[list[ShapeResult], rdflib.Graph]:
    """One result per shape with targets, and the standard validation report."""
    try:
        _, report, _ = pyshacl.validate(store, shacl_graph=shapes, advanced=True, inplace=True)
    except (ReportableRuntimeError, SyntaxError) as error:
        raise InputError(f"The shapes cannot be run: {error}") from error
    if not isinstance(report, rdflib.Graph):
        raise InputError(f"The shapes cannot be run: {report.message}")

    data = DataGraph.from_oxigraph_store(store)
    examined = {}
    for shape in ShapesGraph(shapes, False, _quiet).shapes:
        shape.set_advanced(True)
        if query := shapes.value(shape.node, CKG.examines):
            examined[shape.node] = int(next(iter(store.query(str(query))))[0].value)  # type: ignore[arg-type,index]
        elif any(any(True for _ in kind) for kind in shape.target()) or shape.advanced_target():
            examined[shape.node] = len(shape.focus_nodes(data))

    violations: dict[rdflib.term.Node, list[Violation]] = {node: [] for node in examined}
    for result in report.objects(None, SH.result):
        if report.value(result, SH.resultSeverity) == SH.Violation:
            source = report.value(result, SH.sourceShape)
            owners = (node for node in (source, *shapes.subjects(SH.property, source)) if node in examined)
            violations.setdefault(next(owners, source), []).append(_violation(report, result))  # type: ignore[arg-type]
    results = [
        ShapeResult(
            name=str(shapes.value(node, SH.name) or local_name(str(node))),
            examined=examined.get(node, len(found)),
            may_match_nothing=bool(shapes.value(node, CKG.mayMatchNothing)),
            violations=tuple(sorted(found, key=lambda violation: (violation.focus, violation.value))),
        )
        for node, found in violations.items()
    ]
    return sorted(results, key=lambda result: result.name), report


def _violation(report: rdflib.Graph, result: rdflib.term.Node) -> Violation:
    nodes = (report.value(result, part) for part in (SH.focusNode, SH.value, SH.resultPath))
    focus, value, path = ("" if node is None else node.n3() for node in nodes)
    return Violation(
        focus, value, path, str(report.value(result, SH.resultMessage) or "A constraint is violated.")
    )
