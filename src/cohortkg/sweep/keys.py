"""Name stored results by all that they depend on: data, settings, code and library versions."""

import dis
import hashlib
import importlib
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np

from cohortkg.cohort import Cohort, Dataset
from cohortkg.errors import InputError
from cohortkg.resources import data_folder
from cohortkg.storage import digest

__all__ = ["key_of", "package_key"]

_PACKAGE = Path(__file__).resolve().parents[1]
# The packages whose code decides a graph, a check or a prediction.
_COMPUTING = (
    "checks",
    "cohort",
    "comparison",
    "graph",
    "models",
    "ontology",
    "rdf",
    "reanalysis",
    "sweep",
    "tasks",
    "template",
)
_LIBRARIES = (
    "cohortkg", "gensim", "numpy", "pandas", "pykeen", "pyoxigraph", "pyshacl", "rdflib", "scikit-learn",
    "scipy", "sentence-transformers", "torch", "torch-geometric", "xgboost", "xgboost-cpu",
)  # fmt: skip
# What Python and `dataclass` put in a class, which either repeats the rest or differs between processes.
_BOOKKEEPING = {
    "__abstractmethods__", "__annotations__", "__dataclass_fields__", "__dataclass_params__",
    "__dict__", "__doc__", "__firstlineno__", "__module__", "__orig_bases__", "__parameters__",
    "__slotnames__", "__weakref__", "_abc_impl",
}  # fmt: skip


def key_of(*parts: object) -> str:
    """A path counts by what it holds, an object by its class and state, and a user's class by its code.

    Raises:
        InputError: If a part has no content to go by, as an open file or a lock has none.
    """
    return digest(_environment(), _Content().of(parts))


@cache
def package_key() -> str:
    """Of all of this package's code and pages, whereas `key_of` covers only the code that computes."""
    files = sorted(file for pattern in ("*.py", "*.html") for file in _PACKAGE.rglob(pattern))
    return digest(*(file.read_bytes() for file in files))


class _Content:
    """Turns objects into JSON values. `pickle` would keep only the name of a class or function."""

    def __init__(self) -> None:
        self._open: list[int] = []
        self._code: dict[object, object] = {}

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Path):
            return _files(value)
        if isinstance(value, Cohort):
            return value.key
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return digest(value.dtype, value.shape, value.tobytes())
        if isinstance(value, ModuleType | type | FunctionType):
            if value not in self._code:
                # Named first, as code may refer to itself.
                self._code[value] = getattr(value, "__qualname__", value.__name__)
                self._code[value] = digest(self._code[value], self._of_code(value))
            return self._code[value]
        if id(value) in self._open:
            return f"cycle {self._open.index(id(value))}"
        self._open.append(id(value))
        try:
            return self._of_object(value)
        finally:
            self._open.pop()

    def _of_object(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.of(item)) for item in value)
        if isinstance(value, Mapping):
            return [[self.of(key), self.of(item)] for key, item in value.items()]
        if isinstance(value, Dataset):
            # A source may add fields that say where it was read from.
            return self.of([getattr(value, field.name) for field in fields(Dataset)])
        if isinstance(value, staticmethod | classmethod | MethodType):
            return self.of([value.__func__, getattr(value, "__self__", None)])
        if isinstance(value, property | cached_property):
            return self.of(getattr(value, "fget", None) or getattr(value, "func", None))
        if isinstance(value, partial):
            return self.of([value.func, value.args, value.keywords])
        if hasattr(value, "__wrapped__"):
            return self.of(value.__wrapped__)
        kind = type(value)
        if is_dataclass(value) or hasattr(value, "get_params") or not _is_installed(_module_of(kind)):
            cached = _cached_properties(kind)  # type: ignore[arg-type]
            state = (
                {field.name: getattr(value, field.name) for field in fields(value)}
                if is_dataclass(value)
                else {}
            )
            state |= {
                name: item for name, item in getattr(value, "__dict__", {}).items() if name not in cached
            }
            if state or hasattr(value, "__dict__"):
                return [self.of(kind), self.of(dict(sorted(state.items())))]
        try:
            return [self.of(kind), joblib.hash(value)]
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"A model depends on a {kind.__name__}, which has no content by which to tell its results "
                "from another model's. Give it plain settings, and make that object inside `fit`."
            ) from error

    def _of_code(self, value: ModuleType | type | FunctionType) -> Any:
        module = value if isinstance(value, ModuleType) else _module_of(value)
        if isinstance(value, ModuleType) or (_is_installed(module) and "<locals>" not in value.__qualname__):
            return _of_module(module)
        if isinstance(value, type):
            members = {
                name: member
                for name, member in sorted(vars(value).items())
                if name not in _BOOKKEEPING and not _is_generated(name, member)
            }
            return self.of([value.__bases__, members])
        codes = list(_nested(value.__code__))
        instructions = [instruction for code in codes for instruction in dis.get_instructions(code)]
        used = sorted(
            {one.argval for one in instructions if one.opname == "LOAD_GLOBAL"} & set(value.__globals__)
        )
        imported = [_imported(one.argval) for one in instructions if one.opname == "IMPORT_NAME"]
        return self.of(
            [
                [
                    [
                        code.co_code.hex(),
                        code.co_names,
                        [c for c in code.co_consts if not isinstance(c, CodeType)],
                    ]
                    for code in codes
                ],
                [
                    value.__defaults__,
                    value.__kwdefaults__,
                    [cell.cell_contents for cell in value.__closure__ or ()],
                ],
                [value.__globals__[name] for name in used],
                imported,
            ]
        )


@cache
def _cached_properties(kind: type) -> set[str]:
    return {name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)}


def _is_generated(name: str, member: object) -> bool:
    """Whether `dataclass` or `__slots__` made this member from the fields, which count anyway."""
    code = getattr(getattr(member, "__wrapped__", member), "__code__", None)
    return type(member).__name__ == "member_descriptor" or (
        name.startswith("__")
        and code is not None
        and code.co_filename == "<string>"
        and code.co_qualname.startswith("__create_fn__")
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(name: str) -> ModuleType | None:
    with suppress(ImportError, ValueError):
        return importlib.import_module(name)
    return None


def _module_of(value: type | FunctionType) -> ModuleType | None:
    return sys.modules.get(value.__module__)


@cache
def _is_installed(module: ModuleType | None) -> bool:
    """Whether it is part of Python, of a library or of this package, and so not the user's own code."""
    if module is None or module.__name__ == "__main__":
        return False
    roots = [_PACKAGE, *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib"))]
    file = Path(getattr(module, "__file__", None) or roots[0]).resolve()
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or any(
        map(file.is_relative_to, roots)
    )


def _of_module(module: ModuleType | None) -> object:
    """Its library's version and its own file, as a user's package may be reinstalled under one version."""
    if module is None:
        return None
    library, file = sys.modules.get(module.__name__.partition(".")[0]), getattr(module, "__file__", None)
    return [module.__name__, str(vars(library or module).get("__version__")), file and _files(Path(file))]


@cache
def _environment() -> str:
    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    sources = (file for package in _COMPUTING for file in sorted((_PACKAGE / package).rglob("*.py")))
    rules = (file for folder in ("schemas", "shapes") for file in sorted(data_folder(folder).glob("*.ttl")))
    return digest(versions, *(file.read_bytes() for file in (*sources, *rules, _PACKAGE / "traversal.py")))


def _files(path: Path) -> list[str]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [_hashed(file.absolute(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]


@cache
def _hashed(file: Path, size: int, changed: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
