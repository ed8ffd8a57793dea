"""Plain SHACL validation of any graph, with no notion of patients."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.shacl.files import ShapeFiles
from cohortkg.checks.shacl.results import ValidationResult
from cohortkg.checks.tally import ShapeCount
from cohortkg.graph import Graph
from cohortkg.graph.paths import LONGEST_PATH
from cohortkg.graph.terms import has_ends, shorten
from cohortkg.template.terms import RDF_TYPE
from cohortkg.traversal import breadth_first

__all__ = ["Conformance", "check_conformance"]

_IRI = re.compile("<[^<>]*>")


@dataclass(frozen=True, eq=False, repr=False)
class Conformance:
    """A graph's conformance to some shapes.

    Attributes:
        conforms: The report's `sh:conforms`. A result of any severity makes it false.
        report: The complete `sh:ValidationReport` of those shapes.
        results: A row per `sh:result`: its `shape`, the fields of `ValidationResult`, and the `place` of
            its focus node. For a blank node, that is a named node and the path from there.
        shapes: The counts of the shapes that have targets.
        not_verified: What the shapes ask for and did not get.
    """

    conforms: bool
    triples: int
    report: rdflib.Graph
    results: pd.DataFrame
    shapes: list[ShapeCount]
    not_verified: list[str]

    def __repr__(self) -> str:
        return (
            f"Conformance({self.triples:,} triples, conforms={self.conforms}, {len(self.results):,} results)"
        )

    def summary(self) -> pd.DataFrame:
        """The number of `results` per shape, path, severity and requirement, with an `example` focus node."""
        grouped = self.results.groupby(["shape", "path", "severity", "requirement"], as_index=False)
        table = grouped.agg(results=("focus", "size"), example=("place", "first"))
        prefixes = {name: str(iri) for name, iri in self.report.namespaces()}
        for column in ("path", "example"):
            table[column] = [_IRI.sub(lambda iri: shorten(iri[0], prefixes), text) for text in table[column]]
        return table.sort_values("results", ascending=False, kind="stable", ignore_index=True)


def check_conformance(
    graph: Graph, shapes: Sequence[Path], vocabulary: Sequence[Path] = (), *, rules: bool = False
) -> Conformance:
    """Validate the union of a graph's named graphs. The other arguments are those of `ShapeFiles`."""
    files = ShapeFiles(shapes, vocabulary, rules=rules)
    run = files.run(graph)
    rows = [{"shape": s.name, **asdict(result)} for s in run.shapes for result in (*s.failures, *s.warnings)]
    counts = [
        ShapeCount(files.file_of(s.node).name, s.name, s.examined, failing=s.failing, warned=s.warned)
        for s in run.shapes
    ]
    deactivated = [f"{shape.name} (deactivated)" for shape in run.shapes if shape.deactivated]
    results = pd.DataFrame(rows, columns=["shape", *(field.name for field in fields(ValidationResult))])
    results["place"] = _places(graph, results["focus"].tolist())
    return Conformance(
        run.conforms, len(graph.merged()), run.report, results, counts, files.not_verified + deactivated
    )


def _places(graph: Graph, nodes: list[str]) -> list[str]:
    """Where to find each node in its file, in which a blank node has another name or none."""
    blank = sorted({node for node in nodes if node.startswith("_:")})
    if not blank:
        return nodes
    subjects, objects, is_blank = graph.subjects, graph.objects, has_ends(graph.terms, "_:")
    down = np.flatnonzero(is_blank[objects])
    is_top = is_blank & ~graph.term_mask(objects)
    up = np.flatnonzero(
        is_top[subjects] & has_ends(graph.terms, "<")[objects] & ~graph.has_predicate([RDF_TYPE])
    )
    tails, heads, triples = (
        np.r_[subjects[down], objects[up]],
        np.r_[objects[down], subjects[up]],
        np.r_[down, up],
    )
    parents = breadth_first(tails, heads, ~is_blank).parents
    entries, on_tree = np.zeros(len(parents), dtype=int), parents[heads] == tails
    entries[heads[on_tree]] = triples[on_tree]

    places = {}
    for name, node in zip(blank, graph.numbers(blank).tolist(), strict=True):
        steps = list[str]()
        while node >= 0 and parents[node] >= 0 and len(steps) < LONGEST_PATH:
            steps.append("^" * int(is_top[node]) + graph.terms[graph.predicates[entries[node]]].as_py())
            node = parents[node]
        if steps:
            places[name] = f"{graph.terms[node].as_py()} {'/'.join(reversed(steps))}"
    return [places.get(node, node) for node in nodes]
