"""Materialise a cohort under a template, a column at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph.grouping import group_ids
from cohortkg.graph.literals import write_dates, write_hours, write_values
from cohortkg.graph.model import DEFAULT_GRAPH, Graph, Positions, Provenance, joined
from cohortkg.graph.order import count_pairs, ordered_pairs
from cohortkg.template import Template, Term, TimeSetting, Triple, assign_layouts
from cohortkg.template.layout import Placement, has_relations
from cohortkg.template.parsing import PATTERN_NAMESPACES
from cohortkg.template.placeholders import (
    CONCEPT_PLACEHOLDERS,
    OWN_PREFIXES,
    TIME_COLUMNS,
    escape,
)
from cohortkg.template.terms import RDF_TYPE

__all__ = ["batch_size", "build_batches", "build_graph", "graph_prefixes", "patient_terms"]

_BATCH_TRIPLES = 1_000_000

# The distinct texts of a placeholder, and which of them each row has.
Filling = tuple[pa.Array, Positions]
# Takes a placeholder, and the term that holds it.
Fill = Callable[[str, Term], Filling]


def build_graph(cohort: Cohort, template: Template, time: TimeSetting = "timestamps") -> Graph:
    """The cohort's triples, patient by patient. The same cohort always gives the same bytes."""
    fillings = _Fillings(cohort)
    triples = _Triples()
    everyone = np.arange(len(cohort))
    own = triples.block(everyone, everyone * 0, lambda _, term: (fillings.patients[term.is_iri], everyone))
    patients = own.numbers(template.patient)
    own.add(template.patterns.get("patient", ()))

    owner = cohort.observations["patient"].to_numpy(np.int64)
    for placement in assign_layouts(cohort, template, time):
        block = triples.block(owner[placement.rows], placement.rows + 1, fillings.of_placement(placement))
        block.add(placement.layout.triples)

    if has_relations(time) and "order" in template.patterns:
        earlier, later = ordered_pairs(cohort, within_groups=template.manifest.order_within == "group")
        sides = {"observation": earlier, "later": later}
        block = triples.block(
            owner[earlier], earlier + 1, lambda placeholder, _: (fillings.observations, sides[placeholder])
        )
        block.add(template.patterns["order"])

    return replace(
        triples.finish(patients, graph_prefixes(template)), provenance=Provenance(cohort, template, time)
    )


def graph_prefixes(template: Template) -> dict[str, str]:
    """The template's prefixes, less those of its placeholders, and ours for what fills them."""
    instances = template.manifest.instances.partition("$(")[0]
    ours = {"data": instances, **OWN_PREFIXES}
    return ours | {name: iri for name, iri in template.prefixes.items() if iri not in PATTERN_NAMESPACES}


def build_batches(
    cohort: Cohort,
    template: Template,
    time: TimeSetting = "timestamps",
    *,
    triples: int = _BATCH_TRIPLES,
    build: Callable[[Cohort, Template, TimeSetting], Graph] = build_graph,
) -> Iterator[Graph]:
    """The graphs of consecutive runs of patients, each of about so many triples."""
    for batch in cohort.batches(batch_size(cohort, template, time, triples)) if len(cohort) else [cohort]:
        yield build(batch, template, time)


def batch_size(cohort: Cohort, template: Template, time: TimeSetting, triples: int = _BATCH_TRIPLES) -> int:
    """How many observations give about so many triples. Templates differ in that fiftyfold."""
    placements = assign_layouts(cohort, template, time)
    total = sum(len(placement.rows) * len(placement.layout.triples) for placement in placements)
    if has_relations(time):
        total += count_pairs(cohort) * len(template.patterns.get("order", ()))
    return max(1, triples * len(cohort.observations) // max(total, 1))


def patient_terms(patients: Sequence[str], term: Term) -> list[str]:
    """The IRI that a per-patient term of a template has for each patient."""
    return [term.text.replace("$(patient)", escape(patient, in_iri=True)) for patient in patients]


def _column(texts: Sequence[str | None]) -> pa.Array:
    return pa.array(texts, pa.large_string())


class _Fillings:
    """The text of each placeholder, for the observations of one cohort."""

    def __init__(self, cohort: Cohort) -> None:
        self._rows = cohort.observations
        self.patients = {
            in_iri: _column([escape(patient, in_iri=in_iri) for patient in cohort.patients])
            for in_iri in (False, True)
        }

    @cached_property
    def observations(self) -> pa.Array:
        """Each is its patient and a running number, so no other patient's data can rename it."""
        owner = self._rows["patient"].to_numpy()
        running = np.arange(len(owner)) - np.searchsorted(owner, owner) + 1
        return joined([self.patients[True].take(owner), pc.cast(running, pa.large_string())], separator="-")

    def _encounters(self, rows: Positions, *, in_iri: bool) -> Filling:
        """Each is its patient and its number."""
        owner, number = (
            self._rows[name].to_numpy()[rows].astype(np.int64) for name in ("patient", "encounter")
        )
        choice, distinct = pd.factorize(owner << 32 | number)
        numbers = pc.cast(distinct & 0xFFFFFFFF, pa.large_string())
        return joined([self.patients[in_iri].take(distinct >> 32), numbers], separator="-"), choice

    def _refuse_fractions(self, placement: Placement) -> None:
        is_fraction = self._rows["value"].to_numpy()[placement.rows] % 1 != 0
        if is_fraction.any():
            feature = placement.concepts[placement.concept_of_row[is_fraction.argmax()]].feature
            raise InputError(
                f"pattern:{placement.layout.pattern} writes xsd:integer, but {feature.name!r} has values "
                "that are not whole. Use xsd:decimal, or a tag that keeps the pattern to counts and scores."
            )

    def of_placement(self, placement: Placement) -> Fill:
        def fill(placeholder: str, term: Term) -> Filling:
            in_iri = term.is_iri
            if placeholder in CONCEPT_PLACEHOLDERS:
                texts = [concept.fill(placeholder, in_iri=in_iri) for concept in placement.concepts]
                return _column(texts), placement.concept_of_row
            if placeholder == "observation":
                return self.observations, placement.rows
            if placeholder == "patient":
                return self.patients[in_iri], self._rows["patient"].to_numpy(np.int64)[placement.rows]
            if placeholder == "encounter":
                return self._encounters(placement.rows, in_iri=in_iri)
            if term.has_datatype("integer"):
                self._refuse_fractions(placement)
            write_time = write_dates if term.has_datatype("date") else write_hours
            write = write_values if placeholder == "value" else write_time
            column = TIME_COLUMNS.get(placeholder, "value")
            choice, distinct = pd.factorize(self._rows[column].to_numpy()[placement.rows])
            return _column(write(distinct)), choice

        return fill


class _Triples:
    """Collects columns of triples. Until `finish`, one text may have several numbers."""

    def __init__(self) -> None:
        self._texts: list[pa.Array] = []
        self._shared: list[NDArray[np.bool_]] = []
        self._count = 0
        self._columns: list[NDArray[np.int32]] = []
        self._places: list[Positions] = []
        self._may_repeat: list[NDArray[np.bool_]] = []

    def block(self, owner: Positions, rank: Positions, fill: Fill) -> "_Block":
        """Rows that all get the same triples. They are written in order of patient, then of `rank`."""
        return _Block(self, owner.astype(np.int64) << 32 | rank, fill)

    def register(self, texts: pa.Array, *, shared: bool) -> int:
        self._texts.append(texts)
        self._shared.append(np.full(len(texts), shared))
        self._count += len(texts)
        return self._count - len(texts)

    def append(self, columns: Sequence[Positions], places: Positions, *, may_repeat: bool) -> None:
        self._columns.append(np.array(columns, dtype=np.int32))
        self._places.append(places)
        self._may_repeat.append(np.full(len(places), may_repeat))

    def finish(self, patients: Positions, prefixes: dict[str, str]) -> Graph:
        encoded = pc.dictionary_encode(pa.concat_arrays(self._texts))
        number = np.append(encoded.indices.to_numpy(), np.int32(DEFAULT_GRAPH))
        shared = np.zeros(len(encoded.dictionary), dtype=bool)
        shared[number[:-1][np.concatenate(self._shared)]] = True

        order = np.argsort(np.concatenate([np.empty(0, np.int64), *self._places]), kind="stable")
        columns = number[np.concatenate([np.empty((4, 0), np.int32), *self._columns], axis=1)[:, order]]
        suspects = np.flatnonzero(np.concatenate([np.empty(0, bool), *self._may_repeat])[order])
        repeated = suspects[pd.DataFrame(columns[:, suspects].T).duplicated().to_numpy()]
        subjects, predicates, objects, contexts = np.ascontiguousarray(np.delete(columns, repeated, axis=1))
        named = contexts if (contexts != DEFAULT_GRAPH).any() else None
        return Graph(
            encoded.dictionary, subjects, predicates, objects, named, number[patients], shared, prefixes
        )


class _Block:
    def __init__(self, triples: _Triples, places: Positions, fill: Fill) -> None:
        self._triples, self._places, self._fill = triples, places, fill
        self._known: dict[Term | None, Positions] = {None: np.full(len(places), DEFAULT_GRAPH)}
        self._spellings: dict[Term, set[str]] = {}

    def add(self, triples: Sequence[Triple]) -> None:
        # What is said of one node stands together, which Turtle abbreviates.
        descriptions = defaultdict(list)
        for triple in triples if len(self._places) else ():
            descriptions[triple.context, triple.subject].append(triple)
        for described in descriptions.values():
            described.sort(key=lambda triple: triple.predicate.text != RDF_TYPE)
            columns = [[self.numbers(term) for term in triple] for triple in described]
            for triple, numbers in zip(described, columns, strict=True):
                # A triple that mentions no node of the observation can come from several of them.
                may_repeat = (
                    triple.subject.is_shared
                    or "observation" not in triple.placeholders
                    or any(other != triple and self._may_coincide(triple, other) for other in described)
                )
                self._triples.append(numbers, self._places, may_repeat=may_repeat)

    def _may_coincide(self, first: Triple, second: Triple) -> bool:
        """As `var:code` and `var:concept` do for a feature without a code."""
        return all(
            one == other or not self._spellings.get(one, set()).isdisjoint(self._spellings.get(other, ()))
            for one, other in ((first.predicate, second.predicate), (first.object, second.object))
        )

    def numbers(self, term: Term | None) -> Positions:
        if term is not None and term not in self._known:
            texts, choice = self._texts(term)
            if term.is_shared:
                self._spellings[term] = set(texts.to_pylist())
            self._known[term] = self._triples.register(texts, shared=term.is_shared) + choice
        return self._known[term]

    def _texts(self, term: Term) -> Filling:
        if not term.placeholders:
            return _column([term.text]), np.zeros(len(self._places), dtype=np.int64)
        fillings = {placeholder: self._fill(placeholder, term) for placeholder in sorted(term.placeholders)}
        choice = group_ids(*(chosen for _, chosen in fillings.values()))
        example = np.empty(choice.max(initial=-1) + 1, dtype=np.int64)
        example[choice] = np.arange(len(choice))
        parts = [
            fillings[piece][0].take(fillings[piece][1][example]) if position % 2 else piece
            for position, piece in enumerate(term.pieces)
        ]
        return joined(parts), choice
