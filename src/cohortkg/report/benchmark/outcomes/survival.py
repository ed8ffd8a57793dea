"""Times to an event in a report: Kaplan-Meier curves by predicted risk, calibration and decision curves.

All three are drawn from one set of bins, so that no plot can be subtracted from another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from cohortkg.cohort.rarity import first_rows
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.outcomes.view import Figure, OutcomeView
from cohortkg.report.benchmark.style import run_colour, short
from cohortkg.report.disclosure import SMALLEST_COUNT, RiskBins, coarse_bins, is_small
from cohortkg.report.page import MUTED, percentages, plotting, svg
from cohortkg.sweep.run_result import RunResult
from cohortkg.tasks import Labels
from cohortkg.tasks.follow_up import time_unit
from cohortkg.tasks.survival_metrics import is_case, kaplan_meier

__all__ = ["SurvivalView", "safe_times"]

_MOST_BINS, _MOST_PANELS = 10, 3
# Curves are given at multiples of a fifth of the horizon, up to this many horizons.
_STEPS, _REACH = 5, 4
_LINES = {"lower risk": ":", "middle risk": "--", "higher risk": "-"}


class _Binned(NamedTuple):
    labels: Labels
    risks: NDArray[np.floating]
    bins: NDArray[np.int64]

    def summary(self) -> RiskBins:
        """Observed risks are in whole percent."""
        members = [self.bins == number for number in range(self.bins.max() + 1)]
        return RiskBins(
            np.array([own.mean() for own in members]),
            np.array([self.risks[own].mean() for own in members]),
            np.array([1 - kaplan_meier(self.labels[own], 1)[0] for own in members]).round(2),
        )

    def risk_groups(self) -> dict[str, Labels]:
        """Up to three runs of bins, about equally full."""
        shares = np.bincount(self.bins) / len(self.bins)
        third = np.unique(((shares.cumsum() - shares / 2) * 3).astype(int), return_inverse=True)[1]
        names = list(_LINES)[:: 1 if third.max() == 2 else 2]
        return {name: self.labels[third[self.bins] == number] for number, name in enumerate(names)}


class SurvivalView(OutcomeView):
    linear_model = "ridge Cox regression"
    output = "the risk by the horizon, under proportional hazards and with competing events as censoring"
    scores = (
        "Harrell's C is the chance that, of two patients, the one whose event came first was given the "
        "higher risk: a half is chance. Uno's C, the time-dependent AUC and the Brier score are taken at the "
        "horizon, with weights that allow for censoring. For the Brier score, less is better. A competing "
        "event, such as death from another cause, counts as censoring, so risks are those in its absence."
    )
    calibration = (
        "The slope is the coefficient of the predicted log hazard in a Cox model: 1 is ideal, and less is "
        "overconfident. The intercept is the log of the observed over the predicted hazard until the "
        "horizon: it is ideally 0, and above it risks are too low."
    )

    def definition(self) -> str:
        return f"the time until {self.event}, with a horizon of {self.horizon}"

    def groups(self) -> tuple[NDArray[np.int64], tuple[str, ...]]:
        return self.outcome.labels, ("Censored", "Event")

    def counts(self) -> str:
        sizes = np.bincount(self.outcome.labels, minlength=2)
        if any(map(is_small, sizes)) or sizes.sum() < 2 * SMALLEST_COUNT:
            return ""
        follow_up = self.study.dataset.follow_up
        assert follow_up is not None
        median = float(np.median(follow_up.times[first_rows(self.study.dataset)]))
        unit, length = time_unit(median, follow_up)
        time = f"{float(f'{median / length:.2g}'):,g} {unit}{'s' * bool(unit)}".strip()
        return f"{sizes[1]:,} events ({sizes[1] / sizes.sum():.1%}); median time to event or censoring {time}"

    def figures(self) -> Iterator[Figure]:
        binned = {}
        for run in self.runs:
            labels, risks = self.study.tested_people(run)
            if (bins := coarse_bins(risks[:, 0], is_case(labels), most=_MOST_BINS)).max() > 0:
                binned[run] = _Binned(labels, risks[:, 0], bins)
        if not binned:
            return
        summaries = {run: own.summary() for run, own in binned.items()}
        caption = (
            "Kaplan-Meier estimates with 95% bands, for the test patients in up to three groups of predicted "
            "risk. They are given only at round times that at least 11 events lie between, and joined by "
            "straight lines. The grey line is the horizon."
        )
        yield Figure("kaplan-meier", "Survival by predicted risk", self._kaplan_meier(binned), caption)
        caption = (
            "Each dot is a bin of test patients: their mean predicted risk, and their Kaplan-Meier risk."
        )
        yield Figure("calibration", f"Calibration at {self.horizon}", self._calibration(summaries), caption)
        yield self.decision_curves(summaries)

    def _kaplan_meier(self, binned: dict[RunResult, _Binned]) -> Markup:
        follow_up, horizon = self.study.dataset.follow_up, self.study.horizon
        assert follow_up is not None
        assert horizon is not None
        unit, length = time_unit(horizon, follow_up)
        runs, since = list(binned)[:_MOST_PANELS], " after the landmark" if self.study.landmark else ""
        with plotting(min(9, 5.5 * len(runs)), 3.6) as figure:
            panels = figure.subplots(1, len(runs), sharex=True, sharey=True, squeeze=False)[0]
            for axes, run in zip(panels, runs, strict=True):
                shade = run_colour(self.study, run)
                for name, labels in binned[run].risk_groups().items():
                    times = safe_times(labels)
                    survival, error = (np.round(part, 2) for part in kaplan_meier(labels, times))
                    at = np.r_[0, times] * horizon / length
                    low, high = (np.r_[1, (survival + z * error).clip(0, 1)] for z in (-1.96, 1.96))
                    axes.fill_between(at, low, high, color=shade, alpha=0.12, linewidth=0)
                    axes.plot(
                        at, np.r_[1, survival], _LINES[name], color=shade, marker="o", ms=2.5, label=name
                    )
                axes.axvline(horizon / length, color=MUTED, linewidth=0.6)
                axes.set(title=short(marked(run), 30), ylim=(0, 1.01))
                axes.set_xlabel((f"{unit.capitalize()}s" if unit else follow_up.name) + since)
                axes.legend(loc="lower left")
            panels[0].set_ylabel("Patients without the event")
            panels[0].yaxis.set_major_formatter(percentages())
            return svg(figure, "Kaplan-Meier curves by predicted risk")

    def _calibration(self, summaries: dict[RunResult, RiskBins]) -> Markup:
        with plotting(6.5, 4) as figure:
            axes = figure.subplots()
            for run, own in summaries.items():
                axes.plot(own.predicted, own.observed, marker="o", markersize=3, **self.style(run))
            end = np.ceil(
                10 * max(max(own.predicted.max(), own.observed.max()) for own in summaries.values())
            )
            axes.plot([0, end / 10], [0, end / 10], color=MUTED, linestyle=":", linewidth=0.8)
            axes.set(xlabel="Predicted risk", ylabel="Observed risk")
            figure.legend(loc="outside right upper")
            return svg(figure, "Calibration of the best runs at the horizon")


def safe_times(labels: Labels) -> NDArray[np.float64]:
    """The horizon, and the round times around it that leave at least 11 events on both sides of each.

    A later time also needs 22 patients who are still followed, so that its estimate is no few patients' own.
    """
    events, grid = np.sort(labels[labels[:, 1] > 0, 0]), np.arange(1, _STEPS * _REACH + 1) / _STEPS
    passed, kept = np.searchsorted(events, grid, "right"), [_STEPS - 1]
    for steps in (range(_STEPS - 2, -1, -1), range(_STEPS, len(grid))):
        last = _STEPS - 1
        for step in steps:
            beyond = passed[step] if step < _STEPS else len(events) - passed[step]
            followed = (labels[:, 0] > grid[step]).sum() // 2
            if min(abs(passed[step] - passed[last]), beyond, followed) >= SMALLEST_COUNT:
                kept.append(last := step)
    return grid[sorted(kept)]
