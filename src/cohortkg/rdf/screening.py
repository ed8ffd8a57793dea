"""Refuse what gives the outcome away and what dates from the landmark on or, on request, remove it."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from cohortkg.checks import Finding
from cohortkg.checks.landmarks import parse_instant
from cohortkg.checks.leakage import listed_outcomes, near_misses, own_vocabulary, refuse_near_misses
from cohortkg.cohort.landmark import log_left_out
from cohortkg.errors import InputError, some_of
from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import describes_terms, is_background
from cohortkg.graph.editing import with_objects, with_terms
from cohortkg.graph.literals import TIME_TYPES, parse_hours, time_literals
from cohortkg.graph.model import Mask
from cohortkg.graph.outcomes import find_outcome_terms
from cohortkg.graph.terms import expand, has_datatype, has_ends, matches, repeats_a_time, shorten
from cohortkg.rdf.facts import find_facts, with_ancestors, without
from cohortkg.rdf.normalising import listed_triples
from cohortkg.template.placeholders import BASE
from cohortkg.traversal import breadth_first

__all__ = [
    "LATE_REMOVED",
    "OUTCOMES_REMOVED",
    "admission_hours",
    "before_landmark",
    "outcome_findings",
    "outcome_triples",
    "without_outcomes",
]

log = logging.getLogger(__name__)

OUTCOMES_REMOVED = "triple that gives the outcome away removed"
LATE_REMOVED = "triple from the landmark on removed"

Hours = NDArray[np.float64]

_HOURS_SPANNED = {"date": 24, "gYearMonth": 31 * 24, "gYear": 366 * 24}
_HAS_ZONE = r'(Z|[+-]\d\d:\d\d)"'
# No time zone is farther from UTC.
_ZONE_HOURS = 14
_ENDS = r"(End|Stop|Until|[^a-zA-Z](end|stop|until|abatement))([^a-z/][^/#]*)?>$|SIO_000681>$"


def outcome_triples(
    graph: PatientGraph, names: Sequence[str], listed: Sequence[str], harmless: Sequence[str]
) -> tuple[Mask, Mask]:
    """The triples whose predicate or path gives the outcome away, and those whose object or subject does.

    Args:
        names: What the labels file calls the outcome.
        listed, harmless: The user's further outcome terms, and terms that only look like one.
    """
    vocabulary = own_vocabulary(graph)
    terms, paths = listed_outcomes(listed, graph.prefixes)
    absent = [term for term, number in zip(terms, graph.numbers(list(terms)), strict=True) if number < 0]
    refuse_near_misses(near_misses(graph, absent, vocabulary), terms)
    if absent:
        log.warning(f"Outcome terms that are absent from the graph: {some_of(map(terms.get, absent))}.")
    is_harmless = graph.term_mask(graph.numbers([expand(term, graph.prefixes) for term in harmless]))
    found = find_outcome_terms(graph, vocabulary, names=names, listed=terms) & ~is_harmless
    # A shared node whose class or code is an outcome stands for it, as SPHN's code nodes do.
    describes = graph.shared[graph.subjects] & (describes_terms(graph) | graph.is_literal[graph.objects])
    describes &= ~graph.is_class[graph.subjects] & ~is_harmless[graph.subjects]
    found = breadth_first(graph.objects[describes], graph.subjects[describes], found).reached

    by_predicate, by_end = found[graph.predicates], found[graph.subjects] | found[graph.objects]
    for path in paths:
        marked = by_end if "=" in re.sub("<[^<>]*>", "", path) else by_predicate
        marked |= listed_triples(graph, [path], "outcome_terms")
    matters = ~is_background(graph)
    return by_predicate & matters, by_end & matters


def outcome_findings(graph: PatientGraph, by_predicate: Mask, by_end: Mask, remedy: str) -> Iterator[Finding]:
    if (triples := by_predicate | by_end).any():
        ends = np.where(graph.private[graph.objects], graph.predicates, graph.objects)
        linked = triples & (graph.private[graph.subjects] | graph.private[graph.objects])
        blamed = pd.unique(
            np.where(by_predicate, graph.predicates, ends)[linked if linked.any() else triples]
        )
        terms = some_of(shorten(term, graph.prefixes) for term in graph.texts(blamed[:100]))
        yield _finding(graph, triples, f"the graph uses {terms}, which gives the outcome away", remedy)


def without_outcomes(
    graph: PatientGraph, by_predicate: Mask, by_end: Mask, counts: Counter[str]
) -> PatientGraph:
    """A predicate goes with all that hangs from it. A class or code takes its whole observation along."""
    if not (by_predicate | by_end).any():
        return graph
    kept, observations = (
        without(graph, by_predicate, np.zeros_like(graph.shared)),
        np.zeros_like(graph.shared),
    )
    # What hangs from such a predicate is gone already, so an encounter does not go with its disposition.
    if (by_end := by_end & kept).any():
        of_node = find_facts(graph).of_node
        telling = of_node[np.r_[graph.subjects[by_end], graph.objects[by_end]]]
        observations = np.isin(of_node, telling[telling >= 0])
    kept = without(graph, by_predicate | by_end, observations)
    counts[OUTCOMES_REMOVED] += int((~kept).sum())
    return graph.select(kept)


def admission_hours(graph: PatientGraph, admission: str | None) -> tuple[Hours, Mask | None]:
    """When each patient's time starts, on the scale of `graph.hours`, or NaN if that is not stated.

    Also gives, if admission is stated, whether each of those times has a zone.
    """
    count = len(graph.patients)
    if admission is None and any(
        has_ends(graph.terms, f"<{BASE}{part}/").any() for part in ("data", "feature", "unit")
    ):
        # cohortkg built this graph, and starts every stay at hour zero.
        return np.zeros(count), np.ones(count, dtype=bool)
    if admission and admission[0].isdigit():
        instant = parse_instant(admission, "cohort.admission")
        (hours,) = parse_hours(pa.array([f'"{instant.isoformat()}"']), untyped=True)
        return np.full(count, hours), np.full(count, instant.tzinfo is not None)
    is_time = graph.private[graph.subjects] & ~np.isnan(graph.hours)[graph.objects]
    if admission:
        is_time &= listed_triples(graph, [admission], "admission")
        if not is_time.any():
            raise InputError(f"cohort.admission={admission} leads to no time in a patient's record.")
    else:
        # A date of birth is no start, so that it comes out as an age.
        is_birth = matches(graph, graph.term_mask(graph.predicates), "(?i)birth[^/#]*>$")[graph.predicates]
        is_time &= (graph.hops[graph.subjects] > 0) & ~is_birth
        is_time &= ~graph.term_mask(graph.objects[is_birth])[graph.subjects]
    times, owners = graph.objects[is_time], graph.records[graph.subjects[is_time]]
    starts = np.full(count, np.nan)
    np.fmin.at(starts, owners, graph.hours[times])
    if admission is None:
        return np.nan_to_num(starts, nan=np.nanmedian(starts) if len(times) else 0), None
    lacks_zone = ~matches(graph, graph.term_mask(times), _HAS_ZONE)[times]
    return starts, np.bincount(owners, lacks_zone, count) == 0


def before_landmark(
    graph: PatientGraph,
    starts: Hours,
    have_zones: Mask | None,
    landmark: float | None,
    *,
    refused: list[Finding] | None,
    counts: Counter[str],
) -> PatientGraph:
    """The graph with each time as hours since admission, as in a built graph, and without late records.

    A date counts at its end. If only one of a time and its admission has a zone, the other gets the least
    favourable one, as in `shapes/leakage.ttl`. Late records are added to `refused`, if that is given.
    """
    is_time = has_datatype(graph, TIME_TYPES)
    is_repeat = repeats_a_time(graph)
    counts["date that repeats a time left out"] += int(is_repeat.sum())
    timed = np.flatnonzero(is_time[graph.objects] & graph.private[graph.subjects] & ~is_repeat)
    literals, owners = graph.objects[timed], graph.records[graph.subjects[timed]]
    hours = graph.hours[literals] - starts[owners]
    if len(invalid := np.flatnonzero(np.isnan(graph.hours[literals]))):
        first = [graph.subjects[timed[invalid[0]]], graph.predicates[timed[invalid[0]]], literals[invalid[0]]]
        raise InputError(
            f"The graph has times that do not exist ({len(invalid):,} in all), such as in "
            f"{' '.join(graph.texts(np.array(first)))}. Correct them."
        )
    is_outside = is_time[graph.objects] & ~graph.private[graph.subjects]
    counts["time outside every record left out"] += int(is_outside.sum())
    kept = ~is_outside & ~is_repeat
    kept[timed[np.isnan(hours)]] = False
    if landmark is not None:
        assert have_zones is not None
        latest = hours + _ZONE_HOURS * (matches(graph, is_time, _HAS_ZONE)[literals] != have_zones[owners])
        for datatype, span in _HOURS_SPANNED.items():
            latest += has_datatype(graph, datatype)[literals] * (span - 1e-6)
        is_late = np.zeros(len(graph), dtype=bool)
        is_late[timed[latest >= landmark]] = True
        if is_late.any() and refused is not None:
            paths = some_of(
                shorten(p, graph.prefixes) for p in graph.texts(np.unique(graph.predicates[is_late]))
            )
            remedy = (
                "Give 'cohort.drop=[late]' to remove and count their records, or choose a later landmark. "
                "To remove outcomes too, give 'cohort.drop=[outcomes,late]'."
            )
            problem = f"times under {paths} are not certainly before the landmark"
            refused.append(_finding(graph, is_late, problem, remedy))
        if is_late.any():
            kept &= _known(graph, is_late, landmark, counts)

    distinct, inverse = np.unique(np.nan_to_num(hours), return_inverse=True)
    shifted, numbers = with_terms(graph, time_literals(distinct))
    return with_objects(shifted, timed, numbers[inverse]).select(kept)


def _known(graph: PatientGraph, is_late: Mask, landmark: float, counts: Counter[str]) -> Mask:
    """Per triple, whether it was known before the landmark.

    An observation with a late time goes whole, unless only its end is late. One without a time of its own
    goes if its hub has any late time, as a diagnosis of an encounter may date from the end.
    """
    facts = find_facts(graph)
    table, parents = facts.table, facts.observations["parent"].to_numpy()
    is_end = matches(graph, graph.term_mask(graph.predicates), _ENDS)[graph.predicates]
    # FHIR puts a time one step below the predicate that names it.
    is_end |= graph.term_mask(graph.objects[is_end & ~graph.is_literal[graph.objects]])[graph.subjects]

    def has(facts_marked: Mask) -> Mask:
        return np.bincount(table["observation"], facts_marked, len(parents)) > 0

    is_time, late = table["hours"].notna().to_numpy(), is_late[table["triple"]]
    is_timed, is_open = has(is_time), has(late)
    goes = has(late & ~is_end[table["triple"]]) | (is_open & ~has(is_time & ~late))
    untimed = np.flatnonzero(~is_timed & (parents >= 0))
    goes |= breadth_first(parents[untimed], untimed, is_open).reached & ~is_timed
    # A late hub stays as the way to its early observations.
    stays = with_ancestors(graph, np.append(is_timed & ~goes, False)[facts.of_node])
    kept = without(graph, is_late, np.append(goes, False)[facts.of_node] & ~stays)
    counts["observation at or after the landmark removed"] += int(goes.sum())
    counts[LATE_REMOVED] += int((~kept).sum())
    log_left_out(landmark, int(goes.sum()), len(parents))
    return kept


def _finding(graph: PatientGraph, triples: Mask, problem: str, remedy: str) -> Finding:
    records = np.unique(graph.records[np.r_[graph.subjects[triples], graph.objects[triples]]])
    patients = tuple(graph.texts(graph.patients[records[records >= 0]]))
    return Finding("leakage", f"{problem} (triples: {triples.sum():,})", remedy, patients=patients)
