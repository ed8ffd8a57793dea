"""What single features reach alone, as a sentence and a plot."""

from collections.abc import Sequence

import pandas as pd
from markupsafe import Markup

from cohortkg.comparison.statistics import ALPHA, estimate
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.style import feature_labels, label_rows, run_colour, short
from cohortkg.report.page import MUTED, plotting, svg
from cohortkg.sweep.single_features import SingleFeature

__all__ = ["one_feature_sentences", "single_features_plot"]

_MOST_FEATURES = 10
# Below this gain over chance, matching the best of many features says nothing.
_LEAST_SIGNAL = 0.05


def one_feature_sentences(shown: Precision, alone: Sequence[SingleFeature]) -> list[str]:
    """Says so if one feature comes within the margin of the best model. This is a description, not a test."""
    study, features = shown.study, [one for one in alone if one.kind == "feature"]
    lists = {str(run.record.settings["features"]) for run in study.runs}
    peers = [run for run in study.ranking if len(lists) == 1 or run.record.settings["features"] is None]
    if len(features) < 2 or not peers or not study.beats_chance(peers[0]):
        return []
    top, best, sign = features[0], peers[0], study.task.sign
    theirs = study.fold_scores(best).dropna()
    own = pd.Series(top.scores)[theirs.index]
    gain = estimate(sign * (own - study.fold_scores(study.chance)[theirs.index]), study.splits.test_to_train)
    is_signal = gain.mean >= _LEAST_SIGNAL and (len(study.splits) == 1 or gain.interval(ALPHA)[0] > 0)
    if not is_signal or sign * study.mean(own - theirs) < -study.task.margin:
        return []
    alone_score, best_score = shown.text(study.mean(own)), shown.text(study.mean(theirs), best)
    scores = f": {study.task.primary.label} {alone_score} against {best_score}"
    return [
        f"One feature alone, {top.name}, scores about as well as the best model, {marked(best)}, or better"
        f"{'' if top.has_small_cell or shown.hides_scores else scores}. A schema or model can win here "
        "just by passing that feature on well."
    ]


def single_features_plot(shown: Precision, alone: Sequence[SingleFeature]) -> Markup | None:
    study, label = shown.study, shown.study.task.primary.label

    def rounded(one: SingleFeature) -> tuple[float, str]:
        """The exact score of a cross-table would give its hidden cells away."""
        if one.has_small_cell:
            return round(one.score, 1), f"about {one.score:.1f}"
        return round(shown.number(one.score), shown.decimals()), shown.text(one.score)

    # By what is shown, or a rounded score's neighbours would narrow it down.
    ranked = sorted(alone, key=lambda one: (-study.task.sign * rounded(one)[0], one.name))
    features = [one for one in ranked if one.kind == "feature"][:_MOST_FEATURES]
    rows = [*features, *(one for one in ranked if one.kind == "group")]
    if not rows or shown.hides_scores:
        return None
    chance, best = shown.number(study.score(study.chance)), study.ranking[0]
    with plotting(9, 1 + 0.24 * len(rows)) as figure:
        axes = figure.subplots()
        axes.axvline(chance, color=MUTED, linewidth=0.8)
        for y, one in enumerate(rows):
            value, text = rounded(one)
            axes.barh(
                y, value - chance, 0.7, left=chance, color="#9ca3af" if one.kind == "feature" else MUTED
            )
            axes.text(1.01, y, text, va="center", transform=axes.get_yaxis_transform())
        score = shown.number(study.score(best), best)
        axes.axvline(
            score,
            color=run_colour(study, best),
            linestyle="--",
            linewidth=1,
            label=f"best model, {marked(best)[:44]}",
        )
        figure.legend(loc="outside upper right")
        labels = feature_labels(study.dataset.cohort)
        names = [
            short(labels.get(one.name, one.name)) if one.kind == "feature" else f"the group [{one.name}]"
            for one in rows
        ]
        label_rows(axes, names)
        axes.set_xlabel(f"{label} alone")
        return svg(
            figure, f"The {label} of the strongest features alone, and of each group of features alone"
        )
