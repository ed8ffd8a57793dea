"""What an output folder keeps of each run and each fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from cohortkg.cohort import Dataset
from cohortkg.ontology import Coverage
from cohortkg.storage import OutputFolder, Unreadable, digest, locked, read_arrays, write_arrays, write_text
from cohortkg.tasks import Folds, Predictions, Task, TaskName, task_of

__all__ = [
    "Failure",
    "FoldResult",
    "RunRecord",
    "fold_path",
    "read_index",
    "splits_path",
    "stored",
    "update_index",
]

Value = TypeVar("Value")


@dataclass(frozen=True)
class Failure:
    """Why a run is missing. `reason` may name patients and files; only `summary` goes into reports."""

    summary: str
    reason: str
    refused: bool = False


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A run as its last sweep asked for it. Release 0.1.0 wrote none of the fields from `splits` on.

    Attributes:
        key, dataset, graph, template, splits: Keys of the run and of what it depends on.
        method: As `key`, without the seed. Only runs that share it are averaged.
        folds: The settings of the splits, unless a splitter made them.
        allowed: The findings that `checks.allow` let through.
        coverage: What its ontology arm knows, and what it does not.
        is_latest: Whether the folder's latest sweep asked for it.
        numbers: The folds that were asked for.
        information: Equal for runs that were told the same facts: features, times and ontology.
        is_control, cautions: As in `GraphModel`.
        horizon: In the unit of the dataset's follow-up.
    """

    key: str
    method: str = ""
    dataset: str
    graph: str | None
    template: str | None
    settings: dict[str, Any]
    folds: Folds | None
    seed: int
    label: str | None
    transductive: bool
    allowed: tuple[str, ...] = ()
    coverage: Coverage | None = None
    failure: Failure | None = None
    is_latest: bool = True
    splits: str = ""
    numbers: tuple[int, ...] = ()
    information: str = ""
    metric: str | None = None
    margin: float | None = None
    is_control: bool = False
    cautions: tuple[str, ...] = ()
    task: TaskName = "classification"
    horizon: float | None = None
    subgroups: tuple[str, ...] = ()

    def task_on(self, dataset: Dataset) -> Task:
        return task_of(dataset.require_outcome(), self.metric, self.margin, self.task, self.horizon)

    @property
    def study(self) -> tuple[object, ...]:
        """Runs are compared only if this is equal."""
        return (
            self.dataset,
            self.splits or (self.folds and replace(self.folds, only=None)),
            self.metric,
            self.margin,
            self.task,
            self.horizon,
            self.subgroups,
        )

    @property
    def variant(self) -> str:
        """Equal for runs that differ only in their seed."""
        return digest(self.settings, self.method)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """Predictions for one fold's test patients, given as positions in the cohort.

    Attributes:
        validation: Predictions for its validation patients, from a fit that did not train on them.
        peak_bytes: The most resident memory that the whole process had while the fold was trained.
    """

    patients: NDArray[np.int64]
    predictions: Predictions
    epochs: int | None = None
    train_seconds: float = 0.0
    chosen: dict[str, Any] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)
    validation: Predictions | None = None
    importance_seconds: float = 0.0
    peak_bytes: int | None = None

    def save(self, path: Path) -> None:
        details = dict(vars(self))
        arrays = {key: details.pop(name) for key, name in _ARRAYS.items()}
        write_arrays(path, details, {name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def load(cls, path: Path) -> "FoldResult | None":
        """None if it is absent or damaged."""
        try:
            details, arrays = read_arrays(path)
            return cls(**details, **{_ARRAYS[key]: array for key, array in arrays.items()})
        except (Unreadable, TypeError, KeyError):
            return None


# The fields that are arrays, by their name in the file.
_ARRAYS = {"patients": "patients", "probabilities": "predictions", "validation": "validation"}
_INDEX = TypeAdapter(list[RunRecord])


def fold_path(folder: OutputFolder, run: str, fold: int) -> Path:
    return folder.private / "runs" / run / f"fold-{fold}.npz"


def splits_path(folder: OutputFolder, key: str) -> Path:
    return folder.private / "splits" / f"{key}.npz"


def stored(path: Path, adapter: TypeAdapter[Value], compute: Callable[[], Value]) -> Value:
    """The value at `path`, which is named by its key. It is computed if it is absent or damaged."""
    try:
        return adapter.validate_json(read_arrays(path)[0])
    except (Unreadable, ValidationError):
        value = compute()
        write_arrays(path, adapter.dump_json(value).decode(), {})
        return value


def read_index(folder: OutputFolder) -> list[RunRecord]:
    """The runs that the folder's sweeps asked for. If the list is damaged, the next sweep starts it anew."""
    try:
        records = _INDEX.validate_json((folder.private / "runs.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return []
    return [record if record.splits else _completed(record) for record in records]


def update_index(folder: OutputFolder, records: list[RunRecord]) -> list[RunRecord]:
    """Enter a sweep's runs as the latest. The folder's other runs stay, as earlier ones."""
    entered = {record.key for record in records}
    path = folder.private / "runs.json"
    with locked(path):
        earlier = [
            replace(record, is_latest=False) for record in read_index(folder) if record.key not in entered
        ]
        write_text(path, _INDEX.dump_json([*records, *earlier], indent=1).decode(), overwrite=True)
    return [*records, *earlier]


def _completed(record: RunRecord) -> RunRecord:
    """A record of release 0.1.0, with what follows from its settings. Its tables never had an ontology."""
    assert record.folds is not None
    settings = {"ontology": "random"} | record.settings
    told = {
        key: value for key, value in settings.items() if key.split(".")[0] in ("time", "features", "ontology")
    }
    return replace(
        record,
        numbers=tuple(sorted(record.folds.only or range(record.folds.n))),
        information=digest(told),
        is_control=settings["model"] == "read_back",
    )
