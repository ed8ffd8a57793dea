"""The plots of a benchmark's report. Each gives None if there is nothing that it may show."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from cohortkg.cohort.rarity import rare_features
from cohortkg.comparison.statistics import MARGIN
from cohortkg.report.benchmark.text import marked
from cohortkg.report.disclosure import HIDDEN, calibration_points, roc_points, shown_partition
from cohortkg.report.page import COLOURS, MUTED, colour, plotting, svg
from cohortkg.sweep.study import RunResult, Study
from cohortkg.tasks.metrics import scored_classes

__all__ = ["curves_plot", "folds_plot", "forest_plot", "hops_plot", "importance_plot"]

_VERDICT_COLOURS = {
    "better": COLOURS[0],
    "worse": COLOURS[1],
    "equivalent": COLOURS[2],
    "inconclusive": MUTED,
}
_MOST_PAIRS, _MOST_RUNS, _MOST_CURVES, _MOST_CLASSES, _MOST_FEATURES, _MOST_GRAPHS = 60, 60, 6, 4, 15, 4
_MOST_HOP_ROWS = 40
_PART_MARKS = {
    "concept": ("what it is", "o", 9),
    "value": ("its value", "s", 5),
    "time": ("its time", "D", 4),
}


def forest_plot(study: Study) -> Markup | None:
    pairs = study.comparisons.dropna(subset="ci_low").head(_MOST_PAIRS)
    if pairs.empty:
        return None
    names = {run.name: marked(run) for run in study.runs}
    with plotting(9, 0.8 + 0.3 * len(pairs)) as figure:
        axes = figure.subplots()
        axes.axvspan(-MARGIN, MARGIN, color="#f3f4f6")
        axes.axvline(0, color=MUTED, linewidth=0.8)
        for y, row in enumerate(pairs.itertuples()):
            shade = _VERDICT_COLOURS[row.verdict]
            axes.plot([row.ci_low, row.ci_high], [y, y], color=shade, linewidth=2)
            axes.plot(row.difference, y, "o", color=shade)
            axes.text(1.02, y, row.verdict, color=shade, va="center", transform=axes.get_yaxis_transform())
        _rows(
            axes,
            [
                f"{_short(names[a])}  −  {_short(names[b])}"
                for a, b in zip(pairs["a"], pairs["b"], strict=True)
            ],
        )
        axes.set_xlabel("Difference in AUC")
        return svg(figure, "Differences in AUC between pairs of runs, with corrected 95% intervals")


def folds_plot(study: Study) -> Markup:
    runs = _best_first(study)[:_MOST_RUNS]
    aucs = study.fold_aucs[[run.name for run in runs]]
    with plotting(9, 0.8 + 0.35 * len(runs)) as figure:
        axes = figure.subplots()
        axes.plot(aucs.to_numpy().T, range(len(runs)), color="#e5e7eb", linewidth=0.8)
        for y, run in enumerate(runs):
            axes.plot(
                aucs[run.name], [y] * len(aucs), "o", color=_colour(study, run), markersize=4, alpha=0.75
            )
            axes.plot(aucs[run.name].mean(), y, "|", color="black", markersize=14, markeredgewidth=2)
        if study.best_possible is not None:
            axes.axvline(
                study.best_possible, color=MUTED, linestyle="--", linewidth=1, label="true probabilities"
            )
            figure.legend(loc="outside upper right")
        _rows(axes, [_short(marked(run)) for run in runs])
        axes.set_xlabel("AUC")
        return svg(figure, "Each run's AUC in each fold")


def curves_plot(study: Study) -> Markup | None:
    # A curve's rates are fractions of its class's size, so a class whose size is hidden has none.
    sizes = shown_partition(np.bincount(study.outcome.labels))
    classes = [k for k in scored_classes(len(sizes)) if sizes[k] != HIDDEN][:_MOST_CLASSES]
    if not classes:
        return None
    is_binary, is_drawn = len(classes) == 1, False
    with plotting(9, 4.3 if is_binary else 6.4) as figure:
        grid = figure.subplots(1, 2) if is_binary else figure.subplots(2, len(classes))
        lines = {}
        for k, (roc, calibration) in zip(classes, np.reshape(grid, (2, -1)).T, strict=True):
            for run in _best_first(study)[:_MOST_CURVES]:
                patients, probabilities = run.pooled()
                cases = study.outcome.labels[patients] == k, probabilities[:, k]
                style = {"color": _colour(study, run), "linewidth": 1.2}
                points = roc_points(*cases)
                lines[_short(marked(run))] = roc.plot(*points, **style)[0]
                calibration.plot(*calibration_points(*cases), marker="o", markersize=3, **style)
                is_drawn |= len(points[0]) > 2
            name = _short(f"{study.outcome.name}: {study.outcome.classes[k]}")
            roc.set(title=name, xlabel="False positive rate", ylabel="True positive rate")
            calibration.set(xlabel="Predicted", ylabel="Observed", title="Calibration")
            for axes in (roc, calibration):
                axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=0.8)
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3 if len(lines) > 4 else 4)
        return svg(figure, "ROC and calibration curves of the best runs") if is_drawn else None


def importance_plot(study: Study) -> Markup | None:
    measured = [run for run in _best_first(study) if any(result.importance for result in run.folds.values())]
    runs = [*[r for r in measured if r.is_graph][:3], *[r for r in measured if not r.is_graph][:1]]
    if not runs:
        return None
    drops = {run: pd.DataFrame([result.importance for result in run.folds.values()]) for run in runs}
    means = pd.concat([table.mean() for table in drops.values()], axis=1)
    means = means[~means.index.isin(rare_features(study.dataset.cohort))]
    if means.empty:
        return None
    features = means.max(axis=1).nlargest(_MOST_FEATURES).index
    with plotting(9, 1.1 + (0.16 + 0.07 * len(runs)) * len(features)) as figure:
        axes, height = figure.subplots(), 0.8 / len(runs)
        for number, (run, table) in enumerate(drops.items()):
            shown = table.reindex(columns=features)
            places = np.arange(len(features)) - 0.4 + (number + 0.5) * height
            errors = {"xerr": shown.std().fillna(0), "error_kw": {"linewidth": 0.6, "ecolor": MUTED}}
            axes.barh(
                places,
                shown.mean().fillna(0),
                height,
                color=_colour(study, run),
                label=_short(marked(run)),
                **errors,
            )
        _rows(axes, [_short(name) for name in features])
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.set_xlabel("AUC lost when the feature is shuffled")
        axes.legend(loc="lower right")
        return svg(figure, "The features on which the models rely")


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
    rows = _hop_rows(distances[~distances.index.isin(rare_features(study.dataset.cohort))])
    if not rows:
        return None
    with plotting(9, 1.3 + 0.2 * len(rows)) as figure:
        panels = figure.subplots(1, len(graphs), sharey=True, squeeze=False)[0]
        deepest = max(max(graph.layers for _, graph in graphs), max(table["hops"].max() for table in tables))
        for axes, (run, graph), table in zip(panels, graphs, tables, strict=True):
            axes.axvspan(graph.layers + 0.5, deepest + 1, color="#fdf4ee")
            for number, (part, (label, marker, size)) in enumerate(_PART_MARKS.items()):
                hops = table.reindex([(feature, part) for feature in rows.values()])["hops"]
                axes.plot(
                    hops, range(len(rows)), marker, markersize=size, color=colour(number * 4 % 6), label=label
                )
            title = f"{_short(run.name, 28)}\n{graph.layers} layers"
            axes.set(
                title=title,
                xlabel="Hops from the patient",
                xlim=(0.5, deepest + 1),
                xticks=range(1, deepest + 1),
            )
        _rows(panels[0], list(rows))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return svg(figure, "Each feature's distance from the patient, against the model's depth")


def _hop_rows(hops: pd.DataFrame) -> dict[str, str]:
    """Row labels with the feature that each shows. If there are many, features that lie alike share a row."""
    if len(hops) <= _MOST_HOP_ROWS:
        return {str(name): name for name in hops.index}
    alike = hops.groupby(
        pd.Series(map(str, hops.to_numpy().tolist()), index=hops.index), sort=False
    ).groups.values()
    return {_short(names[0]) + (" and others like it" if len(names) > 1 else ""): names[0] for names in alike}


def _best_first(study: Study) -> list[RunResult]:
    return sorted(study.runs, key=lambda run: -study.summary["auc"][run.name])


def _colour(study: Study, run: RunResult) -> str:
    return colour(_best_first(study).index(run))


def _rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most // 3]}…{text[-(most - most // 3 - 1) :]}"
