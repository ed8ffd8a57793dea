"""Build a cohort's graph and put it through the checks, a batch of patients at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.accounting import accounting_findings, expected_observations, ledger, order_findings
from cohortkg.checks.excerpts import one_of_each
from cohortkg.checks.findings import Checks, Finding, merge_findings
from cohortkg.checks.leakage import (
    LATE,
    LATE_REMEDY,
    Landmarks,
    Leak,
    check_cohort_leakage,
    find_leaks,
    outcome_terms_of,
)
from cohortkg.checks.reach import reach_of
from cohortkg.checks.shacl import run_on_excerpt
from cohortkg.checks.tally import ShapeCount, ShapeFiles, Tally
from cohortkg.cohort import Cohort
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, ReadBack, build_graph, building, read_back
from cohortkg.graph.literals import write_hours
from cohortkg.graph.messages import MessageGraph, message_graph, reached_observations
from cohortkg.graph.terms import expand
from cohortkg.progress import track
from cohortkg.template import Direction, Template, TimeSetting, assign_layouts

__all__ = ["MAX_LAYERS", "STRUCTURE_SAMPLE", "ShapeCount", "Verification", "check_layers", "verify"]

MAX_LAYERS = 16
# How many observations are looked through at once.
BATCH_OBSERVATIONS = 130_000
# A template's structure is the same for everyone, and accounting matches it against every observation.
STRUCTURE_SAMPLE = 200


@dataclass(frozen=True, eq=False)
class Verification:
    """What the checks found. Pass `findings` to `Checks.gate` before training.

    Attributes:
        hops: See `Reach.hops`.
        ledger: Per feature, the observations in the cohort, the graph and the model's input.
        report: The standard SHACL validation report of all the shapes.
    """

    layers: int
    triples: int
    findings: list[Finding]
    shapes: list[ShapeCount]
    hops: pd.DataFrame
    ledger: pd.DataFrame
    report: rdflib.Graph = field(repr=False)


def verify(
    cohort: Cohort,
    template: Template,
    *,
    time: TimeSetting = "timestamps",
    direction: Direction = "toward",
    layers: int | None = None,
    outcome_names: Collection[str] = (),
    checks: Checks | None = None,
    build: Callable[[Cohort, Template, TimeSetting], Graph] = build_graph,
    receive: Callable[[MessageGraph], None] | None = None,
    batch_size: int | None = None,
) -> Verification:
    """Check leakage, reach and accounting on every patient. Proxies need the outcome: see `check_proxies`.

    Args:
        layers: The model's depth; by default, what reach needs.
        outcome_names: Names that no feature, predicate or class may have. Never the outcome's values.
        build: Makes the graph of a batch of the cohort.
        receive: Is handed each batch as the model will see it, so what is trained on is what was checked.
        batch_size: Observations in a batch; by default, as many as give about a million triples.
    """
    checks = checks or Checks()
    specimens = _specimens(cohort)
    reach = reach_of(specimens, template, time, direction)
    layers = check_layers(reach.layers_needed if layers is None else layers)
    landmarks = None if cohort.landmark is None else Landmarks(write_hours(np.array([cohort.landmark])))
    listed = [expand(term, template.prefixes) for term in checks.outcome_terms]
    reach_shapes = reach.shapes(layers)
    own_shapes, structure = ShapeFiles(checks.shapes, checks.vocabulary), ShapeFiles(template.shapes)
    findings = check_cohort_leakage(cohort, outcome_names)
    named = {
        name
        for f in check_cohort_leakage(replace(specimens, landmark=None), outcome_names)
        for name in f.features
    }
    tally, triples, shared_triples = Tally(), 0, set[tuple[str, str, str]]()
    ledgers = []

    # In any other direction, a shared node may pass one patient's record on to another.
    size = max(len(cohort.observations), 1)
    if direction == "toward":
        size = batch_size or building.batch_size(next(cohort.batches(BATCH_OBSERVATIONS)), template, time)
    count = max(1, -(-len(cohort.observations) // size))
    for batch in track(cohort.batches(size), f"Building and checking {template.name}", count):
        graph = build(batch, template, time)
        found = read_back(graph, template, batch, time)
        messages = message_graph(graph, found, template, batch.patients, direction)

        outcomes = outcome_terms_of(
            _without_features(graph, specimens, template, time), outcome_names, listed
        )
        leaks = find_leaks(graph, outcomes, landmarks, tally)
        findings += _leak_findings(leaks, batch, graph, found, named)
        results = tally.add("reach", run_on_excerpt(reach.excerpt(graph), reach_shapes))
        blocked = list(reach.findings(results, layers))
        findings += blocked
        own_shapes.run(graph, tally)

        expected = expected_observations(batch, template, time)
        reached = reached_observations(graph, found, messages, layers, direction)
        out_of_reach = {name for finding in blocked for name in finding.features}
        findings += accounting_findings(batch, template, expected, found.observations, reached, out_of_reach)
        findings += order_findings(batch, graph, template, time)
        ledgers.append(ledger(batch, expected, found.observations, reached))

        # Every batch states again what is said of the shared nodes.
        common = np.flatnonzero(graph.shared[graph.subjects] & graph.shared[graph.objects])
        columns = (graph.subjects, graph.predicates, graph.objects)
        shared_triples.update(zip(*(graph.texts(column[common]) for column in columns), strict=True))
        triples += len(graph) - len(common)
        if receive:
            receive(messages)

    if template.shapes:
        sample = _structure_sample(cohort, specimens, template, time)
        structure.run(build(sample, template, time), tally, sampled=len(sample) < len(cohort))
    findings += [*own_shapes.findings(tally), *structure.findings(tally), *tally.idle()]
    return Verification(
        layers=layers,
        triples=triples + len(shared_triples),
        findings=merge_findings(findings),
        shapes=tally.counts(),
        hops=reach.hops(),
        ledger=sum(ledgers[1:], ledgers[0]),
        report=tally.report,
    )


def check_layers(layers: int) -> int:
    if not 1 <= layers <= MAX_LAYERS:
        raise InputError(f"A model has 1 to {MAX_LAYERS} layers, not {layers}.")
    return layers


def _specimens(cohort: Cohort) -> Cohort:
    """The first observation of each concept, with a time and without. These have all the layouts."""

    def distinct(rows: pd.DataFrame) -> pd.DataFrame:
        levels = rows["category"].cat.codes.to_numpy(np.int64) + 1
        columns = (rows["feature"].to_numpy(), levels, rows["hours"].isna().to_numpy())
        return rows.iloc[one_of_each(np.arange(len(rows)), *columns)[0]]

    rows = cohort.observations
    starts = range(0, len(rows) + 1, BATCH_OBSERVATIONS)
    firsts = pd.concat([distinct(rows.iloc[start : start + BATCH_OBSERVATIONS]) for start in starts])
    return replace(cohort, observations=distinct(firsts).reset_index(drop=True))


def _structure_sample(cohort: Cohort, specimens: Cohort, template: Template, time: TimeSetting) -> Cohort:
    """The first patients, and the first to have each layout."""
    owners = specimens.observations["patient"].to_numpy()
    firsts = [owners[placement.rows[0]] for placement in assign_layouts(specimens, template, time)]
    opening = cohort.observations["patient"].to_numpy()[:STRUCTURE_SAMPLE]
    return cohort.select_patients(np.r_[np.arange(opening.max(initial=0) + 1), firsts].astype(np.int64))


def _without_features(graph: Graph, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
    """Set aside the IRIs that a template makes of a feature's name, which is judged in the table."""
    texts = [
        term.for_concept(concept)
        for placement in assign_layouts(cohort, template, time)
        for term in {term for triple in placement.layout.triples for term in triple.terms}
        if term.is_iri and term.identifies and not term.placeholders & {"code_iri", "feature_code_iri"}
        for concept in placement.concepts
    ]
    return replace(graph, shared=graph.shared & ~graph.term_mask(graph.numbers(texts)))


def _leak_findings(
    leaks: Iterable[Leak], cohort: Cohort, graph: Graph, found: ReadBack, named: set[str]
) -> Iterator[Finding]:
    """The `named` features are already reported, as the table shows what they are."""
    for leak in leaks:
        features = np.unique(found.feature_of_triple[leak.triples])
        rows = found.carriers["observation"][np.isin(found.carriers["triple"], leak.triples)]
        ends = graph.term_mask(np.r_[graph.subjects[leak.triples], graph.objects[leak.triples]])
        owners = np.r_[found.observations["patient"].to_numpy()[rows], np.flatnonzero(ends[graph.patients])]
        patients = tuple(cohort.patients[i] for i in np.unique(owners))
        names = tuple(cohort.features[i].name for i in features[features >= 0])
        if not leak.terms:
            if names:
                yield Finding("leakage", LATE, LATE_REMEDY, names, patients)
            if features[0] < 0:
                problem = "the graph holds a time at or after the landmark that belongs to no observation"
                yield Finding("leakage", problem, "Take it out of the template.", (), patients)
        elif features[0] < 0 or not named.issuperset(names):
            yield Finding(
                "leakage",
                f"the graph uses {some_of(leak.terms)}, which gives the outcome away",
                "Take it out of the template, or exclude the feature that brings it in.",
                # A term in no observation, or in those of several features, is the template's doing.
                names if len(features) == 1 else (),
                patients,
            )
