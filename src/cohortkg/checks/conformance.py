"""Plain SHACL validation of any graph, with no notion of patients."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd
import rdflib

from cohortkg.checks.shacl.files import ShapeFiles
from cohortkg.checks.shacl.results import ValidationResult
from cohortkg.checks.tally import ShapeCount
from cohortkg.graph import Graph
from cohortkg.graph.terms import shorten

__all__ = ["Conformance", "check_conformance"]

_IRI = re.compile("<[^<>]*>")


@dataclass(frozen=True, eq=False, repr=False)
class Conformance:
    """A graph's conformance to some shapes.

    Attributes:
        conforms: The report's `sh:conforms`. A result of any severity makes it false.
        report: The complete `sh:ValidationReport` of those shapes.
        results: A row per `sh:result`: its `shape`, and the fields of `ValidationResult`.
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
        table = grouped.agg(results=("focus", "size"), example=("focus", "first"))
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
    return Conformance(
        run.conforms, len(graph.merged()), run.report, results, counts, files.not_verified + deactivated
    )
