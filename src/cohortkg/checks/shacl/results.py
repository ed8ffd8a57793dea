"""A standard validation report, and its results by shape."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyoxigraph
import rdflib
from rdflib.extras.shacl import SHACLPathError, parse_shacl_path
from rdflib.namespace import RDF, SH
from rdflib.paths import Path as PropertyPath
from rdflib.term import Node

from cohortkg.graph.terms import CKG, shorten
from cohortkg.template.parsing import local_name

if TYPE_CHECKING:
    from pyshacl.shape import Shape

__all__ = [
    "ShapeResult",
    "ShapeRun",
    "ValidationResult",
    "has_targets",
    "merge_reports",
    "report_as_turtle",
    "shape_run",
]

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


def has_targets(shape: "Shape") -> bool:
    return any(any(True for _ in kind) for kind in shape.target()) or bool(shape.advanced_target())


def merge_reports(reports: Iterable[Iterable[Any]]) -> rdflib.Graph:
    """One validation report with the results of several, each given as its triples."""
    merged, root = rdflib.Graph(bind_namespaces="core"), rdflib.BNode()
    merged.bind("sh", SH)
    for report in map(list, reports):
        roots = {subject for subject, _, target in report if target == SH.ValidationReport}
        for subject, predicate, target in report:
            if subject not in roots or predicate == SH.result:
                merged.add((root if subject in roots else subject, predicate, target))
    merged.add((root, RDF.type, SH.ValidationReport))
    merged.add((root, SH.conforms, rdflib.Literal((root, SH.result, None) not in merged)))
    return merged


def shape_run(report: rdflib.Graph, shapes: rdflib.Graph, targeted: Mapping[Node, int]) -> ShapeRun:
    """Sort a report's results by shape. `targeted` counts the focus nodes of each shape that has targets."""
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
    conforms = (None, SH.result, None) not in report
    return ShapeRun(conforms, report, sorted(results, key=lambda result: result.name))


def report_as_turtle(report: rdflib.Graph) -> str:
    """rdflib's own Turtle writer would round the doubles that a report quotes."""
    lines = "".join(sorted(report.serialize(format="nt").split("\n")))
    prefixes = {name: str(iri) for name, iri in report.namespaces() if f"<{iri}" in lines}
    triples = pyoxigraph.parse(lines, pyoxigraph.RdfFormat.TURTLE, lenient=True)
    return (
        pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.TURTLE, prefixes=prefixes) or b""
    ).decode()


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
