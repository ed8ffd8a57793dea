"""Read an output folder's results."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError, some_of
from cohortkg.storage import OutputFolder, Unreadable
from cohortkg.sweep.graphs import GraphChecks, load_checks
from cohortkg.sweep.naming import run_names, study_names
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import SingleFeature, single_features
from cohortkg.sweep.snapshots import load_dataset
from cohortkg.sweep.store import Failure, FoldResult, RunRecord, fold_path, read_index, splits_path
from cohortkg.sweep.study import Study
from cohortkg.tasks import Splits

__all__ = ["Results", "load_results"]

_ROWS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The runs of a folder's latest command, as a study per cohort."""

    folder: OutputFolder
    studies: list[Study]
    failures: list[Failure]

    def __repr__(self) -> str:
        lines = [f"Results in {self.folder.root}"]
        for study in self.studies:
            lines += ["", f"{study.name}: {study.task.primary.label}, {study.splits.design}"]
            for table in (
                study.summary.reset_index().iloc[:, :4],
                study.comparisons[["a", "b", "difference", "ci_low", "ci_high", "verdict"]],
            ):
                if len(table):
                    lines.append(
                        table.to_string(index=False, max_rows=_ROWS_SHOWN, float_format="{:.3f}".format)
                    )
            lines += [f"{len(study.missing)} runs are missing; see `failures`."] * bool(study.missing)
        return "\n".join(lines)

    @property
    def scores(self) -> pd.DataFrame:
        """A row per run, seed and fold."""
        return pd.concat([study.scores for study in self.studies], ignore_index=True)

    @property
    def comparisons(self) -> pd.DataFrame:
        tables = [study.comparisons.assign(cohort=study.name) for study in self.studies]
        return pd.concat(tables, ignore_index=True)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row per run, seed and test patient. `patient` is the identifier, as text."""
        return pd.concat([study.predictions for study in self.studies], ignore_index=True)

    @property
    def importance(self) -> pd.DataFrame:
        return pd.concat([study.importance for study in self.studies], ignore_index=True)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row per run and metric, with the score and its 95% interval."""
        return pd.concat([study.metrics for study in self.studies], ignore_index=True)

    @property
    def subgroups(self) -> pd.DataFrame:
        """A row for each of the six best runs and each site or subgroup."""
        return pd.concat([study.subgroups for study in self.studies], ignore_index=True)

    @property
    def earlier_scores(self) -> pd.DataFrame:
        """As `scores`, for the folder's earlier runs on the same patients and folds."""
        return pd.concat([study.scores_of(study.earlier) for study in self.studies], ignore_index=True)

    @cached_property
    def single_features(self) -> dict[Study, list[SingleFeature]]:
        return {study: single_features(study, self.folder) for study in self.studies}

    @property
    def is_complete(self) -> bool:
        return not any(study.missing for study in self.studies)

    def save(self, out: str | Path) -> "Results":
        """Copy the stored results and their report to a new folder."""
        target = Path(out).expanduser()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{out} is already there. Save the results to a new folder.")
        for half in (self.folder.private, self.folder.report):
            shutil.copytree(half, target / half.name)
        return replace(self, folder=OutputFolder.open(target))


def load_results(out: str | Path, index: Sequence[RunRecord] | None = None) -> Results:
    """`index` is what a sweep has just returned; by default it is read from the folder."""
    if not (Path(out).expanduser() / "private" / "runs.json").exists():
        raise InputError(f"{out} holds no benchmark. Give the out= of an earlier `cohortkg benchmark`.")
    folder = OutputFolder.open(out)
    index = read_index(folder) if index is None else index
    wanted = {record.study: record for record in index if record.is_latest}
    try:
        if not wanted:
            raise Unreadable(folder.private / "runs.json")
        datasets = {key: load_dataset(key, folder) for key in {record.dataset for record in wanted.values()}}
        names = study_names(list(wanted.values()), [datasets[record.dataset] for record in wanted.values()])
        studies = [
            _study(name, datasets[record.dataset], record, index, folder, f"{name}: " * (len(wanted) > 1))
            for name, record in zip(names, wanted.values(), strict=True)
        ]
    except Unreadable as error:
        raise InputError(f"{error} is damaged. Run the benchmark again; it keeps finished folds.") from error
    failures = dict.fromkeys(record.failure for record in index if record.is_latest and record.failure)
    return Results(folder, studies, list(failures))


def _study(
    name: str,
    dataset: Dataset,
    latest: RunRecord,
    index: Sequence[RunRecord],
    folder: OutputFolder,
    prefix: str,
) -> Study:
    task = latest.task_on(dataset)
    if latest.splits:
        splits = Splits.load(splits_path(folder, latest.splits))
        current = [record for record in index if record.is_latest and record.study == latest.study]
    else:
        # Release 0.1.0 stored no splits, and its reports covered a folder's earlier runs too.
        assert latest.folds is not None
        splits = Splits.create(latest.folds, dataset, task)
        current = [record for record in index if record.study == latest.study]
    others = [record for record in index if not record.is_latest and _is_comparable(record, latest)]
    runs = list(_runs(current, folder, splits, prefix))
    earlier = _runs([record for record in others if record not in current], folder, splits, prefix)
    missing = [gap for run in runs for gap in _gaps(run)]
    return Study(
        name,
        dataset,
        task,
        splits,
        [run for run in runs if run.folds],
        missing,
        [run for run in earlier if run.folds],
        latest.horizon,
    )


def _runs(
    records: Sequence[RunRecord], folder: OutputFolder, splits: Splits, prefix: str
) -> Iterator[RunResult]:
    variants, stored = defaultdict(list), defaultdict[str, dict[tuple[int, int], FoldResult]](dict)
    for record in records:
        # What the checks refuse now is not shown, even if an earlier sweep was allowed to train it.
        is_refused = record.failure and record.failure.refused
        numbers: Sequence[int] = [] if is_refused else record.numbers if record.splits else range(len(splits))
        results = {(record.seed, n): FoldResult.load(fold_path(folder, record.key, n)) for n in numbers}
        found = {
            (seed, n): result
            for (seed, n), result in results.items()
            if result and (record.is_latest or _is_of(result, n, splits))
        }
        if found or record.is_latest:
            variants[record.variant].append(record)
            stored[record.variant] |= found
    names = run_names([seeds[0] for seeds in variants.values()])
    for name, (variant, seeds) in zip(names, variants.items(), strict=True):
        yield RunResult(prefix + name, seeds, stored[variant], _checks(seeds[0], folder), prefix)


def _is_comparable(record: RunRecord, latest: RunRecord) -> bool:
    """Whether an earlier run answers the same question, with as many training patients."""
    asked = [(r.dataset, r.task, r.horizon, r.folds.train_share if r.folds else 1) for r in (record, latest)]
    return asked[0] == asked[1]


def _is_of(result: FoldResult, number: int, splits: Splits) -> bool:
    return number < len(splits) and result.patients.tolist() == splits[number].test.tolist()


def _checks(record: RunRecord, folder: OutputFolder) -> GraphChecks | None:
    try:
        return load_checks(record.graph, folder) if record.graph else None
    except Unreadable:
        return None


def _gaps(run: RunResult) -> Iterator[tuple[str, str]]:
    for record in run.records:
        lacking = [fold for fold in record.numbers if (record.seed, fold) not in run.folds]
        if lacking and record.is_latest:
            seed = f", seed {record.seed}" if len(run.records) > 1 else ""
            part = f", folds {some_of(lacking, 10)}" if len(lacking) < len(record.numbers) else ""
            yield run.name + seed + part, record.failure.summary if record.failure else "it did not finish"
