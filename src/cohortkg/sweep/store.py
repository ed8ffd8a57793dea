"""What an output folder keeps of each run and each fold."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from cohortkg.ontology import Coverage
from cohortkg.storage import OutputFolder, Unreadable, digest, locked, read_arrays, write_arrays, write_text
from cohortkg.tasks.folds import Folds

__all__ = ["Failure", "FoldResult", "RunRecord", "fold_path", "read_index", "update_index"]


@dataclass(frozen=True)
class Failure:
    """Why a run is missing. `reason` may name patients and files; only `summary` goes into reports."""

    summary: str
    reason: str
    refused: bool = False


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A run as its last sweep asked for it.

    Attributes:
        key, dataset, graph, template: Keys of the run and of what it depends on.
        method: As `key`, without the seed. Only runs that share it are averaged.
        allowed: The findings that `checks.allow` let through.
        coverage: What its ontology arm knows, and what it does not.
        is_latest: Whether the folder's latest sweep asked for it.
    """

    key: str
    method: str = ""
    dataset: str
    graph: str | None
    template: str | None
    settings: dict[str, Any]
    folds: Folds
    seed: int
    label: str | None
    transductive: bool
    allowed: tuple[str, ...] = ()
    coverage: Coverage | None = None
    failure: Failure | None = None
    is_latest: bool = True

    @property
    def study(self) -> tuple[str, Folds]:
        """Runs are compared only if this is equal."""
        return self.dataset, replace(self.folds, only=None)

    @property
    def variant(self) -> str:
        """Equal for runs that differ only in their seed."""
        return digest(self.settings)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """Predictions for one fold's test patients, given as positions in the cohort."""

    patients: NDArray[np.int64]
    probabilities: NDArray[np.floating]
    epochs: int | None
    train_seconds: float
    chosen: dict[str, Any]
    importance: dict[str, float]

    def save(self, path: Path) -> None:
        details = dict(vars(self))
        write_arrays(path, details, {name: details.pop(name) for name in ("patients", "probabilities")})

    @classmethod
    def load(cls, path: Path) -> "FoldResult | None":
        """None if it is absent or damaged."""
        try:
            details, arrays = read_arrays(path)
            return cls(**details, **arrays)
        except (Unreadable, TypeError):
            return None


_INDEX = TypeAdapter(list[RunRecord])


def fold_path(folder: OutputFolder, run: str, fold: int) -> Path:
    return folder.private / "runs" / run / f"fold-{fold}.npz"


def read_index(folder: OutputFolder) -> list[RunRecord]:
    """The runs that the folder's sweeps asked for. If the list is damaged, the next sweep starts it anew."""
    try:
        return _INDEX.validate_json((folder.private / "runs.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return []


def update_index(folder: OutputFolder, records: list[RunRecord]) -> list[RunRecord]:
    """Enter a sweep's runs. They supersede those with the same settings, or an older form of a template."""
    settled = {(record.study, record.variant, record.seed) for record in records}
    methods = {(record.study, record.variant): record.method for record in records}
    templates = {record.settings.get("schema"): record.template for record in records}
    path = folder.private / "runs.json"
    with locked(path):
        earlier = [
            replace(record, is_latest=False)
            for record in read_index(folder)
            if (record.study, record.variant, record.seed) not in settled
            and methods.get((record.study, record.variant), record.method) == record.method
            and templates.get(record.settings.get("schema"), record.template) == record.template
        ]
        write_text(path, _INDEX.dump_json([*records, *earlier], indent=1).decode(), overwrite=True)
    return [*records, *earlier]
