"""A layout as a diagram that grows from the patient, in text or as SVG."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cohortkg.template.drawing import DrawnEdge, DrawnNode, Role, draw, stacked
from cohortkg.template.layout import Layout
from cohortkg.template.loading import Template
from cohortkg.template.ontology import read_ontology, shipped_vocabulary
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import TIME_COLUMNS
from cohortkg.template.search import shortest_paths
from cohortkg.template.terms import RDF_TYPE, Term

__all__ = ["Diagram", "diagram_of", "draw_svg", "draw_text", "opaque_labels"]


@dataclass(frozen=True)
class Diagram:
    """Each term once, with the patient first. A node's first edge is the one that reaches it soonest."""

    nodes: tuple[DrawnNode, ...]
    edges: tuple[DrawnEdge, ...]


def opaque_labels(template: Template) -> dict[str, str]:
    """Labels for the known terms whose names are numbers, such as `SIO_000228`, in N-Triples syntax."""
    entries = shipped_vocabulary()
    for path in template.ontologies:
        entries |= read_ontology(path).entries
    return {
        f"<{iri}>": entry.label
        for iri, entry in entries.items()
        if entry.label and re.search(r"\d{4}", local_name(iri))
    }


def diagram_of(layout: Layout, template: Template, labels: Mapping[str, str]) -> Diagram:
    """Every triple that touches the patient's record, and the order to a later event."""

    def name(term: Term) -> str:
        return labels.get(term.text) or template.spell(term)

    triples = [*layout.scaffold, *layout.triples]
    hops = {node: len(path) for node, path in shortest_paths(layout.patient, triples).items()}
    pending = dict.fromkeys(triple[:3] for triple in triples)
    classes = dict[Term, list[Term]]()
    links: list[tuple[Term, Term, Term, bool]] = []
    for node in list(hops):
        for triple in [triple for triple in pending if node in triple[::2]]:
            del pending[triple]
            subject, predicate, target = triple
            other = target if subject == node else subject
            if subject == node and predicate.text == RDF_TYPE and other.is_shared:
                classes.setdefault(node, []).append(other)
            else:
                links.append((node, other, predicate, subject == node))
                hops.setdefault(other, hops[node] + 1)

    place = {term: at for at, term in enumerate(hops)}
    nodes = [
        DrawnNode(
            (name(term), *map(name, classes.get(term, ()))),
            "patient" if term == layout.patient else _role(term),
            " ".join(own.text for own in (term, *classes.get(term, ()))),
            hops[term],
        )
        for term in hops
    ]
    edges = [DrawnEdge(place[near], place[far], name(by), forward) for near, far, by, forward in links]
    for order in layout.order:
        if order.object not in place:
            place[order.object] = len(nodes)
            label = template.spell(order.object.renamed("later", "$(observation)"))
            nodes.append(DrawnNode((f"{label} of a later event",), "observation"))
        edges.append(
            DrawnEdge(place[order.subject], place[order.object], name(order.predicate), is_order=True)
        )
    return Diagram(tuple(nodes), tuple(edges))


def _role(term: Term) -> Role:
    if term.is_private:
        return "encounter" if term.scope == "encounter" else "observation"
    if "value" in term.placeholders:
        return "value"
    if term.placeholders & TIME_COLUMNS.keys():
        return "time"
    return "concept" if term.identifies else "fixed term"


def draw_text(diagram: Diagram) -> Iterator[str]:
    """Lines of a tree. An arrow gives a triple's direction, and a node that is met again is a leaf."""
    first = {edge.far: edge for edge in reversed(diagram.edges) if edge.far}

    def lines(at: int, lead: str, indent: str) -> Iterator[str]:
        name, *classes = diagram.nodes[at].lines
        role = diagram.nodes[at].role
        words = [
            name,
            "a " * bool(classes) + ", ".join(classes),
            f"[{role}]" * (role in ("concept", "value", "time")),
        ]
        yield lead + "  ".join(filter(None, words))
        own = [edge for edge in diagram.edges if edge.near == at]
        for edge in own:
            branch, onward = ("└─ ", "   ") if edge is own[-1] else ("├─ ", "│  ")
            arrow = indent + branch + (f"{edge.label} → " if edge.forward else f"← {edge.label} ")
            if first.get(edge.far) is edge:
                yield from lines(edge.far, arrow, indent + onward)
            else:
                yield arrow + diagram.nodes[edge.far].lines[0]

    return lines(0, "", "")


def draw_svg(diagrams: Mapping[str, Diagram]) -> str:
    """The diagrams under their titles."""
    return stacked({title: draw(diagram.nodes, diagram.edges) for title, diagram in diagrams.items()})
