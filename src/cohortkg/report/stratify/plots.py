"""The plots of a stratification's shareable report."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cohortkg.comparison.group_tests import patient_values
from cohortkg.report.cohort_tables import rounded_quartiles, table_one
from cohortkg.report.disclosure import HIDDEN
from cohortkg.report.page import MUTED, colour, plotting, svg
from cohortkg.report.stratify.text import cluster_names, shareable_biomarkers
from cohortkg.stratify import Stratification
from cohortkg.stratify.masks import MECHANISMS
from cohortkg.stratify.missingness import UNMASKED, floor_and_range

__all__ = ["biomarker_plot", "floor_plot", "k_plot"]

MOST_PANELS = 16
_ACROSS = 4


def floor_plot(runs: pd.DataFrame, score: str, axis_label: str) -> Markup:
    """For each rate, a bar per method from its worst mechanism to its best."""
    table = floor_and_range(runs, score)
    rates, methods = table["rate"].unique(), table["method"].unique()
    scores = table[[*MECHANISMS, UNMASKED]].to_numpy()
    limits = max(scores.min() - 0.1, 0), min(scores.max() + 0.05, 1)
    with plotting(8.5, 0.8 + len(rates) * (0.45 + 0.36 * len(methods))) as figure:
        panels = figure.subplots(len(rates), sharex=True, squeeze=False)[:, 0]
        for axes, rate in zip(panels, rates, strict=True):
            own, rows = table[table["rate"] == rate], range(len(methods))
            axes.barh(rows, own["range"], 0.55, own["floor"], color=[colour(row) for row in rows], alpha=0.35)
            for name, marker in zip((*MECHANISMS, UNMASKED), "os^|", strict=True):
                axes.plot(
                    own[name], rows, marker, color="#1f2937", mfc="none", ms=7, label=name, clip_on=False
                )
            for row, floor, spread in zip(rows, own["floor"], own["range"], strict=True):
                place = axes.get_yaxis_transform()
                axes.text(1.02, row, f"floor {floor:.2f}, range {spread:.2f}", va="center", transform=place)
            axes.set(yticks=rows, yticklabels=methods, xlim=limits, ylim=(len(rows) - 0.4, -0.6))
            axes.set_title(f"{rate:.0%} of results hidden")
        panels[-1].set_xlabel(axis_label)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
        return svg(figure, f"Floor and range of {axis_label} under three kinds of missingness")


def k_plot(scores: pd.DataFrame, chosen: int) -> Markup:
    with plotting(5.5, 2.5) as figure:
        axes = figure.subplots()
        axes.axhline(0, color=MUTED, linewidth=0.8)
        axes.errorbar(scores["k"], scores["gain"], scores["error"], fmt="o-", color=colour(0), ms=4)
        axes.plot(chosen, scores.set_index("k")["gain"][chosen], "o", ms=13, mfc="none", color=colour(1))
        axes.set(xlabel="Clusters (k)", ylabel="Gain, nats per patient")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return svg(figure, "Prediction of hidden features by number of clusters")


def biomarker_plot(result: Stratification) -> Markup | None:
    """A panel for each of the leading held-out features. It draws only cells that Table 1 would show."""
    tests = shareable_biomarkers(result).query("differs in ('yes', 'no')")
    leading = tests.sort_values(["differs", "q"], ascending=[False, True]).head(MOST_PANELS)
    labels, names = result.clustering.labels, cluster_names(result)
    panels = []
    for name, differs in zip(leading["feature"], leading["differs"], strict=True):
        alone = result.held_out.select_features([name])
        cells = table_one(alone, labels, names).set_index("Measure")[names].iloc[1:]
        if cells.index[0] != "not listed":
            panels.append((alone, differs, cells))
    if not panels:
        return None
    down = -(-len(panels) // _ACROSS)
    with plotting(2.4 * min(len(panels), _ACROSS) + 0.2, 2.3 * down) as figure:
        for place, (alone, differs, cells) in enumerate(panels, start=1):
            axes = figure.add_subplot(down, min(len(panels), _ACROSS), place)
            (feature,) = alone.features
            if feature.kind == "quantity":
                _quartile_boxes(axes, patient_values(alone, 0), labels, cells.iloc[0] != HIDDEN)
                axes.set_ylabel(feature.unit or "")
            else:
                _share_bars(axes, cells, np.bincount(labels))
            verdict = "differs" if differs == "yes" else "no clear difference"
            axes.set(
                title=f"{_short(feature.label)}\n{verdict}", xlabel="Cluster", xlim=(0.4, len(names) + 0.6)
            )
            axes.set_xticks(range(1, len(names) + 1, 1 + len(names) // 11))
        return svg(figure, "Held-out features by cluster")


def _quartile_boxes(axes: Axes, values: pd.Series, labels: np.ndarray, shown: pd.Series) -> None:
    for number in np.flatnonzero(shown).tolist():
        own = values[labels[values.index] == number].dropna()
        lower, median, upper = rounded_quartiles(own)
        axes.bar(number + 1, upper - lower, 0.65, lower, color=colour(number), alpha=0.55)
        axes.hlines(median, number + 0.675, number + 1.325, color="#1f2937")
    axes.use_sticky_edges = False


def _share_bars(axes: Axes, cells: pd.DataFrame, sizes: np.ndarray) -> None:
    """The level whose shown shares differ most between clusters."""
    counts = cells.map(lambda cell: np.nan if cell == HIDDEN else float(cell.split()[0].replace(",", "")))
    shares = counts.drop(index="not recorded", errors="ignore") / sizes
    spread = (shares.max(axis=1) - shares.min(axis=1)).fillna(0).round(6).to_numpy()
    # Two levels tie, and the later is the "yes" or the 1.
    level = np.flatnonzero(spread == spread.max())[-1]
    for number, share in enumerate(shares.iloc[level]):
        if np.isnan(share):
            axes.text(number + 1, 0.03, HIDDEN, rotation=90, ha="center", color=MUTED)
        else:
            axes.bar(number + 1, share, 0.65, color=colour(number), alpha=0.55)
    axes.set(ylabel=_short(f"Share with {shares.index[level]}"), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _short(text: str) -> str:
    return text if len(text) <= 24 else f"{text[:23]}…"
