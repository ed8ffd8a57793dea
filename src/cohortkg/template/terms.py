"""Terms and triples of a pattern."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cohortkg.template.placeholders import CONCEPT_HOLES, IDENTIFYING_HOLES, VARIABLES, Concept

__all__ = ["RDF_TYPE", "Term", "Triple", "spell"]

RDF_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
_VARIABLE_NAMES = {text: f"var:{name}" for name, text in VARIABLES.items()} | {RDF_TYPE: "a"}
_HOLE = re.compile(r"\$\(([^()]*)\)")


@dataclass(frozen=True, order=True)
class Term:
    """A term in N-Triples syntax, with holes such as `$(value)`."""

    text: str

    @cached_property
    def pieces(self) -> list[str]:
        """Fixed text and names of holes in turn, starting and ending with fixed text."""
        return _HOLE.split(self.text)

    @cached_property
    def holes(self) -> frozenset[str]:
        return frozenset(self.pieces[1::2])

    @property
    def is_iri(self) -> bool:
        return self.text.startswith("<")

    @property
    def is_shared(self) -> bool:
        """Whether it is the same for every patient: a constant, a code, a label."""
        return self.holes <= CONCEPT_HOLES

    @property
    def is_private(self) -> bool:
        """Whether it is a node of one patient's record. Only these pass messages on."""
        return self.is_iri and not self.is_shared

    @property
    def identifies(self) -> bool:
        """Whether it says what was observed."""
        return self.is_shared and bool(self.holes & IDENTIFYING_HOLES)

    def for_concept(self, concept: Concept) -> str:
        """The text of a shared term whose holes are all bound."""
        return _HOLE.sub(lambda hole: concept.fill(hole[1], in_iri=self.is_iri) or "", self.text)

    def renamed(self, hole: str, text: str) -> "Term":
        return Term(self.text.replace(f"$({hole})", text))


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
    def holes(self) -> frozenset[str]:
        return frozenset().union(*(term.holes for term in self.terms))

    def renamed(self, hole: str, text: str) -> "Triple":
        return Triple(*(term.renamed(hole, text) for term in self.terms))


def spell(term: Term, nodes: Mapping[Term, str], prefixes: Mapping[str, str]) -> str:
    """A term as a pattern file writes it.

    >>> spell(Term("<http://www.w3.org/2006/time#before>"), {}, {"time": "http://www.w3.org/2006/time#"})
    'time:before'
    """
    if name := nodes.get(term) or _VARIABLE_NAMES.get(term.text):
        return name
    literal, marker, iri = ("", "", term.text) if term.is_iri else term.text.rpartition('"^^')
    fitting = [prefix for prefix, base in prefixes.items() if iri.startswith(f"<{base}")]
    if not fitting:
        return term.text
    prefix = max(fitting, key=lambda prefix: len(prefixes[prefix]))
    return f"{literal}{marker}{prefix}:{iri[1 + len(prefixes[prefix]) : -1]}"
