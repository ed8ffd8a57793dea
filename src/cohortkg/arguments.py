"""Check settings against the annotations of the library function that takes them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from cohortkg.errors import InputError

__all__ = ["listed", "typed", "typed_arguments"]

# Hydra reads `cohort.outcome=1` as a number, though the column is named "1".
_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_NOT_A_LIST = ("list_type", "tuple_type", "sequence_str")


def listed(values: object) -> list[Any]:
    """A setting that may be none, one value or several."""
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else [values]
    )


def typed(value: Any, annotation: Any, key: str) -> Any:
    """Convert a setting to the annotated type, or say what is wrong with it."""
    try:
        # Inside a tuple, as pydantic accepts no configuration for a bare dataclass.
        return TypeAdapter(tuple[annotation], config=_LENIENT).validate_python((value,))[0]
    except ValidationError as error:
        if value is None:
            raise InputError(f"{key} is required. Add {key}=...") from error
        problem = error.errors()[0]
        reason = problem["msg"].replace("Input should be", "it should be")
        if problem["type"] in _NOT_A_LIST:
            reason = f"it should be a list, as in '{key}=[a,b]'"
        raise InputError(f"{key}={problem['input']!r} is not accepted: {reason}.") from error


def typed_arguments(
    target: Callable[..., Any], settings: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """The settings as keyword arguments for `target`."""
    parameters = inspect.signature(target, eval_str=True).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for name, value in settings.items():
        if name not in parameters and not takes_any:
            raise InputError(f"{prefix}{name} is not a setting. Choose from: {', '.join(parameters)}.")
        annotation = parameters[name].annotation if name in parameters else inspect.Parameter.empty
        untyped = annotation is inspect.Parameter.empty
        arguments[name] = value if untyped else typed(value, annotation, prefix + name)
    return arguments
