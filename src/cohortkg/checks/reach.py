"""Reach: every part of every observation lies within the model's layers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
import rdflib

from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import ShapeResult, parse_shapes
from cohortkg.cohort import Cohort
from cohortkg.resources import data_folder
from cohortkg.template import Direction, Route, Template, Term, TimeSetting, assign_layouts, routes_of
from cohortkg.template.parsing import local_name
from cohortkg.template.routes import Step

__all__ = ["Reach", "reach_of"]


@dataclass(frozen=True, eq=False)
class Reach:
    """The routes that a template gives a cohort, each with the features that take it."""

    routes: dict[Route, set[str]]
    template: Template
    direction: Direction

    @property
    def layers_needed(self) -> int:
        return max((route.hops for route in self.routes), default=1)

    def hops(self) -> pd.DataFrame:
        """Per `feature` and `part`, the `hops` of its longest route and whether all are `passable`."""
        rows = [(name, r.part, r.hops, r.passable) for r, names in self.routes.items() for name in names]
        table = pd.DataFrame(rows, columns=["feature", "part", "hops", "passable"])
        return table.groupby(["feature", "part"], as_index=False).agg({"hops": "max", "passable": "all"})

    def shapes(self, layers: int) -> rdflib.Graph:
        """Standard SHACL that demands of each holder a route that the model can follow."""
        form = Term((data_folder("shapes") / "reach.ttl").read_text(encoding="utf-8"))
        texts = []
        for number, (name, routes) in enumerate(self._by_shape().items(), start=1):
            ways = {f"EXISTS {{ {_back_to_patient(_walked(r)[:-1])} }}" for r in routes if r.within(layers)}
            holes = {
                "number": str(number),
                "name": name,
                "holders": self._holders(routes),
                "routes": " || ".join(sorted(ways)) or "false",
            }
            pieces = (_in_turtle(holes[piece]) if at % 2 else piece for at, piece in enumerate(form.pieces))
            texts.append("".join(pieces))
        return parse_shapes("\n".join(texts))

    def findings(self, results: Sequence[ShapeResult], layers: int) -> Iterator[Finding]:
        by_shape = self._by_shape()
        for result in (result for result in results if result.violations):
            blocked = [route for route in by_shape[result.name] if not route.within(layers)]
            for route in blocked:
                features = tuple(sorted(self.routes[route]))
                what = f"under {self.template.name}, the {route.part} of an observation"
                if route.passable:
                    problem = (
                        f"{what} lies {route.hops} hops from the patient, and the model has {layers} layers"
                    )
                    remedy = f"Use at least {self.layers_needed} layers, as the default does."
                else:
                    problem = f"{what} cannot reach the patient, as messages run only from object to subject"
                    remedy = "Use the direction `toward`."
                yield Finding("reach", problem, remedy, features)
            if not blocked:
                yield Finding(
                    "reach",
                    f"{result.violations[0].value} is not linked to a patient as the template says",
                    "Build the graph again from this template.",
                )

    def _by_shape(self) -> dict[str, list[Route]]:
        grouped = defaultdict(list)
        for route in self.routes:
            step = _walked(route)[-1]
            grouped[route.part, step.predicate, step.forward].append(route)
        named: dict[str, list[Route]] = {}
        for (part, predicate, _), routes in sorted(grouped.items()):
            name = f"reach of {part} by {local_name(predicate.text)}"
            named[name if name not in named else f"{name} ({len(named)})"] = routes
        return named

    def _holders(self, routes: list[Route]) -> str:
        steps = [_walked(route)[-1] for route in routes]
        held = " || ".join(sorted({_resembles("?content", step.target, self.template) for step in steps}))
        edge = _edge("?value", steps[0], "?content", "?holds")
        return f"{edge} FILTER (({held}) && {_is_private('?value', self.template)})"


def reach_of(cohort: Cohort, template: Template, time: TimeSetting, direction: Direction) -> Reach:
    routes = defaultdict(set)
    for placement in assign_layouts(cohort, template, time):
        for route in routes_of(placement.layout, direction):
            routes[route].update(concept.feature.name for concept in placement.concepts)
    return Reach(dict(routes), template, direction)


def _walked(route: Route) -> tuple[Step, ...]:
    return route.steps[: route.held_at + 1]


def _edge(node: str, step: Step, target: str, variable: str) -> str:
    subject, target = (node, target) if step.forward else (target, node)
    if not step.predicate.holes:
        return f"{subject} {step.predicate.text} {target} ."
    return f"{subject} {variable} {target} . FILTER ({_has_ends(variable, step.predicate)})"


def _back_to_patient(steps: Sequence[Step]) -> str:
    """One nested test per hop. As a single join, Oxigraph starts from all patients for every holder."""
    nodes = [*(f"?hop{depth}" for depth in range(len(steps))), "?value"]
    pattern = f"{nodes[0]} ckg:patientIn ckg:run ."
    for at, step in enumerate(steps):
        pattern = f"{_edge(nodes[at], step, nodes[at + 1], f'?by{at}')} FILTER EXISTS {{ {pattern} }}"
    return pattern


def _has_ends(variable: str, term: Term) -> str:
    start, end = term.pieces[0][1:], term.pieces[-1][:-1]
    tests = [f'STRSTARTS(STR({variable}), "{start}")'] * bool(start) + [
        f'STRENDS(STR({variable}), "{end}")'
    ] * bool(end)
    return " && ".join(tests) or "true"


def _is_private(variable: str, template: Template) -> str:
    terms = {term for triples in template.patterns.values() for triple in triples for term in triple.terms}
    own = template.manifest.instances.partition("$(")[0]
    starts = {own} | {t.pieces[0][1:] for t in terms if t.is_private and not t.text.startswith(f"<{own}")}
    return "(" + " || ".join(f'STRSTARTS(STR({variable}), "{start}")' for start in sorted(starts)) + ")"


def _resembles(variable: str, term: Term, template: Template) -> str:
    """Whether a node could be this term of the template, and not another under the same predicate."""
    if not term.holes:
        return f"sameTerm({variable}, {term.text})"
    if not term.is_iri:
        datatype = term.text.rpartition('"^^')[2]
        return f"DATATYPE({variable}) = {datatype}" if datatype.startswith("<") else f"isLiteral({variable})"
    if term.pieces[0] != "<":
        return f"({_has_ends(variable, term)})"
    objects = {triple.object for triples in template.patterns.values() for triple in triples}
    fixed = ", ".join(sorted(target.text for target in objects if target.is_iri and not target.holes))
    return f"(isIRI({variable}) && {variable} NOT IN ({fixed}) && !{_is_private(variable, template)})"


def _in_turtle(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
