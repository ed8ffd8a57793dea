"""Add up what the shapes found over several runs."""

from collections.abc import Iterator
from dataclasses import dataclass

import rdflib

from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl.files import ShapeFiles
from cohortkg.checks.shacl.results import ShapeResult, ShapeRun, merge_reports
from cohortkg.errors import some_of
from cohortkg.graph import Graph

__all__ = ["ShapeCount", "Tally"]


@dataclass(frozen=True)
class ShapeCount:
    """How much one shape examined.

    Attributes:
        check: The built-in check, or the name of the shape's file.
        sampled: True of a schema's structure shapes on a large graph.
    """

    check: str
    shape: str
    examined: int
    sampled: bool = False
    failing: int = 0
    warned: int = 0


class Tally:
    """Counts per shape, and one standard validation report."""

    def __init__(self) -> None:
        self._reports: list[rdflib.Graph] = []
        self._counts: dict[str, dict[str, ShapeCount]] = {}
        self._optional: set[tuple[str, str]] = set()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, check: str, run: ShapeRun) -> None:
        """Record a run of built-in shapes, whose check words its own findings."""
        self._reports.append(run.report)
        for result in run.shapes:
            self._add_counts(check, result, sampled=False, optional=False)

    def run_files(self, files: ShapeFiles, graph: Graph, *, sampled: bool = False) -> None:
        if not files.paths:
            return
        run = files.run(graph)
        self._reports.append(run.report)
        for path in files.paths:
            self._counts.setdefault(path.name, {})
        for result in (result for result in run.shapes if not result.deactivated):
            path = files.file_of(result.node)
            self._add_counts(path.name, result, sampled=sampled, optional=files.is_standard(path))
            if result.failures:
                first = result.failures[0].focus
                messages = dict.fromkeys(r.message for r in result.failures if r.focus == first)
                self._examples.setdefault((path.name, result.name), f"{first}: {some_of(messages, 3)}")

    def report(self) -> rdflib.Graph:
        return merge_reports(self._reports)

    def counts(self) -> list[ShapeCount]:
        return [count for counts in self._counts.values() for count in counts.values()]

    def findings(self) -> Iterator[Finding]:
        """The failures of shapes from files, and the shapes that examined nothing and so proved nothing."""
        for (file, name), example in self._examples.items():
            failing = self._counts[file][name].failing
            problem = f"{file}: {name} fails on {failing:,} of its nodes, such as {example}"
            yield Finding("shapes", problem, "Correct the graph's source, or the shape.")
        for check, counts in self._counts.items():
            idle = [
                n for n, count in counts.items() if not count.examined and (check, n) not in self._optional
            ]
            if idle or not any(count.examined for count in counts.values()):
                yield Finding(
                    "shapes",
                    f"{check}: {some_of(idle, 8) or 'the shapes'} matched no node, so nothing was checked",
                    "Correct the targets and their namespaces, and see that there are observations. "
                    "Mark a shape that need not match with ckg:mayMatchNothing true. "
                    "With a standard's shapes, give its schema as the vocabulary.",
                    is_idle=True,
                )

    def _add_counts(self, check: str, result: ShapeResult, *, sampled: bool, optional: bool) -> None:
        counts = self._counts.setdefault(check, {})
        old = counts.get(result.name, ShapeCount(check, result.name, 0))
        counts[result.name] = ShapeCount(
            check,
            result.name,
            old.examined + result.examined,
            sampled,
            old.failing + result.failing,
            old.warned + result.warned,
        )
        if optional or result.may_match_nothing:
            self._optional.add((check, result.name))
