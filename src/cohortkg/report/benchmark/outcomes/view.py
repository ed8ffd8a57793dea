"""What a report asks of each task, and the plots that several tasks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from cohortkg.cohort.rarity import first_rows
from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.style import run_colour, short
from cohortkg.report.disclosure import HIDDEN, RiskBins, shown_partition
from cohortkg.report.page import MUTED, plotting, svg
from cohortkg.sweep.run_result import RunResult
from cohortkg.tasks.follow_up import spelled_event, spelled_time

__all__ = ["TEST_SET_COLUMNS", "Figure", "OutcomeView"]

_MOST_CURVES, _MOST_CLASSES = 6, 5
TEST_SET_COLUMNS = ("Development", "Test")


class Figure(NamedTuple):
    """`name` is part of its file's name."""

    name: str
    title: str
    plot: Markup | None
    caption: str


class OutcomeView(ABC):
    """One study's outcome, as a shared report may show it.

    Attributes:
        linear_model: What `logreg` is for this task.
        scores: How to read the metrics.
        calibration: How to read the calibration slope and intercept.
        output: What a model predicts.
    """

    linear_model: ClassVar[str]
    scores: ClassVar[str]
    calibration: ClassVar[str]
    output: ClassVar[str]

    def __init__(self, shown: Precision) -> None:
        self.shown, self.study = shown, shown.study
        self.outcome = self.study.people.require_outcome()
        self.runs = self.study.ranking[:_MOST_CURVES]

    @property
    def horizon(self) -> str | None:
        horizon, follow_up = self.study.horizon, self.study.dataset.follow_up
        return spelled_time(horizon, follow_up) if horizon and follow_up else None

    @property
    def event(self) -> str:
        return spelled_event(self.outcome)

    @abstractmethod
    def definition(self) -> str:
        """What is predicted, as a noun phrase."""

    @abstractmethod
    def figures(self) -> Iterator[Figure]:
        """The curves of the best runs, from each tested person's first row."""

    def groups(self) -> tuple[NDArray[np.int64], tuple[str, ...]]:
        """The people by their outcome: each one's position in the names, and the names."""
        return self.outcome.labels, self.outcome.classes

    def columns(self) -> tuple[NDArray[np.int64], tuple[str, ...]]:
        """Those of Table 1, as in `groups`. A held-out set is compared with the development patients."""
        if len(self.study.splits.names) != 1:
            return self.groups()
        is_tested = self.study.splits.is_tested[0, first_rows(self.study.dataset)]
        return is_tested.astype(np.int64), TEST_SET_COLUMNS

    def counts(self) -> str:
        """How the outcome is distributed, in counts that may be shown."""
        labels, names = self.groups()
        if len(names) > _MOST_CLASSES:
            return f"{len(names)} classes"
        sizes = np.bincount(labels, minlength=len(names))
        parts = [
            f"{text} ({size / len(labels):.1%}) with {self.outcome.name} = {name}"
            for name, size, text in zip(names, sizes, shown_partition(sizes), strict=True)
            if text != HIDDEN
        ]
        return "; ".join(parts[::-1])

    def style(self, run: RunResult) -> dict[str, Any]:
        return {"color": run_colour(self.study, run), "linewidth": 1.3, "label": short(marked(run))}

    def decision_curves(self, bins: Mapping[RunResult, RiskBins]) -> Figure:
        """Net benefit (Vickers and Elkin, 2006), where whole bins are treated or not."""
        caption = (
            "The gain from acting on every patient whose predicted risk reaches the threshold: true "
            "positives per patient, less false positives weighted by the threshold's odds. A model is of use "
            "where its curve lies above both acting on all and acting on none. Patients are treated in bins "
            "of at least 11, so the curves of a small cohort are coarse."
        )
        plot, drawn = None, {run: own for run, own in bins.items() if len(own.shares) > 1}
        if drawn:
            first = next(iter(drawn.values()))
            rate = float(first.shares @ first.observed)
            thresholds = np.linspace(0, np.clip(3 * rate, 0.2, 0.9), 91)
            odds = thresholds / (1 - thresholds)
            with plotting(7, 3.6) as figure:
                axes = figure.subplots()
                for run, own in drawn.items():
                    gains = own.observed - np.outer(odds, 1 - own.observed)
                    benefit = (gains * (own.predicted >= thresholds[:, None])) @ own.shares
                    axes.plot(thresholds, benefit, **self.style(run))
                axes.plot(thresholds, rate - odds * (1 - rate), "--", color=MUTED, lw=1, label="act on all")
                axes.axhline(0, color="black", linewidth=0.8, label="act on none")
                axes.set(xlabel="Threshold of risk", ylabel="Net benefit", ylim=(-0.15 * rate, 1.08 * rate))
                figure.legend(loc="outside right upper")
                plot = svg(figure, "Decision curves of the best runs")
        return Figure("decision-curves", "Clinical usefulness", plot, caption)
