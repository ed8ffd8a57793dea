"""What one feature achieves alone. A model that does no better has learned nothing from the others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortkg.models.design import Design
from cohortkg.models.interface import Fitted, TableModel, Training
from cohortkg.models.linear import Coefficients, LinearPredictor, RidgeFit, fit_ridge
from cohortkg.models.table import Table
from cohortkg.tasks import Labels, Task

__all__ = ["BestFeature", "strongest_features"]

_SHORTLIST = 3


@dataclass(frozen=True, kw_only=True)
class BestFeature(TableModel):
    """Ridge regression on one feature: of the three strongest, the best on validation patients."""

    name = "best_feature"

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        design = Design(table, training.train)
        encoded, features = training.encoded(design.smooth), design.smooth_features

        def fit_alone(feature: int) -> RidgeFit:
            columns = np.flatnonzero(features == feature)
            return fit_ridge(encoded.encoded(lambda rows: rows[:, columns]))

        ranked = strongest_features(training.train, training.train_labels, training.task)
        fits = {feature: fit_alone(feature) for feature in ranked[:_SHORTLIST]}
        feature = min(fits, key=lambda feature: fits[feature].loss)
        best, own = fits[feature], np.flatnonzero(features == feature)
        weights = np.zeros((len(features), training.task.outputs), dtype=np.float32)
        weights[own] = best.mean.weights
        return Fitted(
            LinearPredictor(design, Coefficients(training.task, weights, best.mean.intercept)),
            chosen={"feature": table.feature_names[feature]},
            held_out=best.members[0](encoded.validation[:, own]),
        )


def strongest_features(table: Table, labels: Labels, task: Task) -> NDArray[np.int64]:
    """The features, the most associated with the outcome first. The cost is linear in the table's cells.

    Each encoded column gets a score test, `n r^2` with the task's residuals, which is about one by chance.
    A feature counts by its strongest column of the table, with that column's curves added up.
    """
    design, residuals = Design(table, table), task.for_training(labels).residuals(labels)
    rows = design.smooth(table).astype(float)
    residuals = (residuals - residuals.mean(axis=0)) / np.maximum(residuals.std(axis=0), 1e-12)
    variation = (rows * rows).sum(axis=0) - rows.sum(axis=0) ** 2 / len(table)
    varies = variation > 1e-6
    excess = ((rows.T @ residuals) ** 2).mean(axis=1) / np.where(varies, variation, np.inf) - varies
    strength = np.full(len(table.feature_names), -np.inf)
    np.maximum.at(strength, table.features, np.bincount(design.smooth_columns, excess))
    ranked = np.argsort(-strength, kind="stable")
    return ranked[np.isfinite(strength[ranked])]
