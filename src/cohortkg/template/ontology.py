"""Vocabularies: the labels and parents of terms, and the terms that a template uses but an ontology lacks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pyoxigraph import NamedNode

from cohortkg.errors import InputError, some_of
from cohortkg.files.rdf import statements_of
from cohortkg.files.vocabularies import is_english
from cohortkg.resources import data_folder
from cohortkg.template.terms import NEEDS, Term, Triple, spell

__all__ = [
    "Entry",
    "OntologyFile",
    "fixed_iris",
    "read_ontology",
    "refuse_unknown_terms",
    "shipped_vocabulary",
]

_RDFS, _OWL = "http://www.w3.org/2000/01/rdf-schema#", "http://www.w3.org/2002/07/owl#"
_PARENTS = (f"{_RDFS}subClassOf", f"{_RDFS}subPropertyOf")
_RELEASES = (f"{_OWL}versionIRI", f"{_OWL}versionInfo")
# OBO ontologies share one base, and differ in what comes before the number.
_NAMESPACE = re.compile(r"http://purl\.obolibrary\.org/obo/[A-Za-z]+_|.*[/#=:]")


@dataclass(frozen=True)
class Entry:
    """What a vocabulary says of a class or property. Parents are IRIs."""

    label: str
    parents: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class OntologyFile:
    """The terms that one file describes, by IRI.

    Attributes:
        namespace: The one in which it describes the most terms. It speaks for no other, as an ontology
            mentions only a few terms of those that it imports.
        release: Its `owl:versionIRI` or `owl:versionInfo`, or empty.
    """

    path: Path
    entries: dict[str, Entry]
    namespace: str
    release: str


def read_ontology(path: Path) -> OntologyFile:
    said: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for subject, predicate, target, _ in statements_of(path):
        if isinstance(subject, NamedNode):
            own = said[subject.value]
            if predicate.value in (f"{_RDFS}label", *_PARENTS, *_RELEASES) and is_english(target):
                own[predicate.value].append(target.value)
    if not said:
        raise InputError(f"The ontology {path} describes no term. Name the file that defines the classes.")
    releases = [text for key in _RELEASES for own in said.values() for text in own.get(key, ())]
    entries = {
        iri: Entry(next(iter(own[f"{_RDFS}label"]), ""), tuple(p for key in _PARENTS for p in own[key]))
        for iri, own in said.items()
    }
    namespace = Counter(map(_namespace, entries)).most_common(1)[0][0]
    return OntologyFile(path, entries, namespace, next(iter(releases), ""))


def shipped_vocabulary() -> dict[str, Entry]:
    """The label and parents of every class and property that the shipped templates use."""
    files = sorted(data_folder("schemas").glob("*.ttl"))
    return {iri: entry for file in files for iri, entry in read_ontology(file).entries.items()}


def fixed_iris(triples: Iterable[Triple]) -> list[str]:
    """The IRIs that some triples of a pattern use as they stand."""
    terms = (term for triple in triples if triple.predicate != NEEDS for term in triple.terms)
    return list(dict.fromkeys(term.text[1:-1] for term in terms if term.is_iri and not term.placeholders))


def refuse_unknown_terms(
    patterns: Mapping[str, Sequence[Triple]],
    ontologies: Sequence[OntologyFile],
    source: Path,
    prefixes: Mapping[str, str],
) -> None:
    """Raise if a term from the namespace of one of the ontologies is in none of them."""

    def spelled(iri: str) -> str:
        return spell(Term(f"<{iri}>"), {}, prefixes)

    unknown = {
        iri: (name, ontology)
        for ontology in ontologies
        for name, triples in patterns.items()
        for iri in fixed_iris(triples)
        if _namespace(iri) == ontology.namespace and not any(iri in other.entries for other in ontologies)
    }
    if unknown:
        (iri, (name, ontology)), *others = unknown.items()
        cut = len(ontology.namespace)
        names = [known[cut:] for known in ontology.entries if known.startswith(ontology.namespace)]
        close = [spelled(ontology.namespace + near) for near in get_close_matches(iri[cut:], names, n=1)]
        raise InputError(
            f"{source}, pattern {name}: {ontology.path.name} has no term {spelled(iri)}"
            + (f" (nor {some_of(spelled(other) for other, _ in others)}). " if others else ". ")
            + (f"Did you mean {close[0]}?" if close else "Use one of its terms, or a namespace of your own.")
        )


def _namespace(iri: str) -> str:
    found = _NAMESPACE.match(iri)
    return found[0] if found else ""
