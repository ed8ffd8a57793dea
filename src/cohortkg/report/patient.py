"""The page that shows one patient's graph under several schemas. It belongs in `private/`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import tostring

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.graph import PatientGraph
from cohortkg.graph.terms import has_datatype, resembles
from cohortkg.ontology.nodes import Nodes, lexical_form
from cohortkg.report.page import write_page
from cohortkg.template import Direction, Template, TimeSetting
from cohortkg.template.diagram import opaque_labels
from cohortkg.template.drawing import FILLS, DrawnEdge, DrawnNode, Role, draw
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import FEATURE_BASE
from cohortkg.template.terms import RDF_TYPE, prefixed_name
from cohortkg.traversal import breadth_first

__all__ = ["Panel", "panel_of", "write_patient_page"]


@dataclass(frozen=True, eq=False)
class Panel:
    """One patient under one schema.

    Attributes:
        needed: The layers that a model needs for every observation.
        drops_encounters: Whether the patient has encounters, and the schema no pattern for them.
    """

    schema: str
    triples: int
    needed: int
    drops_encounters: bool
    nodes: list[DrawnNode] = field(repr=False)
    edges: list[DrawnEdge] = field(repr=False)


class _Names:
    """What to call each term of a graph, and its role."""

    def __init__(self, graph: PatientGraph, cohort: Cohort, template: Template, time: TimeSetting) -> None:
        self._graph, self._labels = graph, opaque_labels(template)
        self._concepts = {node.term: node for node in Nodes(cohort, template, time) if node.concept}
        self._is_date = has_datatype(graph, "date")
        self._own: dict[int, tuple[str, Role]] = {}
        for term, spelled in template.spellings.items():
            role: Role = "encounter" if term.scope == "encounter" else "observation"
            own = (spelled.partition(":")[2], "patient" if term == template.patient else role)
            self._own |= dict.fromkeys(np.flatnonzero(resembles(graph.terms, term)).tolist(), own)

    def of(self, number: int) -> tuple[str, Role]:
        graph, text = self._graph, self._graph.terms[number].as_py()
        if graph.private[number]:
            return self._own.get(number, (unquote(local_name(text)), "observation"))
        if not np.isnan(hours := graph.hours[number]):
            return f"day {hours // 24:g}" if self._is_date[number] else f"hour {hours:g}", "time"
        if not np.isnan(graph.values[number]):
            return lexical_form(text), "value"
        node = self._concepts.get(text)
        role: Role = "concept" if node else "fixed term"
        if graph.is_literal[number]:
            return f"“{lexical_form(text)}”", role
        if node and node.concept:
            label = node.label if node.is_labelled else node.concept.full_label
            is_code = not text.startswith(f"<{FEATURE_BASE}")
            return f"{label} ({unquote(local_name(text))})" if is_code else label, role
        short = prefixed_name(text, graph.prefixes)
        return self._labels.get(text) or unquote(local_name(text) if short == text else short), role


def panel_of(
    graph: PatientGraph,
    cohort: Cohort,
    template: Template,
    time: TimeSetting,
    direction: Direction,
    needed: int,
) -> Panel:
    """Classes are written inside their nodes, and each use of a literal has a node of its own."""
    names, layers = _Names(graph, cohort, template, time), _layers_to_reach(graph, direction)
    to_subject, to_object = graph.message_directions(direction)
    hops = np.where(graph.hops < 0, len(graph.terms), graph.hops)
    is_typing = graph.has_predicate([RDF_TYPE])
    is_order = graph.has_predicate([triple.predicate.text for triple in template.patterns.get("order", ())])
    classes = defaultdict(list)
    for subject, target in zip(graph.subjects[is_typing], graph.objects[is_typing], strict=True):
        classes[subject].append(target)
    nodes, edges, place = list[DrawnNode](), list[DrawnEdge](), dict[int, int]()

    def add(number: int, hop: int, needs: float) -> int:
        if number in place and not graph.is_literal[number]:
            return place[number]
        name, role = names.of(number)
        lines = (name, *(names.of(own)[0] for own in classes[number]))
        tooltip = " ".join(graph.texts(np.array([number, *classes[number]])))
        place[number] = len(nodes)
        nodes.append(DrawnNode(lines, role, tooltip, hop if hop < len(graph.terms) else None, needs))
        return place[number]

    add(graph.patients[0], 0, 0)
    nearest = np.minimum(hops[graph.subjects], hops[graph.objects])
    for at in (at for at in np.argsort(nearest, kind="stable") if not is_typing[at]):
        subject, target = graph.subjects[at], graph.objects[at]
        needs = 1 + min(
            layers[subject] if to_subject[at] else np.inf, layers[target] if to_object[at] else np.inf
        )
        ends = [
            add(end, int(nearest[at]) + 1, needs)
            if graph.is_literal[end]
            else add(end, int(min(hops[end], nearest[at] + 1)), layers[end])
            for end in (subject, target)
        ]
        forward = bool(hops[subject] <= hops[target] and not _joins_encounter(nodes, ends))
        near, far = ends if forward else ends[::-1]
        edges.append(
            DrawnEdge(near, far, names.of(graph.predicates[at])[0], forward, bool(is_order[at]), needs)
        )
    drops_encounters = cohort.has_encounters and not template.holds_encounters
    return Panel(template.name, len(graph), needed, drops_encounters, nodes, edges)


def _joins_encounter(nodes: Sequence[DrawnNode], ends: Sequence[int]) -> bool:
    """An observation is drawn after its encounter, even if both are equally near the patient."""
    return [nodes[end].role for end in ends] == ["observation", "encounter"]


def _layers_to_reach(graph: PatientGraph, direction: Direction) -> NDArray[np.float64]:
    """Per term, the messages on its shortest way to the patient."""
    to_subject, to_object = graph.message_directions(direction)
    receivers = np.r_[graph.subjects[to_subject], graph.objects[to_object]]
    senders = np.r_[graph.objects[to_subject], graph.subjects[to_object]]
    hops = breadth_first(receivers, senders, graph.term_mask(graph.patients)).hops
    return np.where(hops < 0, np.inf, hops)


def write_patient_page(
    path: Path, title: str, panels: Sequence[Panel], layers: int | None, settings: str
) -> None:
    drawings = []
    for panel in panels:
        svg = draw(panel.nodes, panel.edges)
        svg.attrib |= {"role": "img", "aria-label": f"The patient's graph under {panel.schema}"}
        # Serialising the tree escapes all its text.
        drawings.append((panel, layers or panel.needed, Markup(tostring(svg, encoding="unicode"))))
    write_page(path, "patient.html", title=title, drawings=drawings, fills=FILLS, settings=settings)
