"""A benchmark's diagnosis as sentences, a plot and a table. Only what says so is not fit for `report/`."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np
import pandas as pd
from markupsafe import Markup

from cohortkg.comparison.statistics import MARGIN, paired_test
from cohortkg.errors import some_of
from cohortkg.report.benchmark.text import marked
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small, shown_count
from cohortkg.report.page import COLOURS, MUTED, plotting, svg
from cohortkg.sweep.single_features import Alone, Diagnosis, Implausible
from cohortkg.sweep.study import RunResult, Study

__all__ = ["alone_plot", "one_feature_sentences", "range_sentences", "range_table"]

_MOST_FEATURES = 10
_MOST_NAMED = 4
# Below this, the best of many features may be noise, and matching it says nothing.
_LEAST_SIGNAL = 0.55


def one_feature_sentences(study: Study, diagnosis: Diagnosis) -> list[str]:
    """Says so if one feature comes within the margin of the best model, or beats it."""
    features, best = [one for one in diagnosis.alone if one.kind == "feature"], _best_run(study)
    if len(features) < 2 or best is None:
        return []
    top, theirs = features[0], study.fold_aucs[best.name].dropna()
    own = pd.Series(top.aucs)[theirs.index]
    ratio = float(np.mean([len(split.test) / len(split.train) for split in study.splits]))
    is_noise = own.mean() < _LEAST_SIGNAL or paired_test(own - 0.5, ratio).ci_low <= 0
    difference = (own - theirs).mean()
    if is_noise or difference < -MARGIN:
        return []
    scores = "" if top.has_small_cell else f": AUC {own.mean():.3f} against {theirs.mean():.3f}"
    verb, lesson = (
        ("beats", "The models miss what the table plainly holds.")
        if difference > MARGIN
        else ("matches", "A schema or model can win here just by passing that feature on well.")
    )
    return [f"One feature alone, {top.name}, {verb} the best model, {marked(best)}{scores}. {lesson}"]


def range_sentences(diagnosis: Diagnosis, *, exact: bool = False) -> list[str]:
    """With `exact`, it gives single patients' values, which is for the terminal alone."""
    named = []
    for one in diagnosis.implausible if exact else _nameable(diagnosis):
        seen = f"runs from {_span(one.extremes)}; " if exact else ""
        named.append(f"{one.name} ({seen}plausible: {_span(one.plausible)})")
    sentence = f"Values out of range were kept as they are: {some_of(named, _MOST_NAMED)}. Check the source."
    return [sentence] if named else []


def range_table(diagnosis: Diagnosis) -> pd.DataFrame:
    rows = [(one.name, _span(one.plausible), _patients(one), _reach(one)) for one in _nameable(diagnosis)]
    return pd.DataFrame(
        rows,
        columns=["Feature", "Plausible", "Patients outside", f"At least {SMALLEST_COUNT} patients reach"],
    )


def alone_plot(study: Study, diagnosis: Diagnosis) -> Markup | None:
    # By what is shown, or a rounded score's neighbours would narrow it down.
    ranked = sorted(diagnosis.alone, key=lambda one: (-_shown_auc(one)[0], one.name))
    features = [one for one in ranked if one.kind == "feature"][:_MOST_FEATURES]
    shown = [*features, *(one for one in ranked if one.kind == "group")]
    if not shown:
        return None
    with plotting(9, 1 + 0.24 * len(shown)) as figure:
        axes = figure.subplots()
        axes.axvline(0.5, color=MUTED, linewidth=0.8)
        for y, one in enumerate(shown):
            value, text = _shown_auc(one)
            axes.barh(y, value - 0.5, 0.7, left=0.5, color=COLOURS[0 if one.kind == "feature" else 2])
            axes.text(1.01, y, text, va="center", transform=axes.get_yaxis_transform())
        if best := _best_run(study):
            label = f"best model, {marked(best)[:44]}"
            axes.axvline(
                study.summary["auc"][best.name], color="black", linestyle="--", linewidth=1, label=label
            )
            figure.legend(loc="outside upper right")
        names = [one.name[:44] if one.kind == "feature" else f"all of [{one.name}]" for one in shown]
        axes.set_yticks(range(len(shown)), names)
        axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="AUC alone")
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        return svg(figure, "The AUC of the strongest features alone, and of each group of features alone")


def _best_run(study: Study) -> RunResult | None:
    """Of those that saw every feature. One that the checks would refuse counts only if there is no other."""
    runs = [run for run in study.runs if run.record.settings["features"] is None]
    return max(runs, key=lambda run: (not run.allowed, study.summary["auc"][run.name]), default=None)


def _shown_auc(one: Alone) -> tuple[float, str]:
    """The exact AUC of a cross-table would give its hidden cells away."""
    return (round(one.auc, 1), f"about {one.auc:.1f}") if one.has_small_cell else (one.auc, f"{one.auc:.3f}")


def _nameable(diagnosis: Diagnosis) -> list[Implausible]:
    return [one for one in diagnosis.implausible if one.recorded >= SMALLEST_COUNT]


def _patients(one: Implausible) -> str:
    """A round lower bound. It leaves room for 11 patients in range, as Table 1 gives the total."""
    if one.recorded < 2 * SMALLEST_COUNT:
        return HIDDEN
    if is_small(one.patients):
        return shown_count(one.patients)
    bound = _rounded(min(one.patients, one.recorded - SMALLEST_COUNT), 1, ROUND_FLOOR)
    return f"at least {max(int(bound), SMALLEST_COUNT):,}"


def _reach(one: Implausible) -> str:
    """Rounded toward the range, so that the figure is no one patient's."""
    if one.recorded < 2 * SMALLEST_COUNT:
        return HIDDEN
    (down, up), (low, high), ends = one.reached, one.plausible, []
    if down is not None:
        ends.append(f"{min(_rounded(down, 2, ROUND_CEILING), low):g} or less")
    if up is not None:
        ends.append(f"{max(_rounded(up, 2, ROUND_FLOOR), high):g} or more")
    return "; ".join(ends)


def _rounded(number: float, digits: int, way: str) -> float:
    return float(Context(prec=digits, rounding=way).create_decimal(Decimal(repr(number))))


def _span(ends: tuple[float, float]) -> str:
    return f"{ends[0]:g} to {ends[1]:g}"
