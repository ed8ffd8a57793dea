"""The folder of a saved model: `model.json`, its arrays, and further files. See docs/saved-models.md."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cohortkg.errors import InputError
from cohortkg.storage import atomic_path, output_file, remove

__all__ = ["FORMAT", "Attachment", "ModelFolder", "State", "check_destination", "read_folder", "write_folder"]

FORMAT = 1
MANIFEST, ARRAYS = "model.json", "arrays.npz"

# JSON values, among which NumPy arrays and attachments may stand.
State = Mapping[str, Any]


@dataclass(frozen=True)
class Attachment:
    """Part of a state that is a file of its own, in a library's format."""

    suffix: str
    content: bytes


@dataclass(frozen=True, eq=False)
class ModelFolder:
    """A folder whose files are as they were written.

    Attributes:
        manifest: The content of `model.json`.
        state: Its key `state`, with arrays and attachments in place of the references to them.
    """

    path: Path
    manifest: Mapping[str, Any]
    state: State

    def file(self, name: str) -> Path:
        """One of the files that the manifest lists."""
        if name not in self.manifest["files"]:
            raise ValueError(f"{name} is not among its files")
        return self.path / name


def check_destination(folder: str | Path) -> Path:
    """Refuse a folder with anything of the user's in it, before the work that is to fill it is done."""
    path = Path(folder).expanduser()
    if path.exists() and not (path.is_dir() and _holds_only_our_files(path)):
        raise InputError(f"{path} is already there, and is no saved model. Write the model to a new folder.")
    output_file(path.with_name(path.name) if not path.exists() else path / MANIFEST)
    for name in _listed_files(path):
        output_file(path / name)
    return path


def write_folder(folder: str | Path, details: State, state: State, files: Mapping[str, bytes]) -> Path:
    """Write a model for its owner's eyes only, in place of any that cohortkg saved there before.

    The manifest comes last and has each file's checksum, so a folder that is half written never opens.

    Args:
        details: JSON values, for the manifest.
        files: Further files, by their path in the folder.
    """
    path, files, arrays = check_destination(folder), dict(files), dict[str, Any]()

    def stored(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = part
            return {"$array": name}
        if isinstance(part, Attachment):
            files[name := f"part-{len(files)}{part.suffix}"] = part.content
            return {"$file": name}
        if isinstance(part, Mapping):
            return {key: stored(value) for key, value in part.items()}
        return [stored(value) for value in part] if isinstance(part, list | tuple) else part

    references, archive = stored(state), io.BytesIO()
    assert not any(array.dtype.hasobject for array in arrays.values())
    np.savez_compressed(archive, **arrays)
    files[ARRAYS] = archive.getvalue()
    manifest = {
        "format": FORMAT,
        "written_by": f"cohortkg {version('cohortkg')}",
        **details,
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "state": references,
    }
    files[MANIFEST] = json.dumps(manifest, indent=1, ensure_ascii=False).encode() + b"\n"

    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o700)
    for name in set(_listed_files(path)) - set(files):
        remove(path / name)
    for name, content in files.items():
        with atomic_path(path / name) as partial:
            partial.write_bytes(content)
    return path


@contextmanager
def read_folder(folder: str | Path) -> Iterator[ModelFolder]:
    """Open a saved model. Within the block, a key or value that does not fit is reported as damage."""
    path = Path(folder).expanduser()
    if (path / "private" / "model" / MANIFEST).is_file():
        path = path / "private" / "model"
    if not (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is no saved model, as it has no {MANIFEST}. Give the output= of `cohortkg fit`, or the "
            "out= of `cohortkg stratify`."
        )
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise InputError(
                f"{path} is in format {manifest['format']}; this release reads {FORMAT}. Upgrade cohortkg."
            )
        files = {name: _checked(path, name, checksum) for name, checksum in manifest["files"].items()}
        arrays = dict(np.load(io.BytesIO(files[ARRAYS]), allow_pickle=False))
        yield ModelFolder(path, manifest, _resolved(manifest["state"], arrays, files))
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path / MANIFEST} is damaged ({type(error).__name__}: {error}). Copy the whole folder again."
        ) from error


def _resolved(part: Any, arrays: Mapping[str, Any], files: Mapping[str, bytes]) -> Any:
    if isinstance(part, list):
        return [_resolved(value, arrays, files) for value in part]
    if not isinstance(part, dict):
        return part
    if "$array" in part:
        return arrays[part["$array"]]
    if "$file" in part:
        return Attachment(Path(part["$file"]).suffix, files[part["$file"]])
    return {key: _resolved(value, arrays, files) for key, value in part.items()}


def _checked(folder: Path, name: str, checksum: str) -> bytes:
    if not _is_inside(name):
        raise ValueError(f"{name} lies outside the folder")
    content = (folder / name).read_bytes() if (folder / name).is_file() else None
    if content is None or hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(
            f"{folder / name} is {'missing' if content is None else 'not as it was saved'}. Copy the whole "
            "folder again. To read a table in another way, edit a copy of cohort.yaml and give cohort.file=."
        )
    return content


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _listed_files(folder: Path) -> list[str]:
    with suppress(OSError, LookupError, TypeError, ValueError):
        return list(filter(_is_inside, json.loads((folder / MANIFEST).read_bytes())["files"]))
    return []


def _holds_only_our_files(folder: Path) -> bool:
    """A saved model, or what is left of one whose writing was cut short: each file has its digest."""
    return bool(_listed_files(folder)) or all(
        file.is_dir() or file.with_name(f".{file.name}.digest").exists() for file in folder.rglob("[!.]*")
    )
