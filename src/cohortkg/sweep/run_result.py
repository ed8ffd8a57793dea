"""One run's stored results, with all its seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortkg.sweep.graphs import GraphChecks
from cohortkg.sweep.store import FoldResult, RunRecord
from cohortkg.tasks import Predictions

__all__ = ["RunResult"]


@dataclass(frozen=True, eq=False, repr=False)
class RunResult:
    """A model with one set of settings.

    Attributes:
        records: One per seed.
        folds: What is stored, by seed and fold.
        prefix: The start of `name` that tells this run from those of other cohorts.
    """

    name: str
    records: list[RunRecord]
    folds: dict[tuple[int, int], FoldResult]
    graph: GraphChecks | None = None
    prefix: str = ""

    def __repr__(self) -> str:
        return f"<RunResult {self.name}: {len(self.folds)} fits>"

    @property
    def record(self) -> RunRecord:
        return self.records[0]

    @property
    def is_graph(self) -> bool:
        return self.record.graph is not None

    @property
    def allowed(self) -> list[str]:
        return sorted({name for record in self.records for name in record.allowed})

    @property
    def numbers(self) -> list[int]:
        return sorted(self.first_seed)

    @cached_property
    def first_seed(self) -> dict[int, FoldResult]:
        """Each fold's result under its lowest seed, as the mean of several seeds would flatter the model."""
        return {fold: self.folds[seed, fold] for seed, fold in sorted(self.folds, reverse=True)}

    def pooled(self) -> tuple[NDArray[np.int64], Predictions]:
        """All test patients in order, each with the first prediction that was made for them."""
        results = [self.first_seed[fold] for fold in self.numbers]
        patients, first = np.unique(np.concatenate([r.patients for r in results]), return_index=True)
        return patients, np.concatenate([r.predictions for r in results])[first]

    def averaged_with(self, other: "RunResult") -> "RunResult":
        """The mean of two runs' predictions, on the folds that both have."""
        folds = {
            (0, fold): FoldResult(own.patients, (own.predictions + other.first_seed[fold].predictions) / 2)
            for fold, own in self.first_seed.items()
            if fold in other.first_seed
        }
        return replace(self, name=f"the mean of {self.name} and {other.name}", folds=folds)
