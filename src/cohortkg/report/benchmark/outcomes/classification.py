"""Classes in a report: ROC, calibration and decision curves."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from cohortkg.report.benchmark.outcomes.view import Figure, OutcomeView
from cohortkg.report.benchmark.style import short
from cohortkg.report.disclosure import HIDDEN, calibration_points, risk_bins, roc_points, shown_partition
from cohortkg.report.page import MUTED, plotting, svg
from cohortkg.sweep.run_result import RunResult
from cohortkg.tasks.metrics import scored_classes

__all__ = ["ClassificationView"]

_MOST_CLASSES = 4


class ClassificationView(OutcomeView):
    linear_model = "ridge logistic regression"
    output = "a probability for each class"
    scores = (
        "The AUC is the chance that a patient of a class is given a higher risk of it than a patient outside "
        "it: a half is chance. With several classes, a score is that of one class against the rest, weighted "
        "by class size. With two, AUPRC and the curves are those of the class that is named as the outcome. "
        "For the Brier score and the log loss, less is better."
    )
    calibration = (
        "The slope is that of the outcome on the predicted log odds: 1 is ideal, and less is overconfident. "
        "The intercept is ideally 0, and above it risks are too low; with several classes it is the rarest "
        "one's."
    )

    def definition(self) -> str:
        if len(self.outcome.classes) > 2:
            return self.outcome.name
        return self.event + (f" within {self.horizon}" if self.horizon else "")

    def figures(self) -> Iterator[Figure]:
        # A curve's rates are fractions of its class's size and of the rest, so neither may be hidden.
        sizes = shown_partition(np.bincount(self.outcome.labels))
        classes = [k for k in scored_classes(len(sizes)) if sizes[k] != HIDDEN][:_MOST_CLASSES]
        if not classes:
            return
        caption = (
            "All test patients, for the best runs under their first seed. Each step has at least 11 patients."
        )
        yield Figure("roc-calibration", "ROC and calibration", self._curves(classes), caption)
        if len(sizes) == 2:
            yield self.decision_curves({run: risk_bins(*self._cases(run, 1)) for run in self.runs})

    def _cases(self, run: RunResult, label: int) -> tuple[NDArray[np.bool_], NDArray[np.floating]]:
        labels, probabilities = self.study.tested_people(run)
        return labels == label, probabilities[:, label]

    def _curves(self, classes: list[int]) -> Markup | None:
        is_binary, is_drawn = len(classes) == 1, False
        with plotting(9, 4.3 if is_binary else 6.4) as figure:
            grid = figure.subplots(1, 2) if is_binary else figure.subplots(2, len(classes))
            for k, (roc, calibration) in zip(classes, np.reshape(grid, (2, -1)).T, strict=True):
                top = 0.0
                for run in self.runs:
                    cases = self._cases(run, k)
                    points, rates = roc_points(*cases), calibration_points(*cases)
                    roc.plot(*points, **self.style(run))
                    calibration.plot(*rates, marker="o", markersize=3, **self.style(run))
                    is_drawn, top = is_drawn or len(points[0]) > 2, np.max(rates, initial=top)
                name = short(f"{self.outcome.name}: {self.outcome.classes[k]}")
                roc.set(title=name, xlabel="False positive rate", ylabel="True positive rate")
                calibration.set(xlabel="Predicted", ylabel="Observed", title="Calibration")
                for axes, end in ((roc, 1), (calibration, np.ceil(10 * top) / 10)):
                    axes.plot([0, end], [0, end], color=MUTED, linestyle=":", linewidth=0.8)
            columns = 3 if len(self.runs) > 4 else 4
            figure.legend(*roc.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
            return svg(figure, "ROC and calibration curves of the best runs") if is_drawn else None
