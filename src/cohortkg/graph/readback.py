"""Recover a cohort's observations from its triples, by matching the template's patterns against them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.cohort.model import sorting_order
from cohortkg.graph.building import patient_terms
from cohortkg.graph.literals import parse_hours, parse_values
from cohortkg.graph.model import Graph
from cohortkg.template import Template, Term, TimeSetting, Triple, assign_layouts
from cohortkg.template.layout import Placement
from cohortkg.template.placeholders import TIME_COLUMNS
from cohortkg.template.routes import part_of

__all__ = ["ReadBack", "read_back"]

Matches = dict[object, NDArray[np.integer]]
_SCOPES = ("patient", "encounter", "observation")
# Steps from a node to one of a narrower scope, in the order of their cost. Any other step meets one node.
_DESCENTS = [("encounter", "observation"), ("patient", "observation"), ("patient", "encounter")]


@dataclass(frozen=True, eq=False)
class ReadBack:
    """What the triples say.

    Attributes:
        observations: With the columns of a cohort's observations, in the same order.
        carriers: One row for each triple that holds a part of an observation: `observation` (its row),
            `part` (concept, value or time) and `triple` (its position in the graph).
        feature_of_triple: The feature whose observation a triple belongs to, or -1; shape (triples,).
    """

    observations: pd.DataFrame
    carriers: pd.DataFrame
    feature_of_triple: NDArray[np.int32]


def read_back(graph: Graph, template: Template, cohort: Cohort, time: TimeSetting = "timestamps") -> ReadBack:
    """Query the graph for each layout. The cohort gives only the patients and concepts to look for."""
    placements = assign_layouts(cohort, template, time)
    index = _Index(graph, placements)
    patients = graph.numbers(patient_terms(cohort.patients, template.patient))
    found, carriers, count = [cohort.observations.iloc[:0]], [_carriers(0, "concept", [])], 0
    claimed = np.zeros(len(graph.terms), dtype=bool)
    feature_of_triple = np.full(len(graph), -1, dtype=np.int32)
    # The layout without a time also matches an observation with one, so the larger layouts go first.
    for placement in sorted(placements, key=lambda placement: -len(placement.layout.triples)):
        matches = index.match(placement, patients)
        own = [
            nodes
            for term, nodes in matches.items()
            if isinstance(term, Term) and "observation" in term.placeholders
        ]
        matches = _take(matches, ~np.any([claimed[nodes] for nodes in own], axis=0) if own else slice(None))
        for nodes in own:
            claimed[nodes] = True
        found.append(_observations(graph, cohort, placement, matches))
        for triple in placement.layout.triples:
            if part := part_of(triple):
                carriers.append(_carriers(count, part, matches[triple]))
            if part or "observation" in triple.subject.placeholders | triple.object.placeholders:
                feature_of_triple[matches[triple]] = found[-1]["feature"]
        count += len(found[-1])

    observations = pd.concat(found, ignore_index=True)
    observations = observations.take(sorting_order(observations))
    carrying = pd.concat(carriers, ignore_index=True)
    carrying["observation"] = np.argsort(observations.index)[carrying["observation"]]
    return ReadBack(observations.reset_index(drop=True), carrying, feature_of_triple)


class _Index:
    """The triples sorted for joins: by subject and by object, each then by predicate."""

    def __init__(self, graph: Graph, placements: Sequence[Placement]) -> None:
        self._graph = graph
        self._sorted: dict[tuple[bool, bytes], tuple[NDArray[np.int64], NDArray[np.int64]]] = {}
        self._texts = {
            (placement, term): [term.for_concept(c) for c in placement.concepts]
            if term.placeholders
            else [term.text]
            for placement in placements
            for triple in (*placement.layout.scaffold, *placement.layout.triples)
            for term in triple.terms
            if term.is_shared
        }
        wanted = list({text for texts in self._texts.values() for text in texts})
        self._numbers = dict(zip(wanted, graph.numbers(wanted).tolist(), strict=True))

    def match(self, placement: Placement, patients: NDArray[np.int32]) -> Matches:
        """Columns for the `patient`, the `concept`, each node and literal, and each triple's position."""
        layout = placement.layout
        present = np.flatnonzero(patients >= 0)
        matches: Matches = {"patient": present, layout.patient: patients[present]}
        pending = [
            t for t in (*layout.scaffold, *layout.triples) if t.subject.is_private or t.object.is_private
        ]
        while ready := [
            t for t in pending if any(n in matches and n.is_private for n in (t.subject, t.object))
        ]:
            triple = min(ready, key=partial(_branching, matches))
            pending.remove(triple)
            matches = self._join(matches, triple, placement)
        return self._identify(matches, placement)

    def _candidates(self, placement: Placement, term: Term) -> NDArray[np.int32]:
        return np.array([self._numbers[text] for text in self._texts[placement, term]], dtype=np.int32)

    def _join(self, matches: Matches, triple: Triple, placement: Placement) -> Matches:
        graph = self._graph
        ends = [node for node in (triple.subject, triple.object) if node in matches and node.is_private]
        # An observation's node has a few neighbours, and a patient's has as many as there are observations.
        forward = max(ends, key=lambda node: _SCOPES.index(node.scope)) == triple.subject
        known, other = (triple.subject, triple.object) if forward else (triple.object, triple.subject)
        starts, positions = self._adjacency(self._candidates(placement, triple.predicate), forward=forward)
        first = starts[matches[known]]
        counts = starts[matches[known] + 1] - first
        rows = np.repeat(np.arange(len(counts)), counts)
        positions = positions[np.arange(len(rows)) + np.repeat(first - np.cumsum(counts) + counts, counts)]

        met = {triple.predicate: graph.predicates[positions]}
        met[other] = (graph.objects if forward else graph.subjects)[positions]
        fits = np.ones(len(rows), bool) if other in matches else self._fits(placement, other, met[other])
        for term in met.keys() & matches.keys():
            fits &= matches[term][rows] == met[term]
        fresh: Matches = {term: nodes[fits] for term, nodes in met.items() if term.placeholders}
        is_unchanged = np.array_equal(rows[fits], np.arange(len(counts)))
        return (matches if is_unchanged else _take(matches, rows[fits])) | fresh | {triple: positions[fits]}

    def _fits(self, placement: Placement, term: Term, nodes: NDArray[np.int32]) -> NDArray[np.bool_]:
        if term.is_shared:
            return self._graph.term_mask(self._candidates(placement, term))[nodes]
        choice, distinct = pd.factorize(nodes)
        texts = self._graph.terms.take(distinct)
        fits = pc.and_(pc.starts_with(texts, term.pieces[0]), pc.ends_with(texts, term.pieces[-1]))
        return fits.to_numpy(zero_copy_only=False)[choice]

    def _adjacency(self, predicates: NDArray[np.int32], *, forward: bool) -> tuple[NDArray, NDArray]:
        key = (forward, np.unique(predicates).tobytes())
        if key not in self._sorted:
            graph = self._graph
            positions = np.flatnonzero(graph.term_mask(predicates)[graph.predicates])
            if graph.contexts is not None:
                # Several named graphs may each state the same triple.
                stated = pd.DataFrame(np.c_[graph.subjects, graph.predicates, graph.objects][positions])
                positions = positions[~stated.duplicated().to_numpy()]
            ends = (graph.subjects if forward else graph.objects)[positions]
            starts = np.append(0, np.cumsum(np.bincount(ends, minlength=len(graph.terms))))
            self._sorted[key] = starts, positions[np.argsort(ends, kind="stable")]
        return self._sorted[key]

    def _identify(self, matches: Matches, placement: Placement) -> Matches:
        """Name the concept of each match. One that the terms leave open appears once per candidate."""
        shared = [term for term in matches if isinstance(term, Term) and term.is_shared]
        seen = pd.DataFrame(
            {term.text: matches[term] for term in shared}, index=range(len(matches["patient"]))
        )
        concepts = pd.DataFrame(
            {term.text: self._candidates(placement, term) for term in shared},
            index=range(len(placement.concepts)),
        )
        # Two candidates are enough to show that a template does not tell them apart.
        concepts = concepts.assign(all=0).groupby([*concepts, "all"]).head(2)
        pairs = seen.assign(all=0).reset_index(names="row").merge(concepts.reset_index(names="concept"))
        return _take(matches, pairs["row"].to_numpy()) | {"concept": pairs["concept"].to_numpy()}


def _branching(matches: Matches, triple: Triple) -> int:
    """Tests of known nodes go first, and last the steps from a patient, which meet every observation."""
    fresh = [node for node in (triple.subject, triple.object) if node.is_private and node not in matches]
    if not fresh:
        return 0
    step = ((triple.object if fresh[0] == triple.subject else triple.subject).scope, fresh[0].scope)
    return 2 + _DESCENTS.index(step) if step in _DESCENTS else 1


def _take(matches: Matches, rows: NDArray | slice) -> Matches:
    return {key: column[rows] for key, column in matches.items()}


def _observations(graph: Graph, cohort: Cohort, placement: Placement, matches: Matches) -> pd.DataFrame:
    concepts, levels = placement.concepts, cohort.observations["category"].cat.categories
    numbers = dict.fromkeys(("hours", "value", *ENCOUNTER_COLUMNS), np.full(len(matches["patient"]), np.nan))
    terms = [term for term in matches if isinstance(term, Term)]
    # A date is read first, so that the time of day beside it takes its place.
    for term in sorted(terms, key=lambda term: not term.has_datatype("date")):
        placeholder = term.pieces[-2] if term.placeholders else ""
        if placeholder in ("value", "encounter", *TIME_COLUMNS):
            choice, distinct = pd.factorize(matches[term])
            texts = graph.terms.take(distinct)
            if placeholder == "encounter":
                digits = pc.extract_regex(texts, rf"-(?P<number>\d+){re.escape(term.pieces[-1])}$")
                read = pc.cast(pc.struct_field(digits, 0), "float64").to_numpy(zero_copy_only=False)
            else:
                read = parse_values(texts) if placeholder == "value" else parse_hours(texts)
            numbers[TIME_COLUMNS.get(placeholder, placeholder)] = read[choice]
    level = levels.get_indexer(pd.Index([concept.category for concept in concepts], dtype=object))
    return pd.DataFrame(
        {
            "patient": matches["patient"].astype(np.int32),
            "feature": np.array([concept.position for concept in concepts], dtype=np.int32)[
                matches["concept"]
            ],
            **numbers,
            "category": pd.Categorical.from_codes(level[matches["concept"]], levels),
        }
    )[list(cohort.observations)]


def _carriers(first: int, part: str, triples: Sequence[int] | NDArray[np.integer]) -> pd.DataFrame:
    parts = pd.CategoricalDtype(["concept", "value", "time"])
    return pd.DataFrame(
        {
            "observation": first + np.arange(len(triples)),
            "part": pd.Series(part, index=range(len(triples)), dtype=parts),
            "triple": np.asarray(triples, dtype=np.int64),
        }
    )
