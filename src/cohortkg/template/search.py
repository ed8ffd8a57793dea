"""Shortest paths through the triples of a pattern, as predicates and directions."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cohortkg.template.terms import Term, Triple
from cohortkg.traversal import breadth_first

__all__ = ["Step", "shortest_paths", "steps_of"]


class Step(NamedTuple):
    """One hop away from the patient. It is `forward` if it goes from subject to object."""

    predicate: Term
    forward: bool
    target: Term


def steps_of(triples: Iterable[Triple]) -> Iterator[tuple[Term, Step]]:
    """Each triple in both directions, with the node that the step leaves."""
    for triple in triples:
        yield triple.subject, Step(triple.predicate, True, triple.object)
        yield triple.object, Step(triple.predicate, False, triple.subject)


def shortest_paths(
    start: Term, triples: Iterable[Triple], usable: Callable[[Term, Step], bool] = lambda *_: True
) -> dict[Term, tuple[Step, ...]]:
    """The path from `start` to each node of the patient's record that the `usable` steps reach."""
    steps = [
        (source, step)
        for source, step in steps_of(triples)
        if source.is_private and step.target.is_private and usable(source, step)
    ]
    nodes = dict.fromkeys([start, *(step.target for _, step in steps), *(source for source, _ in steps)])
    # The steps are vertices too, numbered before the nodes, so that a node's parent is the step to it.
    number = {node: len(steps) + at for at, node in enumerate(nodes)}
    sources, targets = [number[source] for source, _ in steps], [number[step.target] for _, step in steps]
    tree = breadth_first(
        np.array([*sources, *range(len(steps))], int),
        np.array([*range(len(steps)), *targets], int),
        np.arange(len(steps) + len(nodes)) == number[start],
    )
    paths: dict[Term, tuple[Step, ...]] = {start: ()}
    for node in sorted(nodes, key=lambda node: tree.hops[number[node]]):
        if (parent := tree.parents[number[node]]) >= 0:
            source, step = steps[parent]
            paths[node] = (*paths[source], step)
    return paths
