"""Breadth-first search over the triples of a pattern.

Built graphs are searched by `graph.traversal`. A pattern has a few dozen symbolic nodes, and its paths
are needed as predicates and directions, before any graph exists.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cohortkg.template.terms import Term, Triple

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
    leaving = defaultdict(list)
    for source, step in steps_of(triples):
        if step.target.is_private:
            leaving[source].append(step)
    paths: dict[Term, tuple[Step, ...]] = {start: ()}
    queue = deque([start])
    while queue:
        node = queue.popleft()
        for step in leaving[node]:
            if step.target not in paths and usable(node, step):
                paths[step.target] = (*paths[node], step)
                queue.append(step.target)
    return paths
