"""Short names for runs, made of the settings that set them apart."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from cohortkg.cohort import Dataset
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.store import RunRecord
from cohortkg.tasks.follow_up import spelled_time

__all__ = ["distinct", "run_names", "settings_of", "spelled", "study_names"]

# Their values speak for themselves.
_BARE = ("time", "ontology")
_LONGEST_LIST = 20


def run_names(records: Sequence[RunRecord]) -> list[str]:
    """Such as `rgcn/sphn`, `xgboost/none` or `rgcn/sphn/width=16`, for one record of each variant."""
    labelled = defaultdict(list)
    for record in records:
        labelled[record.label].append(record)
    # Runs that share a label are told apart from each other, and the rest from all.
    varying = {label: _varying(own if label else records) for label, own in labelled.items()}
    names = []
    for record in records:
        is_enough = record.label and len(labelled[record.label]) == 1
        own = "" if is_enough else _name(record.settings, varying[record.label])
        names.append("/".join(filter(None, [record.label, own])))
    return distinct(names)


def study_names(records: Sequence[RunRecord], datasets: Sequence[Dataset]) -> list[str]:
    """Such as `ward (train_share=0.5)`, from a record and the dataset of each study."""
    settings = [
        {
            "task": record.task,
            "horizon": record.horizon
            and dataset.follow_up
            and spelled_time(record.horizon, dataset.follow_up),
            "metric": record.metric,
            **(settings_of(record.folds) | {"only": None} if record.folds else {}),
        }
        for record, dataset in zip(records, datasets, strict=True)
    ]
    names = []
    for own, dataset in zip(settings, datasets, strict=True):
        peers = [
            other for other, theirs in zip(settings, datasets, strict=True) if theirs.name == dataset.name
        ]
        differing = [key for key in own if any(peer.get(key) != own[key] for peer in peers)]
        said = ", ".join(f"{key}={spelled(own[key])}" for key in differing if own[key] is not None)
        names.append(f"{dataset.name} ({said})" if said else dataset.name)
    return distinct(names)


def settings_of(part: Any) -> dict[str, Any]:
    """A model's or ontology's settings as JSON values. A scikit-learn estimator's are its parameters."""
    if candidates := [settings_of(candidate) for candidate in getattr(part, "candidates", ())]:
        # A tuned model's are the values that it picks among.
        values = {name: {str(own.get(name)): own.get(name) for own in candidates} for name in candidates[0]}
        return {k: [*own.values()] if len(own) > 1 else candidates[0][k] for k, own in values.items()}
    given = {field.name: getattr(part, field.name) for field in fields(part)}
    if hasattr(given.get("estimator"), "get_params"):
        given |= given.pop("estimator").get_params()
    return {name: _plain(value) for name, value in given.items()}


def _plain(value: Any) -> Any:
    """Reports travel, so of a path only the last part stays, and of an array or other object only its key."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else str(value)
    if isinstance(value, Path):
        return value.name
    if isinstance(value, tuple | list) and len(value) <= _LONGEST_LIST:
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return settings_of(value)
    return f"{getattr(value, '__name__', type(value).__name__)}#{key_of(value)[:6]}"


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


def _scoped(key: str, settings: Mapping[str, Any]) -> tuple[str, object]:
    """A setting with its model or ontology, as `width` of one model is not that of another."""
    return key, settings.get(key.rpartition(".")[0])


def _varying(records: Sequence[RunRecord]) -> set[tuple[str, object]]:
    values = defaultdict(set)
    for record in records:
        for key, value in record.settings.items():
            values[_scoped(key, record.settings)].add(spelled(value))
    return {scoped for scoped, own in values.items() if len(own) > 1}


def _name(own: Mapping[str, Any], varying: Collection[tuple[str, object]]) -> str:
    parts = [own["model"], *([own["schema"]] if "schema" in own else [])]
    for key, value in own.items():
        if key == "features" and value is not None:
            parts.append(f"only {spelled(value)}")
        elif key == "faults" and value is not None:
            parts.append(spelled(value))
        elif key not in ("model", "schema", "features", "faults") and _scoped(key, own) in varying:
            parts.append(spelled(value) if key in _BARE else f"{key.rpartition('.')[2]}={spelled(value)}")
    return "/".join(parts)
