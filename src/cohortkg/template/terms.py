"""Terms and triples of a pattern."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cohortkg.template.placeholders import CONCEPT_HOLES, IDENTIFYING_HOLES, Concept

__all__ = ["Term", "Triple"]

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
