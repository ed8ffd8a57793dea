"""Gradient boosting, tuned and stopped early on the validation patients."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from cohortkg.models.interface import Fitted, Positions, TableModel, Training
from cohortkg.models.leaves import Leaves
from cohortkg.models.table import Table, next_in
from cohortkg.tasks import Predictions, Task
from cohortkg.tasks.task import BoosterLoss, Scores

if sys.platform == "darwin":
    # Each loads a copy of OpenMP, and macOS is reported to crash if XGBoost's comes first.
    import torch  # noqa: F401
if TYPE_CHECKING:
    # Functions import it themselves, as it loads scikit-learn, which a sweep of stored folds does not need.
    import xgboost

__all__ = ["BoostedTrees", "XGBoost", "read_booster"]

# Each node has a histogram of every column, whether or not its tree may use it. So a table with very many
# numbers, where the exact threshold of each matters less, has fewer bins.
_BINS, _BINS_IF_WIDE, _WIDE = 32, 16, 256
_KEPT_DEPTHS = 2
_ROUNDS_PER_CHECK = 5
_SMALL_COHORT, _LARGEST_RATE_SCALE = 4000, 4
_EVENTS_PER_LEAF = 4
_FEW_CLASSES = 3


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """The mean raw score of some boosters."""

    task: Task
    columns: tuple[str, ...]
    boosters: list["xgboost.Booster"]

    def __call__(self, patients: Table) -> Predictions:
        return self.task.link(self._scores(patients))

    def permuting(self, patients: Table, order: Positions) -> Callable[[Positions], Predictions]:
        leaves = Leaves(self.boosters, self.task.outputs, patients.cells, next_in(order))
        intercept = self._scores(patients[np.arange(1)]) - leaves.scores(np.arange(0))[0]
        return lambda features: self.task.link(leaves.scores(patients.columns_of(features)) + intercept)

    def _scores(self, patients: Table) -> Scores:
        patients.require_columns(self.columns)
        rows = _cells(patients)
        scores = np.mean([b.inplace_predict(rows, predict_type="margin") for b in self.boosters], axis=0)
        return scores.reshape(len(patients), -1)


@dataclass(frozen=True, kw_only=True)
class XGBoost(TableModel):
    """A booster per depth, stopped early. The two depths with the least validation loss are averaged.

    The better of the two is then trained again on the validation patients too. Where validation events are
    few, each depth has a booster per inner fold instead, and those are averaged.

    Attributes:
        depths: The depths of tree to try, less any whose leaves would average under four events.
        learning_rate: For up to 4,000 training patients. Beyond that it rises with them, up to fourfold,
            and `patience` falls alike: small steps guard against noise, which large cohorts have less of.
            With more than two classes it is at least doubled.
        columns: The share of columns that each tree may use, or at least three times their square root.
        rounds: The most boosting rounds.
        patience: Boosting stops when this many rounds have not lowered the validation loss.
    """

    name = "xgboost"

    depths: tuple[PositiveInt, ...] = (2, 4)
    learning_rate: PositiveFloat = 0.05
    columns: Annotated[float, Field(gt=0, le=1)] = 0.15
    rounds: PositiveInt = 2000
    patience: PositiveInt = 50

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        import xgboost

        task, bins = training.task, _BINS_IF_WIDE if table.is_number.sum() > _WIDE else _BINS
        options = {"nthread": 1, "max_bin": bins}
        # XGBoost doubles the curvature of the loss of several classes, which would halve the steps.
        least_scale = 2 if task.outputs > 1 else 1
        rate_scale = float(np.clip(len(training.train) / _SMALL_COHORT, least_scale, _LARGEST_RATE_SCALE))
        # A leaf's weight is a sum of curvatures, of which a cohort with few events has little in all.
        events = task.events(training.train_labels)
        # Many classes share that curvature, so a code that marks one of them would never fill a leaf.
        share = min(1, _FEW_CLASSES / task.outputs)
        losses = [task.booster_loss(fold.train_labels) for fold in training.folds]
        parameters = {
            **options,
            **losses[0].parameters,
            "eta": self.learning_rate * rate_scale,
            "subsample": 0.7,
            "colsample_bytree": min(1, max(self.columns, 3 / math.sqrt(len(table.names)))),
            "min_child_weight": min(3, events / 50) * share,
            "lambda": float(np.clip(events / 30, 2, 10)) * share,
            "seed": training.seed,
        }
        matrices = [
            (
                xgboost.QuantileDMatrix(_cells(fold.train), loss.targets, **options),
                xgboost.DMatrix(_cells(fold.validation), nthread=1),
            )
            for fold, loss in zip(training.folds, losses, strict=True)
        ]
        patience = math.ceil(self.patience / rate_scale)
        deepest = max(int(math.log2(max(events, 1) / _EVENTS_PER_LEAF)), 1)
        fits = {
            depth: self._boost(parameters | {"max_depth": depth}, matrices, losses, training, patience)
            for depth in {min(depth, deepest) for depth in self.depths}
        }
        depths = sorted(fits, key=lambda depth: fits[depth][0])[:_KEPT_DEPTHS]
        kept = [fits[depth][1] for depth in depths]
        held_out = BoostedTrees(task, table.names, [boosters[0] for boosters in kept])(training.validation)
        rounds = kept[0][0].num_boosted_rounds()
        if not training.further_folds:
            cells = sparse.vstack([_cells(training.train), _cells(training.validation)])
            loss = task.booster_loss(np.concatenate([training.train_labels, training.validation_labels]))
            everyone = xgboost.QuantileDMatrix(cells, loss.targets, ref=matrices[0][0], **options)
            # More patients bear more rounds.
            longer = min(round(rounds * len(table) / len(training.train)), self.rounds)
            kept[0] = [
                xgboost.train(parameters | {"max_depth": depths[0]}, everyone, longer, obj=loss.derivatives)
            ]
        boosters = [booster for own in kept for booster in own]
        return Fitted(BoostedTrees(task, table.names, boosters), rounds, {"depth": depths[0]}, held_out)

    def _boost(
        self,
        parameters: dict[str, Any],
        matrices: list[tuple["xgboost.QuantileDMatrix", "xgboost.DMatrix"]],
        losses: list[BoosterLoss],
        training: Training[Table],
        patience: int,
    ) -> tuple[float, list["xgboost.Booster"]]:
        """Boost the inner folds in step. Gives their least pooled validation loss, and the boosters at it."""
        import xgboost

        boosters = [xgboost.Booster(parameters, list(pair)) for pair in matrices]
        least, best = np.inf, 1
        for done in range(1, self.rounds + 1):
            for booster, (train, _), own in zip(boosters, matrices, losses, strict=True):
                booster.update(train, done - 1, own.derivatives)
            if done % _ROUNDS_PER_CHECK and done < self.rounds:
                continue
            scores = (
                booster.predict(validation, output_margin=True, strict_shape=True, validate_features=False)
                for booster, (_, validation) in zip(boosters, matrices, strict=True)
            )
            loss = training.pooled_loss([training.task.link(own) for own in scores])
            if loss < least:
                least, best = loss, done
            elif done - best >= patience:
                break
        return least, [booster[:best] for booster in boosters]


def read_booster(content: bytes) -> "xgboost.Booster":
    """From XGBoost's JSON, which its later releases read too."""
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    booster.set_param({"nthread": 1})
    return booster


def _cells(table: Table) -> sparse.csr_matrix:
    """XGBoost does not take SciPy's newer array classes everywhere."""
    return sparse.csr_matrix(table.cells)
