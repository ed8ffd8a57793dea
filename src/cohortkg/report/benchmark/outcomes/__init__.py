"""The part of a report that depends on the task: how the outcome is described, and its curves."""

from cohortkg.report.benchmark.outcomes.classification import ClassificationView
from cohortkg.report.benchmark.outcomes.regression import RegressionView
from cohortkg.report.benchmark.outcomes.survival import SurvivalView
from cohortkg.report.benchmark.outcomes.view import OutcomeView
from cohortkg.report.benchmark.precision import Precision

__all__ = ["OutcomeView", "view_of"]

_VIEWS: dict[str, type[OutcomeView]] = {
    "classification": ClassificationView,
    "survival": SurvivalView,
    "regression": RegressionView,
}


def view_of(shown: Precision) -> OutcomeView:
    return _VIEWS[shown.study.task.name](shown)
