"""Add up what the shapes found over several runs, and turn the results of a shapes file into findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rdflib
from rdflib.namespace import OWL, RDF, RDFS, SH

from cohortkg.checks.excerpts import triples_at
from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import Results, ShapeResult, read_shapes, run_on_graph
from cohortkg.errors import some_of
from cohortkg.graph import Graph
from cohortkg.graph.reading import read_graph
from cohortkg.graph.terms import has_ends

__all__ = ["ShapeCount", "ShapeFiles", "Tally"]


@dataclass(frozen=True)
class ShapeCount:
    """How much one shape examined. `sampled` is true of the structure shapes of a large cohort."""

    check: str
    shape: str
    examined: int
    sampled: bool = False
    failing: int = 0
    warned: int = 0


class Tally:
    """Counts per shape, and one standard validation report."""

    def __init__(self) -> None:
        self.report = rdflib.Graph(bind_namespaces="core")
        self.report.bind("sh", SH)
        self._root = rdflib.BNode()
        self.report.add((self._root, RDF.type, SH.ValidationReport))
        self.report.add((self._root, SH.conforms, rdflib.Literal(True)))
        self._counts: dict[str, dict[str, ShapeCount]] = {}
        self._optional: set[tuple[str, str]] = set()

    def add(
        self, source: str, run: Results, *, sampled: bool = False, optional: bool = False
    ) -> list[ShapeResult]:
        """Record a run. Of `optional` shapes, only one needs to have matched."""
        results, report = run
        counts = self._counts.setdefault(source, {})
        for result in results:
            old = counts.get(result.name, ShapeCount(source, result.name, 0))
            examined, failing = old.examined + result.examined, old.failing + result.failing
            warned = old.warned + result.warned
            counts[result.name] = ShapeCount(source, result.name, examined, sampled, failing, warned)
            if optional or result.may_match_nothing:
                self._optional.add((source, result.name))
        root = report.value(None, RDF.type, SH.ValidationReport)
        for subject, predicate, target in report:
            if subject != root:
                self.report.add((subject, predicate, target))
            elif predicate == SH.result:
                self.report.add((self._root, predicate, target))
                self.report.set((self._root, SH.conforms, rdflib.Literal(False)))
        return results

    def counts(self) -> list[ShapeCount]:
        return [count for counts in self._counts.values() for count in counts.values()]

    def idle(self) -> Iterator[Finding]:
        """A shape that examined nothing has proved nothing."""
        for source, counts in self._counts.items():
            idle = [
                n for n, count in counts.items() if not count.examined and (source, n) not in self._optional
            ]
            if idle or not any(count.examined for count in counts.values()):
                yield Finding(
                    "shapes",
                    f"{source}: {some_of(idle, 8) or 'the shapes'} matched no node, so nothing was checked",
                    "Correct the targets and their namespaces, and see that there are observations. "
                    "Mark a shape that need not match with ckg:mayMatchNothing true. "
                    "With a standard's shapes, give its schema as the vocabulary.",
                )


class ShapeFiles:
    """Files of shapes, each read once and run on any number of graphs.

    Args:
        vocabulary: RDF files whose class hierarchy the shapes rely on.
    """

    def __init__(self, paths: Sequence[Path], vocabulary: Sequence[Path] = ()) -> None:
        self._shapes = {path: read_shapes(path) for path in paths}
        self._hierarchy = list(_hierarchy(read_graph(vocabulary)).lines()) if vocabulary else []
        self._examples: dict[tuple[Path, str], str] = {}

    def run(self, graph: Graph, tally: Tally, *, sampled: bool = False) -> None:
        for path, shapes in self._shapes.items():
            # A standard has shapes for all its classes, and no graph uses them all.
            is_standard = bool(self._hierarchy) or (None, RDF.type, OWL.Ontology) in shapes
            run = run_on_graph(graph, shapes, path, self._hierarchy)
            for result in tally.add(path.name, run, sampled=sampled, optional=is_standard):
                if result.violations:
                    self._examples.setdefault((path, result.name), _example(result))

    def findings(self, tally: Tally) -> Iterable[Finding]:
        failing = {(count.check, count.shape): count.failing for count in tally.counts()}
        for (path, name), example in self._examples.items():
            problem = f"{path.name}: {name} fails on {failing[path.name, name]:,} of its nodes, {example}"
            yield Finding("shapes", problem, "Correct the graph's source, or the shape.")


def _example(result: ShapeResult) -> str:
    first = result.violations[0]
    messages = dict.fromkeys(v.message for v in result.violations if v.focus == first.focus)
    return f"such as {first.focus}: {some_of(messages, 3)}"


def _hierarchy(vocabulary: Graph) -> Graph:
    is_subclass = vocabulary.term_mask(vocabulary.numbers([f"<{RDFS.subClassOf}>"]))[vocabulary.predicates]
    named = has_ends(vocabulary.terms, "<")
    return triples_at(
        vocabulary, np.flatnonzero(is_subclass & named[vocabulary.subjects] & named[vocabulary.objects])
    )
