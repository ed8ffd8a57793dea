"""Recognise the terms that tell how a stay ended: by IRI, by code and by name."""

import re
from collections.abc import Callable, Collection
from functools import cache

import numpy as np
import pyarrow.compute as pc

from cohortkg.graph.model import Graph, Mask
from cohortkg.graph.reading import read_graph
from cohortkg.graph.terms import CKG, PREFIXES, with_descendants
from cohortkg.resources import data_folder
from cohortkg.template.parsing import local_name

__all__ = ["find_outcome_terms", "name_matcher", "says_outcome", "words_of"]

_STATUS = "deaths?|dead|died|deceased|alive|survived|survivor|mortality|autopsy"
_PHRASES = (
    rf"{_STATUS}|(vital|survival|life) status|(overall )?survival (time|days|months|years)|^dod$|^expired$"
    "|expire flag|discharged? (to|disposition|destination|location|status|date|time|datetime)"
    "|(date|time) of discharge"
)
# With one of these, a name is about something else: dead space, a parent's death, a risk score.
_OTHER_MEANINGS = (
    "space|cell|fetal|family|mother|father|parents?|sibling|relatives?|risk|predicted|expected|score"
)
# A literal counts only if it says nothing more, so that a sentence of a note does not.
_STATUS_TEXT = (
    rf'(?i)^"(patient )?((date|time|cause) of |in.hospital )?({_STATUS}|expired|dead/expired)'
    r'( in hospital| \(\w+\))?"'
)
_LABELS = [f"<{PREFIXES['rdfs']}label>", "<http://www.w3.org/2004/02/skos/core#prefLabel>"]
# An outcome column is often named "label", "type" or "diagnosis", and so are terms of these.
_STANDARDS = ("<http://www.w3.org/", *(f"<{namespace}" for namespace in PREFIXES.values()))


def find_outcome_terms(
    graph: Graph, candidates: Mask, *, names: Collection[str] = (), listed: Collection[str] = ()
) -> Mask:
    """Whether each term gives the outcome away, itself or as a subclass or subproperty of one that does.

    Args:
        candidates: The terms that are judged by their name, label or code.
        names: What the cohort calls its outcome: "relapse" marks `hasRelapse`.
        listed: Terms in N-Triples syntax, besides those of `schemas/cohortkg.ttl`.
    """
    positions = np.flatnonzero(candidates)
    terms = graph.terms.take(positions)

    def matching(pattern: str) -> Mask:
        return graph.term_mask(
            positions[pc.match_substring_regex(terms, pattern).to_numpy(zero_copy_only=False)]
        )

    # Splitting names into words is slow, so a regular expression picks those that are worth it.
    hint = "" if names else f"(?i)(outcome|{_STATUS}|status|survival|dod|expire|discharge)[^/#]*[/#]?>$"
    suspects, is_named = np.flatnonzero(matching(hint) & ~graph.is_literal), name_matcher(names)
    named = [
        number
        for number, term in zip(suspects, graph.texts(suspects), strict=True)
        if _tells_ending(name := local_name(term)) or (is_named(name) and not term.startswith(_STANDARDS))
    ]
    found = graph.term_mask(np.r_[graph.numbers([*_known("outcomeTerm"), *listed]), named].astype(np.int64))
    found |= matching(_STATUS_TEXT) | matching(_code_pattern("outcomeCode", r'(>|"$|"@|//)'))

    # OMOP's concept identifiers are short enough to be a measured value, so their place must fit too.
    concepts = matching(_code_pattern("outcomeConcept", '[>"]'))
    if concepts.any():
        is_coded = matching("(?i)(concept|code)[^/#]*>$")[graph.predicates] & concepts[graph.objects]
        found |= graph.term_mask(graph.objects[is_coded]) | (concepts & matching("(?i)^<.*(omop|ohdsi)"))
    if (found & graph.is_literal).any():
        found |= candidates & graph.term_mask(
            graph.subjects[graph.has_predicate(_LABELS) & found[graph.objects]]
        )
    return with_descendants(graph, found)


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, whether separators or capitals divide them.

    >>> words_of("mRSOutcome90_final")
    ['m', 'rs', 'outcome', 'final']
    """
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def says_outcome(name: str) -> bool:
    """True of `hasOutcome`, `GoodOutcome` and `outcomes_90d`."""
    return "outcome" in name.lower() and not {"outcome", "outcomes"}.isdisjoint(words_of(name))


def name_matcher(names: Collection[str]) -> Callable[[str], bool]:
    """A test for whole names only: an outcome called "output" does not match "urine_output"."""

    def bare(name: str) -> str:
        return re.sub(r"[\s_.-]", "", name).casefold()

    forms = ("{}", "has{}", "is{}", "{}flag")
    spellings = {form.format(bare(name)) for name in names if bare(name) for form in forms}
    return lambda name: bare(name) in spellings


def _tells_ending(name: str) -> bool:
    # A hash or UUID can spell "dead".
    words = " ".join(words_of(re.sub(r"(?i)[0-9a-f-]{24,}", " ", name)))
    is_ending = re.search(rf"\b({_PHRASES})\b", words) and not re.search(rf"\b({_OTHER_MEANINGS})\b", words)
    return says_outcome(name) or bool(is_ending)


def _code_pattern(predicate: str, ending: str) -> str:
    """Matches an IRI or text that ends in a listed code, such as `sct:419099009` or "SNOMED//419099009"."""
    codes = "|".join(re.escape(literal[1:-1]) for literal in _known(predicate))
    return rf'["/#:|_=]({codes}){ending}'


@cache
def _known(predicate: str) -> list[str]:
    vocabulary = read_graph(data_folder("schemas") / "cohortkg.ttl")
    return vocabulary.texts(vocabulary.objects[vocabulary.has_predicate([f"<{CKG[predicate]}>"])])
