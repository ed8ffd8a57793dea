"""The checks of a `PatientGraph`, whether it was built from a cohort or read from a file."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.excerpts import run_on_excerpt
from cohortkg.checks.findings import Checks, Finding, merge_findings
from cohortkg.checks.landmarks import Landmarks, with_typed_times
from cohortkg.checks.leakage import Leak, find_leaks, listed_outcomes, near_misses, refuse_near_misses
from cohortkg.checks.reach import path_table, reach_excerpt, reach_findings
from cohortkg.checks.shacl.files import ShapeFiles
from cohortkg.checks.tally import ShapeCount, Tally
from cohortkg.cohort import Cohort
from cohortkg.errors import counted, some_of
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.contents import Contents, is_background
from cohortkg.graph.leaks import LATE, LATE_REMEDY
from cohortkg.graph.literals import TIME_TYPES
from cohortkg.graph.model import Mask, Numbers, Positions
from cohortkg.graph.outcomes import find_outcome_terms
from cohortkg.graph.property_paths import path_triples
from cohortkg.graph.terms import has_datatype, repeats_a_time, shorten
from cohortkg.template import Template

__all__ = ["CohortNames", "Verification", "Verifier"]


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """What the checks found. Pass `findings` to `Checks.gate` before training.

    Attributes:
        not_verified: What could not be checked, each with its reason. No finding does not mean that it holds.
        absent_terms: The outcome terms that were listed and that the graph does not use.
        paths: Per predicate `path`, what it `holds`, its `hops`, `nodes` and `patients`, and a `verdict`.
        report: The standard SHACL validation report of all the shapes.
        hops: For a cohort, the hops per feature: see `Reach.hops`.
        ledger: For a cohort, the observations per feature in the cohort, the graph and the model's input.
    """

    layers: int
    triples: int
    patients: int
    findings: list[Finding]
    not_verified: list[str]
    absent_terms: list[str]
    shapes: list[ShapeCount]
    paths: pd.DataFrame
    report: rdflib.Graph
    hops: pd.DataFrame = field(default_factory=pd.DataFrame)
    ledger: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        failed = ", ".join(dict.fromkeys(finding.check for finding in self.findings)) or "none"
        return (
            f"Verification({self.patients:,} patients, {self.triples:,} triples, "
            f"{counted(self.layers, 'layer')}; findings: {failed}; "
            f"not verified: {'; '.join(self.not_verified) or 'nothing'})"
        )


@dataclass(frozen=True, eq=False)
class CohortNames:
    """Lets findings name a cohort's patients and features, instead of nodes and predicate paths.

    Attributes:
        feature_of_triple: As in `ReadBack`.
    """

    cohort: Cohort
    feature_of_triple: Numbers

    def features(self, triples: Positions) -> tuple[str, ...]:
        positions = np.unique(self.feature_of_triple[triples])
        return tuple(self.cohort.features[position].name for position in positions[positions >= 0])


class Verifier:
    """Checks leakage, reach and shapes in one graph, or in its batches one after another.

    Args:
        prefixes: Those that `checks.outcome_terms` may use.
        outcome_names: Names that no predicate or class may have. Never the outcome's values.
        rules: Whether the SHACL rules of `checks.shapes` are run.
    """

    def __init__(
        self,
        checks: Checks,
        prefixes: Mapping[str, str],
        outcome_names: Collection[str] = (),
        *,
        rules: bool = False,
    ) -> None:
        self._listed, self._outcome_paths = listed_outcomes(checks.outcome_terms, prefixes)
        self._absent_paths = set(self._outcome_paths)
        self._absent = set(self._listed)
        self._near_misses: dict[str, str] = {}
        self._outcome_names = outcome_names
        self._own_shapes = ShapeFiles(checks.shapes, checks.vocabulary, rules=rules)
        self._tally = Tally()
        self._findings: list[Finding] = []
        self._paths: list[pd.DataFrame] = []
        self._not_verified: list[str] = []

    def check(
        self,
        graph: PatientGraph,
        contents: Contents,
        *,
        layers: int,
        landmarks: Landmarks | None,
        vocabulary: Mask,
        names: CohortNames | None = None,
        harmless: Sequence[str] = (),
    ) -> None:
        """Check a graph or a batch.

        Args:
            contents: With the flags `needed` and `read`.
            vocabulary: The terms whose names and codes may give the outcome away.
            harmless: Terms in N-Triples syntax that only look as if they did.
        """
        listed = list(self._listed)
        self._absent -= {
            term for term, number in zip(listed, graph.numbers(listed), strict=True) if number >= 0
        }
        self._near_misses |= near_misses(graph, self._absent, vocabulary)
        outcomes = find_outcome_terms(graph, vocabulary, names=self._outcome_names, listed=listed)
        outcomes = outcomes & ~graph.term_mask(graph.numbers(harmless))
        self._findings += self._leakage(graph, outcomes, landmarks, names)
        self._findings += self._path_leakage(graph, names)

        self._tally.add("reach", run_on_excerpt(reach_excerpt(graph, contents, layers), "reach"))
        self._findings += reach_findings(contents, layers, names.features if names else None)
        self._paths.append(path_table(contents, layers))
        self._tally.run_files(self._own_shapes, graph)

    def check_structure(self, sample: Graph, template: Template, *, sampled: bool) -> None:
        """Run the template's own shapes. Its structure is the same for everyone, so a sample will do."""
        self._tally.run_files(ShapeFiles(template.shapes), sample, sampled=sampled)

    def result(
        self,
        findings: Iterable[Finding],
        not_verified: Iterable[str] = (),
        *,
        layers: int,
        triples: int,
        patients: int,
    ) -> Verification:
        """All that was found so far, after the caller's own findings."""
        misses = {term: found for term, found in self._near_misses.items() if term in self._absent}
        refuse_near_misses(misses, self._listed)
        paths = pd.concat(self._paths)
        totals = paths.groupby(["hops", "path", "holds", "verdict"], as_index=False).sum()
        return Verification(
            layers=layers,
            triples=triples,
            patients=patients,
            findings=merge_findings([*findings, *self._findings, *self._tally.findings()]),
            not_verified=list(
                dict.fromkeys([*self._not_verified, *not_verified, *self._own_shapes.not_verified])
            ),
            absent_terms=[
                *(typed for term, typed in self._listed.items() if term in self._absent),
                *sorted(self._absent_paths),
            ],
            shapes=self._tally.counts(),
            paths=totals[list(paths)],
            report=self._tally.report(),
        )

    def _path_leakage(self, graph: PatientGraph, names: CohortNames | None) -> Iterator[Finding]:
        """A path's last predicate is an outcome term among the triples that the path leads to."""
        for path in self._outcome_paths:
            if len(triples := np.flatnonzero(path_triples(graph, path))):
                self._absent_paths.discard(path)
                last = graph.term_mask(graph.predicates[triples])
                for leak in find_leaks(graph.select(triples), last, None, self._tally):
                    for finding in _leak_findings(graph, Leak(leak.terms, triples[leak.triples]), names):
                        yield replace(finding, problem=f"the graph has {path}, which gives the outcome away")

    def _leakage(
        self, graph: PatientGraph, outcomes: Mask, landmarks: Landmarks | None, names: CohortNames | None
    ) -> Iterator[Finding]:
        if landmarks is None:
            self._not_verified.append("times (no landmark)")
        # A cohort's labels and levels are text, even if they look like dates.
        typed = graph if names or landmarks is None else with_typed_times(graph)
        is_time = has_datatype(typed, TIME_TYPES)[graph.objects]
        # An ontology that only declares an outcome class leaks nothing, nor does the date of an export.
        is_harmless = is_background(graph) | (is_time & (graph.hops[graph.subjects] < 0))
        # A date counts at its end, unless its time is known: from the graph, or from the cohort.
        is_harmless |= repeats_a_time(typed)
        if names:
            is_harmless |= (has_datatype(graph, "date") & (~graph.shared | (graph.hours == 0)))[graph.objects]
        kept = np.flatnonzero(~is_harmless)
        for leak in find_leaks(typed.select(kept), outcomes, landmarks, self._tally):
            yield from _leak_findings(graph, Leak(leak.terms, kept[leak.triples]), names)
        if landmarks and not names and not is_time[kept].any():
            yield Finding(
                "shapes",
                "no record holds a time, so the landmark matched no node and nothing was checked against it",
                "Write times in ISO 8601, best as xsd:dateTime, or leave out the landmark.",
            )


def _leak_findings(graph: PatientGraph, leak: Leak, names: CohortNames | None) -> Iterator[Finding]:
    records = np.unique(graph.records[np.r_[graph.subjects[leak.triples], graph.objects[leak.triples]]])
    records = records[records >= 0]
    if names:
        patients, features = tuple(names.cohort.patients[i] for i in records), names.features(leak.triples)
        in_template = bool((names.feature_of_triple[leak.triples] < 0).any())
    else:
        # Allowing rdf:type would let every outcome class through, so a class goes by its own name.
        objects = graph.objects[leak.triples]
        blamed = np.unique(np.where(graph.is_class[objects], objects, graph.predicates[leak.triples]))
        features = tuple(shorten(term, graph.prefixes) for term in graph.texts(blamed))
        patients, in_template = tuple(graph.texts(graph.patients[records])), False

    if len(leak.terms):
        terms = some_of(shorten(term, graph.prefixes) for term in graph.texts(leak.terms))
        remedy = "Keep those triples out of a graph used for learning."
        if names:
            remedy = "Take it out of the template, or exclude the feature that brings it in."
            # A term in no observation, or in those of several features, is the template's doing.
            features = () if in_template or len(features) > 1 else features
        yield Finding(
            "leakage", f"the graph uses {terms}, which gives the outcome away", remedy, features, patients
        )
        return
    if features:
        problem = LATE if names else "times are not certainly before the landmark"
        yield Finding("leakage", problem, LATE_REMEDY, features, patients)
    if in_template:
        problem = "the graph holds a time at or after the landmark that belongs to no observation"
        yield Finding("leakage", problem, "Take it out of the template.", (), patients)
