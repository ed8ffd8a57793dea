"""Set the label and the held-out features aside, build the graph, check it, and read its edges."""

from dataclasses import dataclass

import numpy as np

from cohortkg.checks import Checks, verify
from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.summaries import SUMMARIES, summary_name
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, build_graph, read_back
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.label import Label, take_label
from cohortkg.stratify.levels import Discretised, discretise
from cohortkg.stratify.outcomes import outcome_features
from cohortkg.stratify.settings import Settings
from cohortkg.template import load_shipped

__all__ = ["ClusteringInput", "checked_edges", "prepare"]


@dataclass(frozen=True, eq=False)
class ClusteringInput:
    """The checked graph of every patient, and what was kept out of it.

    Attributes:
        described: The cohort as given, without the label and the follow-up times.
        held_out: Names of features, those in `statuses` included.
        statuses: Features that were held out unasked, as they seem to be outcomes.
        follow_up_times: Features that were left out unasked. A median of censored times would mislead.
        kept_out: All of those, the label and the outcome, which the checks looked for in the graph.
        let_through: Findings that `checks.allow` kept from stopping the run.
    """

    described: Cohort
    label: Label | None
    held_out: tuple[str, ...]
    statuses: tuple[str, ...]
    follow_up_times: tuple[str, ...]
    kept_out: tuple[str, ...]
    levels: Discretised
    graph: Graph
    edges: Edges
    let_through: tuple[str, ...]


def prepare(dataset: Dataset, settings: Settings) -> ClusteringInput:
    cohort = dataset.cohort
    settings.checks.refuse_unknown_names(cohort)
    label = take_label(dataset, settings.label)
    held_out = _held_out(cohort, settings.held_out)
    if label and label.name in held_out:
        raise InputError(f"{label.name!r} is both the label and held out. Name it once: either keeps it out.")
    apart = [each.name for each in (label, dataset.outcome, dataset.follow_up) if each]
    statuses, times = (
        tuple(name for name in found if name not in (*apart, *held_out))
        for found in outcome_features(dataset)
    )
    allowed = [name for name in (*statuses, *times) if {name, "proxies"} & set(settings.checks.allow)]
    statuses, times = (tuple(name for name in found if name not in allowed) for found in (statuses, times))
    held_out = tuple(sorted({*held_out, *statuses}))
    kept_out = tuple(dict.fromkeys([*apart, *held_out, *times]))
    dropped = {*times, *([label.name] if label else [])}
    described = cohort.select_features({f.name for f in cohort.features} - dropped)
    levels = discretise(
        described.select_features({f.name for f in described.features} - set(held_out)),
        bins=settings.bins,
        cutoffs=settings.cutoffs,
    )
    if levels.cohort.observations.empty:
        raise InputError("No observation is left for the graph. Hold out or exclude fewer features.")
    graph, edges, findings = checked_edges(levels, kept_out, settings.checks)
    let_through = (*findings, *(f"proxies ({name})" for name in allowed))
    return ClusteringInput(
        described, label, held_out, statuses, times, kept_out, levels, graph, edges, let_through
    )


def checked_edges(
    levels: Discretised, kept_out: tuple[str, ...], checks: Checks
) -> tuple[Graph, Edges, list[str]]:
    """The graph, the edges that are read back from it, and the findings that `checks` let through."""
    cohort, template, let_through = levels.cohort, load_shipped("bipartite"), []
    if len(linked := np.unique(cohort.observations["patient"])):
        checked = verify(
            cohort.select_patients(linked), template, time="none", outcome_names=kept_out, checks=checks
        )
        let_through = checks.gate(checked.findings)
    graph = build_graph(cohort, template, time="none")
    return (
        graph,
        Edges.from_observations(read_back(graph, template, cohort, "none").observations, levels),
        let_through,
    )


def _held_out(cohort: Cohort, names: tuple[str, ...]) -> tuple[str, ...]:
    """The features that the names mean. A repeated measurement's name means all its summaries."""
    known = {feature.name for feature in cohort.features}
    found = set()
    for name in names:
        meant = known & {name, *(summary_name(name, summary) for summary in SUMMARIES)}
        if not meant:
            raise InputError(
                f"held_out names {name!r}, which is not a feature of the cohort. Check its spelling, and "
                f"that it is not excluded. The features are: {some_of(sorted(known), 40)}."
            )
        found |= meant
    return tuple(sorted(found))
