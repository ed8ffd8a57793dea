"""Build a cohort's graph and put it through the checks, a batch of patients at a time."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortkg.checks.accounting import accounting_findings, expected_observations, ledger, order_findings
from cohortkg.checks.findings import Checks
from cohortkg.checks.landmarks import Landmarks
from cohortkg.checks.leakage import check_cohort_leakage
from cohortkg.checks.reach import arrives, check_layers, reach_of
from cohortkg.checks.verifier import CohortNames, Verification, Verifier
from cohortkg.cohort import Cohort
from cohortkg.graph import Graph, PatientGraph, build_graph, building, read_back
from cohortkg.graph.contents import group_contents
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.leaks import feature_terms, template_vocabulary
from cohortkg.graph.messages import MessageGraph, message_graph
from cohortkg.graph.model import Provenance
from cohortkg.graph.terms import CKG
from cohortkg.progress import track
from cohortkg.template import Direction, Template, TimeSetting
from cohortkg.template.layout import recorded_of

__all__ = ["verify"]

log = logging.getLogger(__name__)

# How many observations are looked through at once.
_BATCH_OBSERVATIONS = 130_000
# The observations that a template's structure shapes see. Accounting matches it against every one.
_STRUCTURE_SAMPLE = 200


def verify(
    cohort: Cohort,
    template: Template,
    *,
    time: TimeSetting = "timestamps",
    direction: Direction = "toward",
    layers: int | None = None,
    outcome_names: Collection[str] = (),
    checks: Checks | None = None,
    rules: bool = False,
    build: Callable[[Cohort, Template, TimeSetting], Graph] = build_graph,
    receive: Callable[[MessageGraph, int], None] | None = None,
    batch_size: int | None = None,
) -> Verification:
    """Check leakage, reach and accounting on every patient. Proxies need the outcome: see `check_proxies`.

    Args:
        layers: The model's depth; by default, what reach needs.
        outcome_names: Names that no feature, predicate or class may have. Never the outcome's values.
        rules: Whether the SHACL rules of `checks.shapes` are run.
        build: Makes the graph of a batch of the cohort.
        receive: Gets each batch as the model will see it, and the layers, so it reads what was checked.
        batch_size: Observations in a batch; by default, as many as give about a million triples.
    """
    examples = _one_of_each_concept(cohort)
    if examples.has_encounters and not template.holds_encounters:
        log.info(f"{template.name} has no pattern:encounter, so its graph leaves out the encounters.")
    reach = reach_of(examples, template, time, direction)
    layers = check_layers(reach.layers_needed if layers is None else layers)
    landmarks = None if cohort.landmark is None else Landmarks.after_admission(cohort.landmark)
    verifier = Verifier(checks or Checks(), template.prefixes, outcome_names, rules=rules)
    findings = [*check_cohort_leakage(cohort, outcome_names), *reach.link_findings(layers)]
    exemplary = Provenance(examples, template, time)
    named_by_features = feature_terms(exemplary)
    triples, shared_triples, ledgers = 0, set[tuple[str, str, str]](), []

    # In any other direction, a shared node may pass one patient's record on to another.
    size = max(len(cohort.observations), 1)
    if direction == "toward":
        size = batch_size or building.batch_size(next(cohort.batches(_BATCH_OBSERVATIONS)), template, time)
    count = max(1, -(-len(cohort.observations) // size))
    for batch in track(cohort.batches(size), f"Building and checking {template.name}", count):
        graph = PatientGraph.from_graph(build(batch, template, time))
        found = read_back(graph, template, batch, time)
        carriers = found.carriers["triple"].to_numpy()
        always = np.ones(len(carriers), dtype=bool)
        contents = group_contents(graph, carriers, direction, needed=always, read=always)
        verifier.check(
            graph,
            contents,
            layers=layers,
            landmarks=landmarks,
            vocabulary=template_vocabulary(graph, named_by_features),
            names=CohortNames(batch, found.feature_of_triple),
        )

        expected = expected_observations(batch, template, time)
        findings += accounting_findings(batch, template, expected, found.observations)
        findings += order_findings(batch, graph, template, time)
        lost = found.carriers["observation"][~arrives(contents, layers)].unique()
        ledgers.append(ledger(batch, expected, found.observations, found.observations.drop(index=lost)))

        # Every batch states again what is said of the shared nodes.
        common = graph.select(np.flatnonzero(graph.shared[graph.subjects] & graph.shared[graph.objects]))
        columns = (common.subjects, common.predicates, common.objects)
        shared_triples.update(zip(*map(graph.texts, columns), strict=True))
        triples += len(graph) - len(common)
        if receive:
            # Several features may share an ancestor, so all ancestors count as one further feature.
            is_ancestor = graph.has_predicate([f"<{CKG.fallsUnder}>"])
            features = np.where(is_ancestor, len(batch.features), found.feature_of_triple)
            receive(message_graph(graph, direction, features), layers)

    if template.shapes:
        sample = _structure_sample(cohort, exemplary)
        verifier.check_structure(build(sample, template, time), template, sampled=len(sample) < len(cohort))
    is_split = count > 1 and checks is not None and bool(checks.shapes)
    gaps = [
        "shapes that compare patients of different batches (validate the built file for those)"
    ] * is_split
    result = verifier.result(
        findings, gaps, layers=layers, triples=triples + len(shared_triples), patients=len(cohort)
    )
    return replace(result, hops=reach.hops(), ledger=sum(ledgers[1:], ledgers[0]))


def _one_of_each_concept(cohort: Cohort) -> Cohort:
    """The first observation of each concept, for all that may be known of it. These have all the layouts."""

    def distinct(rows: pd.DataFrame) -> pd.DataFrame:
        levels = rows["category"].cat.codes.to_numpy(np.int64) + 1
        return rows.iloc[first_of_each(rows["feature"].to_numpy(), levels, recorded_of(rows))[0]]

    rows = cohort.observations
    starts = range(0, len(rows) + 1, _BATCH_OBSERVATIONS)
    firsts = pd.concat([distinct(rows.iloc[start : start + _BATCH_OBSERVATIONS]) for start in starts])
    return replace(cohort, observations=distinct(firsts).reset_index(drop=True))


def _structure_sample(cohort: Cohort, examples: Provenance) -> Cohort:
    """The first patients, and the first to have each layout."""
    owners = examples.cohort.observations["patient"].to_numpy()
    firsts = [owners[placement.rows[0]] for placement in examples.placements]
    opening = cohort.observations["patient"].to_numpy()[:_STRUCTURE_SAMPLE]
    return cohort.select_patients(np.r_[np.arange(opening.max(initial=0) + 1), firsts].astype(np.int64))
