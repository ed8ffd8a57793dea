"""A study's scores beyond the one that it is judged by: other metrics, calibration, sites and subgroups."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.errors import InputError
from cohortkg.sweep.run_result import RunResult

if TYPE_CHECKING:
    from cohortkg.sweep.study import Study

__all__ = [
    "MOST_SUBGROUPS",
    "NOT_RECORDED",
    "as_subgroups",
    "by_metric",
    "by_subgroup",
    "calibration",
    "subgroups_of",
]

MOST_SUBGROUPS = 12
NOT_RECORDED = "not recorded"
# Each subgroup of each run costs a bootstrap.
_MOST_RUNS = 6


def by_metric(study: "Study") -> pd.DataFrame:
    """A row per run and metric, with the score and its 95% interval."""
    rows = []
    for metric in study.task.metrics:
        judged = (
            study if metric == study.task.metric else replace(study, task=study.task.judged_by(metric, None))
        )
        rows += [(run.name, metric, *judged.score_interval(run)) for run in study.ranking]
    return pd.DataFrame(rows, columns=["run", "metric", "score", "ci_low", "ci_high"])


def by_subgroup(study: "Study") -> pd.DataFrame:
    """A row for each of the best runs and each site or subgroup, with a bootstrap interval."""
    rows, task = [], study.task
    for column, values in subgroups_of(study):
        for run in study.ranking[:_MOST_RUNS]:
            patients, predictions = run.pooled()
            for level, own in pd.Series(patients).groupby(values[patients]).indices.items():
                labels, bootstrap = study.labels[patients[own]], study.intervals.bootstrap(patients[own])
                found = bootstrap.estimate(
                    task.score(labels, predictions[own]), bootstrap.replicates(predictions[own])
                )
                low, high = np.clip(found.interval(), *task.primary.bounds)
                rows.append((run.name, column, level, len(own), task.events(labels), found.mean, low, high))
    columns = ["run", "column", "level", "patients", "events", "score", "ci_low", "ci_high"]
    return pd.DataFrame(rows, columns=columns)


def calibration(study: "Study", run: RunResult) -> Iterator[float]:
    """The slope, its standard error, the intercept and its standard error.

    Sites differ in their baseline risk, which would distort a pooled slope. So the slope is the mean of the
    sites' own, weighted by precision.
    """
    task, (patients, predictions) = study.task, run.pooled()

    def measured(measure: Callable[..., tuple[float, float]], rows: NDArray[np.intp]) -> tuple[float, float]:
        """The estimate is of all rows. The error is that of one row per person, whose rows are alike."""
        value, error = measure(study.labels[patients[rows]], predictions[rows])
        if study.dataset.groups is not None:
            first = rows[np.unique(study.dataset.groups[patients[rows]], return_index=True)[1]]
            error = measure(study.labels[patients[first]], predictions[first])[1]
        return value, error

    everyone = np.arange(len(patients))
    sites = (
        pd.Series(everyone).groupby(study.splits.test_sets[patients]).indices
        if study.splits.names
        else {"": everyone}
    )
    slopes, errors = np.transpose([measured(task.calibration, rows) for rows in sites.values()])
    weights = np.nan_to_num(np.maximum(errors, 1e-9) ** -2)
    total = weights.sum() or np.nan
    yield from (np.nansum(slopes * weights) / total, total**-0.5)
    yield from measured(task.calibration_intercept, everyone)


def subgroups_of(study: "Study") -> Iterator[tuple[str, NDArray[np.object_]]]:
    """Each column by which scores are given, with every patient's level. The sites come first."""
    if not study.runs:
        return
    record, columns = study.runs[0].record, study.dataset.held_apart
    site = record.folds.by if record.folds else None
    if site and len(study.splits.names) > 1:
        yield site, study.splits.test_sets
    for column in record.subgroups:
        if column in columns and (column != site or len(study.splits) == 1):
            yield column, columns[column]


def as_subgroups(column: str, texts: NDArray[np.object_]) -> NDArray[np.object_]:
    """A column's levels. A number with many values is split at its median, rounded to two digits."""
    is_given = texts != ""
    levels, sizes = np.unique(texts[is_given], return_counts=True)
    numbers = np.asarray(pd.to_numeric(texts, errors="coerce"), dtype=float)
    if len(levels) > MOST_SUBGROUPS and not np.isnan(numbers[is_given]).any():
        cut = float(f"{np.nanmedian(numbers):.2g}")
        texts = np.where(numbers > cut, f"over {cut:g}", f"up to {cut:g}").astype(object)
    elif len(levels) > MOST_SUBGROUPS:
        common = np.argsort(-sizes, kind="stable")[:MOST_SUBGROUPS]
        if sizes[common[0]] < SMALLEST_COUNT:
            raise InputError(f"subgroups names {column!r}, of which no value has {SMALLEST_COUNT} patients.")
        texts = np.where(np.isin(texts, levels[common]), texts, "other levels")
    return np.where(is_given, texts, NOT_RECORDED)
