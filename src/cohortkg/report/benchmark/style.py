"""What a benchmark's plots share: a colour for each run, the user's labels, and rows of names."""

from typing import TYPE_CHECKING

from cohortkg.cohort import Cohort
from cohortkg.cohort.summaries import measurement_of
from cohortkg.report.page import COLOURS, colour
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["feature_labels", "label_rows", "run_colour", "short"]

# In points.
_LABEL_PAD = 3.5


def run_colour(study: Study, run: RunResult) -> str:
    """By the order of the command, so that it holds across cohorts. Of many runs, the best must differ."""
    return colour((study.runs if len(study.runs) <= len(COLOURS) else study.ranking).index(run))


def feature_labels(cohort: Cohort) -> dict[str, str]:
    """The label of each feature, and of each measurement that has summaries."""
    labels = {feature.name: feature.label for feature in cohort.features}
    for name, label in list(labels.items()):
        labels.setdefault(measurement_of(name), label.rpartition(", ")[0] or measurement_of(name))
    return labels


def label_rows(axes: "Axes", labels: list[str]) -> None:
    # As plain texts, since each tick is five artists that are costly to make and to lay out.
    beside, vertical, horizontal = axes.get_yaxis_text1_transform(_LABEL_PAD)
    for row, label in enumerate(labels):
        axes.text(0, row, label, transform=beside, va=vertical, ha=horizontal)
    axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
    axes.spines["left"].set_visible(False)


def short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most // 3]}…{text[-(most - most // 3 - 1) :]}"
