"""The plots of a benchmark's report. Each gives None if there is nothing that it may show."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from cohortkg.errors import counted
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.style import feature_labels, label_rows, run_colour, short
from cohortkg.report.benchmark.tables import shared_importance
from cohortkg.report.page import MUTED, plotting, svg
from cohortkg.sweep.study import Study

__all__ = ["folds_plot", "forest_plot", "hops_plot", "importance_plot"]

_MOST_PAIRS, _MOST_RUNS, _MOST_FEATURES, _MOST_GRAPHS = 60, 60, 15, 4
_MOST_HOP_ROWS = 40
_PART_MARKS = {
    "concept": ("what it is", "o", 9, "#d1d5db"),
    "value": ("its value", "s", 5, MUTED),
    "time": ("its time", "D", 4, "black"),
    "encounter": ("by way of its encounter", "x", 5, "black"),
}


def forest_plot(shown: Precision) -> Markup | None:
    study, label = shown.study, shown.study.task.primary.label
    tests = [(pair, test) for pair, test in study.tests.items() if not np.isnan(test.ci_low)][:_MOST_PAIRS]
    if not tests or shown.hides_scores:
        return None
    with plotting(9, 0.8 + 0.3 * len(tests)) as figure:
        axes = figure.subplots()
        axes.axvspan(-study.task.margin, study.task.margin, color="#f3f4f6")
        axes.axvline(0, color=MUTED, linewidth=0.8)
        for y, (pair, test) in enumerate(tests):
            # Colours stand for runs, so verdicts have none.
            shade = MUTED if test.verdict == "inconclusive" else "black"
            low, middle, high = (
                shown.number(end, *pair) for end in (test.ci_low, test.difference, test.ci_high)
            )
            axes.plot([low, high], [y, y], color=shade, linewidth=2)
            axes.plot(middle, y, "o", color=shade)
            axes.text(1.02, y, test.verdict, color=shade, va="center", transform=axes.get_yaxis_transform())
        label_rows(axes, [f"{short(marked(a))}  −  {short(marked(b))}" for (a, b), _ in tests])
        axes.set_xlabel(f"Difference in {label}")
        return svg(figure, f"Differences in {label} between pairs of runs, with adjusted 95% intervals")


def folds_plot(shown: Precision) -> Markup | None:
    study, runs, label = shown.study, shown.study.ranking[:_MOST_RUNS], shown.study.task.primary.label
    # Sites have a plot of their own.
    if shown.hides_scores or study.splits.names or len(study.splits) == 1:
        return None
    scores = pd.concat([shown.by_fold(study.fold_scores(run), run) for run in runs], axis=1).to_numpy().T
    with plotting(9, 0.8 + 0.35 * len(runs)) as figure:
        axes = figure.subplots()
        axes.plot(scores, range(len(runs)), color="#e5e7eb", linewidth=0.8)
        for y, (run, own) in enumerate(zip(runs, scores, strict=True)):
            axes.plot(own, [y] * len(own), "o", color=run_colour(study, run), markersize=4, alpha=0.75)
            mean = shown.number(study.score(run), run)
            axes.plot(mean, y, "|", color="black", markersize=14, markeredgewidth=2)
        if study.best_possible is not None:
            best = shown.number(study.best_possible)
            axes.axvline(best, color=MUTED, linestyle="--", linewidth=1, label="true probabilities")
            figure.legend(loc="outside upper right")
        label_rows(axes, [short(marked(run)) for run in runs])
        axes.set_xlabel(label)
        return svg(figure, f"Each run's {label} in each fold")


def importance_plot(shown: Precision) -> Markup | None:
    study, table = shown.study, shared_importance(shown).dropna(subset="importance")
    measured = [run for run in study.ranking if run.name in set(table["run"])]
    runs = [*[r for r in measured if r.is_graph][:2], *[r for r in measured if not r.is_graph][:2]]
    if not runs:
        return None
    table = table[table["run"].isin([run.name for run in runs])]
    features = table.groupby("feature")["importance"].max().nlargest(_MOST_FEATURES).index
    with plotting(9, 1.1 + (0.16 + 0.07 * len(runs)) * len(features)) as figure:
        axes, height = figure.subplots(), 0.8 / len(runs)
        for number, run in enumerate(runs):
            own = (
                table[table["run"] == run.name]
                .set_index("feature")[["importance", "sd"]]
                .reindex(features)
                .fillna(0)
            )
            places = np.arange(len(features)) - 0.4 + (number + 0.5) * height
            errors = {"xerr": own["sd"], "error_kw": {"linewidth": 0.6, "ecolor": MUTED}}
            axes.barh(
                places,
                own["importance"],
                height,
                color=run_colour(study, run),
                label=short(marked(run)),
                **errors,
            )
        labels = feature_labels(study.dataset.cohort)
        label_rows(axes, [short(labels.get(name, name)) for name in features])
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.set_xlabel(f"How much worse the {study.task.primary.label} is when the feature is permuted")
        axes.legend(loc="lower right")
        return svg(figure, "The permutation importance of the features on which the models rely")


def hops_plot(study: Study) -> Markup | None:
    # Those that the checks would refuse come first: they are the ones to look at.
    runs = sorted((run for run in study.runs if run.graph), key=lambda run: not run.allowed)
    graphs = [(run, run.graph) for run in {run.record.graph: run for run in runs}.values() if run.graph][
        :_MOST_GRAPHS
    ]
    if not graphs:
        return None
    tables = [pd.DataFrame(graph.hops).set_index(["feature", "part"]) for _, graph in graphs]
    distances = pd.concat([table["hops"].unstack() for table in tables], axis=1)
    rows = _hop_rows(distances[~distances.index.isin(study.rare_features)])
    if not rows:
        return None
    with plotting(9, 1.3 + 0.2 * len(rows)) as figure:
        panels = figure.subplots(1, len(graphs), sharey=True, squeeze=False)[0]
        deepest = max(max(graph.layers for _, graph in graphs), max(table["hops"].max() for table in tables))
        for axes, (run, graph), table in zip(panels, graphs, tables, strict=True):
            axes.axvspan(graph.layers + 0.5, deepest + 1, color="#fdf4ee")
            for part, (label, marker, size, shade) in _PART_MARKS.items():
                hops = table.reindex([(feature, part) for feature in rows.values()])["hops"]
                shown = label if part != "encounter" or part in distances else None
                axes.plot(hops, range(len(rows)), marker, markersize=size, color=shade, label=shown)
            title = f"{short(run.name, 28)}\n{counted(graph.layers, 'layer')}"
            axes.set(
                title=title,
                xlabel="Hops from the patient",
                xlim=(0.5, deepest + 1),
                xticks=range(1, deepest + 1),
            )
        label_rows(panels[0], list(rows))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return svg(figure, "Each feature's distance from the patient, against the model's depth")


def _hop_rows(hops: pd.DataFrame) -> dict[str, str]:
    """Row labels with the feature that each shows. If there are many, features that lie alike share a row."""
    if len(hops) <= _MOST_HOP_ROWS:
        return {str(name): name for name in hops.index}
    alike = hops.groupby(
        pd.Series(map(str, hops.to_numpy().tolist()), index=hops.index), sort=False
    ).groups.values()
    return {short(names[0]) + (" and others like it" if len(names) > 1 else ""): names[0] for names in alike}
