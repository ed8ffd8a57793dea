"""A number in a report: observed against predicted values, and the distribution of the errors."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.rarity import first_rows
from cohortkg.report.benchmark.outcomes.view import Figure, OutcomeView
from cohortkg.report.benchmark.style import short
from cohortkg.report.cohort_tables import quartiles
from cohortkg.report.disclosure import SMALLEST_COUNT, coarse_bins, histogram
from cohortkg.report.page import MUTED, plotting, svg

__all__ = ["RegressionView"]

_MOST_BINS = 10


class RegressionView(OutcomeView):
    linear_model = "ridge linear regression"
    output = "the expected value of the outcome"
    scores = (
        "R² is the share of the outcome's variance that a model explains in the test patients: 0 is no "
        "better than their mean. The errors are in the outcome's own unit, and less is better."
    )
    calibration = (
        "The slope is that of the observed on the predicted value: 1 is ideal, and less means predictions "
        "that are too extreme. The intercept is the mean of the observed less the predicted, and is ideally "
        "0."
    )

    def definition(self) -> str:
        return f"the value of {self.outcome.name}"

    def groups(self) -> tuple[NDArray[np.int64], tuple[str, ...]]:
        return np.zeros(len(self.outcome.labels), dtype=np.int64), ()

    def counts(self) -> str:
        values = self.study.labels[first_rows(self.study.dataset)]
        return f"median [quartiles] {quartiles(values)}" if len(values) >= 2 * SMALLEST_COUNT else ""

    def figures(self) -> Iterator[Figure]:
        name, is_drawn = short(self.outcome.name, 30), False
        with plotting(9, 4.2) as figure:
            calibration, errors = figure.subplots(1, 2)
            for run in self.runs:
                observed, predicted = self.study.tested_people(run)
                # Bins of twice the smallest count, so that a mean is far from any one patient's value.
                most = min(_MOST_BINS, max(len(observed) // (2 * SMALLEST_COUNT), 1))
                if (bins := coarse_bins(predicted[:, 0], most=most)).max() < 1:
                    continue
                means = (
                    np.bincount(bins, values) / np.bincount(bins) for values in (predicted[:, 0], observed)
                )
                calibration.plot(*map(_rounded, means), marker="o", markersize=3, **self.style(run))
                edges, counts = histogram(observed - predicted[:, 0])
                errors.stairs(counts / np.diff(edges) / counts.sum(), edges, **self.style(run))
                is_drawn = True
            ends = [min(calibration.axis()), max(calibration.axis())]
            calibration.plot(ends, ends, color=MUTED, linestyle=":", linewidth=0.8)
            calibration.set(title="Calibration", xlabel=f"Predicted {name}", ylabel=f"Observed {name}")
            errors.set(title="Errors", xlabel="Observed less predicted", ylabel="Density")
            figure.legend(*calibration.get_legend_handles_labels(), loc="outside lower center", ncols=3)
            plot = svg(figure, "Calibration and errors of the best runs") if is_drawn else None
        caption = (
            "All test patients, for the best runs under their first seed. Each dot is the mean of a bin of "
            "patients. Each bar has at least 11 patients, and the outer bars take in the tails."
        )
        yield Figure("calibration", "Observed and predicted values", plot, caption)


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """In steps of about a hundredth of their range, as exact sums could be subtracted between runs."""
    return values.round(2 - int(np.ceil(np.log10(np.ptp(values) or 1))))
