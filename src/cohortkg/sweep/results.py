"""Read an output folder's results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cohortkg.errors import InputError, some_of
from cohortkg.storage import OutputFolder, Unreadable
from cohortkg.sweep.graphs import GraphChecks, load_checks
from cohortkg.sweep.naming import distinct, run_names
from cohortkg.sweep.single_features import Diagnosis, diagnose
from cohortkg.sweep.snapshots import load_dataset
from cohortkg.sweep.store import Failure, FoldResult, RunRecord, fold_path, read_index
from cohortkg.sweep.study import RunResult, Study
from cohortkg.tasks.folds import Folds

__all__ = ["Results", "load_results"]


@dataclass(frozen=True, eq=False)
class Results:
    """The latest sweep's runs, and the folder's earlier ones on the same cohorts and folds."""

    folder: OutputFolder
    studies: list[Study]
    failures: list[Failure]

    @property
    def scores(self) -> pd.DataFrame:
        return pd.concat([study.scores for study in self.studies], ignore_index=True)

    @property
    def comparisons(self) -> pd.DataFrame:
        tables = [study.comparisons.assign(cohort=study.name) for study in self.studies]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def diagnoses(self) -> dict[Study, Diagnosis]:
        return {study: diagnose(study, self.folder) for study in self.studies}

    @property
    def is_complete(self) -> bool:
        return not any(study.missing for study in self.studies)


def load_results(out: str | Path, index: Sequence[RunRecord] | None = None) -> Results:
    """`index` is what a sweep has just returned; by default it is read from the folder."""
    if not (Path(out).expanduser() / "private" / "runs.json").exists():
        raise InputError(f"{out} holds no benchmark. Give the out= of an earlier `cohortkg benchmark`.")
    folder = OutputFolder.open(out)
    index = read_index(folder) if index is None else index
    wanted = list(dict.fromkeys(record.study for record in index if record.is_latest))
    try:
        datasets = {key: load_dataset(key, folder) for key, _ in wanted}
    except Unreadable as error:
        raise InputError(f"{error} is damaged. Run the benchmark again; it keeps finished folds.") from error
    if not wanted:
        raise InputError(
            f"{folder.private / 'runs.json'} is damaged. Run the benchmark again; it keeps finished folds."
        )
    names = distinct([datasets[key].name for key, _ in wanted])
    studies = []
    for name, (key, folds) in zip(names, wanted, strict=True):
        records = [record for record in index if record.study == (key, folds)]
        runs = list(_runs(records, folds, folder, prefix=f"{name}: " if len(wanted) > 1 else ""))
        missing = [gap for run in runs for gap in _gaps(run)]
        studies.append(Study(name, datasets[key], folds, [run for run in runs if run.folds], missing))
    failures = dict.fromkeys(record.failure for record in index if record.is_latest and record.failure)
    return Results(folder, studies, list(failures))


def _runs(
    records: Sequence[RunRecord], folds: Folds, folder: OutputFolder, prefix: str
) -> Iterator[RunResult]:
    variants, stored = defaultdict(list), defaultdict[str, dict[tuple[int, int], FoldResult]](dict)
    for record in records:
        # What the checks refuse now is not shown, even if an earlier sweep was allowed to train it.
        numbers = [] if record.failure and record.failure.refused else range(folds.n)
        results = {(record.seed, n): FoldResult.load(fold_path(folder, record.key, n)) for n in numbers}
        found = {place: result for place, result in results.items() if result}
        if found or record.is_latest:
            variants[record.variant].append(record)
            stored[record.variant] |= found
    names = run_names([seeds[0] for seeds in variants.values()])
    for name, (variant, seeds) in zip(names, variants.items(), strict=True):
        yield RunResult(prefix + name, seeds, stored[variant], _checks(seeds[0], folder), prefix)


def _checks(record: RunRecord, folder: OutputFolder) -> GraphChecks | None:
    try:
        return load_checks(record.graph, folder) if record.graph else None
    except Unreadable:
        return None


def _gaps(run: RunResult) -> Iterator[tuple[str, str]]:
    for record in run.records:
        lacking = [fold for fold in record.folds.numbers if (record.seed, fold) not in run.folds]
        if lacking and record.is_latest:
            seed = f", seed {record.seed}" if len(run.records) > 1 else ""
            part = f", folds {some_of(lacking, 10)}" if len(lacking) < len(record.folds.numbers) else ""
            yield run.name + seed + part, record.failure.summary if record.failure else "it did not finish"
