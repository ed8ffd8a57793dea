"""A benchmark's tables: as text for the page and the terminal, and as numbers for the CSV files."""

import numpy as np
import pandas as pd

from cohortkg.cohort.summaries import measurement_of
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.disclosure import HIDDEN, is_small
from cohortkg.sweep.naming import spelled
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.study import Study

__all__ = [
    "comparison_table",
    "earlier_table",
    "run_table",
    "settings_table",
    "shared_comparisons",
    "shared_importance",
    "shared_scores",
]

# Means over patients, whose digits count nothing.
_CONTINUOUS = ("brier", "log_loss")
_P_VALUES = ("p_plain", "p_corrected", "p_holm", "p_equivalent")


def run_table(shown: Precision) -> pd.DataFrame:
    study, rows = shown.study, []
    for run in study.ranking:
        row = study.summary.loc[run.name]
        rows.append(
            (
                marked(run),
                shown.text(row["score"], run),
                shown.interval(row["ci_low"], row["ci_high"], run),
                shown.text(row["validation"], run),
                len(run.numbers),
                f"{sum(result.train_seconds for result in run.folds.values()):.0f}",
                _chosen(run, study),
            )
        )
    label = study.task.primary.label
    columns = [
        "Run",
        f"Test {label}",
        "95% interval",
        "Validation",
        "Folds",
        "Seconds",
        "Chose",
    ]
    return pd.DataFrame(rows, columns=columns)


def earlier_table(shown: Precision) -> pd.DataFrame:
    """Without intervals or tests, as these runs are not part of the answer."""
    study = shown.study
    rows = [(marked(run), shown.text(study.score(run), run), len(run.numbers)) for run in study.earlier]
    # The mean of fewer folds than the precision allows for would be too exact.
    fewest = min((len(run.numbers) for run in study.runs), default=len(study.splits)) * shown.hides_sizes
    rows = [(name, score if folds >= fewest else "", folds) for name, score, folds in rows]
    return pd.DataFrame(rows, columns=["Run", f"Test {study.task.primary.label}", "Folds"])


def comparison_table(shown: Precision) -> pd.DataFrame:
    """Pairs of the best runs come first."""
    place = {run: number for number, run in enumerate(shown.study.ranking)}
    rows = [
        (
            marked(a),
            marked(b),
            shown.text(test.difference, a, b, signed=True),
            shown.interval(test.ci_low, test.ci_high, a, b, signed=True),
            *(_p(shown.p_value(p, a, b)) for p in (test.p_plain, test.p_corrected, test.p_holm)),
            test.verdict,
        )
        for (a, b), test in sorted(
            shown.study.tests.items(), key=lambda item: sorted(map(place.__getitem__, item[0]))
        )
    ]
    columns = ["a", "b", "a − b", "Adjusted 95% interval", "p plain", "p corrected", "p Holm", "a is"]
    return pd.DataFrame(rows, columns=columns)


def settings_table(study: Study) -> pd.DataFrame:
    rows = [
        (
            run.name,
            ", ".join(str(record.seed) for record in run.records),
            ", ".join(
                f"{key}={spelled(value)}"
                for key, value in run.record.settings.items()
                if value is not None or key not in ("features", "faults")
            ),
        )
        for run in study.runs
    ]
    return pd.DataFrame(rows, columns=["Run", "Seeds", "Settings"])


def shared_scores(shown: Precision) -> pd.DataFrame:
    """`folds.csv`. Each class's F1 stays private, and so does an accuracy that would give a small count."""
    study, task = shown.study, shown.study.task
    scores = study.scores.drop(columns=study.scores.filter(regex=r"^f1_\d").columns)
    sizes = np.array([len(study.splits[fold].test) for fold in scores["fold"]])
    for name in [name for name in task.metrics if name in scores]:
        if name == "accuracy":
            right = np.rint(scores[name] * sizes)
            scores[name] = scores[name].mask(
                [is_small(r) or is_small(n - r) for r, n in zip(right, sizes, strict=True)]
            )
        elif name not in _CONTINUOUS and not task.metrics[name].ignores_prevalence:
            scores[name] = shown.in_steps(scores[name])
        for run in (run for run in study.runs if shown.is_coarse(run)):
            own = scores.loc[scores["run"] == run.name, name]
            scores.loc[own.index, name] = (
                shown.by_fold(own, run) if task.metrics[name].ignores_prevalence else np.nan
            )
    if len(study.splits.names) > 1 and study.runs:
        is_hidden = ~scores["test_set"].isin(shown.scorable(study.splits.test_sets))
        scores.loc[is_hidden, [name for name in task.metrics if name in scores]] = np.nan
        scores.loc[is_hidden, "test_set"] = HIDDEN
    return scores.assign(score=scores[task.metric]).round(6)


def shared_comparisons(shown: Precision) -> pd.DataFrame:
    table = shown.study.comparisons.assign(cohort=shown.study.name)
    for number, (pair, test) in enumerate(shown.study.tests.items()):
        if shown.is_coarse(*pair):
            for name in ("difference", "ci_low", "ci_high"):
                table.loc[number, name] = shown.number(getattr(test, name), *pair)
            for name in _P_VALUES:
                table.loc[number, name] = shown.p_value(getattr(test, name), *pair)
    return table


def shared_importance(shown: Precision) -> pd.DataFrame:
    """`importance.csv`, without the features that too few patients have to be named."""
    study, runs = shown.study, {run.name: run for run in shown.study.runs}
    table = study.importance[~study.importance["feature"].isin(study.rare_features)]
    rounded = {
        # A feature of few values moves the score by whole patients, so even a large study's digits are cut.
        name: [
            round(shown.number(value, runs[run]), shown.decimals() + 1) + 0.0
            for run, value in zip(table["run"], table[name], strict=True)
        ]
        for name in ("importance", "sd")
    }
    # Sorted by what is shown, or a rounded value's neighbours would narrow it down.
    table = table.assign(**rounded, place=pd.factorize(table["run"])[0])
    return table.sort_values(["place", "importance", "feature"], ascending=[True, False, True]).drop(
        columns="place"
    )


def _chosen(run: RunResult, study: Study) -> str:
    """The range of what tuning chose over the folds."""
    choices = pd.DataFrame([result.chosen for result in run.folds.values()])
    if "feature" in choices:
        common = {measurement_of(f.name) for f in study.dataset.cohort.features} - study.rare_features
        choices["feature"] = choices["feature"].where(choices["feature"].isin(common), "(another)")
    parts = []
    for name, column in choices.items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(
                f"{name} " + " to ".join(dict.fromkeys(f"{end:g}" for end in (column.min(), column.max())))
            )
        else:
            parts.append(f"{name} " + " or ".join(column.astype(str).value_counts().index[:3]))
    return ", ".join(parts)


def _p(value: float) -> str:
    return "" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
