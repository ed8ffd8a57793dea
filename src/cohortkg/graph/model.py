"""Triples as integer columns over a table of terms."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.literals import Literals
from cohortkg.template import Template, TimeSetting, assign_layouts
from cohortkg.template.layout import Placement

if TYPE_CHECKING:
    import rdflib

__all__ = [
    "DEFAULT_GRAPH",
    "Graph",
    "Mask",
    "Numbers",
    "Positions",
    "Provenance",
    "ill_typed_literals_unremarked",
    "joined",
]

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int32]
Positions = NDArray[np.integer]
DEFAULT_GRAPH = -1
_LINES_PER_CHUNK = 100_000
_PARSED = ("literals", "values", "hours")


@dataclass(frozen=True)
class Provenance:
    """What a graph was built from."""

    cohort: Cohort
    template: Template
    time: TimeSetting

    @cached_property
    def placements(self) -> list[Placement]:
        return assign_layouts(self.cohort, self.template, self.time)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An RDF graph or dataset, as integer columns over a table of terms.

    Attributes:
        terms: Each distinct term in N-Triples syntax. Its position is its number.
        subjects, predicates, objects: Term numbers; shape (triples,).
        contexts: The named graph of each triple, or `DEFAULT_GRAPH`; None if there is no named graph.
        patients: The term number of each patient, in the cohort's order.
        shared: Whether a term belongs to no one patient, as a class, code or label; shape (terms,).
        prefixes: For the formats that abbreviate.
        provenance: Set by `build_graph`, so that writing can refuse a leak that the triples do not show.
    """

    terms: pa.LargeStringArray
    subjects: Numbers
    predicates: Numbers
    objects: Numbers
    contexts: Numbers | None
    patients: Numbers
    shared: NDArray[np.bool_]
    prefixes: Mapping[str, str] = field(default_factory=dict)
    provenance: Provenance | None = None

    def __len__(self) -> int:
        return len(self.subjects)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} triples, {len(self.patients):,} patients)"

    @cached_property
    def literals(self) -> Literals:
        return Literals(self.terms)

    @property
    def is_literal(self) -> Mask:
        return self.literals.mask

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """Per term, the number in a literal of a numeric datatype, or NaN."""
        return self.literals.values()

    @cached_property
    def hours(self) -> NDArray[np.float64]:
        """Per term, the time in a literal of a date or time datatype, or NaN, as `parse_hours` reads it."""
        return self.literals.hours()

    @cached_property
    def predicate_numbers(self) -> dict[str, int]:
        """The number of each term that is the predicate of some triple."""
        numbers = np.flatnonzero(self.term_mask(self.predicates))
        return dict(zip(self.texts(numbers), numbers.tolist(), strict=True))

    def numbers(self, texts: Sequence[str] | pa.Array) -> Numbers:
        """The number of each term, or -1 where the graph lacks it."""
        if not len(texts):
            return np.empty(0, dtype=np.int32)
        wanted = pc.dictionary_encode(pa.array(texts, pa.large_string()))
        # Hashing the few that are wanted is cheaper than hashing all terms.
        hits = pc.index_in(self.terms, value_set=wanted.dictionary)
        found = np.full(len(wanted.dictionary), -1, dtype=np.int32)
        found[hits.drop_null().to_numpy()] = np.flatnonzero(hits.is_valid().to_numpy(zero_copy_only=False))
        return found[wanted.indices.to_numpy()]

    def texts(self, numbers: NDArray[np.integer]) -> list[str]:
        return self.terms.take(numbers).to_pylist()

    def term_mask(self, numbers: Positions) -> Mask:
        """Whether each term is among these numbers. The -1 of an absent term marks nothing."""
        mask = np.zeros(len(self.terms) + 1, dtype=bool)
        mask[numbers] = True
        return mask[:-1]

    def has_predicate(self, predicates: Sequence[str]) -> Mask:
        """Whether each triple has one of these predicates, given in N-Triples syntax."""
        numbers = [self.predicate_numbers[text] for text in predicates if text in self.predicate_numbers]
        return np.isin(self.predicates, numbers, kind="sort")

    def select(self, rows: Mask | Positions | slice) -> Self:
        """Some of the triples, over the same terms."""
        return self._over_same_terms(
            subjects=self.subjects[rows],
            predicates=self.predicates[rows],
            objects=self.objects[rows],
            contexts=None if self.contexts is None else self.contexts[rows],
        )

    def merged(self) -> Self:
        """The union of the named graphs and the default graph, with each triple once."""
        if self.contexts is None:
            return self
        firsts = first_of_each(self.subjects, self.predicates, self.objects)[0]
        return replace(self, contexts=None).select(firsts)

    def rdflib_terms(self) -> dict[int, "rdflib.term.Node"]:
        """The terms of the triples as rdflib's, by number. Literals keep their spelling."""
        used = np.flatnonzero(self.term_mask(np.r_[self.subjects, self.predicates, self.objects]))
        document = "".join(f"<a:a> <a:a> {text} .\n" for text in self.texts(used))
        parsed = pyoxigraph.parse(document, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)
        with ill_typed_literals_unremarked():
            return dict(zip(used.tolist(), (_rdflib_term(quad.object) for quad in parsed), strict=True))

    def to_rdflib(self) -> "rdflib.Graph":
        """The union of the named graphs as an rdflib graph."""
        import rdflib

        nodes = self.rdflib_terms()
        graph = rdflib.Graph()
        for prefix, namespace in self.prefixes.items():
            graph.bind(prefix, namespace, replace=True)
        for subject, predicate, target in np.c_[self.subjects, self.predicates, self.objects].tolist():
            graph.add((nodes[subject], nodes[predicate], nodes[target]))
        return graph

    def lines(self, *, with_contexts: bool = False) -> Iterator[bytes]:
        """The graph as N-Triples or N-Quads, many lines at a time."""
        columns = [self.subjects, self.predicates, self.objects]
        if with_contexts and self.contexts is not None:
            columns.append(self.contexts)
        for start in range(0, len(self), _LINES_PER_CHUNK):
            chunk = [column[start : start + _LINES_PER_CHUNK] for column in columns]
            parts = [self.terms.take(pa.array(numbers, mask=numbers == DEFAULT_GRAPH)) for numbers in chunk]
            yield _as_bytes(joined([*parts, ".\n"], separator=" "))

    def _over_same_terms(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, but the new graph is spared from parsing the terms again."""
        other = replace(self, **changes)
        vars(other).update({name: vars(self)[name] for name in _PARSED if name in vars(self)})
        return other


@contextmanager
def ill_typed_literals_unremarked() -> Iterator[None]:
    """rdflib logs a traceback for a literal such as `"high"^^xsd:integer`, which is for SHACL to report."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("rdflib.term")
    logger.addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.removeFilter(drop)


def _rdflib_term(term: Any) -> "rdflib.term.Node":
    import rdflib

    if not isinstance(term, pyoxigraph.Literal):
        return (rdflib.BNode if isinstance(term, pyoxigraph.BlankNode) else rdflib.URIRef)(term.value)
    is_plain = term.language or term.datatype.value.endswith("XMLSchema#string")
    return rdflib.Literal(
        term.value, term.language, None if is_plain else term.datatype.value, normalize=False
    )


def _as_bytes(texts: pa.LargeStringArray) -> bytes:
    """A column of text, end to end, in UTF-8."""
    _, offsets, text = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return text[start:stop].to_pybytes()


def joined(parts: Sequence[pa.Array | str], separator: str = "") -> pa.LargeStringArray:
    """Join columns of text and constants, row by row, passing over nulls."""
    typed = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*typed, pa.scalar(separator, pa.large_string()), null_handling="skip")
