"""The settings of a `_target_`, with their defaults and descriptions, taken from the code that declares them.

The package's own classes and functions are read from their source, because importing a network imports
torch, which would take `--help` and tab completion from a fraction of a second to several.
"""

import ast
import inspect
import pkgutil
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import cohortkg
from cohortkg.errors import InputError

__all__ = ["Signature", "import_target", "signature_of"]

_SCALARS = (type(None), bool, int, float, str)
# One entry under `Attributes:` or `Args:`, as in "steps, patience: Training stops at ...".
_ENTRY = re.compile(r"^    (\w+(?:, \w+)*): (.*(?:\n {8}.*)*)", re.MULTILINE)


@dataclass
class Signature:
    """What a class or function accepts.

    Attributes:
        defaults: Those that YAML can hold. A setting with any other default, or with none, is left out.
        takes_any: Whether it has `**kwargs`, so that it has to refuse an unknown name by itself.
    """

    names: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    takes_any: bool = False


def import_target(target: str) -> Any:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The `_target_` {target} cannot be imported: {error}") from error


@cache
def signature_of(target: str) -> Signature:
    """
    >>> signature_of("cohortkg.tasks.Folds").defaults["n"]
    10
    """
    found = _find(*target.rsplit(".", 1)) if target.startswith("cohortkg.") else None
    if found is None:
        return _from_object(import_target(target))
    signature = Signature()
    _read(*found, signature)
    return signature


def _from_object(target: Any) -> Signature:
    parameters = inspect.signature(target).parameters.values()
    values = {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if takes_any and hasattr(target, "get_params"):
        # XGBoost's and LightGBM's estimators take any keyword, and ignore a misspelt one.
        values, takes_any = target().get_params(deep=False), False
    defaults = {name: value for name, value in values.items() if type(value) in _SCALARS}
    return Signature(list(values), defaults, _descriptions(inspect.getdoc(target)), takes_any)


def _read(module: str, node: ast.AST, signature: Signature) -> None:
    """Add the parameters of a function, or the fields of a dataclass and of its bases."""
    declared: dict[str, ast.expr | None] = {}
    if isinstance(node, ast.ClassDef):
        for base in node.bases:
            name = base.value if isinstance(base, ast.Subscript) else base
            if isinstance(name, ast.Name) and (parent := _find(module, name.id)):
                _read(*parent, signature)
        for line in node.body:
            if isinstance(line, ast.AnnAssign) and not re.search("ClassVar|init=False", ast.unparse(line)):
                declared[ast.unparse(line.target)] = line.value
            elif isinstance(line, ast.AnnAssign) and (fixed := ast.unparse(line.target)) in signature.names:
                # A subclass has fixed a setting of its base.
                signature.names.remove(fixed)
                signature.defaults.pop(fixed, None)
            elif isinstance(line, ast.FunctionDef) and line.name == "__init__":
                _read(module, line, signature)
    elif isinstance(node, ast.FunctionDef):
        given = node.args
        defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        names = [argument.arg for argument in (*given.args, *given.kwonlyargs)]
        declared = {name: value for name, value in zip(names, defaults, strict=True) if name != "self"}
        signature.takes_any = given.kwarg is not None
    else:
        return
    signature.descriptions |= _descriptions(ast.get_docstring(node))
    for setting, default in declared.items():
        signature.names += [setting] * (setting not in signature.names)
        try:
            signature.defaults[setting] = _literal(module, default)
        except ValueError:
            signature.defaults.pop(setting, None)


def _literal(module: str, node: Any) -> Any:
    if isinstance(node, ast.Name) and (constant := _find(module, node.id)):
        return _literal(*constant)
    if isinstance(node, ast.Attribute) and (owner := _find(module, ast.unparse(node.value))):
        # Another class's default, as in `RandomForest.trees`.
        _read(*owner, borrowed := Signature())
        if node.attr in borrowed.defaults:
            return borrowed.defaults[node.attr]
    value = ast.literal_eval(node)
    return list(value) if isinstance(value, tuple) else value


def _find(module: str, name: str) -> tuple[str, ast.AST] | None:
    """The definition of a name and the module that holds it, following imports within the package."""
    for node in _statements(module):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return module, node
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == name:
                return module, node.value
        if isinstance(node, ast.ImportFrom) and node.module and name in (alias.name for alias in node.names):
            return _find(node.module, name)
    return None


@cache
def _statements(module: str) -> list[ast.stmt]:
    package, *parts = module.split(".")
    path = Path(cohortkg.__file__).parent.joinpath(*parts)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_bytes()).body if package == "cohortkg" and file.exists() else []


def _descriptions(docstring: str | None) -> dict[str, str]:
    return {
        name: " ".join(text.split()) if name == names.split(", ")[0] else f"See {names.split(', ')[0]}."
        for names, text in _ENTRY.findall(docstring or "")
        for name in names.split(", ")
    }
