"""What is predicted, how predictions are scored, and on which patients."""

from cohortkg.cohort import Outcome
from cohortkg.tasks.classification import Classification
from cohortkg.tasks.splits import Folds, Split, Splits, Splitter
from cohortkg.tasks.task import Labels, Metric, Predictions, Task

__all__ = [
    "Classification",
    "Folds",
    "Labels",
    "Metric",
    "Predictions",
    "Split",
    "Splits",
    "Splitter",
    "Task",
    "task_of",
]


def task_of(outcome: Outcome, metric: str | None = None, margin: float | None = None) -> Task:
    """The task of predicting this outcome. `metric` and `margin` default to the task's own."""
    return Classification(outcome=outcome.name, classes=outcome.classes).judged_by(metric, margin)
