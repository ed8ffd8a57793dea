"""Recover a cohort's observations from its triples, by matching the template's patterns against them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.cohort import Cohort
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.cohort.model import sorting_order
from cohortkg.graph.building import patient_terms
from cohortkg.graph.grouping import factorize, first_of_each, group_ids, incidence
from cohortkg.graph.model import Graph, Mask, Positions, Provenance
from cohortkg.graph.terms import resembles
from cohortkg.template import Template, Term, TimeSetting, Triple
from cohortkg.template.layout import Placement
from cohortkg.template.placeholders import TIME_COLUMNS
from cohortkg.template.routes import part_of

__all__ = ["ReadBack", "read_back"]

Matches = dict[object, Positions]
_PARTS = ["concept", "value", "time"]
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
    asked = Provenance(cohort, template, time)
    # A graph that was built from the same cohort has its layouts worked out already.
    placements = graph.provenance.placements if graph.provenance == asked else asked.placements
    index = _Index(graph, placements, patient_terms(cohort.patients, template.patient))
    numeric = [name for name in cohort.observations if name != "category"]
    found = [
        {name: cohort.observations[name].to_numpy()[:0] for name in numeric} | {"category": np.empty(0, int)}
    ]
    carriers, count = [np.empty((3, 0), np.int64)], 0
    feature_of_triple = np.full(len(graph), -1, dtype=np.int32)
    # The layout without a time also matches an observation with one, so the larger layouts go first.
    for placement in sorted(placements, key=lambda placement: -len(placement.layout.triples)):
        matches = index.claim(placement)
        found.append(_observations(graph, cohort, placement, matches))
        rows = count + np.arange(len(matches["patient"]))
        for triple in placement.layout.triples:
            if part := part_of(triple):
                carriers.append(np.stack([rows, np.full(len(rows), _PARTS.index(part)), matches[triple]]))
            if part or "observation" in triple.subject.placeholders | triple.object.placeholders:
                feature_of_triple[matches[triple]] = found[-1]["feature"]
        count += len(rows)

    columns = {name: np.concatenate([own[name] for own in found]) for name in cohort.observations}
    levels = pd.Categorical.from_codes(columns["category"], dtype=cohort.observations["category"].dtype)
    observations = pd.DataFrame(columns | {"category": levels}, copy=False)
    order, row_of = sorting_order(observations), np.empty(count, dtype=np.int64)
    row_of[order] = np.arange(count)
    rows, parts, triples = np.concatenate(carriers, axis=1)
    carrying = {
        "observation": row_of[rows],
        "part": pd.Categorical.from_codes(parts, pd.Index(_PARTS)),
        "triple": triples,
    }
    return ReadBack(
        observations.take(order).reset_index(drop=True), pd.DataFrame(carrying, copy=False), feature_of_triple
    )


class _Index:
    """The triples sorted for joins: by predicate, and those of a predicate by subject or by object."""

    def __init__(self, graph: Graph, placements: Sequence[Placement], patients: list[str]) -> None:
        self._graph = graph
        # Several named graphs may each state the same triple.
        stated = np.arange(len(graph))
        if graph.contexts is not None:
            stated = first_of_each(graph.subjects, graph.predicates, graph.objects)[0]
        self._by_predicate = incidence(graph.predicates[stated], stated, (len(graph.terms), len(graph)))
        self._by_end: dict[tuple[bool, bytes], sparse.csr_array] = {}
        self._resembling = cache(partial(resembles, graph.terms))
        self._claimed = np.zeros(len(graph.terms), dtype=bool)
        texts = {
            (placement, term): [term.for_concept(c) for c in placement.concepts]
            if term.placeholders
            else [term.text]
            for placement in placements
            for term in {
                t for triple in (*placement.layout.scaffold, *placement.layout.triples) for t in triple.terms
            }
            if term.is_shared
        }
        numbers = graph.numbers([*chain.from_iterable(texts.values()), *patients]).astype(np.intp)
        *candidates, self._patients = np.split(numbers, np.cumsum([*map(len, texts.values())], dtype=int))
        self._candidates = dict(zip(texts, candidates, strict=True))

    def claim(self, placement: Placement) -> Matches:
        """Match a layout against the observations that no earlier one has matched.

        Returns:
            Columns for the `patient`, the `concept`, each node and literal, and each triple's position.
        """
        layout = placement.layout
        present = np.flatnonzero(self._patients >= 0)
        matches: Matches = {"patient": present, layout.patient: self._patients[present]}
        pending = [
            t for t in (*layout.scaffold, *layout.triples) if t.subject.is_private or t.object.is_private
        ]
        while ready := [
            t for t in pending if any(n in matches and n.is_private for n in (t.subject, t.object))
        ]:
            triple = min(ready, key=partial(_branching, matches))
            pending.remove(triple)
            matches = self._join(matches, triple, placement)
        matches = self._identify(matches, placement)
        for term, nodes in matches.items():
            if isinstance(term, Term) and "observation" in term.placeholders:
                self._claimed[nodes] = True
        return matches

    def _join(self, matches: Matches, triple: Triple, placement: Placement) -> Matches:
        graph = self._graph
        ends = [node for node in (triple.subject, triple.object) if node in matches and node.is_private]
        # An observation's node has a few neighbours, and a patient's has as many as there are observations.
        forward = max(ends, key=lambda node: _SCOPES.index(node.scope)) == triple.subject
        known, other = (triple.subject, triple.object) if forward else (triple.object, triple.subject)
        adjacency = self._adjacency(self._candidates[placement, triple.predicate], forward=forward)
        rows, positions = adjacency[matches[known]].tocoo().coords

        met = {other: (graph.objects if forward else graph.subjects)[positions]}
        if triple.predicate.placeholders:
            met[triple.predicate] = graph.predicates[positions]
        fits = np.ones(len(rows), bool) if other in matches else self._fits(placement, other)[met[other]]
        for term in met.keys() & matches.keys():
            fits &= matches[term][rows] == met[term]
        kept = np.flatnonzero(fits)
        fresh: Matches = {term: nodes[kept] for term, nodes in met.items() if term.placeholders}
        return _take(matches, rows[kept]) | fresh | {triple: positions[kept]}

    def _fits(self, placement: Placement, term: Term) -> Mask:
        """The graph's terms that may stand for a term of the layout."""
        if term.is_shared:
            return self._graph.term_mask(self._candidates[placement, term])
        fits = self._resembling(term)
        return fits & ~self._claimed if "observation" in term.placeholders else fits

    def _adjacency(self, predicates: Positions, *, forward: bool) -> sparse.csr_array:
        """The triples with these predicates, by their subject or their object; shape (terms, triples)."""
        predicates = np.unique(predicates[predicates >= 0])
        key = (forward, predicates.tobytes())
        if key not in self._by_end:
            positions = self._by_predicate[predicates].indices
            ends = (self._graph.subjects if forward else self._graph.objects)[positions]
            self._by_end[key] = incidence(ends, positions, self._by_predicate.shape)
        return self._by_end[key]

    def _identify(self, matches: Matches, placement: Placement) -> Matches:
        """Name the concept of each match. One that the terms leave open appears once per candidate."""
        count = len(placement.concepts)
        # The concepts come first, and then the matches. Rows with the same shared terms have the same key.
        keys = group_ids(
            np.zeros(count + len(matches["patient"]), dtype=bool),
            *(
                np.r_[self._candidates[placement, term], nodes] + 1
                for term, nodes in matches.items()
                if isinstance(term, Term) and term.is_shared
            ),
        )
        # Two candidates are enough to show that a template does not tell them apart.
        concepts = np.argsort(keys[:count], kind="stable")
        concepts = concepts[np.arange(count) - np.searchsorted(keys[concepts], keys[concepts]) < 2]
        by_key = incidence(keys[concepts], concepts, (keys.max() + 1, count))
        rows, concepts = by_key[keys[count:]].tocoo().coords
        return _take(matches, rows) | {"concept": concepts}


def _branching(matches: Matches, triple: Triple) -> int:
    """Tests of known nodes go first, and last the steps from a patient, which meet every observation."""
    fresh = [node for node in (triple.subject, triple.object) if node.is_private and node not in matches]
    if not fresh:
        return 0
    step = ((triple.object if fresh[0] == triple.subject else triple.subject).scope, fresh[0].scope)
    return 2 + _DESCENTS.index(step) if step in _DESCENTS else 1


def _take(matches: Matches, rows: Positions) -> Matches:
    is_unchanged = np.array_equal(rows, np.arange(len(matches["patient"])))
    return matches if is_unchanged else {key: column[rows] for key, column in matches.items()}


def _observations(graph: Graph, cohort: Cohort, placement: Placement, matches: Matches) -> dict[str, NDArray]:
    """The columns of the matched observations, with each `category` as its code."""
    concepts, levels = placement.concepts, cohort.observations["category"].cat.categories
    numbers = dict.fromkeys(("hours", "value", *ENCOUNTER_COLUMNS), np.full(len(matches["patient"]), np.nan))
    terms = [term for term in matches if isinstance(term, Term)]
    # A date is read first, so that the time of day beside it takes its place.
    for term in sorted(terms, key=lambda term: not term.has_datatype("date")):
        placeholder = term.pieces[-2] if term.placeholders else ""
        if placeholder == "value":
            numbers["value"] = graph.values[matches[term]]
        elif placeholder in TIME_COLUMNS:
            numbers[TIME_COLUMNS[placeholder]] = graph.hours[matches[term]]
        elif placeholder == "encounter":
            choice, distinct = factorize(matches[term])
            digits = pc.extract_regex(
                graph.terms.take(distinct), rf"-(?P<number>\d+){re.escape(term.pieces[-1])}$"
            )
            numbers["encounter"] = pc.cast(pc.struct_field(digits, 0), "float64").to_numpy(
                zero_copy_only=False
            )[choice]
    features = np.array([concept.position for concept in concepts], dtype=np.int32)
    codes = levels.get_indexer(pd.Index([concept.category for concept in concepts], dtype=levels.dtype))
    return numbers | {
        "patient": matches["patient"].astype(np.int32),
        "feature": features[matches["concept"]],
        "category": codes[matches["concept"]],
    }
