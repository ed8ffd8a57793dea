"""The nodes that patients share in a cohort's graph, and the words for each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyoxigraph

from cohortkg.cohort import Cohort
from cohortkg.template import Template, Term, TimeSetting, Triple, assign_layouts, shipped_vocabulary
from cohortkg.template.ontology import read_ontology
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import Concept
from cohortkg.template.terms import RDF_TYPE

__all__ = ["Node", "Nodes", "known_labels", "lexical_form", "words_of"]

_LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
_CODE_PLACEHOLDERS = {"code", "code_iri", "feature_code_iri"}
_FEATURE_PLACEHOLDERS = {"feature", "label", "feature_code_iri"}
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@dataclass(frozen=True)
class Node:
    """A shared node.

    Attributes:
        label: Empty if neither a label nor its name says anything in words.
        is_labelled: False if the words of its name stand in for a label.
        concept: What it stands for, or one of them if several have its code.
        kind: The IRI of its class, for a fixed node that a template gives one.
    """

    term: str
    label: str
    is_labelled: bool = True
    concept: Concept | None = None
    kind: str | None = None

    @property
    def iri(self) -> str | None:
        return self.term[1:-1] if self.term.startswith("<") else None


class Nodes:
    """The shared nodes of a cohort's graph, found from the template's patterns without building it.

    Args:
        files: Ontologies whose labels go before the shipped ones.
    """

    def __init__(
        self, cohort: Cohort, template: Template, time: TimeSetting, files: Sequence[Path] = ()
    ) -> None:
        self._labels, self._kinds = known_labels(files), dict[str, str]()
        self._note_statements(template)
        uses: dict[str, list[tuple[Term, Concept | None]]] = defaultdict(list)
        for term, concept in _uses(cohort, template, time):
            uses[term.for_concept(concept) if concept else term.text].append((term, concept))
        self._nodes = {text: self._described(text, uses[text]) for text in sorted(uses)}

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def __len__(self) -> int:
        return len(self._nodes)

    def __getitem__(self, term: str) -> Node:
        """Any term, also one that the graph does not use."""
        return self._nodes.get(term) or self._fixed(term)

    def of_concept(self, concept: Concept, term: str, *, with_level: bool = True) -> Node:
        """A feature that is known by its name or code alone takes the label of that code, if there is one."""
        feature = concept.feature
        label, is_labelled = feature.label, feature.label != feature.name
        if feature.code and (not is_labelled or label in (str(feature.code), feature.code.value)):
            label = self._labels.get(feature.code.iri, "")
            is_labelled = bool(label)
        if not is_labelled:
            label = " ".join(_telling_words(feature.name.replace(str(feature.code), "")))
        if with_level and concept.category is not None:
            level = self._labels.get(concept.code.iri if concept.code else "", concept.category)
            label = f"{label}: {level}" if label else " ".join(_telling_words(level))
        return Node(term, label, is_labelled, concept)

    def _note_statements(self, template: Template) -> None:
        for triples in template.patterns.values():
            for subject, predicate, target, _ in triples:
                if subject.placeholders or target.placeholders:
                    continue
                if predicate.text == _LABEL and not target.is_iri:
                    self._labels[subject.text[1:-1]] = lexical_form(target.text)
                elif predicate.text == RDF_TYPE:
                    self._kinds.setdefault(subject.text, target.text[1:-1])

    def _described(self, text: str, uses: Sequence[tuple[Term, Concept | None]]) -> Node:
        term, concept = uses[0]
        if concept is None or (not term.identifies and not term.placeholders & {"unit", "unit_name"}):
            return self._fixed(text)
        if not term.identifies:
            return Node(text, f"unit {concept.feature.unit or 1}")
        if term.placeholders & _CODE_PLACEHOLDERS and (label := self._labels.get(text[1:-1])):
            return Node(text, label, concept=concept)
        nodes = [
            self.of_concept(c, text, with_level=bool(t.placeholders - _FEATURE_PLACEHOLDERS))
            for t, c in uses
            if c
        ]
        if term.placeholders == {"category"}:
            return Node(text, concept.category or "", concept=concept if len(nodes) == 1 else None)
        return Node(text, _common([node.label for node in nodes]), nodes[0].is_labelled, concept)

    def _fixed(self, text: str) -> Node:
        if not text.startswith("<"):
            return Node(text, lexical_form(text))
        kind = self._kinds.get(text)
        label = self._labels.get(text[1:-1]) or self._labels.get(kind or "")
        return Node(
            text, label or " ".join(_telling_words(unquote(local_name(text)))), bool(label), kind=kind
        )


def known_labels(files: Sequence[Path]) -> dict[str, str]:
    """By IRI. A later file goes before an earlier one, and all go before the shipped vocabulary."""
    sources: list[Mapping] = [shipped_vocabulary(), *(read_ontology(file).entries for file in files)]
    return {iri: entry.label for entries in sources for iri, entry in entries.items() if entry.label}


def words_of(text: str) -> list[str]:
    """Split a label or a name into words, in lower case.

    >>> words_of("hasSPHNConcept"), words_of("heart_rate, first (37.5°)")
    (['has', 'sphn', 'concept'], ['heart', 'rate', 'first', '37', '5'])
    """
    return re.findall(r"[^\W_]+", _CAMEL_CASE.sub(" ", text).casefold())


def _telling_words(name: str) -> list[str]:
    """None for an identifier, such as `SIO_000015`, `C08CA06` or `x1`."""
    words = words_of(name)
    is_identifier = re.search(r"\d{4}", name) or not any(re.match(r"[^\W\d]{2}", word) for word in words)
    return [] if is_identifier else words


def _uses(cohort: Cohort, template: Template, time: TimeSetting) -> Iterator[tuple[Term, Concept | None]]:
    def shared(triples: Sequence[Triple]) -> list[Term]:
        return sorted({end for t in triples for end in (t.subject, t.object) if end.is_shared})

    yield from ((term, None) for term in shared(template.patterns.get("patient", ())))
    for placement in assign_layouts(cohort, template, time):
        for term in shared([*placement.layout.triples, *placement.layout.order]):
            yield from ((term, concept) for concept in (placement.concepts if term.placeholders else [None]))


def _common(labels: Sequence[str]) -> str:
    """The words that labels start with, as "Sodium" for the summaries that share its code."""
    columns = zip(*(label.split() for label in labels), strict=False)
    shared = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
    return " ".join(shared).rstrip(",:") or min(labels)


def lexical_form(literal: str) -> str:
    statement = f"<urn:s> <urn:p> {literal} ."
    return next(pyoxigraph.parse(statement, pyoxigraph.RdfFormat.N_TRIPLES)).object.value
