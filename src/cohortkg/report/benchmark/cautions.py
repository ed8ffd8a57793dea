"""What stands beside a benchmark's answer: what was not verified, what is missing, and what not to trust."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from cohortkg.comparison.statistics import Z_95
from cohortkg.errors import some_of
from cohortkg.models.interface import FEW_EVENTS
from cohortkg.report.benchmark.checks import timing_of
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.style import feature_labels
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import SingleFeature, seen_cohort

__all__ = ["cautions"]

_CALIBRATED = (0.8, 1.2)
_MOST_RUNS, _MOST_FEATURES, _MOST_MISSING = 8, 5, 12


def cautions(shown: Precision, alone: Sequence[SingleFeature]) -> Iterator[str]:
    study = shown.study
    for name, reason in study.missing[:_MOST_MISSING]:
        yield f"Missing: {name}, because {reason}."
    if len(study.missing) > _MOST_MISSING:
        yield (
            f"{len(study.missing) - _MOST_MISSING:,} more runs are missing; private/runs.json has every "
            "reason."
        )
    if not study.runs:
        return
    yield from _unverified(shown, alone)
    for allowed, names in _grouped(study.runs, lambda run: [", ".join(run.allowed)] * bool(run.allowed)):
        yield f"! {names}: checks.allow let through {allowed}. Such a score may be an artefact."
    if names := _names(run for run in study.runs if run.record.transductive):
        yield f"† {names}: transductive. Training may draw on test patients' records, never their outcomes."
    for clause, names in _grouped(study.runs, _clauses):
        yield f"In {names}, {clause}."
    yield from _nothing_learned(shown)
    yield from _unconverged(study.ranking)
    yield from _miscalibrated(shown)
    if len(study.runs) > 1 and not study.is_ranked_on_validation:
        yield (
            "These runs have no scores on validation patients, so they are ranked by test score, which "
            "flatters the first. Holm's adjustment allows for that only where every pair was tested."
        )
    elif len(study.runs) > 2 and study.validation_events < FEW_EVENTS:
        yield (
            "The best runs were picked on very few validation patients, so others may well be better. "
            "Read the differences of every pair."
        )


def _unconverged(runs: Sequence[RunResult]) -> Iterator[str]:
    """The runs with early stopping of which most fits were stopped by the limit instead."""
    for setting in ("epochs", "rounds", "steps"):
        stopped = []
        for run in runs:
            limit = run.record.settings.get(f"model.{setting}")
            done = [
                fit.chosen.get("step") if setting == "steps" else fit.epochs for fit in run.folds.values()
            ]
            stops_early = run.record.settings.get("model.patience") is not None
            if limit and stops_early and 2 * done.count(limit) > len(done):
                stopped.append(run)
        if stopped:
            yield (
                f"{_names(stopped)}: training reached its limit, and may not have converged. "
                f"Raise model.{setting}."
            )


def _unverified(shown: Precision, alone: Sequence[SingleFeature]) -> Iterator[str]:
    """Numbers cannot show when a column became known, so the reader is pointed to the ones that matter."""
    study = shown.study
    timing, label, chance = timing_of(study), study.task.primary.label, study.score(study.chance)
    if not timing.unverified:
        return
    names = feature_labels(shown.study.dataset.cohort)
    strongest = [
        names.get(one.name, one.name)
        if (one.has_small_cell and shown.is_shared) or shown.hides_scores
        else f"{names.get(one.name, one.name)} ({label} {shown.text(one.score)} alone)"
        for one in alone
        if one.kind == "feature"
        and one.name in timing.unverified
        and study.task.sign * (one.score - chance) > 0
    ]
    named = f" The strongest of them: {'; '.join(strongest[:_MOST_FEATURES])}." * bool(strongest)
    if timing.is_checked:
        yield f"Features without a time are declared known at baseline, which is not verified.{named}"
    elif all(feature.baseline for feature in seen_cohort(shown.study).features):
        yield (
            f"Leakage in time is not verified: every feature is only declared to be known beforehand.{named}"
        )
    else:
        yield (
            "Leakage in time is not verified: no time could be checked against a landmark, so any feature "
            f"may date from after the moment of prediction.{named} If one does, leave it out, or list those "
            "that were known by then in 'cohort.known=[a,b]'."
        )


def _nothing_learned(shown: Precision) -> Iterator[str]:
    study = shown.study
    at_chance = [run for run in study.ranking if study.beats_chance(run) is False]
    if at_chance and len(at_chance) < len(study.runs):
        yield f"{_names(at_chance)}: not shown to do better than chance, and may have learned nothing."
    for run in study.ranking[:_MOST_RUNS]:
        if run not in at_chance and 2 * (idle := study.idle_fits(run)) >= len(run.folds):
            yield (
                f"{_names([run])}: {idle} of {len(run.folds)} fits learned nothing that showed on their "
                "validation or test patients, where they did no better than a model without features."
            )


def _miscalibrated(shown: Precision) -> Iterator[str]:
    table = shown.study.summary
    is_clear = (table["slope"] - 1).abs() > Z_95 * table["slope_error"]
    off = table.index[is_clear & ~table["slope"].between(*_CALIBRATED)]
    if names := _names(run for run in shown.study.ranking if run.name in off):
        yield (
            f"The calibration slope of {names} lies outside {_CALIBRATED[0]} to "
            f"{_CALIBRATED[1]}, and its interval excludes 1. Do not take such predictions at face value."
        )


def _clauses(run: RunResult) -> list[str]:
    return [*run.record.cautions, *(run.record.coverage.gaps if run.record.coverage else ())]


def _grouped(runs: Sequence[RunResult], said: Callable[[RunResult], Sequence[str]]) -> list[tuple[str, str]]:
    """Each thing that is said of some runs, with their names."""
    subjects: dict[str, list[RunResult]] = {}
    for run in runs:
        for text in said(run):
            subjects.setdefault(text, []).append(run)
    return [(text, _names(own)) for text, own in subjects.items()]


def _names(runs: Iterable[RunResult]) -> str:
    return some_of((run.name.removeprefix(run.prefix) for run in runs), _MOST_RUNS)
