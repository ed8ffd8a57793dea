"""Short names for runs, made of the settings that set them apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cohortkg.sweep.store import RunRecord

__all__ = ["distinct", "run_names", "spelled"]

# Their values speak for themselves.
_BARE = ("time", "ontology")


def run_names(records: Sequence[RunRecord]) -> list[str]:
    """Such as `rgcn/sphn`, `xgboost/none` or `rgcn/sphn/width=16`, for one record of each variant."""
    return distinct(
        [record.label or _name(record.settings, [r.settings for r in records]) for record in records]
    )


def distinct(names: Sequence[str]) -> list[str]:
    """Number the names that repeat.

    >>> distinct(["a", "b", "a"])
    ['a', 'b', 'a #2']
    """
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return numbered


def spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(spelled, value))
    return "auto" if value is None else str(value)


def _name(own: Mapping[str, Any], everyone: Sequence[Mapping[str, Any]]) -> str:
    parts = [own["model"], *([own["schema"]] if "schema" in own else [])]
    for key, value in own.items():
        group, _, setting = key.rpartition(".")
        peers = [other for other in everyone if key in other and other.get(group) == own.get(group)]
        if key == "features" and value is not None:
            parts.append(f"only {spelled(value)}")
        elif key == "faults" and value is not None:
            parts.append(spelled(value))
        elif (
            key not in ("model", "schema", "features", "faults")
            and len({spelled(peer[key]) for peer in peers}) > 1
        ):
            parts.append(spelled(value) if key in _BARE else f"{setting}={spelled(value)}")
    return "/".join(parts)
