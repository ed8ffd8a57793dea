"""The terms of an OBO, OWL or SKOS file, perhaps gzipped. No import is followed."""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyoxigraph
from pyoxigraph import NamedNode

from cohortkg.errors import InputError, import_extra
from cohortkg.files.compression import unpacked
from cohortkg.files.rdf import ending_of, statements_of

__all__ = ["VocabularyTerm", "is_english", "read_vocabulary", "short_id"]

_OBO = "http://purl.obolibrary.org/obo/"
_OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
_OWL, _RDFS = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2000/01/rdf-schema#"
_SKOS = "http://www.w3.org/2004/02/skos/core#"
_ROLES = {
    **dict.fromkeys([f"{_RDFS}label", f"{_SKOS}prefLabel"], "label"),
    **dict.fromkeys([f"{_OBO_IN_OWL}hasExactSynonym", f"{_SKOS}altLabel"], "synonym"),
    **dict.fromkeys([f"{_RDFS}subClassOf", f"{_SKOS}broader", f"{_SKOS}broaderTransitive"], "parent"),
    **dict.fromkeys([f"{_SKOS}narrower", f"{_SKOS}narrowerTransitive"], "child"),
    # The first is OBO's "term replaced by".
    **dict.fromkeys([f"{_OBO}IAO_0100001", "http://purl.org/dc/terms/isReplacedBy"], "replacement"),
    f"{_OBO_IN_OWL}hasAlternativeId": "former",
    f"{_SKOS}notation": "notation",
    f"{_OWL}deprecated": "deprecated",
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#type": "type",
}
_CLASS_TYPES = {f"{_OWL}Class", f"{_RDFS}Class", f"{_SKOS}Concept"}


class VocabularyTerm(NamedTuple):
    """A class or concept. Other terms are given by their `short_id`.

    Attributes:
        former_ids: Those of terms that were merged into it.
        notations: Its codes, where SKOS gives them apart from its IRI.
    """

    label: str
    synonyms: Sequence[str] = ()
    parents: Sequence[str] = ()
    is_obsolete: bool = False
    replaced_by: Sequence[str] = ()
    former_ids: Sequence[str] = ()
    notations: Sequence[str] = ()


def read_vocabulary(path: Path) -> dict[str, VocabularyTerm]:
    """Each term by its `short_id`. The file's ending says its format."""
    return _obo_terms(path) if ending_of(path) == ".obo" else _rdf_terms(path)


def short_id(iri: str) -> str:
    """An OBO class as its OBO file names it, such as HP:0000118; any other IRI as it is."""
    return iri.removeprefix(_OBO).replace("_", ":", 1) if iri.startswith(_OBO) else iri


def is_english(term: object) -> bool:
    """True of an IRI, and of a literal in English or in no language."""
    if isinstance(term, pyoxigraph.Literal):
        return (term.language or "en").partition("-")[0] == "en"
    return isinstance(term, NamedNode)


def _obo_terms(path: Path) -> dict[str, VocabularyTerm]:
    fastobo = import_extra("fastobo", "obo")
    terms = {}
    try:
        for frame in fastobo.iter(io.BytesIO(unpacked(path)[0]), threads=1):
            if not isinstance(frame, fastobo.term.TermFrame):
                continue
            clauses = defaultdict(list)
            for clause in frame:
                clauses[clause.raw_tag()].append(clause)
            synonyms = [clause.synonym for clause in clauses["synonym"]]
            terms[str(frame.id)] = VocabularyTerm(
                clauses["name"][0].name if clauses["name"] else "",
                [each.desc for each in synonyms if each.scope == "EXACT"],
                [str(clause.term) for clause in clauses["is_a"]],
                any(clause.obsolete for clause in clauses["is_obsolete"]),
                [str(clause.term) for clause in clauses["replaced_by"]],
                [str(clause.alt_id) for clause in clauses["alt_id"]],
            )
    except (SyntaxError, OSError, ValueError) as error:
        raise InputError(f"{path} is not valid OBO: {error}. Correct it, or use its OWL form.") from error
    return terms


def _rdf_terms(path: Path) -> dict[str, VocabularyTerm]:
    said: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for subject, predicate, target, _ in statements_of(path):
        role = _ROLES.get(predicate.value)
        if role and isinstance(subject, NamedNode) and is_english(target):
            name, value = short_id(subject.value), short_id(target.value)
            if role == "child":
                said[value]["parent"].append(name)
            said[name][role].append(value)
    return {
        name: VocabularyTerm(
            min(own["label"], default=""),
            [*own["label"], *own["synonym"]],
            [parent for parent in own["parent"] if parent != f"{_OWL}Thing"],
            not {"true", "1"}.isdisjoint(own["deprecated"]),
            own["replacement"],
            own["former"],
            own["notation"],
        )
        for name, own in said.items()
        if own["parent"] or own["child"] or own["replacement"] or not _CLASS_TYPES.isdisjoint(own["type"])
    }
