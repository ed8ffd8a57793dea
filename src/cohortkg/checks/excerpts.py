"""The part of a graph that decides a shape's verdict: one triple of each kind that the shape can tell apart.

Loading a triple into a SHACL engine costs more than building it, and nearly all of a cohort's triples
repeat another's pattern. Every triple is sorted into a kind here, and the engine sees one of each.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cohortkg.graph import Graph
from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.terms import CKG
from cohortkg.graph.traversal import breadth_first

__all__ = [
    "Excerpt",
    "ancestors",
    "ancestry_kinds",
    "one_of_each",
    "patient_facts",
    "triple_key",
    "triple_weights",
    "triples_at",
]

# The one focus node of the set-at-a-time shapes. What they need to know is stated of it.
RUN = CKG.run
Fact = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Triples of a graph, and what the shapes are told besides.

    Attributes:
        weights: How many of the whole graph's nodes or triples one stands for, where that is not one.
    """

    graph: Graph
    positions: Positions
    facts: Sequence[Fact]
    weights: Mapping[str, int] = field(default_factory=dict)

    def lines(self) -> Iterator[bytes]:
        yield from triples_at(self.graph, self.positions).lines()
        yield "".join(f"{' '.join(fact)} .\n" for fact in self.facts).encode()


def triples_at(graph: Graph, chosen: Positions | Mask) -> Graph:
    """Some of a graph's triples, over the same table of terms."""
    subjects, predicates, objects = graph.subjects[chosen], graph.predicates[chosen], graph.objects[chosen]
    return replace(graph, subjects=subjects, predicates=predicates, objects=objects, contexts=None)


def patient_facts(patients: Iterable[str]) -> list[Fact]:
    return [(patient, f"<{CKG.patientIn}>", f"<{RUN}>") for patient in patients]


def triple_key(subject: str, predicate: str, target: str) -> str:
    """Names a triple without the spelling of its literal, which a store may change."""
    return f"{subject} {predicate} {target.rpartition(chr(34))[2]}"


def triple_weights(graph: Graph, positions: Positions, counts: Positions) -> dict[str, int]:
    weights: Counter[str] = Counter()
    columns = (graph.texts(column[positions]) for column in (graph.subjects, graph.predicates, graph.objects))
    for subject, predicate, target, count in zip(*columns, counts.tolist(), strict=True):
        weights[triple_key(subject, predicate, target)] += count
    return dict(weights)


def one_of_each(positions: Positions, *columns: Positions | Mask) -> tuple[Positions, Positions]:
    """The first position with each distinct row of the columns, and how many have that row."""
    firsts, counts = first_of_each(*columns)
    return positions[firsts], counts


def ancestry_kinds(
    labels: Positions, children: Positions, steps: Positions, parents: Positions, depth: int
) -> Positions:
    """Number nodes alike if no test of `depth` nested EXISTS, each from child to parent, tells them apart.

    This is bisimulation by colour refinement. Sets are compared member by member, so no hash can collide.
    """
    kinds = labels
    for _ in range(depth):
        ways = group_ids(steps, kinds[parents])
        width = int(ways.max(initial=0)) + 1
        pairs = np.sort(children.astype(np.int64) * width + ways)
        nodes, ways = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
        refined, unused = labels.astype(np.int64), int(labels.max(initial=0)) + 1
        at = np.flatnonzero(np.diff(nodes, prepend=-1))
        following = np.append(nodes[1:] == nodes[:-1], False)
        while len(at):
            fresh = group_ids(refined[nodes[at]], ways[at])
            refined[nodes[at]] = unused + fresh
            unused += int(fresh.max()) + 1
            at = at[following[at]] + 1
        kinds = refined
    return kinds


def ancestors(nodes: Mask, children: Positions, parents: Positions) -> Mask:
    """Some nodes, and all that lie above them."""
    return breadth_first(children, parents, nodes).reached
