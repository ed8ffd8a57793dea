"""Name stored results by what they depend on: content, settings and this package's version."""

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cohortkg.errors import InputError
from cohortkg.storage import digest

__all__ = ["key_of", "settings_of"]


def key_of(*parts: object) -> str:
    """A dataclass counts by its class and fields, and a path by what it holds."""

    def typed(value: Any) -> dict[str, str]:
        return {"class": f"{type(value).__module__}.{type(value).__qualname__}"}

    return digest(_version(), _plain(parts, _content, typed))


def settings_of(value: object) -> dict[str, Any]:
    """A dataclass's fields as JSON values. Of a path only the last part stays, as reports travel."""
    return _plain(value, lambda path: path.name, lambda _: {})


def _plain(value: Any, of_path: Callable[[Path], Any], about: Callable[[Any], dict[str, str]]) -> Any:
    if is_dataclass(value):
        return about(value) | {f.name: _plain(getattr(value, f.name), of_path, about) for f in fields(value)}
    if isinstance(value, tuple | list):
        return [_plain(item, of_path, about) for item in value]
    return of_path(value) if isinstance(value, Path) else value


@cache
def _version() -> str:
    return version("cohortkg")


def _content(path: Path) -> list[str]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [_hashed(file.absolute(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]


@cache
def _hashed(file: Path, size: int, changed: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
