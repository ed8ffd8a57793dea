"""Write a graph in the format that its file's ending names."""

import gzip
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from pyoxigraph import RdfFormat

from cohortkg.errors import InputError
from cohortkg.graph.leaks import refuse_leaks
from cohortkg.graph.model import DEFAULT_GRAPH, Graph
from cohortkg.graph.numbered import number_graph
from cohortkg.storage import atomic_path, output_file
from cohortkg.template.terms import RDF_TYPE

__all__ = ["ENDINGS", "format_of", "holds_named_graphs", "output_paths", "write_batches", "write_graph"]

log = logging.getLogger(__name__)

ENDINGS = {
    ".nt": "N-Triples",
    ".nq": "N-Quads",
    ".ttl": "Turtle",
    ".trig": "TriG",
    ".rdf": "RDF/XML",
    ".xml": "RDF/XML",
    ".jsonld": "JSON-LD",
    ".tsv": "integer triples",
    ".pt": "PyTorch Geometric",
}


def format_of(path: str | Path) -> str:
    """The ending that chooses a file's format.

    >>> format_of("graph.TTL.gz")
    '.ttl'
    """
    name = Path(path).name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    if ending not in ENDINGS or name.endswith(".pt.gz"):
        listing = ", ".join(f"{ending} ({name})" for ending, name in ENDINGS.items())
        raise InputError(f"{path}: the name should end in one of {listing}. All but .pt may add .gz.")
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    return ending


def holds_named_graphs(path: str | Path) -> bool:
    return format_of(path) not in (".nt", ".ttl", ".rdf", ".xml")


def output_paths(path: Path) -> list[Path]:
    """The files that writing to a path makes. Integer triples have their nodes and relations beside them.

    >>> [file.name for file in output_paths(Path("graph.tsv.gz"))]
    ['graph.tsv.gz', 'graph.nodes.tsv.gz', 'graph.relations.tsv.gz']
    """
    if format_of(path) != ".tsv":
        return [path]
    cut = path.name.lower().rindex(".tsv")
    return [path.with_name(path.name[:cut] + part + path.name[cut:]) for part in ("", ".nodes", ".relations")]


def write_graph(graph: Graph, path: str | Path, *, allow: Collection[str] = ()) -> None:
    """Write a graph whole or not at all, as `write_batches` does. Numbers keep their spelling."""
    write_batches([graph], path, allow=allow)


def write_batches(batches: Iterable[Graph], path: str | Path, *, allow: Collection[str] = ()) -> int:
    """Write the graphs of different patients as one, and count its statements.

    The RDF formats hold one batch in memory at a time. Integer triples and PyG hold all the terms.

    Args:
        allow: Features whose leaks do not stop the writing, or "leakage" for all.

    Raises:
        CheckFailed: If a built graph has an outcome term, or an observation that is not known to precede
            the landmark. `cohortkg.build` also knows what the outcome is called.
    """
    path = output_file(path)
    ending, count = format_of(path), 0

    def counted(graphs: Iterable[Graph]) -> Iterator[Graph]:
        nonlocal count
        for graph in graphs:
            count += len(graph)
            yield graph

    graphs = _checked(batches, allow)
    graphs = counted(_stated_once(graphs if holds_named_graphs(path) else _flattened(graphs, path)))
    if ending == ".pt":
        _write_pyg(graphs, path)
    elif ending == ".tsv":
        _write_tables(graphs, path)
    else:
        with _created(path) as file:
            _RDF_WRITERS[ending](graphs, file)
    return count


def _checked(batches: Iterable[Graph], allow: Collection[str]) -> Iterator[Graph]:
    for graph in batches:
        refuse_leaks(graph, allow)
        yield graph


def _flattened(batches: Iterable[Graph], path: Path) -> Iterator[Graph]:
    warned = False
    for graph in batches:
        if graph.contexts is not None:
            if not warned:
                log.warning("%s cannot name graphs, so they are merged. .nq and .trig keep them.", path)
            warned = True
        yield graph.merged()


def _stated_once(batches: Iterable[Graph]) -> Iterator[Graph]:
    """Each batch repeats what is said of codes and units."""
    seen: set[bytes] = set()
    for graph in batches:
        common = graph.shared[graph.subjects] & graph.shared[graph.objects]
        if graph.contexts is not None:
            common &= graph.contexts == DEFAULT_GRAPH
        lines = b"".join(graph.select(common).lines(with_contexts=True)).split(b"\n")[:-1]
        fresh = np.ones(len(graph), dtype=bool)
        fresh[common] = [line not in seen for line in lines]
        seen.update(lines)
        yield graph.select(fresh)


@contextmanager
def _created(path: Path) -> Iterator[IO[bytes]]:
    with atomic_path(path) as unfinished, unfinished.open("wb") as file:
        if path.suffix.lower() == ".gz":
            # Without a name or a time in the header, equal graphs give equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield file


def _write_lines(graphs: Iterator[Graph], file: IO[bytes]) -> None:
    for graph in graphs:
        file.writelines(graph.lines(with_contexts=True))


def _write_abbreviated(graphs: Iterator[Graph], file: IO[bytes], syntax: RdfFormat) -> None:
    """Parser to serialiser, with no store between them to turn "43.0" into "43"."""
    first = next(graphs)
    quads = (
        quad
        for graph in chain([first], graphs)
        for lines in graph.lines(with_contexts=True)
        for quad in pyoxigraph.parse(lines, RdfFormat.N_QUADS, lenient=True)
    )
    pyoxigraph.serialize(quads, file, syntax, prefixes=dict(first.prefixes))


def _write_xml(graphs: Iterator[Graph], file: IO[bytes]) -> None:
    """Oxigraph's writer, with two corrections. rdflib's needs none, but holds the whole graph in memory."""
    opening, end, _ = (pyoxigraph.serialize([], format=RdfFormat.RDF_XML) or b"").partition(b"\n</rdf:RDF>")
    file.write(opening)
    for graph in graphs:
        _refuse_unfit_for_xml(graph)
        # It makes a nameless element of a class such as snomed:248152002, so rdf:type passes under an alias.
        terms = pa.concat_arrays([graph.terms, pa.array([f"{RDF_TYPE[:-1]}->"], pa.large_string())])
        predicates = np.where(graph.has_predicate([RDF_TYPE]), len(graph.terms), graph.predicates)
        for lines in replace(graph, terms=terms, predicates=predicates).lines():
            triples = pyoxigraph.parse(lines, RdfFormat.N_TRIPLES, lenient=True)
            body = (pyoxigraph.serialize(triples, format=RdfFormat.RDF_XML) or b"")[len(opening) : -len(end)]
            body = body.replace(b"<rdf:type-", b"<rdf:type").replace(b"</rdf:type-", b"</rdf:type")
            # An XML parser would read a bare carriage return as a line feed.
            file.write(body.replace(b"\r", b"&#13;"))
    file.write(end + b"\n")


def _refuse_unfit_for_xml(graph: Graph) -> None:
    faults = (
        (graph.predicates, r"[^\w.-][\d.-]*>$", "the predicate {}, which ends in no name"),
        (graph.objects, r"(^|[^\\])(\\\\)*\\([bf]|u00[01]|uFFF[EF])", "the control character in {}"),
    )
    for column, pattern, what in faults:
        terms = graph.terms.filter(graph.term_mask(column))
        if len(unfit := terms.filter(pc.match_substring_regex(terms, pattern))):
            raise InputError(
                f"RDF/XML cannot hold {what.format(unfit[0])}. Choose a format such as .ttl or .nt."
            )


_RDF_WRITERS: dict[str, Callable[[Iterator[Graph], IO[bytes]], None]] = {
    ".nt": _write_lines,
    ".nq": _write_lines,
    ".ttl": partial(_write_abbreviated, syntax=RdfFormat.TURTLE),
    ".trig": partial(_write_abbreviated, syntax=RdfFormat.TRIG),
    ".jsonld": partial(_write_abbreviated, syntax=RdfFormat.JSON_LD),
    ".rdf": _write_xml,
    ".xml": _write_xml,
}


def _write_tables(graphs: Iterator[Graph], path: Path) -> None:
    numbered = number_graph(graphs)
    edges, nodes, relations = output_paths(path)
    with _created(edges) as first, _created(nodes) as second, _created(relations) as third:
        # No term starts like a formula, so a spreadsheet runs none.
        numbered.edges.to_csv(first, sep="\t", index=False, lineterminator="\n")
        numbered.nodes.to_csv(second, sep="\t", index_label="id", lineterminator="\n")
        numbered.relations.to_csv(third, sep="\t", index_label="id", lineterminator="\n")


def _write_pyg(graphs: Iterator[Graph], path: Path) -> None:
    import torch

    data = number_graph(graphs).to_pyg()
    # Given a path, torch would store the temporary name in the archive.
    with _created(path) as file:
        torch.save(data, file)
