"""Reach: every part of every observation lies within the model's layers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.excerpts import (
    Excerpt,
    ancestors,
    ancestry_kinds,
    one_of_each,
    patient_facts,
    triple_weights,
)
from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import ShapeResult, parse_shapes
from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.graph.grouping import group_ids
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.terms import has_ends, resembles
from cohortkg.resources import data_folder
from cohortkg.template import Direction, Route, Template, Term, TimeSetting, assign_layouts, routes_of
from cohortkg.template.parsing import local_name
from cohortkg.template.search import Step

__all__ = ["Reach", "private_starts", "reach_of", "template_terms"]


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
        for number, (name, routes) in enumerate(self._by_shape.items(), start=1):
            ways = {f"EXISTS {{ {_back_to_patient(_walked(r)[:-1])} }}" for r in routes if r.within(layers)}
            placeholders = {
                "number": str(number),
                "name": name,
                "holders": self._holders(routes),
                "routes": " || ".join(sorted(ways)) or "1 = 0",
            }
            pieces = (
                _in_turtle(placeholders[piece]) if at % 2 else piece for at, piece in enumerate(form.pieces)
            )
            texts.append("".join(pieces))
        return parse_shapes("\n".join(texts))

    def excerpt(self, graph: Graph) -> Excerpt:
        """The triples on which `shapes` give the verdict, and the counts, of the whole graph.

        The shapes see of a holder's triple only its predicate, the tests that its two ends pass, and the
        ways up from them. One triple is kept of all that agree in these, with everything above it.
        """
        private = np.any([has_ends(graph.terms, start) for start in private_starts(self.template)], axis=0)
        labels = self._labels(graph, private)
        upward = [step for route in self.routes for step in _walked(route)[:-1]]
        down, up = (_taken(graph, (s for s in upward if s.forward == way)) for way in (True, False))
        children = np.r_[graph.objects[down], graph.subjects[up]]
        parents = np.r_[graph.subjects[down], graph.objects[up]]
        steps = np.r_[graph.predicates[down] * 2, graph.predicates[up] * 2 + 1]
        depth = max((route.held_at for route in self.routes), default=0)
        kinds = ancestry_kinds(labels, children, steps, parents, depth)

        held = _taken(graph, (_walked(route)[-1] for route in self.routes))
        alike = (kinds[graph.subjects[held]], graph.predicates[held], kinds[graph.objects[held]])
        witnesses, counts = one_of_each(held, *alike)
        ends = graph.term_mask(np.r_[graph.subjects[witnesses], graph.objects[witnesses]])
        above = ancestors(ends & private, children, parents)
        ways = np.setdiff1d(np.r_[down, up][above[children]], witnesses)
        positions = np.r_[witnesses, ways]
        facts = patient_facts(graph.texts(np.flatnonzero(above & graph.term_mask(graph.patients))))
        return Excerpt(graph, positions, facts, triple_weights(graph, positions, np.r_[counts, ways * 0]))

    def findings(self, results: Sequence[ShapeResult], layers: int) -> Iterator[Finding]:
        for result in (result for result in results if result.violations):
            blocked = [route for route in self._by_shape[result.name] if not route.within(layers)]
            for route in blocked:
                what = f"under {self.template.name}, the {route.part} of an observation"
                if route.passable:
                    problem = f"lies {route.hops} hops from the patient, and the model has {layers} layers"
                    remedy = f"Use at least {self.layers_needed} layers, as the default does."
                else:
                    problem = "cannot reach the patient, as messages run only from object to subject"
                    remedy = "Use the direction `toward`."
                yield Finding("reach", f"{what} {problem}", remedy, tuple(sorted(self.routes[route])))
            if not blocked:
                yield Finding(
                    "reach",
                    f"{result.violations[0].value} is not linked to a patient as the template says",
                    "Build the graph again from this template.",
                )

    @cached_property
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

    @cached_property
    def _fixed(self) -> list[str]:
        return sorted(
            term.text for term in template_terms(self.template) if term.is_iri and not term.placeholders
        )

    def _holders(self, routes: list[Route]) -> str:
        steps = [_walked(route)[-1] for route in routes]
        tests = {
            f"{self._resembles('?value', self._holder(route))} && {self._resembles('?content', step.target)}"
            for route, step in zip(routes, steps, strict=True)
        }
        held = " || ".join(sorted(tests))
        edge = _edge("?value", steps[0], "?content", "?holds")
        predicate = "?holds" if steps[0].predicate.placeholders else steps[0].predicate.text
        subject, target = ("?value", "?content") if steps[0].forward else ("?content", "?value")
        named = f"BIND ({subject} AS ?s) BIND ({predicate} AS ?p) BIND ({target} AS ?o)"
        return f"{edge} FILTER ({held}) {named}"

    def _holder(self, route: Route) -> Term:
        """Other nodes may use the same predicate alike, as a unit does for its type."""
        return route.steps[route.held_at - 1].target if route.held_at else self.template.patient

    def _is_private(self, variable: str) -> str:
        tests = (_has_ends(variable, start, ">") for start in private_starts(self.template))
        return f"({' || '.join(tests)})"

    def _resembles(self, variable: str, term: Term) -> str:
        """Whether a node could be this term of the template, and not another under the same predicate.

        `_labels` must record every test that is made here.
        """
        if not term.placeholders:
            return f"sameTerm({variable}, {term.text})"
        if not term.is_iri:
            _, typed, datatype = term.pieces[-1].rpartition('"^^')
            test = f"DATATYPE({variable}) = {datatype}" if typed else "1 = 1"
            return f"(isLiteral({variable}) && {test})"
        if term.pieces[0] != "<":
            return _has_ends(variable, term.pieces[0], term.pieces[-1])
        is_fixed = f"{variable} IN ({', '.join(self._fixed)})"
        return f"(isIRI({variable}) && !({is_fixed}) && !{self._is_private(variable)})"

    def _labels(self, graph: Graph, private: Mask) -> Positions:
        """Equal for terms that pass the same tests of `_resembles`, and are both patients or both not."""
        targets = {_walked(route)[-1].target for route in self.routes} | set(map(self._holder, self.routes))
        ends = {(t.pieces[0], t.pieces[-1]) for t in targets if t.placeholders and t.is_iri}
        ends |= {('"', "".join(t.pieces[-1].rpartition('"^^')[1:])) for t in targets if '"^^' in t.pieces[-1]}
        constants = graph.numbers(
            [*self._fixed, *(target.text for target in targets if not target.placeholders)]
        )
        identity = np.zeros(len(graph.terms), dtype=np.int64)
        identity[constants[constants >= 0]] = np.flatnonzero(constants >= 0) + 1
        tests = (has_ends(graph.terms, start, end) for start, end in sorted({*ends, ("<", ""), ('"', "")}))
        return group_ids(identity, private, graph.term_mask(graph.patients), *tests)


def reach_of(cohort: Cohort, template: Template, time: TimeSetting, direction: Direction) -> Reach:
    routes: dict[Route, set[str]] = defaultdict(set)
    for placement in assign_layouts(cohort, template, time):
        for route in routes_of(placement.layout, direction):
            routes[route].update(concept.feature.name for concept in placement.concepts)
    return Reach(dict(routes), template, direction)


def template_terms(template: Template) -> set[Term]:
    return {term for triples in template.patterns.values() for triple in triples for term in triple.terms}


def private_starts(template: Template) -> list[str]:
    """How the IRIs of the nodes of a patient's record begin, in N-Triples syntax."""
    own = "<" + template.manifest.instances.partition("$(")[0]
    others = {t.pieces[0] for t in template_terms(template) if t.is_private and not t.text.startswith(own)}
    return sorted({own, *others})


def _walked(route: Route) -> tuple[Step, ...]:
    return route.steps[: route.held_at + 1]


def _taken(graph: Graph, steps: Iterable[Step]) -> Positions:
    """The triples that have the predicate of any of these steps."""
    predicates = np.flatnonzero(graph.term_mask(graph.predicates))
    texts, fits = graph.terms.take(predicates), np.zeros(len(predicates), dtype=bool)
    for predicate in {step.predicate for step in steps}:
        fits |= resembles(texts, predicate)
    return np.flatnonzero(graph.term_mask(predicates[fits])[graph.predicates])


def _edge(node: str, step: Step, target: str, variable: str) -> str:
    subject, target = (node, target) if step.forward else (target, node)
    if not step.predicate.placeholders:
        return f"{subject} {step.predicate.text} {target} ."
    pieces = step.predicate.pieces
    return f"{subject} {variable} {target} . FILTER {_has_ends(variable, pieces[0], pieces[-1])}"


def _back_to_patient(steps: Sequence[Step]) -> str:
    """One nested test per hop. As a single join, Oxigraph starts from all patients for every holder."""
    nodes = [*(f"?hop{depth}" for depth in range(len(steps))), "?value"]
    pattern = f"{nodes[0]} ckg:patientIn ckg:run ."
    for at, step in enumerate(steps):
        pattern = f"{_edge(nodes[at], step, nodes[at + 1], f'?by{at}')} FILTER EXISTS {{ {pattern} }}"
    return pattern


def _has_ends(variable: str, start: str, end: str) -> str:
    """In SPARQL, whether a node is an IRI whose N-Triples text has this start and end."""
    tests = {"STRSTARTS": start[1:], "STRENDS": end[:-1]}
    made = [f'{test}(STR({variable}), "{text}")' for test, text in tests.items() if text]
    return f"({' && '.join([f'isIRI({variable})', *made])})"


def _in_turtle(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
