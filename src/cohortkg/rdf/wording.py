"""What the names of a graph's predicates and terms suggest. They only ever break ties, or name a feature."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from urllib.parse import unquote

import numpy as np

from cohortkg.cohort import Code, Group
from cohortkg.cohort.features import CODE_SYSTEMS
from cohortkg.graph import PatientGraph
from cohortkg.graph.model import Positions
from cohortkg.graph.outcomes import words_of
from cohortkg.graph.property_paths import steps_of
from cohortkg.graph.terms import matches
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import BASE
from cohortkg.template.terms import RDF_TYPE

__all__ = ["Role", "codes_of_terms", "group_of", "last_name", "role_of", "step_name", "term_texts"]

_CODES = {"code", "coding", "concept", "loinc", "test", "analyte", "item"}
_LABELS = {"label", "name", "display"}
_QUALIFIERS = {
    "status", "interpretation", "flag", "category", "method", "performer", "source", "provider", "site",
    "reason", "value", "range", "comparator", "comment", "note", "system", "version", "meta",
}  # fmt: skip
_GENERIC = {
    "v",
    "value",
    "numeric",
    "quantity",
    "result",
    "code",
    "coding",
    "type",
    "sio",
    "concept",
    "codeable",
}
_GROUP_WORDS: dict[Group, set[str]] = {
    "drug": {"drug", "medication"},
    "procedure": {"procedure"},
    "lab": {"lab", "laboratory"},
    "vital": {"vital"},
}


class Role(Enum):
    """What a fact at the end of a path is likely to say of its observation."""

    CLASS = auto()
    CODE = auto()
    LABEL = auto()
    UNIT = auto()
    QUALIFIER = auto()
    UNKNOWN = auto()


@cache
def role_of(path: str, root: str) -> Role:
    """`root` is the path of the observation, whose own steps say nothing of the fact.

    >>> role_of("ex:lab/fhir:code/fhir:coding/fhir:code/fhir:v", "ex:lab").name
    'CODE'
    """
    own = _own_steps(path, root)
    # FHIR keeps every literal under a last step of its own.
    own = own[:-1] if len(own) > 1 and own[-1] in ("fhir:v", "fhir:value") else own
    words, last = {word for step in own for word in _words(step)}, set(_words(own[-1]))
    if "range" not in words and ("unit" in words or "sio:SIO_000221" in own):
        return Role.UNIT
    if words & _QUALIFIERS:
        return Role.QUALIFIER
    if own[-1] == "rdf:type":
        return Role.CLASS
    return Role.LABEL if last & _LABELS else Role.CODE if words & _CODES else Role.UNKNOWN


@cache
def step_name(path: str, root: str = "") -> str:
    """The last step beyond `root` that says more than "value" or "code"; or nothing.

    >>> step_name("ex:hasAge/ex:hasQuantity/ex:hasValue"), step_name("ex:hasAge/ex:hasValue", "ex:hasAge")
    ('Age', '')
    """
    for step in reversed(_own_steps(path, root) if root else steps_of(path)):
        # FHIR's way from a reference back to its resource says nothing of the fact.
        if set(_words(step)) - _GENERIC - {"has"} and not (root and step.startswith("^fhir:")):
            return re.sub(r"^has[_-]?(?=[A-Z]|(?<=[_-]))", "", _local(step))
    return ""


def term_texts(graph: PatientGraph, terms: Sequence[int]) -> dict[int, str]:
    """What to call some terms: a literal's text, a node's stated label, or the end of its IRI."""
    numbers = np.array(terms, dtype=np.int64)
    is_label = matches(graph, graph.term_mask(graph.predicates), "(?i)[/#:](label|prefLabel|hasName)>$")
    stated = is_label[graph.predicates] & graph.term_mask(numbers)[graph.subjects]
    stated &= graph.is_literal[graph.objects]
    labels = zip(graph.texts(graph.objects[stated]), graph.subjects[stated].tolist(), strict=True)
    texts = dict(zip(terms, graph.texts(numbers), strict=True))
    texts |= {node: label for label, node in sorted(labels, reverse=True)}
    return {term: _readable(text) for term, text in texts.items()}


def codes_of_terms(graph: PatientGraph, terms: Positions) -> dict[int, Code]:
    """For the terms that are an IRI of a known terminology, or have one as their class, that code."""
    typing = graph.has_predicate([RDF_TYPE]) & graph.term_mask(terms)[graph.subjects]
    nodes, iris = np.r_[graph.subjects[typing], terms], graph.texts(np.r_[graph.objects[typing], terms])
    # Graphs write one terminology's namespace with either http: or https:.
    bases = {system: base.partition(":")[2] for system, base in CODE_SYSTEMS.items()}
    return {
        node: Code(system, unquote(rest.removeprefix(base)))
        for node, iri in zip(nodes.tolist(), iris, strict=True)
        for system, base in bases.items()
        if iri.startswith("<http") and (rest := iri[:-1].partition(":")[2]).startswith(base)
    }


def last_name(path: str) -> str:
    """As `step_name`, or else the last step itself."""
    return step_name(path) or _readable(steps_of(path)[-1].removeprefix("^"))


def group_of(names: Sequence[str]) -> Group:
    """The clinical class that some paths and RDF classes suggest."""
    words = {word for name in names for step in steps_of(name) for word in _words(step)}
    return next((group for group, own in _GROUP_WORDS.items() if own & words), "other")


def _own_steps(path: str, root: str) -> list[str]:
    steps = steps_of(path)
    return steps[len(steps_of(root)) :] if path.startswith(f"{root}/") else steps[-1:]


def _readable(term: str) -> str:
    if term.startswith('"'):
        text = re.sub(r"\\(.)", lambda m: " " if m[1] in "nrtbf" else m[1], term[1 : term.rindex('"')])
        return " ".join(text.split()) or '""'
    if term.startswith(f"<{BASE}") and "/" in term[len(BASE) + 1 :]:
        # The IRIs that cohortkg gives to features, levels and units.
        return unquote(term[len(BASE) + 1 : -1].partition("/")[2])
    return unquote(local_name(term)) or term


def _local(step: str) -> str:
    return local_name(step.removeprefix("^")).rpartition(":")[2].rpartition(".")[2]


def _words(step: str) -> list[str]:
    return words_of(_local(step))
