"""Open an RDF file, perhaps gzipped, and say where it is wrong. No remote import or context is followed."""

import codecs
import gzip
import io
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import pyoxigraph
from pyoxigraph import RdfFormat

from cohortkg.errors import InputError

__all__ = ["ENDINGS", "FORMATS", "ending_of", "open_rdf", "statements_of"]

FORMATS = {
    ".nt": RdfFormat.N_TRIPLES,
    ".nq": RdfFormat.N_QUADS,
    ".ttl": RdfFormat.TURTLE,
    ".trig": RdfFormat.TRIG,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".xml": RdfFormat.RDF_XML,
    ".jsonld": RdfFormat.JSON_LD,
    ".json": RdfFormat.JSON_LD,
}
ENDINGS = f"{', '.join(FORMATS)}, each with or without .gz"


def ending_of(file: Path) -> str:
    """The ending that tells the format.

    >>> ending_of(Path("graph.TTL.gz"))
    '.ttl'
    """
    return Path(file.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_rdf(
    file: Path, *, relative_iris: bool = True, rename_blank_nodes: bool = False
) -> Iterator[pyoxigraph.QuadParser]:
    """A parser to iterate inside the `with` block. Unlike a store, it never turns "43.0" into "43".

    Args:
        relative_iris: Whether they are allowed. They start at the file's own address.
    """
    if (syntax := FORMATS.get(ending_of(file))) is None:
        raise InputError(f"{file}: the name should tell the format, by ending in {ENDINGS}.")
    base = file.absolute().as_uri() if relative_iris else None
    parse = partial(pyoxigraph.parse, format=syntax, base_iri=base, rename_blank_nodes=rename_blank_nodes)
    try:
        with _opened(file) as stream:
            yield parse(stream)
    except SyntaxError as error:
        remedy = "Correct it, or give the file the ending of its format."
        if "remote context" in error.msg.lower():
            remedy = "Nothing is fetched from the network: put the context itself into the file."
        line = error.lineno or _failing_line(file, parse)
        raise InputError(f"{file}, line {line}: not valid {syntax.name}: {error.msg}. {remedy}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file} cannot be read: {error}. Check the file, or copy it again.") from error


def statements_of(file: Path) -> Iterator[pyoxigraph.Quad]:
    """A file's statements, with blank nodes that differ from those of every other file."""
    with open_rdf(file, rename_blank_nodes=True) as parser:
        yield from parser


@contextmanager
def _opened(file: Path) -> Iterator[IO[bytes]]:
    with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
        if stream.peek(3).startswith(codecs.BOM_UTF8):
            stream.read(3)
        yield cast(IO[bytes], stream)


class _LineByLine(io.RawIOBase):
    """Hands a parser one line at a time, and counts them."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._at_start, self.line = stream, True, 0

    def read(self, size: int = -1) -> bytes:
        if text := self._stream.readline(size):
            self.line += self._at_start
            self._at_start = text.endswith(b"\n")
        return text


def _failing_line(file: Path, parse: "partial[pyoxigraph.QuadParser]") -> int:
    """For the errors that come without a place, as those of RDF/XML do."""
    with _opened(file) as stream, suppress(SyntaxError):
        lines = _LineByLine(stream)
        deque(parse(lines), maxlen=0)
    return lines.line
