"""A layout as a tree that grows from the patient, drawn in text or as SVG."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from cohortkg.template.layout import Layout
from cohortkg.template.loading import Template
from cohortkg.template.routes import part_of
from cohortkg.template.terms import RDF_TYPE

__all__ = ["Branch", "draw_svg", "draw_text", "tree_of"]

_CHARACTER, _ROW, _MARGIN = 7.3, 44, 16


@dataclass
class Branch:
    """A node, with the edge by which it is first reached from the patient.

    Attributes:
        forward: Whether that edge points away from the patient.
        holds: The part of the observation that the node is or, as its type, says.
    """

    node: str
    predicate: str = ""
    forward: bool = True
    holds: str | None = None
    types: list[str] = field(default_factory=list)
    branches: list["Branch"] = field(default_factory=list)

    @property
    def typed(self) -> str:
        return f"a {', '.join(self.types)}" if self.types else ""


def tree_of(layout: Layout, template: Template) -> Branch:
    """Every triple that touches the patient's record. A node that is met again is shown as a leaf."""
    root = Branch(template.spell(layout.patient))
    pending = {triple[:3]: triple for triple in (*layout.scaffold, *layout.triples)}
    queue, seen = deque([(layout.patient, root)]), {layout.patient}
    while queue:
        node, branch = queue.popleft()
        for triple in [triple for triple in pending.values() if node in (triple.subject, triple.object)]:
            del pending[triple[:3]]
            forward = triple.subject == node
            other = triple.object if forward else triple.subject
            if forward and triple.predicate.text == RDF_TYPE and other.is_shared:
                branch.types.append(template.spell(other))
                branch.holds = branch.holds or part_of(triple)
                continue
            child = Branch(template.spell(other), template.spell(triple.predicate), forward, part_of(triple))
            branch.branches.append(child)
            if other.is_private and other not in seen:
                seen.add(other)
                queue.append((other, child))
    return root


def draw_text(branch: Branch, lead: str = "", indent: str = "") -> Iterator[str]:
    """Lines of a tree. An arrow gives the direction of each triple."""
    edge = f"{branch.predicate} → " if branch.forward else f"← {branch.predicate} "
    words = [edge * bool(branch.predicate) + branch.node, branch.typed, branch.holds and f"[{branch.holds}]"]
    yield lead + "  ".join(filter(None, words))
    for child in branch.branches:
        last = child is branch.branches[-1]
        yield from draw_text(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))


def draw_svg(trees: Mapping[str, Branch]) -> str:
    """The trees under their titles, with a column per hop."""
    levels = [level for tree in trees.values() for level in _levels(tree, 0)]
    depth = max((hops for hops, _ in levels), default=0) + 1
    boxes, gaps = [0.0] * depth, [0.0] * depth
    for hops, branch in levels:
        boxes[hops] = max(boxes[hops], max(len(branch.node), len(branch.typed)) * _CHARACTER + 16)
        gaps[hops] = max(gaps[hops], (len(branch.predicate) * _CHARACTER + 56) * bool(hops))
    lefts = [_MARGIN + sum(gaps[: hops + 1]) + sum(boxes[:hops]) for hops in range(depth)]
    shapes = []

    def draw(branch: Branch, hops: int, top: float) -> float:
        left, bottom = lefts[hops], top
        for child in branch.branches:
            trunk, end, middle = left + boxes[hops] + 20, lefts[hops + 1], bottom + 18
            start = f"M{trunk - 20:.0f} {top + 18:.0f}H{trunk:.0f}V{middle:.0f}"
            arrow = (
                f"M{end:.0f} {middle:.0f}l-8-4v8z"
                if child.forward
                else f"M{trunk + 2:.0f} {middle:.0f}l8-4v8z"
            )
            shapes.append(
                f'<path d="{start}H{end:.0f}" fill="none" stroke="#667"/><path d="{arrow}" fill="#667"/>'
            )
            shapes.append(_text(child.predicate, trunk + 14, middle - 5, "#445"))
            bottom = draw(child, hops + 1, bottom)
        fill = "#ffe9b8" if branch.holds else "#e4ecf7"
        shapes.append(
            f'<rect x="{left:.0f}" y="{top:.0f}" width="{boxes[hops]:.0f}" height="36" rx="6" fill="{fill}"/>'
        )
        shapes.append(_text(branch.node, left + 8, top + (15 if branch.types else 22), "#111"))
        shapes.append(_text(branch.typed, left + 8, top + 30, "#445"))
        return max(bottom, top + _ROW)

    height = float(_MARGIN)
    for title, tree in trees.items():
        shapes.append(f'<g font-weight="bold">{_text(title, _MARGIN, height + 12, "#111")}</g>')
        height = draw(tree, 0, height + 24) + _MARGIN
    width = max([lefts[-1] + boxes[-1], *(len(title) * _CHARACTER + _MARGIN for title in trees)]) + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        'font-family="monospace" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(filter(None, shapes))
        + "\n</svg>\n"
    )


def _levels(branch: Branch, hops: int) -> Iterator[tuple[int, Branch]]:
    yield hops, branch
    for child in branch.branches:
        yield from _levels(child, hops + 1)


def _text(text: str, x: float, y: float, colour: str) -> str:
    printable = "".join(filter(str.isprintable, text))
    return printable and f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}">{escape(printable)}</text>'
