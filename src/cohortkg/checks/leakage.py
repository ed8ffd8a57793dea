"""Leakage: the outcome under any of its names, and anything known only at or after the landmark."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from cohortkg.checks.excerpts import RUN, Excerpt, Fact, run_on_excerpt, triple_weights
from cohortkg.checks.findings import Finding
from cohortkg.checks.landmarks import Landmarks
from cohortkg.checks.tally import Tally
from cohortkg.cohort import Cohort
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.leaks import cohort_leaks
from cohortkg.graph.literals import TIME_TYPES
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.property_paths import is_path
from cohortkg.graph.terms import CKG, expand, has_datatype, shorten
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import XSD

__all__ = [
    "Leak",
    "check_cohort_leakage",
    "find_leaks",
    "leakage_excerpt",
    "listed_outcomes",
    "near_misses",
    "own_vocabulary",
    "refuse_near_misses",
]

# Each patient may have an outcome node of their own, so the terms after these share one finding.
_TERMS_APART = 8


@dataclass(frozen=True, eq=False)
class Leak:
    """The positions of the triples that use some outcome `terms` or, if there is none, hold a late time."""

    terms: Positions
    triples: Positions


def check_cohort_leakage(cohort: Cohort, outcome_names: Collection[str] = ()) -> list[Finding]:
    """The leakage that shows in the observations, which tabular models and graphs without times share."""
    return [Finding("leakage", *leak) for leak in cohort_leaks(cohort, outcome_names)]


def own_vocabulary(graph: Graph) -> Mask:
    """The terms of a graph from a file whose names and codes may give the outcome away."""
    # A code that only one patient has may lie in that patient's record, as a leaf.
    return (graph.shared | ~graph.term_mask(graph.subjects)) & ~graph.term_mask(graph.patients)


def listed_outcomes(typed: Collection[str], prefixes: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The user's outcome terms as typed, by their N-Triples syntax; and the property paths among them."""
    terms = {expand(term, prefixes): term for term in typed if not is_path(term)}
    return terms, [term for term in typed if is_path(term)]


def refuse_near_misses(misses: Mapping[str, str], typed: Mapping[str, str]) -> None:
    for term in sorted(misses):
        raise InputError(
            f"outcome_terms has {typed[term]}, which the graph lacks, but the graph has "
            f"{misses[term]}. Correct the spelling or the namespace, or take the term out."
        )


def near_misses(graph: Graph, absent: Collection[str], candidates: Mask) -> dict[str, str]:
    """For the absent terms that look like a slip of spelling or namespace, what the graph has instead."""

    def name_of(term: str) -> str:
        name = term.split('"')[1] if term.startswith('"') else local_name(term).split(":")[-1]
        return re.sub(r"[\s_-]", "", name).casefold()

    if not absent:
        return {}
    present: dict[str, list[str]] = {}
    for term in graph.texts(np.flatnonzero(candidates)):
        present.setdefault(name_of(term), []).append(term)
    # Codes that differ in one digit are different codes.
    words = [name for name in present if name.isalpha()]
    matches = {}
    for term in absent:
        name = name_of(term)
        close = [name] if name in present else get_close_matches(name, words * name.isalpha(), 1, 0.9)
        if close:
            matches[term] = some_of(shorten(match, graph.prefixes) for match in present[close[0]])
    return matches


def find_leaks(graph: Graph, outcomes: Mask, landmarks: Landmarks | None, tally: Tally) -> Iterator[Leak]:
    """Run `shapes/leakage.ttl`, and trace what it reports back to the triples."""
    run = run_on_excerpt(leakage_excerpt(graph, outcomes, landmarks), "leakage")
    if any(failure.path for result in run.shapes for failure in result.failures):
        run = run_on_excerpt(leakage_excerpt(graph, outcomes, landmarks, all_times=True), "leakage")
    tally.add("leakage", run)
    failures = [failure for result in run.shapes for failure in result.failures]

    if not all(failure.path for failure in failures):
        used = np.flatnonzero(
            outcomes & graph.term_mask(np.r_[graph.subjects, graph.predicates, graph.objects])
        )
        for terms in filter(len, np.split(used, range(1, _TERMS_APART + 1))):
            wanted = graph.term_mask(terms)
            uses = wanted[graph.subjects] | wanted[graph.predicates] | wanted[graph.objects]
            yield Leak(terms, np.flatnonzero(uses))
    if late := [failure for failure in failures if failure.path]:
        nodes, paths = graph.numbers([f.value for f in late]), graph.numbers([f.path for f in late])
        pairs = graph.subjects.astype(np.int64) << 32 | graph.predicates
        is_late = np.isin(pairs, nodes.astype(np.int64) << 32 | paths)
        yield Leak(nodes[:0], np.flatnonzero(is_late & has_datatype(graph, TIME_TYPES)[graph.objects]))


def leakage_excerpt(
    graph: Graph, outcomes: Mask, landmarks: Landmarks | None, *, all_times: bool = False
) -> Excerpt:
    """One use of each outcome term, one patient for all who occur, and each distinct time of a predicate."""
    facts = [(f"<{RUN}>", f"<{CKG.outcomeTerm}>", term) for term in graph.texts(np.flatnonzero(outcomes))]
    occurs = graph.term_mask(graph.subjects) | graph.term_mask(graph.objects)
    present = np.flatnonzero(occurs & graph.term_mask(graph.patients))
    facts += [(patient, f"<{CKG.patientIn}>", f"<{RUN}>") for patient in graph.texts(present[:1])]
    weights = dict.fromkeys(graph.texts(present[:1]), len(present))

    wanted, chosen = outcomes | graph.term_mask(present[:1]), []
    for column in (graph.subjects, graph.predicates, graph.objects):
        uses = np.flatnonzero(wanted[column])
        chosen.append(uses[first_of_each(column[uses])[0]])
    if landmarks is not None:
        times = np.flatnonzero(has_datatype(graph, TIME_TYPES)[graph.objects])
        own = np.zeros(len(graph.terms), dtype=np.int64) if landmarks.of_term is None else landmarks.of_term
        kind = (graph.predicates[times], graph.objects[times], own[graph.subjects[times]] + 1)
        firsts, counts = first_of_each(*([times] if all_times else kind))
        times = times[firsts]
        # A time that is here only for its subject's sake is already counted with its kind.
        others = np.setdiff1d(np.concatenate(chosen), times)
        weights |= triple_weights(graph, np.r_[times, others], np.r_[counts, others * 0])
        chosen.append(times)
        paths = graph.texts(np.unique(graph.predicates[times]))
        facts += [(f"<{RUN}>", f"<{CKG.timePredicate}>", path) for path in paths]
        facts += _landmark_facts(graph, np.unique(graph.subjects[np.r_[times, others]]), landmarks)
    return Excerpt(graph.select(np.unique(np.concatenate(chosen))), facts, weights)


def _landmark_facts(graph: Graph, nodes: Positions, landmarks: Landmarks) -> list[Fact]:
    if landmarks.of_term is None:
        pairs = [(f"<{RUN}>", 0)]
    else:
        nodes = nodes[landmarks.of_term[nodes] >= 0]
        pairs = list(zip(graph.texts(nodes), landmarks.of_term[nodes].tolist(), strict=True))
    return [(node, f"<{CKG.landmark}>", f'"{landmarks.instants[at]}"^^<{XSD}dateTime>') for node, at in pairs]
