"""Reach: every part of every observation lies within the model's layers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import rdflib
from numpy.typing import NDArray

from cohortkg.checks.excerpts import RUN, Excerpt
from cohortkg.checks.findings import Finding
from cohortkg.cohort import Cohort
from cohortkg.errors import InputError, counted
from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import Contents
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.terms import CKG
from cohortkg.template import Direction, Route, Template, TimeSetting, assign_layouts, routes_of

__all__ = [
    "MAX_LAYERS",
    "Reach",
    "arrives",
    "check_layers",
    "layers_needed",
    "path_table",
    "reach_excerpt",
    "reach_findings",
    "reach_of",
]

MAX_LAYERS = 16
_EXAMPLES = 10
_WRONG_DIRECTION = "cannot reach the patient, as messages run only from object to subject"


def check_layers(layers: int) -> int:
    if not 1 <= layers <= MAX_LAYERS:
        raise InputError(f"A model has 1 to {MAX_LAYERS} layers, not {layers}.")
    return layers


@dataclass(frozen=True, eq=False)
class Reach:
    """The routes that a template gives a cohort, known before any graph is built, and their features."""

    routes: dict[Route, set[str]]

    @property
    def layers_needed(self) -> int:
        return max((route.hops for route in self.routes), default=1)

    def hops(self) -> pd.DataFrame:
        """Per `feature` and `part`, the `hops` of its longest route and whether all are `passable`."""
        rows = [(name, r.part, r.hops, r.passable) for r, names in self.routes.items() for name in names]
        table = pd.DataFrame(rows, columns=["feature", "part", "hops", "passable"])
        return table.groupby(["feature", "part"], as_index=False).agg({"hops": "max", "passable": "all"})

    def link_findings(self, layers: int) -> Iterator[Finding]:
        """An order or an encounter needs a route on to what it links, which only the template shows."""
        names = {"order": "orders of events", "encounter": "facts, on the way through their encounter,"}
        for route, features in self.routes.items():
            if route.part in names and not route.within(layers):
                problem, remedy = _blocked(route.hops, route.passable, layers)
                yield Finding("reach", f"{names[route.part]} {problem}", remedy, tuple(sorted(features)))


def reach_of(cohort: Cohort, template: Template, time: TimeSetting, direction: Direction) -> Reach:
    routes: dict[Route, set[str]] = defaultdict(set)
    for placement in assign_layouts(cohort, template, time):
        for route in routes_of(placement.layout, direction):
            routes[route].update(concept.feature.name for concept in placement.concepts)
    return Reach(dict(routes))


# The functions below take contents with two flags: whether the model must get a group (`needed`), and
# whether it reads the group's predicate (`read`).


def layers_needed(contents: Contents) -> int:
    groups = contents.groups
    return min(
        int(groups["hops"][groups["needed"] & groups["passable"]].to_numpy().max(initial=1)), MAX_LAYERS
    )


def arrives(contents: Contents, layers: int) -> Mask:
    """Per triple of the contents, whether the model gets it."""
    return (_verdicts(contents.groups, layers) == "reached")[contents.group_ids]


def path_table(contents: Contents, layers: int) -> pd.DataFrame:
    """The groups with a `verdict` each. One in brackets concerns only labels and other descriptions."""
    groups = contents.groups
    verdicts = _verdicts(groups, layers)
    harmless = ~groups["needed"].to_numpy() & (verdicts != "reached")
    table = groups[["path", "holds", "hops", "nodes", "patients"]]
    return table.assign(verdict=np.where(harmless, "(" + verdicts + ")", verdicts))


def reach_findings(
    contents: Contents, layers: int, features_of: Callable[[Positions], tuple[str, ...]] | None
) -> Iterator[Finding]:
    """A finding per needed group that does not arrive. It names its path, or `features_of` its triples."""
    groups = contents.groups
    for group in groups[groups["needed"] & (_verdicts(groups, layers) != "reached")].itertuples():
        faults = []
        if not group.hops:
            faults.append(("are not linked to any patient", "Link their nodes to a patient."))
        elif not group.passable or group.hops > layers:
            faults.append(_blocked(group.hops, group.passable, layers))
        if group.hops and not group.read:
            problem = "lie under a predicate that the model does not read, so they never reach it"
            faults.append((problem, "Write them under a predicate that it reads, or have it read this one."))
        names = features_of(contents.triples[contents.group_ids == group.Index]) if features_of else ()
        for problem, remedy in faults:
            yield Finding("reach", f"{group.holds} {problem}", remedy, names or (group.path,))


def reach_excerpt(graph: PatientGraph, contents: Contents, layers: int) -> Excerpt:
    """For `shapes/reach.ttl`: a few nodes of each needed group, which share the count of them all."""
    facts, weights = [(f"<{RUN}>", f"<{CKG.layers}>", _integer(layers))], {}
    holders = np.split(contents.members.indices, contents.members.indptr[1:-1])
    for group in contents.groups[contents.groups["needed"]].itertuples():
        name = f"<{CKG}path-{group.Index}>"
        facts.append((name, f"<{rdflib.RDFS.label}>", f'"{group.path}"'))
        if group.passable and group.read:
            facts.append((name, f"<{CKG.hops}>", _integer(group.hops)))
        nodes = graph.texts(holders[group.Index][:_EXAMPLES])
        facts += [(node, f"<{CKG.holdsAt}>", name) for node in nodes]
        weights[f"{nodes[0]} <{CKG.holdsAt}> {name}"] = group.nodes - len(nodes) + 1
    return Excerpt(graph.select(slice(0)), facts, weights)


def _verdicts(groups: pd.DataFrame, layers: int) -> NDArray[np.str_]:
    hops, passable, read = (groups[name].to_numpy() for name in ("hops", "passable", "read"))
    faults = {
        "not linked": hops == 0,
        "wrong direction": ~passable,
        "too far": hops > layers,
        "not read": ~read,
    }
    return np.select(list(faults.values()), list(faults), "reached")


def _blocked(hops: int, passable: bool, layers: int) -> tuple[str, str]:
    """The problem and the remedy."""
    if not passable:
        return _WRONG_DIRECTION, "Use the direction `toward`, or add inverse edges."
    if hops > MAX_LAYERS:
        return f"lie over {MAX_LAYERS} hops from the patient", "Link them nearer."
    return (
        f"lie {hops} hops from the patient, and the model has {counted(layers, 'layer')}",
        f"Use at least {hops} layers.",
    )


def _integer(number: int) -> str:
    return f'"{number}"^^<{rdflib.XSD.integer}>'
