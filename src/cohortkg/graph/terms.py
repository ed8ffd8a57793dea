"""Questions asked of a graph's whole table of terms, and terms as users type and read them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
import rdflib

from cohortkg.errors import InputError
from cohortkg.graph.model import Graph, Mask, Numbers
from cohortkg.template import Term
from cohortkg.template.placeholders import BASE
from cohortkg.template.terms import RDF_TYPE, prefixed_name
from cohortkg.traversal import breadth_first

__all__ = [
    "CKG",
    "PREFIXES",
    "expand",
    "has_datatype",
    "has_ends",
    "instances_of",
    "matches",
    "repeats_a_time",
    "resembles",
    "shorten",
    "with_descendants",
]

CKG = rdflib.Namespace(f"{BASE}terms#")
PREFIXES = {
    "ckg": str(CKG),
    "fhir": "http://hl7.org/fhir/",
    "meds": "https://teamheka.github.io/meds-ontology#",
    "obo": "http://purl.obolibrary.org/obo/",
    "owl": str(rdflib.OWL),
    "rdf": str(rdflib.RDF),
    "rdfs": str(rdflib.RDFS),
    "sio": "http://semanticscience.org/resource/",
    "sphn": "https://biomedit.ch/rdf/sphn-schema/sphn#",
    "time": str(rdflib.TIME),
}


def expand(name: str, prefixes: Mapping[str, str]) -> str:
    """A whole IRI, a prefixed name or a plain literal in double quotes, in N-Triples syntax.

    >>> expand("sio:SIO_000498", {})
    '<http://semanticscience.org/resource/SIO_000498>'
    """
    if len(name) > 1 and name[0] == name[-1] == '"':
        return str(pyoxigraph.Literal(name[1:-1]))
    known = {**PREFIXES, **prefixes}
    prefix, colon, rest = name.partition(":")
    iri = known[prefix] + rest if colon and prefix in known and not rest.startswith("//") else name
    problem = (
        f"{name!r} is neither a whole IRI, such as https://example.org/died, nor a name with one of "
        f"the prefixes {', '.join(f'{prefix}:' for prefix in sorted(known))}."
    )
    if iri == name and not name.startswith(("<", "urn:")) and not rest.startswith("//"):
        raise InputError(problem)
    try:
        return str(pyoxigraph.NamedNode(iri.removeprefix("<").removesuffix(">")))
    except ValueError as error:
        raise InputError(problem) from error


def shorten(term: str, prefixes: Mapping[str, str]) -> str:
    """The inverse of `expand`, where a prefix fits."""
    return prefixed_name(term, {**PREFIXES, **prefixes})


def has_ends(terms: pa.Array, start: str, end: str = "") -> Mask:
    return pc.and_(pc.starts_with(terms, start), pc.ends_with(terms, end)).to_numpy(zero_copy_only=False)


def resembles(terms: pa.Array, term: Term) -> Mask:
    """Whether each text could be a term of a template, whatever fills its placeholders."""
    if not term.placeholders:
        return pc.equal(terms, term.text).to_numpy(zero_copy_only=False)
    return has_ends(terms, term.pieces[0], term.pieces[-1])


def has_datatype(graph: Graph, names: str) -> Mask:
    """Whether each term is a literal of an XML Schema datatype whose name fits a regular expression."""
    return graph.literals.have_datatype(names)


def matches(graph: Graph, candidates: Mask, pattern: str) -> Mask:
    """Whether each term is a candidate in whose N-Triples text a regular expression finds a match."""
    positions = np.flatnonzero(candidates)
    fits = pc.match_substring_regex(graph.terms.take(positions), pattern)
    return graph.term_mask(positions[fits.to_numpy(zero_copy_only=False)])


def repeats_a_time(graph: Graph) -> Mask:
    """Per triple, whether it gives the date of a time that its subject has too, as OMOP's tables do."""
    is_date = has_datatype(graph, "date")[graph.objects]
    if is_date.any():
        rows = np.flatnonzero(is_date | has_datatype(graph, "dateTime|dateTimeStamp")[graph.objects])
        days = pc.extract_regex(graph.terms.take(graph.objects[rows]), r'^"(?P<day>-?\d+-\d\d-\d\d|)')
        day = pc.dictionary_encode(days.field("day")).indices.to_numpy()
        keys = graph.subjects[rows].astype(np.int64) << 32 | day
        is_date[rows] &= np.isin(keys, keys[~is_date[rows]])
    return is_date


def with_descendants(graph: Graph, terms: Mask) -> Mask:
    """Some terms, and all that the graph states to be their subclasses or subproperties."""
    stated = graph.has_predicate([f"<{rdflib.RDFS.subClassOf}>", f"<{rdflib.RDFS.subPropertyOf}>"])
    return (
        breadth_first(graph.objects[stated], graph.subjects[stated], terms).reached if stated.any() else terms
    )


def instances_of(graph: Graph, rdf_class: str) -> Numbers:
    """The nodes that have a class, given in N-Triples syntax, or one of its stated subclasses."""
    classes = with_descendants(graph, graph.term_mask(graph.numbers([rdf_class])))
    return np.unique(graph.subjects[graph.has_predicate([RDF_TYPE]) & classes[graph.objects]])
