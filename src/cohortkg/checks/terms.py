"""Questions asked of a graph's whole table of terms, and terms as users type and read them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
import rdflib
from numpy.typing import NDArray

from cohortkg.errors import InputError
from cohortkg.graph import Graph
from cohortkg.template import Term
from cohortkg.template.placeholders import BASE, XSD

__all__ = [
    "CKG",
    "NUMBER_TYPES",
    "PREFIXES",
    "RUN",
    "TIME_TYPES",
    "TYPE",
    "Mask",
    "Positions",
    "expand",
    "has_datatype",
    "has_ends",
    "marked",
    "resembles",
    "shorten",
    "with_descendants",
]

Mask = NDArray[np.bool_]
Positions = NDArray[np.integer]

CKG = rdflib.Namespace(f"{BASE}terms#")
# The one focus node of the set-at-a-time shapes. What they need to know is stated of it.
RUN = CKG.run
TYPE = f"<{rdflib.RDF.type}>"
TIME_TYPES = "dateTime|dateTimeStamp|date|gYearMonth|gYear"
NUMBER_TYPES = r"double|float|decimal|boolean|int|long|short|byte|integer|\w+Integer|unsigned\w+"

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
    """A whole IRI or a prefixed name, in N-Triples syntax.

    >>> expand("sio:SIO_000498", {})
    '<http://semanticscience.org/resource/SIO_000498>'
    """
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
    fitting = [(iri, name) for name, iri in {**PREFIXES, **prefixes}.items() if term.startswith(f"<{iri}")]
    if not fitting:
        return term
    iri, name = max(fitting, key=lambda pair: len(pair[0]))
    return f"{name}:{term[len(iri) + 1 : -1]}"


def marked(graph: Graph, numbers: Positions) -> Mask:
    """Whether each term is among these. The -1 of a term that the graph lacks marks nothing."""
    mask = np.zeros(len(graph.terms), dtype=bool)
    mask[numbers[numbers >= 0]] = True
    return mask


def has_ends(terms: pa.Array, start: str, end: str = "") -> Mask:
    return pc.and_(pc.starts_with(terms, start), pc.ends_with(terms, end)).to_numpy(zero_copy_only=False)


def resembles(terms: pa.Array, term: Term) -> Mask:
    """Whether each text could be a term of a template, whatever fills its holes."""
    if not term.holes:
        return pc.equal(terms, term.text).to_numpy(zero_copy_only=False)
    return has_ends(terms, term.pieces[0], term.pieces[-1])


def has_datatype(graph: Graph, names: str) -> Mask:
    """Whether each term is a literal of an XML Schema datatype whose name fits a regular expression."""
    literals = np.flatnonzero(graph.is_literal)
    fits = pc.match_substring_regex(graph.terms.take(literals), rf'"\^\^<{XSD}({names})>$')
    return marked(graph, literals[fits.to_numpy(zero_copy_only=False)])


def with_descendants(graph: Graph, terms: Mask) -> Mask:
    """Some terms, and all that the graph states to be their subclasses or subproperties."""
    narrowing = graph.numbers([f"<{rdflib.RDFS.subClassOf}>", f"<{rdflib.RDFS.subPropertyOf}>"])
    stated = marked(graph, narrowing)[graph.predicates]
    children, parents, terms = graph.subjects[stated], graph.objects[stated], terms.copy()
    while len(fresh := children[terms[parents] & ~terms[children]]):
        terms[fresh] = True
    return terms
