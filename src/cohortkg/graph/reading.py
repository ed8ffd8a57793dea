"""Read RDF files into a graph, with every literal spelled as the file spells it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
import rdflib
from pyoxigraph import RdfFormat

from cohortkg.errors import InputError
from cohortkg.files.rdf import ENDINGS, FORMATS, ending_of, open_rdf
from cohortkg.graph.model import DEFAULT_GRAPH, Graph, Numbers

__all__ = ["RDFSource", "as_graph", "graph_files", "graph_of", "read_graph"]

_QUADS_PER_CHUNK = 200_000

Paths = str | Path | Sequence[str | Path]
RDFSource = Paths | Graph | rdflib.Graph


def read_graph(path: Paths) -> Graph:
    """Merge a file, several, or all in a folder. No remote import or context is followed.

    A file does not say who its patients are, so `patients` is empty and no term is `shared`.
    Blank nodes are numbered as they are met, and those of different files stay different.
    """
    chunks, prefixes = [], dict[str, str]()
    for number, file in enumerate(graph_files(path)):
        with open_rdf(file) as parser:
            chunks += [_terms(lines, file, number) for lines in _in_chunks(parser)]
            prefixes.update(parser.prefixes)
    return _graph(chunks, prefixes)


def as_graph(source: RDFSource) -> Graph:
    """Read files, convert an rdflib graph or dataset, or pass a `Graph` through."""
    if isinstance(source, Graph):
        return source
    if isinstance(source, rdflib.Graph):
        document = source.serialize(format="nquads" if source.context_aware else "nt")
        prefixes = {name: str(iri) for name, iri in source.namespaces()}
        return graph_of(pyoxigraph.parse(document, RdfFormat.N_QUADS, lenient=True), prefixes)
    if not isinstance(source, str | Path | list | tuple):
        raise InputError(
            f"A {type(source).__name__} is no graph. Give RDF files, a Graph or an rdflib graph."
        )
    return read_graph(source)


def graph_of(
    statements: Iterable[pyoxigraph.Quad] | Iterable[pyoxigraph.Triple],
    prefixes: Mapping[str, str] | None = None,
) -> Graph:
    """The graph of some of pyoxigraph's triples or quads."""
    return _graph([_terms(lines, "The graph", 0) for lines in _in_chunks(statements)], prefixes or {})


def _graph(chunks: list[pa.DictionaryArray], prefixes: Mapping[str, str]) -> Graph:
    terms, quads = _numbered(chunks)
    quads = quads[~pd.DataFrame(quads).duplicated().to_numpy()]
    subjects, predicates, objects, contexts = np.ascontiguousarray(quads.T)
    return Graph(
        terms=_blank_nodes_numbered(terms),
        subjects=subjects,
        predicates=predicates,
        objects=objects,
        contexts=contexts if (contexts != DEFAULT_GRAPH).any() else None,
        patients=np.empty(0, np.int32),
        shared=np.zeros(len(terms), dtype=bool),
        prefixes=prefixes,
    )


def graph_files(path: Paths) -> list[Path]:
    """The files meant by some paths. A folder stands for the RDF files anywhere in it."""
    files = []
    for name in [path] if isinstance(path, str | Path) else path:
        given = Path(name).expanduser()
        if given.is_dir():
            inside = [file for file in sorted(given.rglob("[!.]*")) if file.is_file()]
            if not (known := [file for file in inside if ending_of(file) in FORMATS]):
                raise InputError(f"The folder {given} holds no file that ends in {ENDINGS}.")
            files += known
        elif not given.exists():
            raise InputError(f"{given} is not there. Give the path of an RDF file, or of a folder of them.")
        else:
            files.append(given)
    return list({file.resolve(): file for file in files}.values())


def _in_chunks(statements: Iterable[Any]) -> Iterator[bytes]:
    remaining = iter(statements)
    while lines := pyoxigraph.serialize(islice(remaining, _QUADS_PER_CHUNK), format=RdfFormat.N_QUADS):
        yield lines


def _terms(lines: bytes, file: Path | str, number: int) -> pa.DictionaryArray:
    """The subjects of some N-Quads, then their predicates, objects and graph names."""
    statements = pc.split_pattern(pa.array([lines], pa.large_string()), " .\n").flatten()[:-1]
    parts = pc.split_pattern(statements, " ", max_splits=2)
    subjects, predicates, rest = (pc.list_element(parts, position) for position in range(3))
    if pc.any(pc.starts_with(rest, "<<")).as_py():
        raise InputError(f"{file} has statements about triples (RDF 1.2). Export it as RDF 1.1.")
    words = pc.split_pattern(rest, " ", max_splits=1, reverse=True)
    ends = words.offsets.to_numpy()
    first, last = words.values.take(ends[:-1]), words.values.take(ends[1:] - 1)
    # The last word of a literal holds its closing quote, and a graph's name holds none.
    is_named = pc.and_(np.diff(ends) == 2, pc.invert(pc.match_substring(last, '"')))
    columns = [subjects, predicates, pc.if_else(is_named, first, rest), pc.if_else(is_named, last, None)]
    encoded = pc.dictionary_encode(pa.concat_arrays(columns))
    texts = encoded.dictionary
    scoped = pc.if_else(pc.starts_with(texts, "_:"), pc.utf8_replace_slice(texts, 2, 2, f"{number}-"), texts)
    return pa.DictionaryArray.from_arrays(encoded.indices, scoped)


def _numbered(chunks: list[pa.DictionaryArray]) -> tuple[pa.LargeStringArray, Numbers]:
    texts = [pa.array([], pa.large_string()), *(chunk.dictionary for chunk in chunks)]
    encoded = pc.dictionary_encode(pa.concat_arrays(texts))
    quads, start = [np.empty((0, 4), np.int32)], 0
    for chunk in chunks:
        own = encoded.indices[start : start + len(chunk.dictionary)]
        quads.append(own.take(chunk.indices).fill_null(DEFAULT_GRAPH).to_numpy().reshape(4, -1).T)
        start += len(own)
    return encoded.dictionary, np.concatenate(quads)


def _blank_nodes_numbered(terms: pa.LargeStringArray) -> pa.LargeStringArray:
    """The parser gives unlabelled blank nodes random names, which would differ from run to run."""
    is_blank = pc.starts_with(terms, "_:")
    labels = [f"_:b{number}" for number in range(is_blank.true_count)]
    return pc.replace_with_mask(terms, is_blank, pa.array(labels, pa.large_string()))
