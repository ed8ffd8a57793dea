"""Put the user's own triples through the checks, with the cohort that was flattened from them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortkg.checks import Checks, Finding, Verification, check_cohort_leakage
from cohortkg.checks.accounting import ledger
from cohortkg.checks.landmarks import Landmarks
from cohortkg.checks.leakage import own_vocabulary
from cohortkg.checks.needed import file_contents
from cohortkg.checks.reach import arrives, check_layers, layers_needed
from cohortkg.checks.verifier import CohortNames, Verifier
from cohortkg.cohort import Cohort
from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import Contents
from cohortkg.graph.model import Mask, Positions
from cohortkg.rdf.own_graph import OwnGraph
from cohortkg.template import Direction

__all__ = ["verify_own_graph"]


def verify_own_graph(
    own: OwnGraph,
    cohort: Cohort,
    *,
    direction: Direction = "toward",
    layers: int | None = None,
    outcome_names: Collection[str] = (),
    checks: Checks | None = None,
    rules: bool = False,
) -> Verification:
    """As `verify`, for a graph that is restricted to the cohort."""
    graph, carriers = own.graph, own.carriers
    contents = file_contents(graph, direction, None, ())
    groups = contents.groups

    def has(marked: Mask) -> Mask:
        return np.bincount(contents.group_ids, marked, len(groups)) > 0

    # A transductive graph is more than its records, and `load_rdf` has counted what lies apart from them.
    is_unlinked = (groups["hops"] == 0) & (not own.is_transductive)
    # To a network a shared node is a name, so a number on it asks for no further layer.
    groups["needed"] &= has(graph.private[contents.holders]) | is_unlinked
    groups["needed"] |= has(np.isin(contents.triples, carriers["triple"]))
    layers = check_layers(layers_needed(contents) if layers is None else layers)
    verifier = Verifier(checks or Checks(), graph.prefixes, outcome_names, rules=rules)
    verifier.check(
        graph,
        contents,
        layers=layers,
        landmarks=None if cohort.landmark is None else Landmarks.after_admission(cohort.landmark),
        vocabulary=own_vocabulary(graph),
        names=CohortNames(cohort, own.feature_of_triple),
        harmless=own.harmless,
    )

    is_lost = _hops(graph, carriers["triple"].to_numpy()) > layers
    is_lost |= np.isin(carriers["triple"], contents.triples[~arrives(contents, layers)])
    counts = ledger(cohort, cohort.observations, carriers, carriers[~is_lost])
    findings = check_cohort_leakage(cohort, outcome_names)
    if differing := tuple(counts.index[counts["cohort"] != counts["graph"]]):
        problem = "under as_is, the graph and the table do not hold the same observations"
        remedy = "Leave these features out, or keep the features that they describe."
        findings.append(Finding("accounting", problem, remedy, differing))

    result = verifier.result(findings, layers=layers, triples=len(graph), patients=len(cohort))
    return replace(result, hops=_hops_by_feature(own, contents), ledger=counts)


def _hops(graph: PatientGraph, triples: Positions) -> Positions:
    """How far from the patient the far end of each triple lies."""
    subjects, objects = graph.subjects[triples], graph.objects[triples]
    is_inward = graph.private[objects] & ~graph.private[subjects]
    return graph.hops[np.where(is_inward, objects, subjects)] + 1


def _hops_by_feature(own: OwnGraph, contents: Contents) -> pd.DataFrame:
    """As `Reach.hops`, from each feature's own triples and the codes and times beside them."""
    graph, groups = own.graph, contents.groups
    beside = contents.triples[groups["needed"].to_numpy()[contents.group_ids]]
    beside = beside[own.feature_of_triple[beside] >= 0]
    triples = np.r_[own.carriers["triple"], beside]
    is_number = [~np.isnan(numbers)[graph.objects[triples]] for numbers in (graph.values, graph.hours)]
    parts = {
        "feature": pd.Categorical.from_codes(
            np.r_[own.carriers["feature"], own.feature_of_triple[beside]], pd.Index(own.features)
        ),
        "part": pd.Categorical.from_codes(
            np.select(is_number, [1, 2], 0), pd.Index(["concept", "value", "time"])
        ),
        "hops": _hops(graph, triples),
        "passable": ~np.isin(triples, contents.triples[~groups["passable"].to_numpy()[contents.group_ids]]),
    }
    table = pd.DataFrame(parts).groupby(["feature", "part"], as_index=False, observed=True)
    return table.agg({"hops": "max", "passable": "all"}).astype({"feature": str, "part": str})
