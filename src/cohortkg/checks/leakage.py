"""Leakage: the outcome under any of its names, and anything known only at or after the landmark."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np
import pyarrow.compute as pc
import rdflib

from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import CKG, RUN, ShapeResult, read_shapes
from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.resources import data_folder
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import FEATURE_BASE, XSD

__all__ = ["check_cohort_leakage", "leakage_facts", "leakage_findings", "leakage_shapes"]

# The features and the patients that a term of the graph belongs to.
Describe = Callable[[str], tuple[tuple[str, ...], tuple[str, ...]]]

_LATE = "observations lie at or after the landmark"
_LATE_REMEDY = "Leave out what was not known strictly before it, or choose a later cohort.landmark."


def check_cohort_leakage(cohort: Cohort, outcome_names: Collection[str] = ()) -> list[Finding]:
    """The leakage that can be seen in the table, which tabular models and graphs without times share."""
    rows = cohort.observations
    forbidden = {name.casefold() for name in outcome_names}
    named = np.array([f.name.casefold() in forbidden for f in cohort.features], dtype=bool)
    faults = [(named[rows["feature"]], "the outcome is among the features", "Exclude it from the cohort.")]
    if cohort.landmark is not None:
        baseline = np.array([feature.baseline for feature in cohort.features], dtype=bool)
        faults += [
            ((rows["hours"] >= cohort.landmark).to_numpy(), _LATE, _LATE_REMEDY),
            (
                rows["hours"].isna().to_numpy() & ~baseline[rows["feature"]],
                "observations have no time, so they may date from after the landmark",
                "Give their times, declare the features known at baseline, or exclude them.",
            ),
        ]
    return [
        Finding(
            "leakage",
            problem,
            remedy,
            features=tuple(cohort.features[i].name for i in np.unique(rows["feature"][affected])),
            patients=tuple(cohort.patients[i] for i in np.unique(rows["patient"][affected])),
        )
        for affected, problem, remedy in faults
        if affected.any()
    ]


@cache
def leakage_shapes() -> rdflib.Graph:
    return read_shapes(data_folder("shapes") / "leakage.ttl")


def leakage_facts(
    graph: Graph, landmark: str | None, outcome_names: Collection[str], outcome_terms: Collection[str]
) -> Iterator[tuple[str, str]]:
    """What the leakage shapes are told.

    Args:
        landmark: An `xsd:dateTime`.
        outcome_names: Besides "outcome", words that mark a predicate, class or individual as one.
        outcome_terms: IRIs, besides those that the shipped vocabulary lists.
    """
    listed = [f"<{iri}>" for iri in (*_standard_outcome_terms(), *outcome_terms)]
    names = [_words(name) for name in outcome_names]
    candidates = graph.texts(np.flatnonzero(graph.shared & ~graph.is_literal))
    for term in (*listed, *(term for term in candidates if _is_named(term, names))):
        yield CKG.outcomeTerm, term
    if landmark is not None:
        yield CKG.landmark, f'"{landmark}"^^<{XSD}dateTime>'
        is_time = pc.match_substring(graph.terms, f'"^^<{XSD}date').to_numpy(zero_copy_only=False)
        for predicate in graph.texts(np.unique(graph.predicates[is_time[graph.objects]])):
            yield CKG.timePredicate, predicate


def leakage_findings(results: list[ShapeResult], describe: Describe) -> Iterator[Finding]:
    for result in results:
        for violation in result.violations:
            features, patients = describe(violation.value)
            if violation.path:
                yield Finding("leakage", _LATE, _LATE_REMEDY, features, patients)
            else:
                problem = f"the graph uses {violation.value}, which gives the outcome away"
                remedy = "Take it out of the template, or exclude the feature that brings it in."
                yield Finding("leakage", problem, remedy, features, patients)


@cache
def _standard_outcome_terms() -> list[str]:
    vocabulary = rdflib.Graph().parse(data_folder("schemas") / "cohortkg.ttl")
    return sorted(map(str, vocabulary.objects(RUN, CKG.outcomeTerm)))


def _words(name: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _is_named(term: str, names: list[list[str]]) -> bool:
    """`hasOutcome`, `GoodOutcome` and, for the name "death", `hasDeath`. Features are judged in the table."""
    if term.startswith(f"<{FEATURE_BASE}"):
        return False
    words = _words(local_name(term))
    return "outcome" in words or any(name and words in (name, ["has", *name]) for name in names)
