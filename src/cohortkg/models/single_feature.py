"""What one feature achieves alone. A model that does no better has learned nothing from the others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortkg.models.classifiers import Logistic
from cohortkg.models.interface import Fitted, TableModel, Training
from cohortkg.models.ranks import Ranks
from cohortkg.models.table import Table

__all__ = ["BestFeature", "associations"]

_BINS = 8
_SHORTLIST = 3


@dataclass(frozen=True, kw_only=True)
class BestFeature(TableModel):
    """`logreg` on one feature: of the three most associated with the outcome, the best on validation."""

    name = "best_feature"

    def fit(self, table: Table, training: Training) -> Fitted:
        strength = associations(table, training)
        shortlist = [int(f) for f in np.argsort(-strength, kind="stable")[:_SHORTLIST] if f in table.features]
        fits = {feature: Logistic().fit(table.of_features([feature]), training) for feature in shortlist}
        best = min(fits, key=lambda f: training.validation_loss(fits[f].predict(training.validation)))
        return Fitted(fits[best].predict, chosen={"feature": table.feature_names[best]})


def associations(table: Table, training: Training) -> NDArray[np.float64]:
    """Per feature, the G statistic of its strongest column with the training labels, less its mean by chance.

    A number is cut into eighths, and "not recorded" is one more bin. Shape (features,).
    """
    cells = table.cells[training.train].tocoo()
    is_number = table.is_number[cells.col]
    ranks = Ranks(cells.col[is_number], cells.data[is_number])(cells.col, cells.data)
    bins = 1 + (np.nan_to_num(ranks) * _BINS).astype(np.int64)
    shape = (len(table.names), _BINS + 1, training.classes)
    places = np.ravel_multi_index((cells.col, bins, training.train_labels[cells.row]), shape)
    counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    totals = np.bincount(training.train_labels, minlength=training.classes)
    counts[:, 0] = totals - counts.sum(axis=1)

    sizes = counts.sum(axis=2, keepdims=True)
    expected = np.maximum(sizes * totals / totals.sum(), 1e-12)
    statistic = 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum(axis=(1, 2))
    by_chance = ((sizes > 0).sum(axis=(1, 2)) - 1) * (training.classes - 1)
    strength = np.full(len(table.feature_names), -np.inf)
    np.maximum.at(strength, table.features, statistic - by_chance)
    return strength
