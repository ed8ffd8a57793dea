"""JSON documents, one at a time, from a file, JSON lines, a folder or an archive; each perhaps gzipped."""

import codecs
import gzip
import logging
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, cast

from pydantic_core import from_json

from cohortkg.errors import InputError, some_of

__all__ = ["Document", "json_documents"]

log = logging.getLogger(__name__)

# Parsed, a document takes about six times its size.
MAX_DOCUMENT_BYTES = 2**29
_LINES = (".ndjson", ".jsonl")
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class Document(NamedTuple):
    """`line` counts from 1, and is None if the document is the whole file. `place` says both."""

    content: Any
    file: str
    line: int | None
    place: str


def json_documents(path: Path) -> Iterator[Document]:
    """Files whose names end in .json, .ndjson or .jsonl are read. The log names any others."""
    if not path.exists():
        raise InputError(f"{path} is not there. Correct cohort.path.")
    others, is_empty, name = [], True, str(path)
    try:
        for name, stream in _members(path):
            ending = PurePath(name.lower().removesuffix(".gz")).suffix
            if ending not in (".json", *_LINES):
                others.append(PurePath(name).name)
                continue
            content = cast(IO[bytes], gzip.open(stream)) if name.lower().endswith(".gz") else stream  # noqa: SIM115
            is_empty = False
            if ending == ".json":
                yield _parsed(content.read(MAX_DOCUMENT_BYTES + 1), name, None)
                continue
            line = 0
            for line, text in enumerate(iter(lambda: content.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):  # noqa: B023
                if not text.isspace():
                    yield _parsed(text, name, line)
            if not line:
                raise InputError(f"{name} is empty, as after a failed download. Fetch or remove it.")
    except _DAMAGE as error:
        raise InputError(f"{name} cannot be read: {error}. Check the file, or copy it again.") from error
    if is_empty:
        raise InputError(
            f"{path} holds no file whose name ends in .json, .ndjson or .jsonl. Name one that does."
        )
    if others:
        log.warning(f"{path}: these files are not JSON, and are not read: {some_of(others)}.")


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Nothing is unpacked to disk. A compressed tar file is read in its own order, as it cannot seek."""
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.is_file() and not _is_hidden(file.relative_to(path)):
                yield from _members(file)
    elif path.name.lower().endswith(_TARS):
        with tarfile.open(path, "r|*") as tar:
            for member in tar:
                if member.isfile() and not _is_hidden(member.name) and (stream := tar.extractfile(member)):
                    yield f"{path}/{member.name}", stream
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                if not name.endswith("/") and not _is_hidden(name):
                    with archive.open(name) as stream:
                        yield f"{path}/{name}", stream
    else:
        with path.open("rb") as stream:
            yield str(path), stream


def _is_hidden(name: str | PurePath) -> bool:
    return any(part[0] == "." or part == "__MACOSX" for part in PurePath(name).parts if part != "..")


def _parsed(text: bytes, file: str, line: int | None) -> Document:
    place = file if line is None else f"{file}, line {line}"
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{place} is one JSON document of more than {MAX_DOCUMENT_BYTES:,} bytes. "
            "Export it in parts, or as JSON lines."
        )
    try:
        return Document(from_json(text.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False), file, line, place)
    except ValueError as error:
        reason = str(error) if line is None else str(error).partition(" at line")[0]
        raise InputError(
            f"{place} is not valid JSON in UTF-8: {reason}. Correct it, or export it again."
            + ("" if line else " A file with a document on each line should end in .ndjson.")
        ) from error
