"""Atomic writes, content keys and the layout of an output folder."""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "OutputFolder",
    "Unreadable",
    "atomic_path",
    "digest",
    "locked",
    "read_arrays",
    "write_arrays",
    "write_csv",
    "write_json",
    "write_text",
]

FOLDER_FORMAT = 1


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The real name comes last, as some writers choose their format by the ending.
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table, with a leading apostrophe on any text that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_defuse)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_defuse)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def _defuse(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread works on `path`. A process that dies lets go."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


class Unreadable(Exception):
    """A stored result is absent or damaged, and has to be made again."""


def write_arrays(path: Path, details: object, arrays: Mapping[str, Any]) -> None:
    """Store numeric arrays with JSON details. The archive's checksums cover both."""
    import numpy as np

    text = np.frombuffer(json.dumps(details).encode(), dtype=np.uint8)
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, details=text, **arrays)


def read_arrays(path: Path) -> tuple[Any, dict[str, Any]]:
    """The details and arrays that `write_arrays` stored."""
    import numpy as np

    try:
        with zipfile.ZipFile(path) as archive:
            # Read whole, as the checksum is compared only at a member's end.
            members = {Path(name).stem: io.BytesIO(archive.read(name)) for name in archive.namelist()}
        arrays = {name: np.load(member) for name, member in members.items()}
        return json.loads(arrays.pop("details").tobytes()), arrays
    except PermissionError:
        raise
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise Unreadable(path) from error


def digest(*parts: object) -> str:
    """A short key for bytes and JSON values, the same in every process."""
    hashed = hashlib.sha256()
    for part in parts:
        raw = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True, default=str).encode()
        hashed.update(len(raw).to_bytes(8))
        hashed.update(raw)
    return hashed.hexdigest()[:20]


@dataclass(frozen=True)
class OutputFolder:
    """`private/` holds all that is patient-level; `report/` holds aggregates, and may be shared."""

    root: Path

    @classmethod
    def open(cls, root: str | Path) -> "OutputFolder":
        """Create the folder, or open one that this or an earlier release wrote."""
        folder = cls(Path(root).expanduser().absolute())
        try:
            folder.report.mkdir(parents=True, exist_ok=True)
            folder.private.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {root}: {error.strerror}. Choose another out=.") from error
        stamp = folder.private / "format"
        if not stamp.exists():
            write_text(stamp, f"{FOLDER_FORMAT}\n")
        elif stamp.read_text(encoding="utf-8").strip() != str(FOLDER_FORMAT):
            raise InputError(
                f"{stamp} names a format that this release does not know (it reads {FOLDER_FORMAT}). "
                "Upgrade cohortkg, or choose another out=."
            )
        return folder

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def report(self) -> Path:
        return self.root / "report"
