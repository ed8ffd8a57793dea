"""A benchmark's answer in plain sentences, and its tables as text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from cohortkg.cohort.rarity import rare_features
from cohortkg.comparison.statistics import ALPHA, MARGIN
from cohortkg.errors import some_of
from cohortkg.ontology import Coverage
from cohortkg.sweep.naming import spelled
from cohortkg.sweep.study import RunResult, Study

__all__ = ["answer", "cautions", "comparison_table", "marked", "run_table", "settings_table"]

_RELATIONS = {
    "better": "beats",
    "worse": "does worse than",
    "equivalent": "is as good as",
    "inconclusive": "cannot be told apart from",
}
_CALIBRATED = (0.8, 1.2)
_MOST_SENTENCES = 4


def marked(run: RunResult) -> str:
    """The name, with a sign if a check was overridden (!) or the model is transductive (†)."""
    signs = (" !" if run.allowed else "") + (" †" if run.record.transductive else "")
    return run.name.removeprefix(run.prefix) + signs


def answer(study: Study) -> list[str]:
    if not study.runs:
        return ["No run has a result."]
    runs = {run.name: run for run in study.runs}
    # A control, or a run that the checks would refuse, speaks for its kind only if no other can.
    last = {run.name for run in study.runs if run.allowed or run.record.settings["model"] == "read_back"}
    ranked = sorted(study.summary.index, key=lambda name: name in last)
    tested = study.comparisons.dropna(subset="p_holm")
    tested = tested.assign(rank_a=tested["a"].map(ranked.index), rank_b=tested["b"].map(ranked.index))
    rows = list(tested.sort_values(["rank_a", "rank_b"]).itertuples())

    sentences = []
    across = [row for row in rows if runs[row.a].is_graph and not runs[row.b].is_graph]
    if across:
        best = across[0]
        # In a large sweep, the two best runs may be a pair that was not tested.
        leaders = {next(name for name in ranked if runs[name].is_graph == kind) for kind in (True, False)}
        graph, table = ("best " * (name in leaders) for name in (best.a, best.b))
        sentences.append(
            f"The {graph}graph model, {marked(runs[best.a])}, {_RELATIONS[best.verdict]} "
            f"the {table}tabular one, {marked(runs[best.b])}: {_evidence(study, best)}"
        )
        sentences += [
            f"{marked(runs[name])} has a higher AUC, {study.summary['auc'][name]:.3f}, "
            "but the best runs of the two kinds were not tested against each other."
            for name in sorted(leaders - {best.a, best.b})
        ]
    else:
        sentences.append(
            f"The highest AUC is {study.summary['auc'][ranked[0]]:.3f}, from {marked(runs[ranked[0]])}."
        )
    within = [
        row
        for row in rows
        if runs[row.a].is_graph == runs[row.b].is_graph == any(r.is_graph for r in study.runs)
    ]
    sentences += [
        f"{marked(runs[row.a])} {_RELATIONS[row.verdict]} {marked(runs[row.b])}: {_evidence(study, row)}"
        for row in within[:_MOST_SENTENCES]
    ]
    if len(study.runs) > 1 and not rows:
        sentences.append("The runs share fewer than two folds, so no difference was tested.")
    if lost := int(((tested["p_plain"] < ALPHA) & (tested["p_holm"] >= ALPHA)).sum()):
        sentences.append(
            f"The plain t-test would call {lost} more difference{'s' * (lost > 1)} significant. "
            "It overlooks that folds share training patients, and that several pairs were tested."
        )
    sentences += _of_arms(study, lambda coverage: [coverage.source])
    if study.best_possible is not None:
        sentences.append(f"This cohort is generated; its true probabilities score {study.best_possible:.3f}.")
    return sentences


def cautions(study: Study) -> Iterator[str]:
    for run, reason in study.missing:
        yield f"Missing: {run}, because {reason}."
    for allowed in dict.fromkeys(tuple(run.allowed) for run in study.runs if run.allowed):
        names = some_of((run.name for run in study.runs if tuple(run.allowed) == allowed), 8)
        yield f"! {names}: checks.allow let through {', '.join(allowed)}. Such a score may be an artefact."
    if names := some_of((run.name for run in study.runs if run.record.transductive), 8):
        yield f"† {names}: transductive. Training may draw on test patients' records, never their outcomes."
    yield from _of_arms(study, lambda coverage: coverage.gaps)
    slopes = study.summary["slope"].dropna()
    if names := some_of(
        (f"{name} ({slope:.2f})" for name, slope in slopes[~slopes.between(*_CALIBRATED)].items()), 8
    ):
        yield (
            f"The calibration slope is not between {_CALIBRATED[0]} and {_CALIBRATED[1]} for {names}. "
            "Do not read such probabilities as risks."
        )


def run_table(study: Study) -> pd.DataFrame:
    runs = {run.name: run for run in study.runs}
    rows = [
        (
            marked(runs[name]),
            f"{row.auc:.3f}" + (f" ± {row.sd:.3f}" if row.folds > 1 else ""),
            f"{row.brier:.3f}",
            "" if pd.isna(row.slope) else f"{row.slope:.2f}",
            f"{row.folds:.0f}",
            f"{sum(result.train_seconds for result in runs[name].folds.values()):.0f}",
            _chosen(runs[name], study),
        )
        for name, row in study.summary.iterrows()
    ]
    return pd.DataFrame(
        rows, columns=["Run", "AUC ± SD", "Brier", "Calibration", "Folds", "Seconds", "Chose"]
    )


def comparison_table(study: Study) -> pd.DataFrame:
    names = {run.name: marked(run) for run in study.runs}
    rows = [
        (
            names[row.a],
            names[row.b],
            _signed(row.difference),
            _interval(row),
            *map(_p, (row.p_plain, row.p_corrected, row.p_holm)),
            row.verdict,
        )
        for row in study.comparisons.itertuples()
    ]
    return pd.DataFrame(
        rows, columns=["a", "b", "a − b", "95% interval", "p plain", "p corr.", "p Holm", "a is"]
    )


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


def _of_arms(study: Study, clauses: Callable[[Coverage], Sequence[str]]) -> list[str]:
    """A sentence for each thing that is said of the runs' ontology arms."""
    names: dict[str, list[str]] = {}
    for run in study.runs:
        for clause in clauses(run.record.coverage) if run.record.coverage else ():
            names.setdefault(clause, []).append(run.name)
    return [f"In {some_of(runs, 8)}, {clause}." for clause, runs in names.items()]


def _evidence(study: Study, row: Any) -> str:
    a, b = study.fold_aucs[[row.a, row.b]].dropna().mean()
    difference = f"{_signed(row.difference)} (95% interval {_interval(row)})"
    text = f"AUC {a:.3f} against {b:.3f}, a difference of {difference}."
    if row.verdict in ("better", "worse") and row.p_equivalent < ALPHA:
        return f"{text} The difference is real, but smaller than {MARGIN}."
    return text


def _chosen(run: RunResult, study: Study) -> str:
    """What tuning typically chose."""
    choices = pd.DataFrame([result.chosen for result in run.folds.values()])
    if "feature" in choices:
        is_rare = choices["feature"].isin(rare_features(study.dataset.cohort))
        choices["feature"] = choices["feature"].mask(is_rare, "(a rare one)")
    return ", ".join(
        f"{name} {column.quantile(0.5, interpolation='lower'):g}"
        if pd.api.types.is_numeric_dtype(column)
        else f"{name} {column.mode()[0]}"
        for name, column in choices.items()
    )


def _signed(number: float) -> str:
    return f"{round(number, 3) + 0.0:+.3f}".replace("-", "−")


def _interval(row: Any) -> str:
    return "" if pd.isna(row.ci_low) else f"{_signed(row.ci_low)} to {_signed(row.ci_high)}"


def _p(value: float) -> str:
    return "" if pd.isna(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
