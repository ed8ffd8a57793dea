"""The two pieces of work that a sweep hands to its workers: checking a graph, and training a run's folds."""

import logging
import os
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from cohortkg.cohort import Dataset
from cohortkg.cohort.rarity import SMALLEST_COUNT, first_rows
from cohortkg.comparison.importance import permutation_importance, sample_patients
from cohortkg.errors import CohortKGError, InputError
from cohortkg.models import Table, TableModel, Training, tabulate
from cohortkg.models.interface import Permutable
from cohortkg.progress import track
from cohortkg.storage import OutputFolder, locked
from cohortkg.sweep.as_is import verified_graph
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.memory import resident_memory
from cohortkg.sweep.runs import Run, select_features
from cohortkg.sweep.snapshots import load_dataset
from cohortkg.sweep.store import Failure, FoldResult, RunRecord, fold_path, splits_path
from cohortkg.tasks import Predictions, Split, Splits, Task

__all__ = ["Inputs", "Job", "attempt", "usable_cores"]

log = logging.getLogger(__name__)

Value = TypeVar("Value")


def usable_cores() -> int:
    """Those that the scheduler gave this process, where the system says."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def attempt(work: Callable[[], object]) -> Failure | None:
    """Do some work, and keep its failure from ending the sweep."""
    try:
        work()
    except CohortKGError as error:
        return Failure("its input was not accepted", str(error))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else type(error).__name__
        return Failure(f"the system refused: {cause}", str(error))
    except Exception as error:
        return Failure(f"it failed with {type(error).__name__}", traceback.format_exc())
    return None


class _Last(Generic[Value]):
    """Keeps one value, and lets go of it before it makes the next."""

    def __init__(self) -> None:
        self._kept: dict[object, Value] = {}

    def get(self, key: object, make: Callable[[], Value]) -> Value:
        if key not in (kept := self._kept):
            self._kept = kept = {}
            kept[key] = make()
        return kept[key]

    def clear(self) -> None:
        self._kept = {}


@dataclass(frozen=True)
class Inputs:
    """What the last job of a sweep read, for the next one in the same process. It is empty until one runs."""

    dataset: _Last[Dataset] = field(default_factory=_Last)
    table: _Last[Table] = field(default_factory=_Last)


@dataclass(frozen=True)
class Job:
    """Small enough to send to another machine: the data stay in the folder.

    Attributes:
        threads: How many folds to train at once. Each has one thread, so results do not depend on it.
        name: What messages call it. It is given once the sweep's other runs are known.
    """

    run: Run
    record: RunRecord
    folder: OutputFolder
    threads: int | None
    inputs: Inputs
    name: str = ""

    def missing_folds(self) -> list[int]:
        stored = partial(fold_path, self.folder, self.record.key)
        return [fold for fold in self.record.numbers if FoldResult.load(stored(fold)) is None]

    def check_graph(self) -> None:
        self._graph(self._dataset())

    def train(self) -> None:
        dataset, stored = self._dataset(), Splits.load(splits_path(self.folder, self.record.splits))
        splits = [stored[number] for number in self.missing_folds()]
        started = time.perf_counter()
        with threadpool_limits(1):
            data = self._prepare(dataset)
            train = partial(self._train_fold, data, dataset, _unnameable(data, dataset))
            pool = ThreadPoolExecutor(self.threads or usable_cores())
            try:
                for done in track(
                    as_completed(pool.submit(train, s) for s in splits), self.name, len(splits)
                ):
                    done.result()
            except KeyboardInterrupt:
                log.warning("Stopping once the folds under way are stored.")
                raise
            finally:
                pool.shutdown(cancel_futures=True)
        log.info(f"Trained {self.name} in {time.perf_counter() - started:.0f} s.")

    def _dataset(self) -> Dataset:
        def load() -> Dataset:
            dataset = load_dataset(self.record.dataset, self.folder)
            return replace(dataset, cohort=select_features(dataset.cohort, self.run.features))

        return self.inputs.dataset.get((self.record.dataset, self.run.features), load)

    def _graph(self, dataset: Dataset) -> VerifiedGraph:
        assert self.run.recipe is not None
        assert self.record.graph is not None
        return verified_graph(
            self.run.recipe, dataset.cohort, dataset.require_outcome(), self.record.graph, self.folder
        )

    def _prepare(self, dataset: Dataset) -> Any:
        """All patients in the form that the model reads, made without their outcomes."""
        run, cohort = self.run, dataset.cohort
        if isinstance(run.model, TableModel):
            meanings = run.ontology.meanings(cohort, run.template, run.time, run.seed)
            key = key_of(self.record.dataset, run.features, run.time, meanings)
            return self.inputs.table.get(key, partial(tabulate, cohort, run.time, meanings))
        # A graph needs the memory.
        self.inputs.table.clear()
        return run.model.prepare(self._graph(dataset), run.seed)

    def _train_fold(self, data: Any, dataset: Dataset, unnameable: set[str], split: Split) -> None:
        path, task = fold_path(self.folder, self.record.key, split.number), self.record.task_on(dataset)
        labels = task.labels(dataset)
        with locked(path):
            # Another sweep may have done it meanwhile.
            if FoldResult.load(path) is not None:
                return
            started = time.perf_counter()
            with resident_memory() as samples:
                training = Training.create(data, labels, split, task, self.run.seed)
                fitted = self.run.model.fit(data[split.development], training)
            trained = time.perf_counter()
            predictions = _checked(fitted.predict(data[split.test]), split, task)
            held_out = fitted.predict(training.validation) if fitted.held_out is None else fitted.held_out
            importance, predicted = {}, time.perf_counter()
            if self.run.importance and isinstance(data, Permutable):
                sample = sample_patients(split.test, task.strata(labels))
                importance = permutation_importance(fitted.predict, data[sample], labels[sample], task)  # type: ignore[index]
            FoldResult(
                split.test,
                predictions,
                epochs=fitted.epochs,
                train_seconds=trained - started,
                chosen=fitted.chosen,
                importance={name: loss for name, loss in importance.items() if name not in unnameable},
                validation=held_out,
                importance_seconds=time.perf_counter() - predicted,
                peak_bytes=max(samples),
            ).save(path)


def _unnameable(data: Any, dataset: Dataset) -> set[str]:
    """Only the table knows how many patients fall under an ancestor, whose name could disclose them."""
    if not isinstance(data, Table):
        return set()
    counts = data[first_rows(dataset)].patients_per_feature()
    return {data.feature_names[at] for at in np.flatnonzero(counts < SMALLEST_COUNT)}


def _checked(predictions: Predictions, split: Split, task: Task) -> Predictions:
    predictions, expected = np.asarray(predictions), (len(split.test), len(task.columns))
    if predictions.shape != expected:
        raise InputError(
            f"The model's predictions have the shape {predictions.shape}, and should have {expected}: a row "
            f"per patient, with the columns {', '.join(task.columns)}."
        )
    if not np.isfinite(predictions).all():
        raise FloatingPointError(f"Training diverged in fold {split.number}. Lower the learning rate.")
    return predictions
