"""Run SHACL with pySHACL, and count what each shape examined."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyoxigraph
import rdflib
from pyshacl import Validator
from pyshacl.graph_abstraction import DataGraph
from rdflib.extras.shacl import SHACLPathError, parse_shacl_path
from rdflib.namespace import SH
from rdflib.paths import Path as PropertyPath
from rdflib.plugins.sparql.algebra import translateQuery, traverse
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.query import Result
from rdflib.term import Node

from cohortkg.graph.terms import CKG, shorten
from cohortkg.template.parsing import local_name

__all__ = ["ShapeResult", "ShapeRun", "ValidationResult", "as_data_graph", "report_as_turtle", "run_shapes"]

# Any other severity, such as one of the user's own, counts as a violation.
_MILD = ("Warning", "Info")


@dataclass(frozen=True, order=True)
class ValidationResult:
    """One `sh:result`. Nodes are in N-Triples syntax, and empty where the result has none.

    Attributes:
        constraint: The local name of the constraint component, such as `MinCount`.
        message: What the engine says of this result.
        requirement: The shape's own `sh:message` or else the constraint's parameter, the same for all nodes.
    """

    focus: str
    value: str
    path: str
    severity: str
    constraint: str
    message: str
    requirement: str


@dataclass(frozen=True)
class ShapeResult:
    """The results of one shape that has targets, with those of its property shapes.

    Attributes:
        examined: Its focus nodes or, for a built-in shape, what its `ckg:examines` query selects.
        failing: How many of those have one of the `failures`.
        warnings: The results of severity `sh:Warning` or `sh:Info`.
        may_match_nothing: Whether the shape says, with `ckg:mayMatchNothing`, that zero is no failure.
    """

    node: Node
    name: str
    examined: int
    failing: int
    failures: tuple[ValidationResult, ...]
    warnings: tuple[ValidationResult, ...]
    may_match_nothing: bool
    deactivated: bool

    @property
    def warned(self) -> int:
        """How many focus nodes have a warning."""
        return len({warning.focus for warning in self.warnings})


@dataclass(frozen=True, eq=False)
class ShapeRun:
    """A standard validation report, and the same results by shape."""

    conforms: bool
    report: rdflib.Graph
    shapes: list[ShapeResult]


def run_shapes(data: DataGraph, shapes: rdflib.Graph, *, inference: str = "none") -> ShapeRun:
    """Validate with SHACL's advanced features, such as SPARQL targets. Rules and inference change `data`."""
    # Unlike `pyshacl.validate`, the class leaves logging and rdflib's global settings alone.
    options = {"advanced": True, "inplace": True, "inference": inference}
    validator = Validator(data, shacl_graph=shapes, options=options)
    conforms, report, _ = validator.run()
    targeted = dict(_focus_counts(validator, data))
    found: dict[Node, list[ValidationResult]] = {node: [] for node in targeted}
    prefixes = {name: str(iri) for name, iri in shapes.namespaces()}
    for result in report.objects(None, SH.result):
        source = next(report.objects(result, SH.sourceShape))
        owners = (node for node in (source, *shapes.subjects(SH.property, source)) if node in targeted)
        found.setdefault(next(owners, source), []).append(_result(report, result, shapes, prefixes))

    results = []
    for node, own in found.items():
        failures = tuple(sorted(result for result in own if result.severity not in _MILD))
        results.append(
            ShapeResult(
                node=node,
                name=_name(shapes, node),
                examined=max(targeted.get(node, 0), len({result.focus for result in own})),
                failing=len({result.focus for result in failures}),
                failures=failures,
                warnings=tuple(sorted(result for result in own if result.severity in _MILD)),
                may_match_nothing=bool(shapes.value(node, CKG.mayMatchNothing)),
                deactivated=bool(shapes.value(node, SH.deactivated)),
            )
        )
    return ShapeRun(conforms, report, sorted(results, key=lambda result: result.name))


def as_data_graph(graph: rdflib.Graph) -> DataGraph:
    """The same triples for `run_shapes`. Oxigraph is faster, but rewrites literals and pre-binds wrongly."""
    return DataGraph.from_rdflib_graph(_CachingGraph(graph))


def report_as_turtle(report: rdflib.Graph) -> str:
    """rdflib's own Turtle writer would round the doubles that a report quotes."""
    lines = "".join(sorted(report.serialize(format="nt").split("\n")))
    prefixes = {name: str(iri) for name, iri in report.namespaces() if f"<{iri}" in lines}
    triples = pyoxigraph.parse(lines, pyoxigraph.RdfFormat.TURTLE, lenient=True)
    return (
        pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.TURTLE, prefixes=prefixes) or b""
    ).decode()


class _CachingGraph(rdflib.Graph):
    """Parses each query once, where pySHACL would parse it for every focus node, and fetches nothing."""

    def __init__(self, graph: rdflib.Graph) -> None:
        super().__init__(graph.store, graph.identifier, graph.namespace_manager)
        self._queries: dict[str, Any] = {}

    def query(self, query_object: Any, *args: Any, **kwargs: Any) -> Result:
        if query_object not in self._queries:
            parsed = parseQuery(query_object)
            traverse(parsed[1], visitPre=_refuse_remote)
            self._queries[query_object] = translateQuery(parsed, initNs=dict(self.namespaces()))
        return super().query(self._queries[query_object], *args, **kwargs)


def _refuse_remote(part: Any) -> None:
    if getattr(part, "name", None) in ("ServiceGraphPattern", "DatasetClause"):
        raise ValueError("a query uses SERVICE or FROM, and nothing is fetched. Take that shape out")


def _focus_counts(validator: Validator, data: DataGraph) -> Iterator[tuple[Node, int]]:
    for shape in validator.shacl_graph.shapes:
        if any(any(True for _ in kind) for kind in shape.target()) or shape.advanced_target():
            # sh:targetNode makes a focus node even of a misspelt IRI, which proves nothing.
            named = {node for node in shape.target_nodes() if isinstance(node, rdflib.URIRef)} - {CKG.run}
            absent = {n for n in named if (n, None, None) not in data and (None, None, n) not in data}
            yield shape.node, len(set(shape.focus_nodes(data)) - absent)


def _name(shapes: rdflib.Graph, node: Node) -> str:
    hints = (SH.targetClass, SH.targetSubjectsOf, SH.targetObjectsOf)
    target = next(filter(None, (shapes.value(node, hint) for hint in hints)), "nodes")
    own = f"shape of {local_name(str(target))}" if isinstance(node, rdflib.BNode) else local_name(str(node))
    return str(shapes.value(node, SH.name) or own)


def _result(
    report: rdflib.Graph, result: Node, shapes: rdflib.Graph, prefixes: dict[str, str]
) -> ValidationResult:
    def part(predicate: Node) -> Any:
        return report.value(result, predicate)

    constraint = local_name(str(part(SH.sourceConstraintComponent))).removesuffix("ConstraintComponent")
    keyword = constraint[:1].lower() + constraint[1:]
    parameter = shapes.value(part(SH.sourceShape), rdflib.URIRef(f"{SH}{keyword}"))
    requirement = constraint if parameter is None else f"sh:{keyword}"
    if isinstance(parameter, rdflib.Literal | rdflib.URIRef):
        is_iri = isinstance(parameter, rdflib.URIRef)
        requirement += f" {shorten(parameter.n3(), prefixes) if is_iri else parameter}"
    sources = filter(None, (part(SH.sourceConstraint), part(SH.sourceShape)))
    declared = [
        str(text) for source in sources for text in sorted(shapes.objects(source, SH.message), key=str)
    ]
    path = part(SH.resultPath)
    severity = str(part(SH.resultSeverity))
    return ValidationResult(
        focus=part(SH.focusNode).n3(),
        value="" if part(SH.value) is None else part(SH.value).n3(),
        path="" if path is None else _path_text(report, path),
        severity=severity.removeprefix(str(SH)),
        constraint=constraint,
        message=min(map(str, report.objects(result, SH.resultMessage)), default=requirement),
        requirement=declared[0] if declared else requirement,
    )


def _path_text(report: rdflib.Graph, path: Node) -> str:
    """A SHACL path in SPARQL's syntax."""
    try:
        parsed: Node | PropertyPath = parse_shacl_path(report, path)
    except (SHACLPathError, TypeError):
        return path.n3()
    return parsed.n3()
