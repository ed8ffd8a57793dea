"""Gradient boosting, tuned and stopped early on the validation patients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xgboost
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from cohortkg.models.interface import Fitted, Patients, Probabilities, Shuffle, TableModel, Training
from cohortkg.models.table import Table

__all__ = ["XGBoost"]

_BINS = 256
_KEPT = 2
_SMALL_COHORT, _FASTEST = 4000, 4


@dataclass(frozen=True, kw_only=True)
class XGBoost(TableModel):
    """One booster per depth. The two with the least validation loss are averaged, which beats the best alone.

    Attributes:
        learning_rate: For up to 4,000 training patients. Beyond that it rises with them, up to fourfold,
            and `patience` falls alike: small steps guard against noise, which large cohorts have less of.
        columns: The share of columns that each tree may use.
        rounds, patience: Boosting stops at `rounds`, or when `patience` rounds have not helped.
    """

    name = "xgboost"

    depths: tuple[PositiveInt, ...] = (2, 4, 6)
    learning_rate: PositiveFloat = 0.05
    columns: PositiveFloat = 0.3
    rounds: PositiveInt = 2000
    patience: PositiveInt = 50

    def fit(self, table: Table, training: Training) -> Fitted:
        # XGBoost does not take SciPy's newer array classes everywhere.
        cells = sparse.csr_matrix(table.cells)
        options = {"nthread": 1, "max_bin": _BINS}
        train = xgboost.QuantileDMatrix(cells[training.train], training.train_labels, **options)
        validation = xgboost.QuantileDMatrix(
            cells[training.validation], training.validation_labels, ref=train, **options
        )
        binary = {"objective": "binary:logistic"}
        task = (
            binary
            if training.classes == 2
            else {"objective": "multi:softprob", "num_class": training.classes}
        )
        haste = float(np.clip(len(training.train) / _SMALL_COHORT, 1, _FASTEST))
        parameters = {
            **options,
            **task,
            "eta": self.learning_rate * haste,
            "subsample": 0.7,
            "colsample_bytree": self.columns,
            "min_child_weight": 3,
            "lambda": 5,
            "seed": training.seed,
        }
        boosters = {
            depth: xgboost.train(
                {**parameters, "max_depth": depth},
                train,
                self.rounds,
                evals=[(validation, "validation")],
                early_stopping_rounds=math.ceil(self.patience / haste),
                verbose_eval=False,
            )
            for depth in self.depths
        }
        depths = sorted(boosters, key=lambda depth: boosters[depth].best_score)[:_KEPT]
        kept = [boosters[depth][: boosters[depth].best_iteration + 1] for depth in depths]
        rounds = kept[0].num_boosted_rounds()

        def predict(rows: sparse.csr_array) -> Probabilities:
            scores = np.mean([booster.inplace_predict(sparse.csr_matrix(rows)) for booster in kept], axis=0)
            return np.c_[1 - scores, scores] if training.classes == 2 else scores

        def predict_shuffled(patients: Patients, shuffles: Sequence[Shuffle]) -> Iterator[Probabilities]:
            rows = table.rows(patients)
            for shuffle in shuffles:
                yield predict(rows.with_features_of(shuffle.donors(), shuffle.features).cells)

        return Fitted(
            lambda patients: predict(table.cells[patients]), rounds, {"depth": depths[0]}, predict_shuffled
        )
