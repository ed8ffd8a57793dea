"""How far each part of an observation lies from its patient, along the way that messages travel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from cohortkg.template.layout import Layout
from cohortkg.template.placeholders import TIME_COLUMNS
from cohortkg.template.search import Step, shortest_paths, steps_of
from cohortkg.template.terms import RDF_TYPE, Term, Triple

__all__ = ["Direction", "Part", "Route", "part_of", "routes_of"]

# `toward` the patient whichever way a triple points; `published`, from object to subject; or `both` ways.
Direction = Literal["toward", "published", "both"]
Part = Literal["concept", "value", "time", "order", "encounter"]


@dataclass(frozen=True)
class Route:
    """The shortest way from the patient to one part of an observation.

    Attributes:
        held_at: The step that holds the part. It is the last, but for an order, whose route goes on
            to what the later event is, and for an encounter, whose route goes on to what it groups.
        passable: Whether messages can travel it at all.
    """

    part: Part
    steps: tuple[Step, ...]
    held_at: int
    passable: bool

    @property
    def hops(self) -> int:
        return len(self.steps)

    def within(self, layers: int) -> bool:
        return self.passable and self.hops <= layers


def routes_of(layout: Layout, direction: Direction) -> list[Route]:
    """A route for each triple that says what was observed, how much, when, in what order, or with what."""
    triples = [*layout.scaffold, *layout.triples]
    undirected = shortest_paths(layout.patient, triples)
    typed = {triple.subject for triple in triples if triple.predicate.text == RDF_TYPE}
    hops = {node: len(path) for node, path in undirected.items()}
    references = {t.subject for t in triples if hops.get(t.object, math.inf) < hops.get(t.subject, 0)} - typed

    def carries(source: Term, step: Step) -> bool:
        """As in `PatientGraph.message_directions`."""
        if direction == "toward" and step.target.is_private:
            return hops[step.target] >= hops[source] or (source in references and not step.forward)
        return step.forward or direction != "published"

    passable = shortest_paths(layout.patient, triples, carries)
    routes = []
    for holder, step in steps_of(layout.triples):
        if holder.is_private and (part := _part(step)):
            is_open = holder in passable and carries(holder, step)
            path = (passable if is_open else undirected)[holder]
            routes.append(Route(part, (*path, step), len(path), is_open))
    for triple in layout.order:
        # The earlier event must receive not only that another event follows, but which one.
        later = triple.object.renamed("later", "$(observation)")
        onward = shortest_paths(
            later, triples, lambda at, step: "observation" in step.target.placeholders and carries(at, step)
        )
        naming = [
            (*onward[holder], step)
            for holder, step in steps_of(layout.triples)
            if holder in onward and _part(step) == "concept" and carries(holder, step)
        ]
        earlier = triple.subject.renamed("later", "$(observation)")
        steps = (*passable.get(earlier, undirected[earlier]), Step(triple.predicate, True, later))
        beyond = min(naming, key=len, default=())
        routes.append(Route("order", steps + beyond, len(steps) - 1, earlier in passable))
    return [*routes, *_through_encounter(layout, passable, undirected, carries)]


def _through_encounter(
    layout: Layout,
    passable: dict[Term, tuple[Step, ...]],
    undirected: dict[Term, tuple[Step, ...]],
    carries: Callable[[Term, Step], bool],
) -> Iterator[Route]:
    """Facts are seen together only at a node of their encounter, so a name and a value must travel by one."""
    for part in ("concept", "value"):
        holders = [(at, step) for at, step in steps_of(layout.triples) if _part(step) == part]
        options = []
        for node in (node for node in undirected if node.scope == "encounter"):
            linked = shortest_paths(node, layout.triples, lambda _, step: step.target.scope == "observation")
            onward = shortest_paths(
                node,
                layout.triples,
                lambda at, step: step.target.scope == "observation" and carries(at, step),
            )
            before = passable.get(node, undirected[node])
            for at, step in holders:
                if at in linked:
                    is_open = node in passable and at in onward and carries(at, step)
                    steps = (*before, *onward.get(at, linked[at]), step)
                    options.append(Route("encounter", steps, len(before) - 1, is_open))
        yield from sorted(options, key=lambda route: (not route.passable, route.hops))[:1]


def part_of(triple: Triple) -> Part | None:
    """Which part of an observation a triple holds, if any."""
    parts = (_part(step) for holder, step in steps_of([triple]) if holder.is_private)
    return next(filter(None, parts), None)


def _part(step: Step) -> Part | None:
    if "value" in step.target.placeholders:
        return "value"
    if step.target.placeholders & TIME_COLUMNS.keys():
        return "time"
    named_by_predicate = step.predicate.identifies and step.target.is_shared
    return "concept" if step.target.identifies or named_by_predicate else None
