"""The leaks that keep a graph from being written. `cohortkg.checks` reports the same ones as findings."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort import Cohort
from cohortkg.cohort.encounters import ENCOUNTER_TIMES
from cohortkg.errors import CheckFailed, some_of
from cohortkg.graph.literals import parse_hours
from cohortkg.graph.model import Graph, Mask, Provenance
from cohortkg.graph.outcomes import find_outcome_terms, name_matcher, says_outcome
from cohortkg.template.placeholders import FEATURE_BASE

__all__ = [
    "LATE",
    "LATE_REMEDY",
    "CohortLeak",
    "cohort_leaks",
    "feature_terms",
    "refuse_leaks",
    "template_vocabulary",
]

LATE = "observations lie at or after the landmark"
LATE_REMEDY = "Leave out what was not known strictly before it, or choose a later landmark."


class CohortLeak(NamedTuple):
    """A leak that shows in a cohort's observations, with the features and patients that have it."""

    problem: str
    remedy: str
    features: tuple[str, ...]
    patients: tuple[str, ...]


def cohort_leaks(cohort: Cohort, outcome_names: Collection[str] = ()) -> list[CohortLeak]:
    """Features named as the outcome, and observations that are not known to precede the landmark."""
    rows, features = cohort.observations, cohort.features
    is_outcome = name_matcher(outcome_names)
    named = np.array([is_outcome(f.name) or is_outcome(f.label) for f in features], dtype=bool)
    by_name = np.array([says_outcome(f.name) for f in features], dtype=bool)
    by_label = np.array([says_outcome(f.label) for f in features], dtype=bool)
    # A terminology's label, such as "Outcome of delivery", is no leak on an event before the landmark.
    is_past = (rows["hours"] < (cohort.landmark or -np.inf)).to_numpy()
    alike = (by_name[rows["feature"]] | (by_label[rows["feature"]] & ~is_past)) & ~named[rows["feature"]]
    faults = [
        (named[rows["feature"]], "the outcome is among the features", "Exclude it from the cohort."),
        (
            alike,
            "features are named as outcomes",
            "Exclude them. If they are known when the prediction is made, allow them.",
        ),
    ]
    if cohort.landmark is not None:
        baseline = np.array([feature.baseline for feature in features], dtype=bool)
        faults += [
            ((rows["hours"] >= cohort.landmark).to_numpy(), LATE, LATE_REMEDY),
            (
                (rows.filter(ENCOUNTER_TIMES) >= cohort.landmark).any(axis=1).to_numpy(),
                "observations belong to encounters that start or end at or after the landmark",
                "Leave out the end of an encounter that is still open, as `before_landmark` does.",
            ),
            (
                rows["hours"].isna().to_numpy() & ~baseline[rows["feature"]],
                "observations have no time, so they may date from after the landmark",
                "Give their times, declare the features known at baseline, or exclude them.",
            ),
        ]
    return [
        CohortLeak(
            problem,
            remedy,
            features=tuple(features[i].name for i in np.unique(rows["feature"][affected])),
            patients=tuple(cohort.patients[i] for i in np.unique(rows["patient"][affected])),
        )
        for affected, problem, remedy in faults
        if affected.any()
    ]


def feature_terms(provenance: Provenance) -> pa.Array:
    """The terms that a template makes of the names of a cohort's features."""
    texts = [
        term.for_concept(concept)
        for placement in provenance.placements
        for term in {term for triple in placement.layout.triples for term in triple.terms}
        if term.identifies and not term.placeholders & {"code_iri", "feature_code_iri"}
        for concept in placement.concepts
    ]
    return pa.array(texts, pa.large_string())


def template_vocabulary(graph: Graph, features: pa.Array) -> Mask:
    """A built graph's shared terms, except the `feature_terms`, which `cohort_leaks` judges."""
    shared = np.flatnonzero(graph.shared)
    terms = graph.terms.take(shared)
    is_feature = pc.or_(pc.is_in(terms, features), pc.starts_with(terms, f"<{FEATURE_BASE}"))
    return graph.term_mask(shared[~is_feature.to_numpy(zero_copy_only=False)])


def refuse_leaks(graph: Graph, allow: Collection[str] = ()) -> None:
    """Raise `CheckFailed` if a built graph has a leak. `allow` names features, or "leakage" for all."""
    if graph.provenance is None or "leakage" in allow:
        return
    cohort = graph.provenance.cohort
    leaks = cohort_leaks(cohort)
    problems = [
        f"{leak.problem} ({some_of(refused)}). {leak.remedy}"
        for leak in leaks
        if (refused := [name for name in leak.features if name not in allow])
    ]
    vocabulary = template_vocabulary(graph, feature_terms(graph.provenance))
    outcomes = np.flatnonzero(find_outcome_terms(graph, vocabulary))
    if len(outcomes):
        problems.append(f"the graph uses {some_of(graph.texts(outcomes))}, which gives the outcome away.")
    constants = graph.terms.filter(graph.shared & graph.is_literal)
    if cohort.landmark is not None and (parse_hours(constants) >= cohort.landmark).any():
        problems.append("the template states a time at or after the landmark. Take it out.")
    if problems:
        listing = "".join(f"  leakage: {problem}\n" for problem in problems)
        raise CheckFailed(
            f"The graph was not written.\n{listing}"
            "To write it regardless, name the features, or 'leakage', in allow=[...]."
        )
