"""Scores under every metric, by site and subgroup, and by the share of the training patients."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from markupsafe import Markup

from cohortkg.comparison.statistics import Z_95
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.style import label_rows, run_colour, short
from cohortkg.report.disclosure import HIDDEN, is_small
from cohortkg.report.page import percentages, plotting, svg
from cohortkg.sweep.breakdowns import subgroups_of
from cohortkg.sweep.run_result import RunResult

__all__ = ["calibration_table", "learning_curves", "metric_table", "subgroup_plot", "subgroup_table"]

# These count the patients who were classed rightly.
_COUNTING = ("accuracy", "macro_f1")
_ENDS = ["score", "ci_low", "ci_high"]
_MOST_ROWS, _MOST_CURVES = 40, 9


def metric_table(shown: Precision) -> pd.DataFrame:
    study, rows = shown.study, []
    scores = study.metrics.set_index(["run", "metric"])[_ENDS]
    for run in study.ranking:
        own, people = scores.loc[run.name], len(study.tested_people(run)[0])
        right = round(own["score"].get("accuracy", 0) * people)
        counts_few = shown.is_shared and (is_small(right) or is_small(people - right))
        cells = [
            HIDDEN
            if (shown.is_coarse(run) and not metric.ignores_prevalence) or (counts_few and name in _COUNTING)
            else _with_interval(own.loc[name], shown.decimals(run))
            for name, metric in study.task.metrics.items()
        ]
        rows.append((marked(run), *cells))
    labels = [metric.label[0].upper() + metric.label[1:] for metric in study.task.metrics.values()]
    return pd.DataFrame(rows, columns=["Run", *labels])


def calibration_table(shown: Precision) -> pd.DataFrame:
    rows = []
    for run in (run for run in shown.study.ranking if not shown.is_coarse(run)):
        row, cells = shown.study.summary.loc[run.name], []
        for name in ("slope", "intercept"):
            half_width = Z_95 * row[f"{name}_error"]
            is_known = half_width < (100 if name == "slope" else np.inf)
            cells.append(
                _with_interval(row[name] + np.array([0, -1, 1]) * half_width, 2)
                if is_known
                else "not estimable"
            )
        rows.append((marked(run), *cells))
    return pd.DataFrame(rows, columns=["Run", "Calibration slope", "Calibration intercept"])


def subgroup_table(shown: Precision) -> pd.DataFrame:
    """A row per site or subgroup that may be shown, and a column per run."""
    scores, runs = _subgroups(shown), {run.name: run for run in shown.study.runs}
    cells = [
        _with_interval((row.score, row.ci_low, row.ci_high), _decimals(shown, runs[row.run]))
        for row in scores.itertuples()
    ]
    table = scores.assign(cell=cells).pivot_table("cell", ["column", "level"], "run", "first", sort=False)
    table = table.rename(columns=lambda name: marked(runs[name])).rename_axis(columns=None)
    return table.reset_index(names=["Column", "Level"])


def subgroup_plot(shown: Precision) -> Markup | None:
    study, scores = shown.study, _subgroups(shown)
    levels = list(dict.fromkeys(zip(scores["column"], scores["level"], strict=True)))[:_MOST_ROWS]
    runs = [run for run in study.ranking if run.name in set(scores["run"])]
    if not runs:
        return None
    with plotting(9, 0.9 + len(levels) * (0.15 + 0.1 * len(runs))) as figure:
        axes = figure.subplots()
        for number, run in enumerate(runs):
            own = scores[scores["run"] == run.name].set_index(["column", "level"])[_ENDS].reindex(levels)
            own = own.round(_decimals(shown, run))
            places = np.arange(len(levels)) + 0.7 * ((number + 0.5) / len(runs) - 0.5)
            axes.hlines(places, own["ci_low"], own["ci_high"], color=run_colour(study, run), linewidth=1.3)
            axes.plot(own["score"], places, "o", ms=4, color=run_colour(study, run), label=short(marked(run)))
        label_rows(axes, [short(f"{column} = {level}") for column, level in levels])
        axes.set_xlabel(study.task.primary.label)
        figure.legend(loc="outside right upper")
        return svg(figure, f"The {study.task.primary.label} by site and subgroup, with 95% intervals")


def learning_curves(studies: Sequence[Precision]) -> Markup | None:
    """Of the studies that differ from the first only in `folds.train_share`."""
    first = studies[0].study
    alike = [
        own
        for own in studies
        if own.study.task == first.task and own.study.tests_as(first) and not own.hides_scores
    ]
    if len({own.study.splits.train_share for own in alike}) < 2:
        return None
    points = [
        (marked(run), own.study.splits.train_share, own, run) for own in alike for run in own.study.runs
    ]
    best = [marked(run) for run in max(alike, key=lambda own: own.study.splits.train_share).study.ranking]
    with plotting(8, 3.8) as figure:
        axes = figure.subplots()
        for name, group in groupby(sorted(points, key=lambda point: point[:2]), key=lambda point: point[0]):
            if name in best[:_MOST_CURVES]:
                _, shares, shown, runs = zip(*group, strict=True)
                score, low, high = np.transpose(
                    [
                        [own.number(end, run) for end in own.study.score_interval(run)]
                        for own, run in zip(shown, runs, strict=True)
                    ]
                )
                shade = run_colour(shown[-1].study, runs[-1])
                axes.fill_between(shares, low, high, color=shade, alpha=0.1, linewidth=0)
                axes.plot(shares, score, "o-", ms=4, color=shade, label=short(name))
        axes.set(xlabel="Share of the training patients", ylabel=first.task.primary.label)
        axes.xaxis.set_major_formatter(percentages())
        figure.legend(loc="outside right upper")
        return svg(figure, "Learning curves, with 95% intervals")


def _subgroups(shown: Precision) -> pd.DataFrame:
    study, table = shown.study, shown.study.subgroups
    levels = {(column, level) for column, values in subgroups_of(study) for level in shown.scorable(values)}
    runs = {run.name for run in study.runs if not shown.hides_scores and not shown.is_cross_table(run)}
    kept = [row.run in runs and (row.column, row.level) in levels for row in table.itertuples()]
    return table[np.array(kept, dtype=bool)]


def _decimals(shown: Precision, run: RunResult) -> int:
    """One fewer than for the whole cohort, as a subgroup's exact score would tell its size."""
    return max(shown.decimals(run) - (shown.is_shared and not shown.is_coarse(run)), 1)


def _with_interval(score_and_ends: Iterable[float], decimals: int) -> str:
    value, low, high = score_and_ends
    middle, start, end = (
        f"{round(n, decimals) + 0.0:.{decimals}f}".replace("-", "−") for n in (value, low, high)
    )
    return "" if np.isnan(value) else middle if np.isnan(low) else f"{middle} ({start} to {end})"
