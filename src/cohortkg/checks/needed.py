"""Which triples of a graph from a file a model must get, as no cohort lists its observations."""

from collections.abc import Collection
from functools import cache

import numpy as np

from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import Contents, content_triples, describes_terms, group_contents
from cohortkg.graph.literals import NUMBER_TYPES, TIME_TYPES
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.outcomes import words_of
from cohortkg.graph.terms import has_datatype, resembles
from cohortkg.template import Direction, Template, Term
from cohortkg.template.routes import part_of
from cohortkg.template.terms import RDF_TYPE

__all__ = ["NUMERIC_TEXT", "file_contents", "is_naming"]

NUMERIC_TEXT = "numbers as text"
_NAMING_WORDS = {"id", "identifier", "code", "label", "name", "version", "reference", "display", "unit"}


def file_contents(
    graph: PatientGraph, direction: Direction, template: Template | None, value_predicates: Collection[str]
) -> Contents:
    """The graph's contents, each group with the flags `needed` and `read`.

    Args:
        template: The one that built the graph, if any.
        value_predicates: Those whose numbers the model reads, in N-Triples syntax; if empty, the
            template's own, or all.
    """
    is_number = has_datatype(graph, f"{NUMBER_TYPES}|boolean")[graph.objects]
    is_time = has_datatype(graph, TIME_TYPES)[graph.objects]
    triples = content_triples(graph)
    if template:
        read, needed = _by_template(graph, template, is_number | is_time)
    else:
        read, needed = np.ones(len(graph), dtype=bool), _by_links(graph, triples, is_number, is_time)
    if value_predicates:
        read = graph.has_predicate(list(value_predicates)) | ~is_number

    contents = group_contents(graph, triples, direction, needed=needed[triples], read=read[triples])
    groups = contents.groups
    spells_number = ~np.isnan(graph.literals.values(untyped=True))[graph.objects[triples]]
    is_numeric = np.bincount(contents.group_ids, spells_number) * 2 > np.bincount(contents.group_ids)
    is_value = np.array([not is_naming(path) for path in groups["path"]], dtype=bool)
    groups.loc[is_numeric & is_value & groups["needed"] & (template is None), "holds"] = NUMERIC_TEXT
    return contents


def is_naming(path: str) -> bool:
    """Whether a path ends in an identifier or code, which may be digits without being a number."""
    # FHIR keeps every literal under a last step of its own.
    path = path.removesuffix("/fhir:v").removesuffix("/fhir:value")
    return not _NAMING_WORDS.isdisjoint(words_of(path.rpartition("/")[2]))


def _by_links(graph: PatientGraph, contents: Positions, is_number: Mask, is_time: Mask) -> Mask:
    """Per triple, whether it is needed. That is true of three kinds:

    - everything in a record, except labels and similar descriptions;
    - numbers and times on the shared nodes that records point at;
    - unlinked numbers, and other unlinked triples that resemble those of the records.
    """
    subjects, predicates = graph.subjects, graph.predicates
    in_record, is_linked = graph.private[subjects] | graph.private[graph.objects], graph.hops[subjects] >= 0
    is_text = graph.is_literal[graph.objects] & ~is_number & ~is_time
    describes, typed = describes_terms(graph), graph.has_predicate([RDF_TYPE])

    # A single unlinked node, of a class that no record has, is taken to describe the dataset.
    is_repeated = np.bincount(predicates[~is_linked & ~in_record], minlength=len(graph.terms))[predicates] > 1
    record_classes = graph.term_mask(graph.objects[typed & in_record])
    is_like_record = graph.term_mask(subjects[typed & record_classes[graph.objects]])[subjects]
    is_usual = graph.term_mask(predicates[contents[(in_record & ~is_text)[contents]]])[predicates]
    is_lost = is_number | ((is_time | is_usual) & (is_repeated | is_like_record))
    return np.select([in_record, is_linked], [~(describes & is_text), is_number | is_time], is_lost)


def _by_template(graph: PatientGraph, template: Template, is_measured: Mask) -> tuple[Mask, Mask]:
    """Per triple, whether a model on this template reads it, and whether it is part of an observation."""

    @cache
    def fits(term: Term) -> Mask:
        return resembles(graph.terms, term)

    is_part, is_scaffold = np.zeros((2, len(graph)), dtype=bool)
    for pattern in {triple for triples in template.patterns.values() for triple in triples}:
        if pattern.subject.is_private and pattern.object.is_private:
            continue
        rows = np.flatnonzero(fits(pattern.predicate)[graph.predicates])
        for term, column in ((pattern.subject, graph.subjects), (pattern.object, graph.objects)):
            rows = rows if term.is_private else rows[fits(term)[column[rows]]]
        if part_of(pattern):
            is_part[rows] = True
        elif pattern.object.is_iri or not pattern.object.placeholders:
            is_scaffold[rows] = True
        else:
            # Such a literal fits any text, so it must not excuse a code under the same predicate.
            is_scaffold[rows[is_measured[rows]]] = True
    unread = is_measured & ~is_part & ~is_scaffold
    return ~unread, unread | (is_part & (is_measured | ~is_scaffold))
