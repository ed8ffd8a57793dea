"""Check a graph that was read from a file, whether or not a template built it."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.excerpts import triples_at
from cohortkg.checks.findings import Checks, Finding, merge_findings
from cohortkg.checks.leakage import LATE_REMEDY, Landmarks, Leak, find_leaks, outcome_terms_of
from cohortkg.checks.paths import background, find_paths, hop_shapes
from cohortkg.checks.reach import private_starts
from cohortkg.checks.shacl import run_on_excerpt
from cohortkg.checks.tally import ShapeCount, ShapeFiles, Tally
from cohortkg.checks.verification import MAX_LAYERS, check_layers
from cohortkg.cohort.landmark import check_landmark
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.literals import NUMBER_TYPES, TIME_TYPES, write_hours
from cohortkg.graph.model import Mask
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.terms import expand, has_datatype, has_ends, resembles, shorten
from cohortkg.template import Direction, Template, Term, Triple
from cohortkg.template.routes import part_of
from cohortkg.template.terms import RDF_TYPE

__all__ = ["GraphVerification", "verify_graph"]

log = logging.getLogger(__name__)

_SAMPLE_TRIPLES = 2_000


@dataclass(frozen=True, eq=False)
class GraphVerification:
    """What the checks found in a graph without its cohort.

    Attributes:
        paths: See `Paths.table`.
        report: The standard SHACL validation report of all the shapes.
    """

    layers: int
    triples: int
    patients: int
    findings: list[Finding]
    shapes: list[ShapeCount]
    paths: pd.DataFrame
    report: rdflib.Graph = field(repr=False)


def verify_graph(
    graph: Graph,
    *,
    template: Template | None = None,
    patient_class: str | None = None,
    layers: int | None = None,
    direction: Direction = "toward",
    landmark: float | str | None = None,
    admission: str | None = None,
    value_predicates: Collection[str] = (),
    checks: Checks | None = None,
) -> GraphVerification:
    """Check leakage and reach in the union of the named graphs. Terms are whole IRIs or prefixed names.

    Args:
        template: The one that built the graph. Give this or `patient_class`.
        layers: The model's depth; by default, what reach needs.
        landmark: An ISO 8601 instant for everyone, or hours after admission.
        admission: The predicate whose earliest time in a record is that patient's admission.
            A template's graph needs none.
        value_predicates: Those whose numbers the model reads; by default a template's own, or all.
    """
    if (template is None) == (patient_class is None):
        raise InputError("Give either the schema that built the graph, or patient_class=IRI.")
    checks = checks or Checks()
    graph = replace(graph, prefixes={**(template.prefixes if template else {}), **graph.prefixes})
    listed = [expand(term, graph.prefixes) for term in checks.outcome_terms]
    readable = [expand(term, graph.prefixes) for term in value_predicates]
    if absent := [term for term, number in zip(listed, graph.numbers(listed), strict=True) if number < 0]:
        log.info("The graph does not mention %s.", some_of(absent))
    own_shapes = ShapeFiles(checks.shapes, checks.vocabulary)

    if template:
        patients = np.flatnonzero(resembles(graph.terms, template.patient)).astype(np.int32)
        shared = ~np.any([has_ends(graph.terms, start) for start in private_starts(template)], axis=0)
        graph = replace(graph, patients=patients, shared=shared & ~graph.is_literal)
    graph = PatientGraph.from_graph(graph, patient_class=patient_class)
    is_patient = graph.term_mask(graph.patients)

    read, needed = _as_template_reads(graph, template) if template else (None, None)
    if readable:
        read = _under(graph, readable) | ~has_datatype(graph, NUMBER_TYPES)[graph.objects]
    paths = find_paths(graph, direction, read=read, needed=needed)
    layers = check_layers(min(paths.layers_needed, MAX_LAYERS) if layers is None else layers)

    tally = Tally()
    landmarks = (
        _landmarks(graph, landmark, admission, built=template is not None) if is_patient.any() else None
    )
    findings = list(_leakage(graph, listed, landmarks, tally))
    tally.add("reach", run_on_excerpt(paths.excerpt(layers), hop_shapes()))
    own_shapes.run(graph, tally)
    findings += [*paths.findings(layers), *own_shapes.findings(tally)]
    if template and template.shapes:
        structure, sample = ShapeFiles(template.shapes), _sample(graph)
        structure.run(sample, tally, sampled=len(sample) < len(graph))
        findings += structure.findings(tally)
    findings = [*findings, *tally.idle()] if is_patient.any() else [_nobody(graph, template, patient_class)]
    return GraphVerification(
        layers,
        len(graph),
        len(graph.patients),
        merge_findings(findings),
        tally.counts(),
        paths.table(layers),
        tally.report,
    )


def _under(graph: Graph, predicates: list[str]) -> Mask:
    return graph.term_mask(graph.numbers(predicates))[graph.predicates]


def _nobody(graph: Graph, template: Template | None, patient_class: str | None) -> Finding:
    if template:
        problem = f"no node is named as {template.name} names patients, {template.patient.text}"
        remedy = "Give the schema that built the graph, or patient_class= in its place."
    else:
        counts = pd.Series(graph.objects[_under(graph, [RDF_TYPE])]).value_counts().index.to_numpy()
        classes = some_of((shorten(term, graph.prefixes) for term in graph.texts(counts)), 12)
        problem = f"no node has the class {patient_class}"
        remedy = f"Check its spelling and namespace. The graph's classes are: {classes or 'none'}."
    return Finding("shapes", f"{problem}, so the shapes matched no node and nothing was checked", remedy)


def _leakage(
    graph: PatientGraph, listed: list[str], landmarks: Landmarks | None, tally: Tally
) -> Iterator[Finding]:
    # An ontology that only declares an outcome class leaks nothing, nor does the date of an export.
    is_loose_time = has_datatype(graph, TIME_TYPES)[graph.objects] & (graph.hops[graph.subjects] < 0)
    stated = triples_at(graph, ~background(graph) & ~is_loose_time)
    # A code that only one patient has lies in that patient's record, as a leaf.
    named = replace(
        graph, shared=graph.shared | (~graph.term_mask(graph.subjects) & has_ends(graph.terms, "<"))
    )
    for leak in find_leaks(stated, outcome_terms_of(named, (), listed), landmarks, tally):
        yield _leak_finding(graph, stated, leak)
    if landmarks and not has_datatype(stated, TIME_TYPES)[stated.objects].any():
        yield Finding(
            "shapes",
            "no record holds a time, so the landmark matched no node and nothing was checked against it",
            "Give times an XML Schema datatype, such as xsd:dateTime, or leave out the landmark.",
        )


def _leak_finding(whole: PatientGraph, graph: Graph, leak: Leak) -> Finding:
    ends = np.r_[graph.subjects[leak.triples], graph.objects[leak.triples]]
    patients = tuple(graph.texts(graph.patients[np.unique(whole.records[ends[whole.private[ends]]])]))
    predicates = graph.texts(np.unique(graph.predicates[leak.triples]))
    names = tuple(shorten(predicate, graph.prefixes) for predicate in predicates)
    if not leak.terms:
        return Finding("leakage", "times are not certainly before the landmark", LATE_REMEDY, names, patients)
    terms = some_of(shorten(term, graph.prefixes) for term in leak.terms)
    problem = f"the graph uses {terms}, which gives the outcome away (triples: {len(leak.triples):,})"
    # Allowing rdf:type would let every outcome class through.
    names = () if RDF_TYPE in predicates else names
    return Finding(
        "leakage", problem, "Keep those triples out of a graph used for learning.", names, patients
    )


def _landmarks(
    graph: PatientGraph, landmark: float | str | None, admission: str | None, *, built: bool
) -> Landmarks | None:
    if admission is not None and (landmark is None or isinstance(landmark, str)):
        raise InputError("admission= goes with a landmark in hours, such as landmark=24.")
    if landmark is None:
        return None
    if isinstance(landmark, str):
        return Landmarks([_instant(landmark, "landmark").isoformat()])
    check_landmark(landmark)
    if admission is None:
        if built:
            return Landmarks(write_hours(np.array([landmark])))
        raise InputError(
            "A landmark in hours needs admission=PREDICATE, which gives each patient's admission time. "
            "Or give one instant for everyone, as landmark=2024-03-02T08:00:00Z."
        )

    at = np.flatnonzero(_under(graph, [expand(admission, graph.prefixes)]) & graph.private[graph.subjects])
    if not len(at):
        raise InputError(f"admission={admission} is the predicate of no triple in a patient's record.")
    starts: dict[int, list[datetime]] = {}
    for owner, literal in zip(graph.records[graph.subjects[at]], graph.texts(graph.objects[at]), strict=True):
        text = literal.split('"')[1] if literal.startswith('"') else literal
        starts.setdefault(owner, []).append(_instant(text, f"The admission time under {admission}"))
    earliest = [
        min(own, key=lambda start: start.replace(tzinfo=start.tzinfo or UTC)) for own in starts.values()
    ]
    instants = [(start + timedelta(hours=landmark)).isoformat() for start in earliest]
    return Landmarks(instants, pd.Index(list(starts)).get_indexer(graph.records))


def _instant(text: str, what: str) -> datetime:
    """A date counts from its start."""
    has_only_zone = text[10:11] in ("Z", "+", "-")
    try:
        instant = datetime.fromisoformat(f"{text[:10]}T00:00:00{text[10:]}" if has_only_zone else text)
    except ValueError as error:
        raise InputError(f"{what}, {text!r}, is not a time such as 2024-03-02T08:00:00Z.") from error
    if instant.year > 9000:
        raise InputError(f"{what}, {text!r}, is after the year 9000. Leave out placeholder dates.")
    return instant


def _as_template_reads(graph: Graph, template: Template) -> tuple[Mask, Mask]:
    """Per triple, whether a model on this template reads it, and whether it is part of an observation."""
    fits: dict[Term, Mask] = {}
    is_part, is_scaffold = np.zeros((2, len(graph)), dtype=bool)
    patterns: set[Triple] = {triple for triples in template.patterns.values() for triple in triples}
    for triple in patterns:
        ends = [(triple.predicate, graph.predicates)]
        ends += [
            (t, c)
            for t, c in ((triple.subject, graph.subjects), (triple.object, graph.objects))
            if not t.is_private
        ]
        for term in {term for term, _ in ends} - fits.keys():
            fits[term] = resembles(graph.terms, term)
        matches = np.all([fits[term][column] for term, column in ends], axis=0)
        if part_of(triple):
            is_part |= matches
        elif not all(t.is_private for t in (triple.subject, triple.object)):
            is_scaffold |= matches
    is_measured = has_datatype(graph, f"{NUMBER_TYPES}|{TIME_TYPES}")[graph.objects]
    unread = is_measured & ~is_part & ~is_scaffold
    return ~unread, unread | (is_part & (is_measured | ~is_scaffold))


def _sample(graph: PatientGraph) -> Graph:
    """The first records, the first to use each predicate or to hang on each path, and what is shared."""
    ends = np.where(graph.private[graph.subjects], graph.subjects, graph.objects)
    owners = np.where(graph.private[ends], graph.records[ends], -1)
    owned = np.flatnonzero(owners >= 0)
    uses = pd.DataFrame(
        {"path": predicate_paths(graph).path_ids[ends[owned]], "predicate": graph.predicates[owned]}
    )
    chosen = np.r_[owners[owned[:_SAMPLE_TRIPLES]], owners[owned[~uses.duplicated().to_numpy()]]]
    return triples_at(graph, np.isin(owners, chosen) | (graph.shared[graph.subjects] & (owners < 0)))
