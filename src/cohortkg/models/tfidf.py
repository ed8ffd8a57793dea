"""Logistic regression on TF-IDF weights, the usual baseline where a record is a set of sparse codes."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from cohortkg.errors import InputError
from cohortkg.models.design import Design
from cohortkg.models.interface import Fitted, TableModel, Training
from cohortkg.models.linear import Coefficients
from cohortkg.models.table import Table
from cohortkg.tasks import Labels, Predictions, Task
from cohortkg.tasks.classification import Classification

__all__ = ["TfIdf"]


@dataclass(frozen=True, eq=False)
class TfIdfEncoding:
    """The counts that a patient has, weighted by their rarity and of unit length; then the other columns.

    Attributes:
        counted, others: Positions of the columns that hold counts, and of the rest.
        rarity: For each count, `1 + log((1 + patients) / (1 + patients who have it))`, as in scikit-learn.
    """

    columns: tuple[str, ...]
    counted: NDArray[np.int64]
    others: NDArray[np.int64]
    rarity: NDArray[np.float32]
    design: Design | None
    number_weight: float

    @classmethod
    def fit(cls, table: Table, number_weight: float) -> "TfIdfEncoding":
        cells, is_other = table.cells, table.is_number.copy()
        # Sums of vectors and signs of orders are neither numbers nor counts.
        is_other[cells.indices[(cells.data < 0) | (cells.data % 1 != 0)]] = True
        counted, others = np.flatnonzero(~is_other), np.flatnonzero(is_other)
        patients = np.bincount(cells.indices, minlength=len(is_other))[counted]
        # What no training patient has would only shorten the rest of a test patient's vector.
        rarity = (1 + np.log((1 + len(table)) / (1 + patients))) * (patients > 0)
        rest = table.of_columns(others)
        design = Design(rest, rest) if len(others) else None
        return cls(table.names, counted, others, rarity.astype(np.float32), design, number_weight)

    def __call__(self, patients: Table, dropout: float = 0, seed: int = 0) -> sparse.csr_array:
        """With `dropout`, a count of k is lost with the probability that all k observations are."""
        patients.require_columns(self.columns)
        counts = patients.cells[:, self.counted]
        is_kept = np.random.default_rng(seed).random(counts.nnz) >= dropout ** np.abs(counts.data)
        weights = sparse.csr_array(
            (self.rarity[counts.indices] * is_kept, counts.indices, counts.indptr), counts.shape
        )
        weights.eliminate_zeros()
        parts = [normalize(weights)] if len(self.counted) else []
        if self.design:
            parts.append(
                sparse.csr_array(self.design.smooth(patients.of_columns(self.others))) * self.number_weight
            )
        return sparse.hstack(parts, format="csr", dtype=np.float32)


@dataclass(frozen=True, eq=False)
class TfIdfPredictor:
    encoding: TfIdfEncoding
    coefficients: Coefficients

    def __call__(self, patients: Table) -> Predictions:
        return self.coefficients(self.encoding(patients))


@dataclass(frozen=True, kw_only=True)
class TfIdf(TableModel):
    """For many classes and sparse codes. Classes weigh alike, so probabilities assume equally common classes.

    Nothing is tuned, so it is trained on the validation patients too.

    Attributes:
        penalty: The ridge penalty.
        dropout: The share of a patient's observations that each training copy lacks, as real records do.
        copies: How many such copies of each patient to train on.
        number_weight: The scale of values and times, beside the unit vector of codes.
    """

    name = "tfidf"

    penalty: PositiveFloat = 0.01
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    copies: PositiveInt = 8
    number_weight: NonNegativeFloat = 0.1

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        if not isinstance(training.task, Classification):
            raise InputError(f"model=tfidf only classifies. For task={training.task.name}, use model=logreg.")
        cells = sparse.vstack([training.train.cells, training.validation.cells], format="csr")
        labels = np.concatenate([training.train_labels, training.validation_labels])
        first = self._fit(training.train, training.train_labels, training.task, training.seed)
        final = self._fit(replace(table, cells=cells), labels, training.task, training.seed)
        return Fitted(final, held_out=first(training.validation))

    def _fit(self, table: Table, labels: Labels, task: Task, seed: int) -> TfIdfPredictor:
        encoding, copies = TfIdfEncoding.fit(table, self.number_weight), self.copies if self.dropout else 1
        rows = sparse.vstack([encoding(table, self.dropout, seed * copies + copy) for copy in range(copies)])
        model = LogisticRegression(C=1 / (self.penalty * copies), class_weight="balanced", max_iter=1000)
        model.fit(rows, np.tile(labels, copies))
        # A class that no training patient has is all but ruled out. Of two, scikit-learn scores the second.
        scores = np.zeros((rows.shape[1] + 1, len(task.columns)), dtype=np.float32)
        scores[-1] = -30
        scores[:, model.classes_] = 0
        scores[:, model.classes_[-len(model.coef_) :]] = np.c_[model.coef_, model.intercept_].T
        if task.outputs == 1:
            scores = np.diff(scores)
        return TfIdfPredictor(encoding, Coefficients(task, scores[:-1], scores[-1]))
