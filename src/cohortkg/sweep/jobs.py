"""The two pieces of work that a sweep hands to its workers: checking a graph, and training a run's folds."""

import logging
import os
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from cohortkg.cohort import Cohort, Outcome
from cohortkg.comparison.importance import feature_families, importance
from cohortkg.errors import CohortKGError
from cohortkg.models import Fitted, TableModel, Training, tabulate
from cohortkg.progress import track
from cohortkg.storage import OutputFolder, locked
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.sweep.runs import Run
from cohortkg.sweep.snapshots import load_dataset
from cohortkg.sweep.store import Failure, FoldResult, RunRecord, fold_path
from cohortkg.tasks.folds import Split

__all__ = ["Job", "attempt", "usable_cores"]

log = logging.getLogger(__name__)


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


@dataclass(frozen=True)
class Job:
    """Small enough to send to another machine: the data stay in the folder.

    Attributes:
        threads: How many folds to train at once. Each has one thread, so results do not depend on it.
    """

    run: Run
    record: RunRecord
    folder: OutputFolder
    threads: int | None

    @property
    def name(self) -> str:
        return self.run.label or "/".join(
            filter(None, [self.run.model.name, self.record.settings.get("schema")])
        )

    def missing_folds(self) -> list[int]:
        stored = partial(fold_path, self.folder, self.record.key)
        return [fold for fold in self.run.folds.numbers if FoldResult.load(stored(fold)) is None]

    def check_graph(self) -> None:
        self._graph(*self._data())

    def train(self) -> None:
        cohort, outcome = self._data()
        missing = self.missing_folds()
        splits = [split for split in self.run.folds.split(outcome) if split.number in missing]
        started = time.perf_counter()
        with threadpool_limits(1):
            fit = self._fitter(cohort, outcome)
            train = partial(
                self._train_fold, fit, outcome, feature_families(cohort) if self.run.importance else {}
            )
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

    def _data(self) -> tuple[Cohort, Outcome]:
        dataset = load_dataset(self.record.dataset, self.folder)
        return self.run.select(dataset.cohort), dataset.require_outcome()

    def _graph(self, cohort: Cohort, outcome: Outcome) -> VerifiedGraph:
        assert self.run.recipe is not None
        assert self.record.graph is not None
        return VerifiedGraph(self.run.recipe, cohort, outcome, self.record.graph, self.folder)

    def _fitter(self, cohort: Cohort, outcome: Outcome) -> Callable[[Training], Fitted]:
        model = self.run.model
        if isinstance(model, TableModel):
            return partial(model.fit, tabulate(cohort, self.run.time))
        return partial(model.fit, model.prepare(self._graph(cohort, outcome), self.run.seed))

    def _train_fold(
        self,
        fit: Callable[[Training], Fitted],
        outcome: Outcome,
        families: dict[str, list[int]],
        split: Split,
    ) -> None:
        path = fold_path(self.folder, self.record.key, split.number)
        with locked(path):
            # Another sweep may have done it meanwhile.
            if FoldResult.load(path) is not None:
                return
            started = time.perf_counter()
            fitted = fit(split.training(outcome, self.run.seed))
            seconds = time.perf_counter() - started
            probabilities = fitted.predict(split.test)
            if not np.isfinite(probabilities).all():
                raise FloatingPointError(
                    f"Training diverged in fold {split.number}. Lower the learning rate."
                )
            relied = importance(fitted, families, split.test, outcome.labels)
            FoldResult(split.test, probabilities, fitted.epochs, seconds, fitted.chosen, relied).save(path)
