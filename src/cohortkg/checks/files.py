"""Put a graph through the checks without its cohort, whether or not a template built it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortkg.checks.findings import Checks, Finding
from cohortkg.checks.landmarks import landmarks_of
from cohortkg.checks.leakage import own_vocabulary
from cohortkg.checks.needed import NUMERIC_TEXT, file_contents
from cohortkg.checks.reach import check_layers, layers_needed
from cohortkg.checks.verifier import Verification, Verifier
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.terms import expand, has_ends, resembles, shorten
from cohortkg.template import Direction, Template
from cohortkg.template.terms import RDF_TYPE

__all__ = ["frequent_classes", "verify_graph"]

_SAMPLE_TRIPLES = 2_000


def verify_graph(
    graph: Graph,
    *,
    template: Template | None = None,
    patient_class: str | None = None,
    patients: Sequence[str] | None = None,
    layers: int | None = None,
    direction: Direction = "toward",
    landmark: float | str | None = None,
    admission: str | None = None,
    value_predicates: Collection[str] = (),
    checks: Checks | None = None,
    rules: bool = False,
) -> Verification:
    """Check leakage, reach and shapes in the union of the named graphs.

    Terms are whole IRIs or prefixed names. Unless the graph knows its patients, give one of the first three.

    Args:
        template: The one that built the graph.
        patient_class, patients: As for `PatientGraph.from_graph`.
        layers: The model's depth; by default, what reach needs.
        landmark: An ISO 8601 instant for everyone, or hours after admission.
        admission: The predicate or property path whose earliest time in a record is that patient's admission.
            A template's graph needs none.
        value_predicates: Those whose numbers the model reads; by default a template's own, or all.
        rules: Whether the SHACL rules of `checks.shapes` are run.
    """
    ways = sum(way is not None for way in (template, patient_class, patients))
    if ways > 1 or not (ways or len(graph.patients)):
        raise InputError("Give either the schema that built the graph, or patient_class=IRI, but not both.")
    checks = checks or Checks()
    graph = _named_by(template, graph) if template else graph
    graph = PatientGraph.from_graph(graph, patient_class=patient_class, patients=patients)
    contents = file_contents(
        graph, direction, template, [expand(p, graph.prefixes) for p in value_predicates]
    )
    layers = check_layers(layers_needed(contents) if layers is None else layers)
    is_built = template is not None or graph.provenance is not None
    landmarks = landmarks_of(graph, landmark, admission, built=is_built) if len(graph.patients) else None

    verifier = Verifier(checks, graph.prefixes, rules=rules)
    verifier.check(graph, contents, layers=layers, landmarks=landmarks, vocabulary=own_vocabulary(graph))
    if template and template.shapes:
        sample = _structure_sample(graph)
        verifier.check_structure(sample, template, sampled=len(sample) < len(graph))

    findings, not_verified = [], ["proxies and accounting (no cohort)"]
    if not checks.outcome_terms:
        not_verified.append("outcomes under this graph's own names (no outcome_terms)")
    groups = contents.groups
    if untyped := tuple(groups["path"][groups["holds"] == NUMERIC_TEXT].unique()):
        if (groups["holds"][groups["hops"] > 0] == "values").any():
            not_verified.append(
                f"numbers in plain strings, which a model reads as text ({some_of(untyped, 3)})"
            )
        else:
            problem = "numbers are written as plain strings, so no value would reach a model as a number"
            remedy = (
                "Give them a datatype such as xsd:double, or read the graph with cohort=rdf, which does so. "
                "If they are codes, allow their paths."
            )
            findings.append(Finding("reach", problem, remedy, untyped))
    result = verifier.result(
        findings, not_verified, layers=layers, triples=len(graph), patients=len(graph.patients)
    )
    return (
        result
        if result.patients
        else replace(result, findings=[_no_patients(graph, template, patient_class)])
    )


def _named_by(template: Template, graph: Graph) -> Graph:
    """The graph with the patients and shared terms that the template's IRIs show."""
    terms = {term for triples in template.patterns.values() for triple in triples for term in triple.terms}
    own = "<" + template.manifest.instances.partition("$(")[0]
    starts = {own} | {term.pieces[0] for term in terms if term.is_private and not term.text.startswith(own)}
    is_private = np.any([has_ends(graph.terms, start) for start in starts], axis=0)
    return replace(
        graph,
        patients=np.flatnonzero(resembles(graph.terms, template.patient)).astype(np.int32),
        shared=~is_private & has_ends(graph.terms, "<"),
        prefixes={**template.prefixes, **graph.prefixes},
    )


def frequent_classes(graph: Graph) -> str:
    """For a message about a class that the graph lacks."""
    frequent = pd.Series(graph.objects[graph.has_predicate([RDF_TYPE])]).value_counts().index.to_numpy()
    return some_of((shorten(term, graph.prefixes) for term in graph.texts(frequent)), 12) or "none"


def _no_patients(graph: Graph, template: Template | None, patient_class: str | None) -> Finding:
    if template:
        problem = f"no node is named as {template.name} names patients, {template.patient.text}"
        remedy = (
            "Give the schema that built the graph, or patient_class= in its place. If patients have no "
            "class, give cohort=rdf with cohort.path= and cohort.patient_predicate= in place of graph=."
        )
    else:
        problem = f"no node has the class {patient_class}" if patient_class else "no patient was listed"
        remedy = f"Check its spelling and namespace. The graph's classes are: {frequent_classes(graph)}."
    return Finding("shapes", f"{problem}, so the shapes matched no node and nothing was checked", remedy)


def _structure_sample(graph: PatientGraph) -> Graph:
    """The first records, the first to use each predicate at the end of each path, and what is shared."""
    ends = np.where(graph.private[graph.subjects], graph.subjects, graph.objects)
    records = graph.records[ends]
    owned = np.flatnonzero(records >= 0)
    firsts = first_of_each(predicate_paths(graph).path_ids[ends[owned]], graph.predicates[owned])[0]
    chosen = records[np.r_[owned[:_SAMPLE_TRIPLES], owned[firsts]]]
    return graph.select(np.isin(records, chosen) | (graph.shared[graph.subjects] & (records < 0)))
