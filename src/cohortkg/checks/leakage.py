"""Leakage: the outcome under any of its names, and anything known only at or after the landmark."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import rdflib

from cohortkg.checks.excerpts import RUN, Excerpt, one_of_each, patient_facts, triple_weights
from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import read_shapes, run_on_excerpt
from cohortkg.checks.tally import Tally
from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.graph.literals import TIME_TYPES
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.terms import CKG, PREFIXES, has_datatype, with_descendants
from cohortkg.resources import data_folder
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import FEATURE_BASE, XSD

__all__ = [
    "LATE",
    "LATE_REMEDY",
    "Landmarks",
    "Leak",
    "check_cohort_leakage",
    "find_leaks",
    "leakage_excerpt",
    "leakage_shapes",
    "outcome_terms_of",
]

LATE = "observations lie at or after the landmark"
LATE_REMEDY = "Leave out what was not known strictly before it, or choose a later landmark."
_TERMS_APART = 8
# An outcome column is often named "label", "type" or "diagnosis", and so are terms of these.
_STANDARDS = ("<http://www.w3.org/", *(f"<{namespace}" for namespace in PREFIXES.values()))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Instants as `xsd:dateTime` text, and which of them holds for each term of a graph, or -1 for none."""

    instants: Sequence[str]
    of_term: Positions | None = None


@dataclass(frozen=True, eq=False)
class Leak:
    """The positions of the triples that use some outcome `terms` or, if there is none, hold a late time."""

    terms: tuple[str, ...]
    triples: Positions


def check_cohort_leakage(cohort: Cohort, outcome_names: Collection[str] = ()) -> list[Finding]:
    """The leakage that can be seen in the table, which tabular models and graphs without times share."""
    rows = cohort.observations
    is_outcome = _name_test(outcome_names)
    named = np.array([is_outcome(f.name) or is_outcome(f.label) for f in cohort.features], dtype=bool)
    alike = np.array([_says_outcome(f"{f.name} {f.label}") for f in cohort.features], dtype=bool)
    faults = [
        (named[rows["feature"]], "the outcome is among the features", "Exclude it from the cohort."),
        (
            (alike & ~named)[rows["feature"]],
            "features are named as outcomes",
            "Exclude them. If they are known when the prediction is made, allow them.",
        ),
    ]
    if cohort.landmark is not None:
        baseline = np.array([feature.baseline for feature in cohort.features], dtype=bool)
        faults += [
            ((rows["hours"] >= cohort.landmark).to_numpy(), LATE, LATE_REMEDY),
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


def outcome_terms_of(graph: Graph, outcome_names: Collection[str], listed: Collection[str]) -> Mask:
    """Which of a graph's terms give the outcome away. Features are judged in the table, not here.

    Args:
        outcome_names: Besides "outcome", names that mark a shared term: "death" marks `hasDeath`.
        listed: Terms in N-Triples syntax, besides those of the shipped vocabulary.
    """
    is_outcome = _name_test(outcome_names)
    candidates = np.flatnonzero(graph.shared & ~graph.is_literal)
    named = [
        term
        for term in graph.texts(candidates)
        if not term.startswith(f"<{FEATURE_BASE}")
        and (
            _says_outcome(name := local_name(term)) or (is_outcome(name) and not term.startswith(_STANDARDS))
        )
    ]
    return with_descendants(graph, graph.term_mask(graph.numbers([*_standard_terms(), *listed, *named])))


def find_leaks(graph: Graph, outcomes: Mask, landmarks: Landmarks | None, tally: Tally) -> Iterator[Leak]:
    """Run the leakage shapes, and trace what they report back to its triples."""
    run = run_on_excerpt(leakage_excerpt(graph, outcomes, landmarks), leakage_shapes())
    if any(violation.path for result in run[0] for violation in result.violations):
        run = run_on_excerpt(leakage_excerpt(graph, outcomes, landmarks, all_times=True), leakage_shapes())
    violations = [violation for result in tally.add("leakage", run) for violation in result.violations]

    terms = [violation.value for violation in violations if not violation.path]
    # Each patient may have an outcome node of their own, and one finding is enough for those.
    for group in filter(None, [*([term] for term in terms[:_TERMS_APART]), terms[_TERMS_APART:]]):
        used = graph.term_mask(graph.numbers(group))
        yield Leak(
            tuple(group), np.flatnonzero(used[graph.subjects] | used[graph.predicates] | used[graph.objects])
        )
    if late := [violation for violation in violations if violation.path]:
        nodes, paths = graph.numbers([v.value for v in late]), graph.numbers([v.path for v in late])
        pairs = graph.subjects.astype(np.int64) << 32 | graph.predicates
        is_late = np.isin(pairs, nodes.astype(np.int64) << 32 | paths)
        yield Leak((), np.flatnonzero(is_late & has_datatype(graph, TIME_TYPES)[graph.objects]))


def leakage_excerpt(
    graph: Graph, outcomes: Mask, landmarks: Landmarks | None, *, all_times: bool = False
) -> Excerpt:
    """One use of each outcome term, one patient for all who occur, and each distinct time of a predicate."""
    facts = [(f"<{RUN}>", f"<{CKG.outcomeTerm}>", term) for term in graph.texts(np.flatnonzero(outcomes))]
    occurs = graph.term_mask(graph.subjects) | graph.term_mask(graph.objects)
    present = np.flatnonzero(occurs & graph.term_mask(graph.patients))
    facts += patient_facts(graph.texts(present[:1]))
    weights = dict.fromkeys(graph.texts(present[:1]), len(present))

    wanted, chosen = outcomes | graph.term_mask(present[:1]), []
    for column in (graph.subjects, graph.predicates, graph.objects):
        uses = np.flatnonzero(wanted[column])
        chosen.append(one_of_each(uses, column[uses])[0])
    if landmarks is not None:
        times: Positions = np.flatnonzero(has_datatype(graph, TIME_TYPES)[graph.objects])
        own = np.zeros(len(graph.terms), dtype=np.int64) if landmarks.of_term is None else landmarks.of_term
        alike = (graph.predicates[times], graph.objects[times], own[graph.subjects[times]] + 1)
        times, counts = one_of_each(times, *([times] if all_times else alike))
        # A time that is here only for its subject's sake is already counted with its kind.
        others = np.setdiff1d(np.concatenate(chosen), times)
        weights |= triple_weights(graph, np.r_[times, others], np.r_[counts, others * 0])
        chosen.append(times)
        paths = graph.texts(np.unique(graph.predicates[times]))
        facts += [(f"<{RUN}>", f"<{CKG.timePredicate}>", path) for path in paths]
        facts += _landmark_facts(graph, np.unique(graph.subjects[np.r_[times, others]]), landmarks)
    return Excerpt(graph, np.unique(np.concatenate(chosen)), facts, weights)


def _landmark_facts(graph: Graph, nodes: Positions, landmarks: Landmarks) -> list[tuple[str, str, str]]:
    if landmarks.of_term is None:
        pairs = [(f"<{RUN}>", 0)]
    else:
        nodes = nodes[landmarks.of_term[nodes] >= 0]
        pairs = list(zip(graph.texts(nodes), landmarks.of_term[nodes].tolist(), strict=True))
    return [(node, f"<{CKG.landmark}>", f'"{landmarks.instants[at]}"^^<{XSD}dateTime>') for node, at in pairs]


@cache
def _standard_terms() -> list[str]:
    vocabulary = rdflib.Graph().parse(data_folder("schemas") / "cohortkg.ttl")
    return sorted(term.n3() for term in vocabulary.objects(RUN, CKG.outcomeTerm))


def _says_outcome(name: str) -> bool:
    """True of `hasOutcome`, `GoodOutcome` and `outcomes_90d`."""
    return bool(re.search(r"(?:(?<![A-Za-z])o|O)(?:utcomes?(?![a-z])|UTCOMES?(?![A-Z]))", name))


def _name_test(outcome_names: Collection[str]) -> Callable[[str], bool]:
    """Whole names only: an outcome called "output" does not bar "urine_output"."""

    def bare(name: str) -> str:
        return re.sub(r"[\s_.-]", "", name).casefold()

    forms = ("{}", "has{}", "is{}", "{}flag")
    spellings = {form.format(bare(name)) for name in outcome_names if bare(name) for form in forms}
    return lambda name: bare(name) in spellings
