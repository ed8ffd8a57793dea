"""Errors that reach the user as a message and an exit status, not as a traceback."""

import importlib
from collections.abc import Iterable
from types import ModuleType

__all__ = ["CheckFailed", "CohortKGError", "InputError", "counted", "import_extra", "some_of"]


class CohortKGError(Exception):
    """Something that the user can act on."""

    exit_status = 1


class InputError(CohortKGError):
    """Bad input or usage. The message names the file, the place and the remedy."""

    exit_status = 2


class CheckFailed(CohortKGError):
    """A check refused the cohort or its graph."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {error.name!r}. Install it with the '{extra}' extra: "
            f"pip install '.[{extra}]' in your copy of cohortkg."
        ) from error


def counted(count: int, noun: str) -> str:
    """A count with its noun, for a message.

    >>> counted(1, "layer"), counted(1200, "layer")
    ('1 layer', '1,200 layers')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(items: Iterable[object], shown: int = 5) -> str:
    """List the first few items for a message.

    >>> some_of("abcd", shown=2)
    'a, b and 2 more'
    """
    texts = [str(item) for item in items]
    hidden = len(texts) - shown
    return ", ".join(texts[:shown]) + (f" and {hidden:,} more" if hidden > 0 else "")
