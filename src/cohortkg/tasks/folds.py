"""One set of folds per cohort, whatever the model, the seed or the order of the source's rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, train_test_split

from cohortkg.cohort import Dataset, Outcome
from cohortkg.errors import InputError, some_of
from cohortkg.models import Training

__all__ = ["MAX_FOLDS", "Folds", "Split"]

MAX_FOLDS = 100
# The shuffle and the validation share of Jhee et al., so that their table falls into their folds.
_SHUFFLE_SEED = 42
_VALIDATION_SHARE = 1 / 9


@dataclass(frozen=True, eq=False)
class Split:
    """Positions in the cohort, whose patients are sorted by identifier."""

    number: int
    train: NDArray[np.int64]
    validation: NDArray[np.int64]
    test: NDArray[np.int64]

    def training(self, outcome: Outcome, seed: int) -> Training:
        labels, classes = outcome.labels, len(outcome.classes)
        return Training(
            self.train, labels[self.train], self.validation, labels[self.validation], classes, seed
        )


@dataclass(frozen=True, kw_only=True)
class Folds:
    """Stratified cross-validation. A ninth of the patients outside a test fold validate.

    Attributes:
        only: The folds to run, from 0; by default all.
        stratify_validation: False is the published protocol, which can leave a rare class unvalidated.
    """

    n: int = 10
    only: tuple[int, ...] | None = None
    seed: int = 77
    stratify_validation: bool = True

    def __post_init__(self) -> None:
        if not 2 <= self.n <= MAX_FOLDS:
            raise InputError(f"folds.n={self.n} should be from 2 to {MAX_FOLDS}.")
        if self.only is not None and not (self.only and set(self.only) <= set(range(self.n))):
            raise InputError(f"folds.only={list(self.only)} should list folds from 0 to {self.n - 1}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"folds.seed={self.seed} should be from 0 to {2**32 - 1}.")

    @property
    def numbers(self) -> list[int]:
        return sorted(set(self.only or range(self.n)))

    def split(self, outcome: Outcome) -> list[Split]:
        """All `n` folds."""
        self.refuse_small(outcome)
        shuffled = np.random.RandomState(_SHUFFLE_SEED).permutation(len(outcome.labels))
        labels = outcome.labels[shuffled]
        folds = StratifiedKFold(self.n, shuffle=True, random_state=self.seed).split(labels, labels)
        splits = []
        for number, (rest, test) in enumerate(folds):
            train, validation = train_test_split(
                rest,
                test_size=max(int(np.ceil(len(rest) * _VALIDATION_SHARE)), len(outcome.classes)),
                random_state=self.seed,
                stratify=labels[rest] if self.stratify_validation else None,
            )
            splits.append(Split(number, *(np.sort(shuffled[part]) for part in (train, validation, test))))
        return splits

    def refuse_small(self, outcome: Outcome, dataset: Dataset | None = None) -> None:
        """With the outcome's `dataset`, the message names the patients of the small class."""
        counts = np.bincount(outcome.labels, minlength=len(outcome.classes))
        if len(counts) < 2:
            raise InputError(
                f"The cohort is too small to compare models: the outcome {outcome.name!r} has one class "
                "only. Choose another outcome, or add patients."
            )
        # Each test fold needs every class, and so do the training and validation patients beside it.
        needed = max(self.n, 4)
        if counts.min() < needed:
            fewer = f"use folds.n={counts.min()}, " if counts.min() >= 4 else ""
            members = np.flatnonzero(outcome.labels == counts.argmin())
            ids = some_of(dataset.cohort.patients[at] for at in members) if dataset else ""
            who = f" In {dataset.name}, that class holds {ids}." if dataset and ids else ""
            raise InputError(
                f"The cohort is too small for {self.n} folds: the class {outcome.classes[counts.argmin()]!r} "
                f"of {outcome.name!r} has {counts.min()} of its {counts.sum():,} patients, and needs "
                f"{needed}. Add patients, {fewer}or merge that class with another (for a table, by `recode` "
                f"in the cohort file).{who}"
            )
