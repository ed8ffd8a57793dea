"""RDF/XML, a column at a time.

Oxigraph's writer gives a class such as `snomed:248152002` an element without a name, which other parsers
refuse, and lets carriage returns be read back as line feeds.
"""

import re
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph

from cohortkg.errors import InputError
from cohortkg.graph.model import LINES_PER_CHUNK, Graph, as_bytes, joined

__all__ = ["rdf_xml"]

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*$")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REMEDY = "Choose another format, such as .ttl or .nt."


def rdf_xml(graphs: Iterable[Graph]) -> Iterator[bytes]:
    """One document, with a description per triple."""
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<rdf:RDF xmlns:rdf="{_RDF}">\n'.encode()
    for graph in graphs:
        for start in range(0, len(graph), LINES_PER_CHUNK):
            yield _descriptions(graph.select(slice(start, start + LINES_PER_CHUNK)))
    yield b"</rdf:RDF>\n"


def _descriptions(graph: Graph) -> bytes:
    predicates, predicate = np.unique(graph.predicates, return_inverse=True)
    names = [_element(iri[1:-1]) for iri in graph.texts(predicates)]
    opening, closing = (_column(part).take(predicate) for part in zip(*names, strict=True))

    objects, target = np.unique(graph.objects, return_inverse=True)
    terms = graph.terms.take(objects)
    is_literal = pc.starts_with(terms, '"')
    references = joined([_reference(terms, "resource"), ">"])
    contents = pc.replace_with_mask(references, is_literal, _contents(terms.filter(is_literal).to_pylist()))
    about = _reference(graph.terms.take(graph.subjects), "about")
    parts = ["<rdf:Description", about, ">", opening, contents.take(target), closing, "</rdf:Description>\n"]
    return as_bytes(joined(parts))


def _column(texts: Iterable[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def _element(predicate: str) -> tuple[str, str]:
    name = _XML_NAME.search(predicate)
    if name is None:
        raise InputError(
            f"RDF/XML cannot write the predicate <{predicate}>, which ends in no name. {_REMEDY}"
        )
    if predicate[: name.start()] == _RDF:
        return f"<rdf:{name[0]}", f"</rdf:{name[0]}>"
    return f"<{name[0]} xmlns={quoteattr(predicate[: name.start()])}", f"</{name[0]}>"


def _reference(terms: pa.Array, attribute: str) -> pa.Array:
    # Of XML's special characters, an IRI can hold only this one.
    iris = pc.replace_substring(pc.utf8_slice_codeunits(terms, 1, -1), "&", "&amp;")
    blank = joined([' rdf:nodeID="', pc.utf8_slice_codeunits(terms, 2), '"'])
    return pc.if_else(pc.starts_with(terms, "_:"), blank, joined([f' rdf:{attribute}="', iris, '"']))


def _contents(literals: list[str]) -> pa.Array:
    document = "".join(f"<a:a> <a:a> {literal} .\n" for literal in literals)
    contents = []
    for quad in pyoxigraph.parse(document, pyoxigraph.RdfFormat.N_TRIPLES):
        literal = quad.object
        assert isinstance(literal, pyoxigraph.Literal)
        if _NOT_IN_XML.search(literal.value):
            raise InputError(f"XML cannot hold the control character in {literal}. {_REMEDY}")
        if literal.language:
            attribute = f' xml:lang="{literal.language}"'
        else:
            attribute = (
                "" if str(literal).endswith('"') else f" rdf:datatype={quoteattr(literal.datatype.value)}"
            )
        contents.append(f"{attribute}>" + escape(literal.value, {"\r": "&#13;"}))
    return _column(contents)
