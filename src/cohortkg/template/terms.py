"""Terms and triples of a pattern."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from cohortkg.template.placeholders import (
    BASE,
    CONCEPT_PLACEHOLDERS,
    IDENTIFYING_PLACEHOLDERS,
    VARIABLES,
    XSD,
    Concept,
)

__all__ = ["NEEDS", "RDF_TYPE", "Term", "Triple", "prefixed_name", "spell"]

RDF_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
_VARIABLE_NAMES = {text: f"var:{name}" for name, text in VARIABLES.items()} | {RDF_TYPE: "a"}
_PLACEHOLDER = re.compile(r"\$\(([^()]*)\)")


@dataclass(frozen=True, order=True)
class Term:
    """A term in N-Triples syntax, with placeholders such as `$(value)`."""

    text: str

    @cached_property
    def pieces(self) -> list[str]:
        """Fixed text and names of placeholders in turn, starting and ending with fixed text."""
        return _PLACEHOLDER.split(self.text)

    @cached_property
    def placeholders(self) -> frozenset[str]:
        return frozenset(self.pieces[1::2])

    @property
    def is_iri(self) -> bool:
        return self.text.startswith("<")

    @cached_property
    def is_shared(self) -> bool:
        """Whether it is the same for every patient: a constant, a code, a label."""
        return self.placeholders <= CONCEPT_PLACEHOLDERS

    @cached_property
    def is_private(self) -> bool:
        """Whether it is a node of one patient's record. Only these pass messages on."""
        return self.is_iri and not self.is_shared

    @property
    def scope(self) -> Literal["observation", "encounter", "patient"]:
        """What a node of a record stands for one of."""
        if "observation" in self.placeholders:
            return "observation"
        return "encounter" if "encounter" in self.placeholders else "patient"

    def has_datatype(self, name: str) -> bool:
        return self.text.endswith(f'"^^<{XSD}{name}>')

    @property
    def identifies(self) -> bool:
        """Whether it says what was observed."""
        return self.is_shared and bool(self.placeholders & IDENTIFYING_PLACEHOLDERS)

    def for_concept(self, concept: Concept) -> str:
        """The text of a shared term whose placeholders are all bound."""
        return _PLACEHOLDER.sub(
            lambda placeholder: concept.fill(placeholder[1], in_iri=self.is_iri) or "", self.text
        )

    def renamed(self, placeholder: str, text: str) -> "Term":
        return Term(self.text.replace(f"$({placeholder})", text))


# A node that needs something unknown is left out, with its branch. The triple itself is never written.
NEEDS = Term(f"<{BASE}pattern#needs>")


class Triple(NamedTuple):
    """A triple of a pattern. `context` names its graph, unless that is the default one."""

    subject: Term
    predicate: Term
    object: Term
    context: Term | None = None

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for term in self if term is not None)

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset().union(*(term.placeholders for term in self.terms))

    def renamed(self, placeholder: str, text: str) -> "Triple":
        return Triple(*(term.renamed(placeholder, text) for term in self.terms))


def spell(term: Term, nodes: Mapping[Term, str], prefixes: Mapping[str, str]) -> str:
    """A term as a pattern file writes it.

    >>> spell(Term("<http://www.w3.org/2006/time#before>"), {}, {"time": "http://www.w3.org/2006/time#"})
    'time:before'
    """
    if name := nodes.get(term) or _VARIABLE_NAMES.get(term.text):
        return name
    literal, marker, iri = ("", "", term.text) if term.is_iri else term.text.rpartition('"^^')
    return f"{literal}{marker}{prefixed_name(iri, prefixes)}"


def prefixed_name(term: str, prefixes: Mapping[str, str]) -> str:
    """An IRI in N-Triples syntax under the longest prefix that fits. Any other term stays as it is."""
    fitting = [prefix for prefix, base in prefixes.items() if term.startswith(f"<{base}")]
    if not fitting:
        return term
    prefix = max(fitting, key=lambda prefix: len(prefixes[prefix]))
    return f"{prefix}:{term[1 + len(prefixes[prefix]) : -1]}"
