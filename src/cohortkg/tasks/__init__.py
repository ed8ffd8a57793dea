"""What is predicted, how predictions are scored, and on which patients."""

from collections.abc import Sequence
from typing import Literal, get_args

from cohortkg.cohort import Dataset, Outcome
from cohortkg.cohort.dataset import MAX_CLASSES
from cohortkg.cohort.landmark import Duration
from cohortkg.errors import InputError
from cohortkg.tasks.classification import Classification
from cohortkg.tasks.designs import Folds, Splitter
from cohortkg.tasks.follow_up import at_horizon, followed, read_horizon, with_event_second
from cohortkg.tasks.regression import Regression, outcome_values
from cohortkg.tasks.splits import Split, Splits
from cohortkg.tasks.survival import Survival
from cohortkg.tasks.task import Labels, Metric, Predictions, Task

__all__ = [
    "Classification",
    "Folds",
    "Labels",
    "Metric",
    "Predictions",
    "Regression",
    "Split",
    "Splits",
    "Splitter",
    "Survival",
    "Task",
    "TaskName",
    "prepare_outcome",
    "task_of",
]

TaskName = Literal["classification", "survival", "regression"]


def prepare_outcome(
    dataset: Dataset, task: TaskName, horizon: Duration | None = None, event: Sequence[str] = ()
) -> tuple[Dataset, float | None]:
    """The patients whose outcome is known for this task, and the horizon in the unit of their follow-up.

    Args:
        horizon: The time after the landmark by which the event is predicted, such as "5y".
        event: The classes that count as the event. Without follow-up, it defaults to one of two classes.
    """
    if task not in get_args(TaskName):
        raise InputError(f"task={task} is not one of {', '.join(get_args(TaskName))}.")
    if task == "regression":
        if horizon is not None or event:
            raise InputError("horizon= and event= do not go with task=regression. Remove them.")
        return dataset, None
    if task == "classification" and horizon is None:
        if dataset.follow_up and dataset.follow_up.is_open_ended:
            raise InputError(
                "The outcome has no horizon, so a patient whose records end early would count as free of it. "
                "Give task=survival, which allows for censoring, or a horizon such as cohort.horizon=365d."
            )
        return with_event_second(dataset, event), None
    dataset = followed(dataset, event, "task=survival" if task == "survival" else "horizon=")
    assert dataset.follow_up is not None
    time = read_horizon(horizon, dataset.follow_up)
    return dataset if task == "survival" else at_horizon(dataset, time), time


def task_of(
    outcome: Outcome,
    metric: str | None = None,
    margin: float | None = None,
    name: TaskName = "classification",
    horizon: float | None = None,
) -> Task:
    """The task of predicting an outcome from `prepare_outcome`. `metric` and `margin` default to its own."""
    if name == "survival":
        assert horizon is not None
        return Survival(outcome=outcome.name, horizon=horizon).judged_by(metric, margin)
    if name == "regression":
        # An error has the outcome's unit, so its margin is a hundredth of the outcome's spread.
        spread = outcome_values(outcome).std()
        own = 0.01 if metric in (None, "r2") or not spread else float(f"{spread / 100:.1g}")
        return Regression(outcome=outcome.name, margin=own).judged_by(metric, margin)
    if len(outcome.classes) > MAX_CLASSES:
        raise InputError(
            f"The outcome {outcome.name!r} has {len(outcome.classes):,} different values, and at most "
            f"{MAX_CLASSES} classes are taken. To predict a number, say task=regression."
        )
    return Classification(outcome=outcome.name, classes=outcome.classes).judged_by(metric, margin)
