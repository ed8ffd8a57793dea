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
from cohortkg.graph.model import Mask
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

    subjects, objects = graph.subjects[carriers["triple"]], graph.objects[carriers["triple"]]
    hops = (
        np.where(graph.private[subjects] | ~graph.private[objects], graph.hops[subjects], graph.hops[objects])
        + 1
    )
    is_lost = (hops > layers) | carriers["triple"].isin(contents.triples[~arrives(contents, layers)])
    counts = ledger(cohort, cohort.observations, carriers, carriers[~is_lost])
    findings = check_cohort_leakage(cohort, outcome_names)
    if differing := tuple(counts.index[counts["cohort"] != counts["graph"]]):
        problem = "under as_is, the graph and the table do not hold the same observations"
        remedy = "Leave these features out, or keep the features that they describe."
        findings.append(Finding("accounting", problem, remedy, differing))

    blocked = contents.triples[~contents.groups["passable"].to_numpy()[contents.group_ids]]
    reach = pd.DataFrame(
        {
            "feature": np.array(own.features, dtype=object)[carriers["feature"]],
            "part": np.where(np.isnan(graph.values[objects]), "code", "value"),
            "hops": hops,
            "passable": ~carriers["triple"].isin(blocked),
        }
    )
    reach = reach.groupby(["feature", "part"], as_index=False).agg({"hops": "max", "passable": "all"})
    result = verifier.result(findings, layers=layers, triples=len(graph), patients=len(cohort))
    return replace(result, hops=reach, ledger=counts)
