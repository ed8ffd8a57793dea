"""Atomic writes that never lose a user's file, content keys, and the layout of an output folder.

Three rules hold for every write:

- A file is replaced only if cohortkg wrote it and nobody has changed it since. To know that, its
  digest is kept beside it, in `.NAME.digest`.
- A file that is an input of the running command (see `protecting`) is never replaced.
- A file is readable by its owner alone, unless it lies in an output folder's `report/` or is written
  with `shared=True`.
"""

import hashlib
import io
import json
import logging
import os
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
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
    "file_digest",
    "is_replaceable",
    "locked",
    "output_file",
    "protecting",
    "read_arrays",
    "remove",
    "write_arrays",
    "write_csv",
    "write_editable",
    "write_json",
    "write_text",
]

log = logging.getLogger(__name__)

FOLDER_FORMAT = 1
# These commands write no file of the same name, so one folder can hold the results of them all.
_MAY_SHARE = {"benchmark", "build", "draw", "neighbours", "validate"}
# Release 0.1.0 did not record which command wrote a folder. These files in `private/` tell.
_TELLING_FILES = {"runs.json": "benchmark", "clusters.csv": "stratify", "explorer.html": "communities"}
_EDITABLE_FILES = ("cohort.yaml", "merges.csv")
_FORMULA_STARTS = tuple("=+-@\t\r")
_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def protecting(inputs: Iterable[str | Path | None]) -> Iterator[None]:
    """Within the block, refuse to replace or remove these files, even if cohortkg wrote them."""
    named = (os.path.expanduser(name) for name in inputs if name is not None)  # noqa: PTH111
    # Unlike `Path.is_file`, this has an answer for a name that is too long.
    token = _inputs.set((*_inputs.get(), *map(Path, filter(os.path.isfile, named))))
    try:
        yield
    finally:
        _inputs.reset(token)


def output_file(name: str | Path, *, overwrite: bool = False) -> Path:
    """Check a patient-level file that the user named, before the work that is to fill it is done."""
    path = Path(name).expanduser()
    if any(map(_is_in_report, (path, *path.resolve().parents))):
        raise InputError(f"{path} would be patient-level data in report/, which is shared. Use private/.")
    _refuse_replacing(path, overwrite=overwrite)
    return path


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False, shared: bool = False) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has written it whole.

    Args:
        overwrite: Replace whatever is there, and keep no digest. For caches, and when the user asks.
        shared: Leave the permissions to the umask, as the file holds nothing about patients.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The real name comes last, as some writers choose their format by the ending.
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        partial.touch(0o666 if shared or _is_in_report(path) else 0o600)
        mode = partial.stat().st_mode
        yield partial
        # Some writers put a new file in the place of the one that they were given.
        partial.chmod(mode)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        new = None if overwrite else file_digest(partial)
        old = file_digest(path) if new and path.is_file() else None
        _refuse_replacing(path, overwrite=overwrite or old == new)
        if new:
            # Both digests are recorded first, so that a crash leaves a known file on either side of the swap.
            known = dict.fromkeys(filter(None, (new, old)))
            write_text(_digest_path(path), " ".join(known), overwrite=True)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete an earlier run's file, if it is there. A file that is the user's is refused."""
    _refuse_replacing(path)
    path.unlink(missing_ok=True)
    _digest_path(path).unlink(missing_ok=True)


def write_text(path: Path, text: str, *, overwrite: bool = False, shared: bool = False) -> None:
    with atomic_path(path, overwrite=overwrite, shared=shared) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_editable(path: Path, text: str) -> Path:
    """Write a file that users are invited to edit. Once it is theirs, write `STEM-applied` beside it."""
    if path.is_file() and path.read_bytes() == text.encode():
        return path
    if _is_input(path) or not is_replaceable(path):
        applied = write_editable(path.with_stem(f"{path.stem}-applied"), text)
        log.info("%s is left as it is. What this run used is in %s.", path, applied.name)
        return applied
    write_text(path, text)
    return path


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table, with a leading apostrophe on any text that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_defuse)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        if safe[column].astype(str).str.startswith(_FORMULA_STARTS).any():
            safe[column] = safe[column].map(_defuse)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def _defuse(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread works on `path`. A process that dies lets go."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock"), mode=0o600):
        yield


class Unreadable(Exception):
    """A stored result is absent or damaged, and has to be made again."""


def write_arrays(path: Path, details: object, arrays: Mapping[str, Any]) -> None:
    """Cache numeric arrays with JSON details. The archive's checksums cover both."""
    import numpy as np

    text = np.frombuffer(json.dumps(details).encode(), dtype=np.uint8)
    with atomic_path(path, overwrite=True) as partial, partial.open("wb") as file:
        np.savez(file, details=text, **arrays)


def read_arrays(path: Path) -> tuple[Any, dict[str, Any]]:
    """The details and arrays that `write_arrays` stored."""
    import numpy as np

    try:
        with zipfile.ZipFile(path) as archive:
            # Read whole, as the checksum is compared only at a member's end.
            names = archive.namelist()
            arrays = {Path(name).stem: np.load(io.BytesIO(archive.read(name))) for name in names}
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
    def open(cls, root: str | Path, command: str | None = None) -> "OutputFolder":
        """Create the folder, or open one that this or an earlier release wrote.

        Args:
            command: The command that is about to write its results here; None to read them.

        Raises:
            InputError: If writing would replace the user's files or another command's, or mix with them.
        """
        folder = cls(Path(root).expanduser().absolute())
        try:
            if not (folder.private / "format").exists():
                folder._create()
            if (folder.private / "format").read_bytes().strip() != str(FOLDER_FORMAT).encode():
                raise InputError(
                    f"{folder.private / 'format'} is damaged, or names a format that this release does not "
                    f"know (it reads {FOLDER_FORMAT}). Upgrade cohortkg, or choose another out=."
                )
            if command:
                with locked(folder.private / "commands"):
                    folder._claim(command)
        except OSError as error:
            raise InputError(f"Cannot write to {root}: {error.strerror}. Choose another out=.") from error
        return folder

    def refuse_replacing(self, *, report: Iterable[str] = (), private: Iterable[str] = ()) -> None:
        """Check all the files that a command is about to write, so that a refusal changes nothing."""
        for path in (*map(self.report.joinpath, report), *map(self.private.joinpath, private)):
            _refuse_replacing(path)

    def _create(self) -> None:
        if self.report.is_dir() and any(self.report.iterdir()):
            raise InputError(f"{self.report} holds files, and is no folder of results. Choose another out=.")
        self.report.mkdir(parents=True, exist_ok=True)
        self.private.mkdir(mode=0o700, exist_ok=True)
        self.private.chmod(0o700)
        (self.private / "commands").touch(0o600)
        write_text(self.private / "format", f"{FOLDER_FORMAT}\n", overwrite=True)

    def _claim(self, command: str) -> None:
        record = self.private / "commands"
        commands = set(record.read_text("ascii", "ignore").split()) if record.exists() else self._adopt()
        if {path.name for path in self.private.glob("[!.]*")} <= {"commands", "format"}:
            # They stopped before they wrote anything.
            commands = set()
        if (others := commands - {command}) and not {command, *others} <= _MAY_SHARE:
            raise InputError(
                f"{self.root} holds the results of `cohortkg {min(others)}`. Choose another out=."
            )
        for path in self.report.glob("*"):
            if _digest_path(path).exists():
                _refuse_replacing(path)
        self.private.chmod(0o700)
        if command not in commands or not record.exists():
            write_text(record, "".join(f"{name}\n" for name in sorted({*commands, command})), overwrite=True)

    def _adopt(self) -> set[str]:
        """Record the digests of a folder of release 0.1.0, and return the commands that wrote it."""
        for path in (*self.report.glob("[!.]*"), *self.private.glob("[!.]*"), *self.private.glob("neo4j/*")):
            if path.is_file() and path.name not in _EDITABLE_FILES and not _digest_path(path).exists():
                write_text(_digest_path(path), file_digest(path), overwrite=True)
        found = {command for name, command in _TELLING_FILES.items() if (self.private / name).exists()}
        return found or ({"build"} if any(self.private.glob("graph.n[tq]")) else set())

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def report(self) -> Path:
        return self.root / "report"


def _refuse_replacing(path: Path, *, overwrite: bool = False) -> None:
    if _is_input(path):
        raise InputError(f"{path} is also an input of this command. Write to another name, or another out=.")
    if not overwrite and not is_replaceable(path):
        why = "has been edited" if _digest_path(path).exists() else "is already there, and may be yours"
        raise InputError(f"{path} {why}, so it is not replaced. Move or delete it, or write elsewhere.")


def _is_input(path: Path) -> bool:
    return path.exists() and any(given.exists() and path.samefile(given) for given in _inputs.get())


def is_replaceable(path: Path) -> bool:
    """Whether the file is absent, empty, or as cohortkg left it."""
    if not path.is_file():
        return not path.exists()
    record = _digest_path(path)
    return not path.stat().st_size or (record.exists() and file_digest(path).encode() in record.read_bytes())


def _is_in_report(path: Path) -> bool:
    folder = path.parent.resolve()
    return folder.name == "report" and (folder.with_name("private") / "format").exists()


def _digest_path(path: Path) -> Path:
    if _is_in_report(path):
        return path.parent.resolve().with_name("private") / f".report-{path.name}.digest"
    return path.with_name(f".{path.name}.digest")


def file_digest(path: Path) -> str:
    """Equal to `digest(path.read_bytes())`, without holding the file in memory."""
    with path.open("rb") as file:
        length = os.fstat(file.fileno()).st_size.to_bytes(8)
        return hashlib.file_digest(file, lambda: hashlib.sha256(length)).hexdigest()[:20]
