"""FHIR's dates, codings and references as plain values."""

import re
from calendar import isleap, monthrange
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from cohortkg.cohort.codes import usual_spelling
from cohortkg.cohort.features import CODE_SYSTEMS, SYSTEM_URIS, Code

__all__ = ["Json", "Moment", "code_in", "moment_of", "reference_of", "relative"]

Json: TypeAlias = Mapping[str, Any]

_SYSTEMS = {uri: name for name, uri in SYSTEM_URIS.items()} | {"http://fhir.de/CodeSystem/bfarm/atc": "ATC"}
_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Moment(NamedTuple):
    """The first and last microsecond since 1970 that a date or time may mean.

    Attributes:
        offset: Microseconds ahead of UTC. If it is None, no zone was given and the bounds are local.
    """

    time: int
    until: int
    offset: int | None


@lru_cache(maxsize=4096)
def moment_of(text: str) -> Moment:
    """A `dateTime` or `instant`. A year, month or day spans all of itself.

    Raises:
        ValueError: If it is none.
    """
    try:
        if len(text) > len("2000-01-01"):
            # The standard allows a leap second, and Python does not.
            given = datetime.fromisoformat(text[:17] + "59" + text[19:] if text[16:19] == ":60" else text)
            offset = given.utcoffset()
            time = ((given.replace(tzinfo=UTC) if offset is None else given) - _EPOCH) // _MICROSECOND
            return Moment(time, time, None if offset is None else offset // _MICROSECOND)
        if not (parts := _DATE.fullmatch(text)):
            raise ValueError
        first = datetime(int(parts[1]), int(parts[2] or 1), int(parts[3] or 1), tzinfo=UTC)
    except ValueError:
        raise ValueError(f"{text!r} is no date like 2020, 2020-03-01 or 2020-03-01T12:00:00+01:00") from None
    days = 1 if parts[3] else monthrange(first.year, first.month)[1] if parts[2] else 365 + isleap(first.year)
    until = first - _EPOCH + timedelta(days=days)
    return Moment((first - _EPOCH) // _MICROSECOND, until // _MICROSECOND - 1, None)


@lru_cache(maxsize=2**16)
def code_in(system: str, value: str) -> tuple[bool, Code]:
    """Whether a coding's system is a well-known one, and its code. Any other system keeps its URI."""
    name = _SYSTEMS.get(system, system)
    code = usual_spelling(Code(name, value.removeprefix("HP:") if name == "HP" else value))
    return system in _SYSTEMS or system in CODE_SYSTEMS, code


def reference_of(reference: Json | None, kind: str, base: str) -> str | None:
    """What a `Reference` points to, without its version.

    Args:
        kind: The type of resource that a reference by identifier means.
        base: The server of the entry that refers, against which the standard resolves a relative reference.
    """
    if not reference:
        return None
    if target := reference.get("reference"):
        target = target.partition("/_history/")[0]
        return target if ":" in target or target[0] == "#" else base + target
    if identifier := reference.get("identifier"):
        return f"{kind}?identifier={identifier.get('system', '')}|{identifier.get('value')}"
    return None


def relative(url: str) -> str:
    """
    >>> relative("https://hospital.example/fhir/Patient/7"), relative("urn:uuid:53fe")
    ('Patient/7', 'urn:uuid:53fe')
    """
    return url if "?" in url else "/".join(url.split("/")[-2:])
