"""Quote what Hydra's grammar has no room for, such as the brackets, commas and accents of users' names."""

import os
import re
from functools import cache
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from cohortkg.errors import InputError

__all__ = ["as_override", "key_of", "parseable", "parsed", "quoted"]

# They name what is yet to be written. As a number, the folder 2024.10 would become 2024.1.
_NEW_PATHS = ("out", "output", "new")
_ITEM = re.compile(r"""\s*(?:'[^']*'|"[^"]*"|(?:\([^()]*\)|[^,])+)""")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def parsed(override: str) -> Override:
    return as_override(parseable(override))


@cache
def as_override(line: str) -> Override:
    """Hydra's parser is slow, and the jobs of a sweep share most of their overrides."""
    return OverridesParser.create().parse_override(line)


def parseable(override: str) -> str:
    """An override that Hydra reads as it was meant stays as it is.

    >>> parseable("cohort.exclude=[bill,urea (mg/dL)]")
    "cohort.exclude=[bill,'urea (mg/dL)']"
    """
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"{override!r} is not KEY=VALUE. Leave no space around = or after a comma.")
    if key == "sparql":
        # A query is taken as typed, with its commas, quotes and `${`.
        query = value[1:-1] if re.fullmatch(r"(?s)(['\"]).*\1", value) else value
        return "sparql=" + quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", query))
    if value.startswith(("{", "'", '"')):
        return override
    if value.startswith("["):
        return override if _parses(override) else f"{key}={_quoted_items(key, value)}"
    is_number = re.fullmatch(r"[\d._e+-]+", value)
    if (key in _NEW_PATHS and is_number) or _has_comma_on_disk(value) or not _parses(override):
        return f"{key}={quoted(value)}"
    return override


def _quoted_items(key: str, value: str) -> str:
    if not value.endswith("]"):
        raise InputError(
            f"The list {key}={value} has no end. If it has spaces, put it in quotes: '{key}=[a, b]'."
        )
    items = (item.strip() for item in _ITEM.findall(value[1:-1]))
    return f"[{','.join(item if _parses(f'key=[{item}]') else quoted(item) for item in items)}]"


def _has_comma_on_disk(value: str) -> bool:
    """Whether a comma belongs to the name of a file or folder, and so starts no sweep."""
    path = Path(os.path.expanduser(value))  # noqa: PTH111
    # Unlike `Path.exists`, this has an answer for a name that is too long.
    return any("," in part.name and os.path.exists(part) for part in (path, *path.parents))  # noqa: PTH110


def _parses(override: str) -> bool:
    try:
        as_override(override)
    except HydraException:
        return False
    return True
