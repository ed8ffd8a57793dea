"""Draw nodes and triples as SVG. Graphviz lays them out, growing from the patient on the left."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

__all__ = ["FILLS", "DrawnEdge", "DrawnNode", "Role", "draw", "stacked"]

Role = Literal["patient", "encounter", "observation", "concept", "value", "time", "fixed term"]
FILLS: dict[Role, str] = {
    "patient": "#9ecae9",
    "encounter": "#d5c6ea",
    "observation": "#e4ecf7",
    "concept": "#ffe9b8",
    "value": "#c5e8cf",
    "time": "#f6d3e2",
    "fixed term": "#ffffff",
}
_SVG = "http://www.w3.org/2000/svg"
_FONT = {"fontname": "Helvetica", "fontsize": "10"}
_LONGEST_LINE = 48


@dataclass(frozen=True)
class DrawnNode:
    """A box.

    Attributes:
        lines: Its name, and then its classes.
        tooltip: What shows under the pointer, such as its IRI.
        hops: From the patient, for a badge.
        layers: How many a model needs to see it; infinite if no message leads from it to the patient.
    """

    lines: tuple[str, ...]
    role: Role
    tooltip: str = ""
    hops: int | None = None
    layers: float = 0


@dataclass(frozen=True)
class DrawnEdge:
    """A triple between two nodes, by their positions. The one that is nearer the patient comes first."""

    near: int
    far: int
    label: str
    forward: bool = True
    is_order: bool = False
    layers: float = 0


def draw(nodes: Sequence[DrawnNode], edges: Sequence[DrawnEdge]) -> Element:
    """An `svg` element. Each node, class and edge has its `layers` in the attribute `data-layers`."""
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.14, ranksep=0.2, pad=0.15)
    graph.node_attr.update(_FONT, shape="box", style="rounded,filled", color="#667788", height=0.25)
    graph.edge_attr.update(_FONT, color="#667788", fontcolor="#444455", fontsize=9, arrowsize=0.6)
    for at, node in enumerate(nodes):
        graph.add_node(at, id=f"n{at}", label=r"\n".join(map(_plain, node.lines)), fillcolor=FILLS[node.role])
    for at, edge in enumerate(edges):
        style = {"style": "dashed", "color": "#d55e00"} if edge.is_order else {}
        if edge.is_order and nodes[edge.far].hops is not None:
            # Otherwise each event would lie a column further out than the one before it.
            style["constraint"] = "false"
        direction = "forward" if edge.forward else "back"
        graph.add_edge(edge.near, edge.far, id=f"e{at}", label=_plain(edge.label), dir=direction, **style)
    svg = fromstring(graph.draw(format="svg", prog="dot"))
    for element in svg.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
    for group in list(svg.iter("g")):
        name, title = group.attrib.pop("id", ""), group.find("title")
        if title is not None:
            title.text = ""
        if group.get("class") == "node" and title is not None:
            node = nodes[int(name[1:])]
            title.text = _printable(node.tooltip)
            _annotate(group, node)
        elif group.get("class") == "edge":
            group.set("data-layers", f"{edges[int(name[1:])].layers:g}")
    return svg


def stacked(drawings: Mapping[str, Element]) -> str:
    """One SVG file of several drawings under their titles, below a legend."""
    page = Element("svg", {"xmlns": _SVG, "font-family": "Helvetica,sans-serif", "font-size": "11"})
    SubElement(page, "rect", width="100%", height="100%", fill="#fff")
    width = 12.0
    for role, fill in FILLS.items():
        SubElement(page, "rect", x=f"{width}", y="12", width="14", height="14", fill=fill, stroke="#667788")
        SubElement(page, "text", x=f"{width + 19}", y="23").text = role
        width += 34 + 6 * len(role)
    note = "A number gives the hops from the patient. Classes are in italics, and an order is dashed."
    SubElement(page, "text", x="12", y="44").text = note
    top = 56.0
    for title, drawing in drawings.items():
        heading = SubElement(page, "text", {"x": "12", "y": f"{top + 20}", "font-weight": "bold"})
        heading.text = _printable(title)
        *_, wide, high = map(float, drawing.attrib["viewBox"].split())
        drawing.attrib |= {"y": f"{top + 26}", "width": f"{wide}", "height": f"{high}"}
        page.append(drawing)
        top, width = top + 30 + high, max(width, wide, 7.0 * len(title))
    page.attrib |= {"width": f"{width:.0f}", "height": f"{top:.0f}"}
    return tostring(page, encoding="unicode") + "\n"


def _annotate(group: Element, node: DrawnNode) -> None:
    group.set("data-layers", f"{node.layers:g}")
    for line in group.findall("text")[1:]:
        # A class lies one hop beyond its node.
        line.attrib |= {"data-layers": f"{node.layers + 1:g}", "font-style": "italic"}
    outline = group.find("path")
    if node.hops is not None and outline is not None:
        corners = [float(number) for number in re.findall(r"-?[\d.]+", outline.attrib["d"])]
        x, y = min(corners[::2]) + 2, min(corners[1::2]) + 2
        SubElement(group, "circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r="5.5", fill="#445566")
        style = {"fill": "#fff", "font-size": "7.5", "text-anchor": "middle"}
        SubElement(group, "text", style, x=f"{x:.1f}", y=f"{y + 2.7:.1f}").text = str(node.hops)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _plain(text: str) -> str:
    """Graphviz reads entities, backslashes and a leading `<` in a label as its own syntax."""
    text = _printable(text).strip() or '""'
    if len(text) > _LONGEST_LINE:
        text = f"{text[: _LONGEST_LINE // 2]}…{text[1 - _LONGEST_LINE // 2 :]}"
    return text.replace("&", "&amp;").replace("<", "&lt;").replace("\\", "\\\\")
