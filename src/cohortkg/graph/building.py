"""Materialise a cohort under a template, a column at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph.assembly import Assembly, Fill, Filling, spelled
from cohortkg.graph.grouping import factorize
from cohortkg.graph.literals import write_dates, write_hours, write_values
from cohortkg.graph.model import Graph, Positions, Provenance, joined
from cohortkg.graph.order import count_pairs, ordered_pairs
from cohortkg.template import Template, Term, TimeSetting, assign_layouts
from cohortkg.template.layout import Placement, has_relations
from cohortkg.template.parsing import PATTERN_NAMESPACES
from cohortkg.template.placeholders import (
    CONCEPT_PLACEHOLDERS,
    OWN_PREFIXES,
    TIME_COLUMNS,
    escape,
)

__all__ = ["batch_size", "build_batches", "build_graph", "graph_prefixes", "patient_terms"]

_BATCH_TRIPLES = 1_000_000


def build_graph(cohort: Cohort, template: Template, time: TimeSetting = "timestamps") -> Graph:
    """The cohort's triples, patient by patient. The same cohort always gives the same bytes."""
    provenance, fillings = Provenance(cohort, template, time), _Fillings(cohort)
    triples = Assembly()
    everyone = np.arange(len(cohort))
    own = triples.block(everyone, everyone * 0, lambda _, term: (fillings.patients[term.is_iri], everyone))
    patients = own.numbers(template.patient)
    own.add(template.patterns.get("patient", ()))

    owner = cohort.observations["patient"].to_numpy(np.int64)
    for placement in provenance.placements:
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

    return replace(triples.finish(patients, graph_prefixes(template)), provenance=provenance)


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
    return spelled(term, {"patient": _escaped(patients, in_iri=True)}).to_pylist()


def _escaped(texts: Sequence[str], *, in_iri: bool) -> pa.Array:
    column = _column(texts)
    is_unusual = pc.match_substring_regex(column, r"[^\w-]")
    escaped = [escape(text, in_iri=in_iri) for text in column.filter(is_unusual).to_pylist()]
    return pc.replace_with_mask(column, is_unusual, _column(escaped))


def _column(texts: Sequence[str | None]) -> pa.Array:
    return pa.array(texts, pa.large_string())


class _Fillings:
    """The text of each placeholder, for the observations of one cohort."""

    def __init__(self, cohort: Cohort) -> None:
        self._rows = cohort.observations
        self.patients = {in_iri: _escaped(cohort.patients, in_iri=in_iri) for in_iri in (False, True)}

    @cached_property
    def observations(self) -> pa.Array:
        """Each is its patient and a running number, so no other patient's data can rename it."""
        owner = self._rows["patient"].to_numpy()
        counts = np.bincount(owner)
        running = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        numbers = pc.cast(np.arange(1, counts.max(initial=0) + 1), pa.large_string())
        return joined([self.patients[True].take(owner), numbers.take(running)], separator="-")

    def _encounters(self, rows: Positions, *, in_iri: bool) -> Filling:
        """Each is its patient and its number."""
        owner, number = (
            self._rows[name].to_numpy()[rows].astype(np.int64) for name in ("patient", "encounter")
        )
        choice, distinct = factorize(owner << 32 | number)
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
                texts = [concept.fill(placeholder, in_iri=in_iri) or "" for concept in placement.concepts]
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
            choice, distinct = factorize(self._rows[column].to_numpy()[placement.rows])
            if placeholder == "value":
                return write_values(distinct), choice
            return _column((write_dates if term.has_datatype("date") else write_hours)(distinct)), choice

        return fill
