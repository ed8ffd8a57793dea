"""Materialise a cohort under a template, a column at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph.grouping import groups_of
from cohortkg.graph.literals import write_dates, write_hours, write_values
from cohortkg.graph.model import DEFAULT_GRAPH, Graph, Numbers, Positions, Provenance, joined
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
        fill = fillings.of_placement(placement)
        block = triples.block(owner[placement.rows], placement.rows + 1, fill, owns_rows=True)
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
            column = TIME_COLUMNS.get(placeholder, "value")
            choice, distinct = pd.factorize(self._rows[column].to_numpy()[placement.rows])
            if placeholder == "value":
                return write_values(distinct), choice
            return _column((write_dates if term.has_datatype("date") else write_hours)(distinct)), choice

        return fill


class _Texts(NamedTuple):
    """The distinct texts that a term has in one block.

    Attributes:
        starts: Each text begins with one of these.
        is_own: Whether they are nodes of observations that are in no other block.
    """

    term: Term
    texts: pa.Array
    starts: set[str]
    is_own: bool


class _Triples:
    """Collects columns of triples. Until `finish`, one text may have several numbers."""

    def __init__(self) -> None:
        self._texts: list[_Texts] = []
        self._count = 0
        self._columns: list[Sequence[Positions]] = []
        self._places: list[Positions] = []
        self._may_repeat: list[bool] = []

    def block(self, owner: Positions, rank: Positions, fill: Fill, *, owns_rows: bool = False) -> "_Block":
        """Rows that all get the same triples. They must be in order of patient, then of `rank`.

        Args:
            owns_rows: Whether each row is an observation, and no other such block has it.
        """
        return _Block(self, owner.astype(np.int64) << 32 | rank, fill, owns_rows=owns_rows)

    def register(self, texts: _Texts) -> int:
        self._texts.append(texts)
        self._count += len(texts.texts)
        return self._count - len(texts.texts)

    def append(self, columns: Sequence[Positions], places: Positions, *, may_repeat: bool) -> None:
        self._columns.append(columns)
        self._places.append(places)
        self._may_repeat.append(may_repeat)

    def finish(self, patients: Positions, prefixes: dict[str, str]) -> Graph:
        terms, number = self._distinct_terms()
        shared = np.zeros(len(terms), dtype=bool)
        shared[number[self._per_text([texts.term.is_shared for texts in self._texts])]] = True

        def column(position: int) -> Numbers:
            return number.take(np.concatenate([np.empty(0, int), *(own[position] for own in self._columns)]))

        number = np.append(number, np.int32(DEFAULT_GRAPH))
        has_contexts = any(own[3][0] != DEFAULT_GRAPH for own in self._columns)
        columns = [column(position) for position in range(3 + has_contexts)]
        order = np.argsort(np.concatenate([np.empty(0, np.int64), *self._places]), kind="stable")
        may_repeat = np.repeat(np.array(self._may_repeat, bool), [*map(len, self._places)])[order]
        suspects, is_kept = np.flatnonzero(may_repeat), ~may_repeat
        is_kept[suspects[groups_of(*(column[order[suspects]] + 1 for column in columns))[1]]] = True
        order = order[is_kept]
        subjects, predicates, objects, *contexts = (column[order] for column in columns)
        named = contexts[0] if contexts else None
        return Graph(terms, subjects, predicates, objects, named, number[patients], shared, prefixes)

    def _per_text(self, flags: list[bool]) -> Positions:
        """The texts of those entries of `_texts` that are flagged."""
        return np.flatnonzero(np.repeat(flags, [len(texts.texts) for texts in self._texts]))

    def _distinct_terms(self) -> tuple[pa.Array, Numbers]:
        """Each text once, in order of appearance, and the position there of every text."""
        # Hashing is the cost. Most texts are spared it, as nodes of observations that nothing else can spell.
        unique = {term for term in {t.term for t in self._texts if t.is_own} if not self._has_rival(term)}
        texts = pa.concat_arrays([texts.texts for texts in self._texts])
        hashed = self._per_text([texts.term not in unique for texts in self._texts])
        ids, firsts = groups_of(pc.dictionary_encode(texts.take(hashed)).indices.to_numpy())
        is_first = np.ones(len(texts), dtype=bool)
        is_first[hashed] = False
        is_first[hashed[firsts]] = True
        number = np.cumsum(is_first, dtype=np.int32) - 1
        number[hashed] = number[hashed[firsts]][ids]
        return texts.filter(is_first), number

    def _has_rival(self, node: Term) -> bool:
        """Whether another term, or a block that does not own its rows, may spell one of a node's texts."""
        own = node.pieces[0]
        return any(
            start.startswith(own) or own.startswith(start)
            for texts in self._texts
            if not (texts.is_own and texts.term == node)
            for start in texts.starts
        )


class _Block:
    def __init__(self, triples: _Triples, places: Positions, fill: Fill, *, owns_rows: bool) -> None:
        self._triples, self._places, self._fill, self._owns_rows = triples, places, fill, owns_rows
        self._known: dict[Term | None, Positions] = {None: np.broadcast_to(DEFAULT_GRAPH, len(places))}
        self._spellings: dict[Term, set[str]] = {}
        self._choices: dict[str, Positions] = {}
        self._groupings: dict[frozenset[str], tuple[Positions, Positions]] = {
            frozenset(): (np.zeros(len(places), dtype=np.int64), np.arange(1))
        }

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
                is_common = "observation" not in triple.placeholders
                rows = self._grouping(triple.placeholders)[1] if is_common else slice(None)
                may_repeat = (
                    is_common
                    or triple.subject.is_shared
                    or any(other != triple and self._may_coincide(triple, other) for other in described)
                )
                self._triples.append(
                    [own[rows] for own in numbers], self._places[rows], may_repeat=may_repeat
                )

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
            starts = self._spellings.get(term, {term.pieces[0]})
            is_own = self._owns_rows and term.placeholders == {"observation"}
            self._known[term] = self._triples.register(_Texts(term, texts, starts, is_own)) + choice
        return self._known[term]

    def _texts(self, term: Term) -> Filling:
        texts = {}
        for placeholder in term.placeholders:
            texts[placeholder], self._choices[placeholder] = self._fill(placeholder, term)
        choice, examples = self._grouping(term.placeholders)
        parts = [
            texts[piece].take(self._choices[piece][examples]) if position % 2 else piece
            for position, piece in enumerate(term.pieces)
        ]
        return joined(parts) if texts else _column([term.text]), choice

    def _grouping(self, placeholders: frozenset[str]) -> tuple[Positions, Positions]:
        """Group the rows that fill some placeholders alike: each row's group, and each group's first row."""
        if placeholders not in self._groupings:
            self._groupings[placeholders] = groups_of(*(self._choices[name] for name in placeholders))
        return self._groupings[placeholders]
