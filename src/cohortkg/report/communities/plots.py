"""The plots of the report on communities."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from cohortkg.communities import Analysis
from cohortkg.report.disclosure import histogram
from cohortkg.report.page import MUTED, colour, plotting, svg

__all__ = ["degree_plot", "shuffle_plot"]


def shuffle_plot(analysis: Analysis) -> Markup | None:
    if (test := analysis.shuffle_test) is None:
        return None
    with plotting(6.5, 1.3) as figure:
        axis = figure.subplots()
        values = [analysis.partition.modularity, test.modularity]
        bars = axis.barh(["These patients", "Shuffled"], values, color=[colour(0), MUTED], height=0.6)
        axis.bar_label(bars, fmt="%.2f", padding=4)
        axis.set(xlim=(0, 1), xlabel="Modularity")
        axis.invert_yaxis()
        return svg(figure, "Modularity of the network and of its shuffled copies")


def degree_plot(analysis: Analysis) -> Markup | None:
    edges, counts = histogram(analysis.network.degrees[: len(analysis.network.patients)])
    # Degrees are whole, so a bin holds the whole numbers from its left edge up to its right.
    edges = np.ceil(edges.round(6))
    widths = np.maximum(np.diff(edges), 1)
    if len(counts) < 2:
        return None
    with plotting(5, 2.3) as figure:
        axis = figure.subplots()
        axis.bar(edges[:-1] - 0.5, counts / widths, widths, align="edge", color=MUTED, edgecolor="white")
        axis.set(xlabel="Diseases per patient", ylabel="Patients")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        return svg(figure, "How many diseases patients have")
