"""A file's bytes, unpacked as its name says."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from cohortkg.errors import InputError, some_of
from cohortkg.files.grid import MAX_BYTES

__all__ = ["unpacked"]

_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".bz2": bz2.open,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def unpacked(path: Path) -> tuple[bytes, str]:
    """The content, and the ending that says its format, such as ".csv" for `a.CSV.gz`."""
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{path} is {'a folder' if path.is_dir() else 'not there'}. Give the path of a file."
        )
    ending = path.suffix.lower()
    try:
        if ending == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive, path)) as member:
                return _content(member, path), PurePath(member.name).suffix.lower()
        if ending in _OPENERS:
            with _OPENERS[ending](path) as stream:
                return _content(stream, path), PurePath(path.stem).suffix.lower()
        with path.open("rb") as stream:
            return _content(stream, path), ending
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read: {error}. Check the file, or copy it again.") from error


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    if len(names) != 1:
        raise InputError(f"{path} holds {some_of(names) or 'nothing'}. Unpack it, and name one table.")
    return names[0]


def _content(stream: Any, path: Path) -> bytes:
    parts, size = [], 0
    while part := stream.read(2**24):
        parts.append(part)
        size += len(part)
        if size > MAX_BYTES:
            raise InputError(f"{path} holds more than {MAX_BYTES:,} bytes. Export less, or use Parquet.")
    return b"".join(parts)
