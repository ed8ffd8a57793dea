"""Which patients train, validate and test in each fold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, train_test_split

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.storage import digest, read_arrays, write_arrays
from cohortkg.tasks.task import Task

__all__ = ["INNER_FOLDS", "MAX_FOLDS", "Folds", "Split", "Splits", "Splitter", "deal"]

MAX_FOLDS = 100
INNER_FOLDS = 5
# The shuffle and the validation share of Jhee et al., so that their table falls into their folds.
_SHUFFLE_SEED = 42
_VALIDATION_SHARE = 1 / 9
_TEST, _UNUSED = -1, -2

Positions = NDArray[np.int64]


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator, such as `RepeatedStratifiedKFold` or `GroupKFold`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[Positions, Positions]]: ...

    def get_n_splits(self, X: Any, y: Any, groups: Any) -> int: ...


@dataclass(frozen=True, kw_only=True)
class Folds:
    """Stratified cross-validation that keeps each of the dataset's groups together.

    Attributes:
        n: How many folds.
        only: The folds to run, from 0; by default all.
        seed: How patients are dealt into folds.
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


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. Its properties are positions in the cohort, whose patients are sorted by identifier.

    Attributes:
        roles: For each patient: -1 tests, 0 validates, and 1 to 4 train, in that inner fold. -2 is unused.
    """

    number: int
    roles: NDArray[np.int8]

    @property
    def test(self) -> Positions:
        return np.flatnonzero(self.roles == _TEST)

    @property
    def validation(self) -> Positions:
        return np.flatnonzero(self.roles == 0)

    @property
    def train(self) -> Positions:
        return np.flatnonzero(self.roles > 0)

    @property
    def development(self) -> Positions:
        """The training and validation patients together."""
        return np.flatnonzero(self.roles >= 0)

    def inner_folds(self) -> Iterator[tuple[Positions, Positions]]:
        """Cross-validation of the development patients. Its first fold is `train` and `validation`."""
        for part in np.unique(self.roles[self.roles >= 0]):
            yield np.flatnonzero((self.roles >= 0) & (self.roles != part)), np.flatnonzero(self.roles == part)


@dataclass(frozen=True, eq=False)
class Splits:
    """Fold membership, as stored with the results. A ninth of the patients outside a test fold validate.

    Attributes:
        roles: As in `Split`; shape (folds, patients).
        design: How reports describe it.
    """

    roles: NDArray[np.int8]
    design: str

    @classmethod
    def create(cls, folds: Folds | Splitter, dataset: Dataset, task: Task) -> "Splits":
        """Split a dataset. `Folds` depend only on identifiers, labels, groups and their own settings."""
        labels, groups = dataset.require_outcome().labels, dataset.groups
        strata, count = task.strata(labels), folds.n if isinstance(folds, Folds) else 2
        task.refuse_small(labels, count, dataset.cohort.patients)
        if isinstance(folds, Folds):
            settings, pairs = folds, _stratified(folds, strata, groups)
            design = f"{count}-fold cross-validation"
        else:
            settings, pairs = Folds(), _from_splitter(folds, dataset, strata)
            design = f"{len(pairs)} split{'s' * (len(pairs) > 1)} by {type(folds).__name__}"
        roles = np.full((len(pairs), len(labels)), _UNUSED, dtype=np.int8)
        for number, (rest, test) in enumerate(pairs):
            _refuse_straddling(rest, test, groups, number)
            roles[number, test], roles[number, rest] = _TEST, _inner_folds(rest, strata, groups, settings)
            _refuse_unusable(Split(number, roles[number]), labels, task)
        return cls(roles, design + ("" if groups is None else ", with each group's rows kept together"))

    def __len__(self) -> int:
        return len(self.roles)

    def __getitem__(self, number: int) -> Split:
        return Split(number, self.roles[number])

    def __iter__(self) -> Iterator[Split]:
        return (self[number] for number in range(len(self)))

    @cached_property
    def key(self) -> str:
        return digest(self.roles.shape, self.roles.tobytes())

    @cached_property
    def test_to_train(self) -> float:
        """The mean ratio of test to training patients, by which the corrected t-test widens its interval."""
        return float(np.mean((self.roles == _TEST).sum(axis=1) / (self.roles > 0).sum(axis=1)))

    def save(self, path: Path) -> None:
        write_arrays(path, self.design, {"roles": self.roles})

    @classmethod
    def load(cls, path: Path) -> "Splits":
        design, arrays = read_arrays(path)
        return cls(arrays["roles"], design)


def deal(strata: Positions, groups: Positions | None, parts: int, seed: int) -> Positions:
    """Deal patients into parts like cards: stratum by stratum, and a whole group at a time.

    A group belongs to its rarest stratum, and larger groups are dealt first, so parts come out alike.
    `StratifiedGroupKFold` does this in a Python loop over groups and parts, and takes minutes for the
    tens of thousands of people in a hospital's data.

    >>> deal(np.zeros(4, int), np.array([7, 7, 3, 3]), parts=2, seed=0).tolist()
    [1, 1, 0, 0]
    """
    group = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes, rarity = np.bincount(group), np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    stratum = np.full(len(sizes), len(rarity))
    np.minimum.at(stratum, group, rarity[strata])
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes, stratum))
    return (np.argsort(order) % parts)[group]


def _stratified(
    folds: Folds, strata: Positions, groups: Positions | None
) -> list[tuple[Positions, Positions]]:
    if groups is not None:
        fold = deal(strata, groups, folds.n, folds.seed)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds.n)]
    shuffled = np.random.RandomState(_SHUFFLE_SEED).permutation(len(strata))
    pairs = StratifiedKFold(folds.n, shuffle=True, random_state=folds.seed).split(shuffled, strata[shuffled])
    return [(shuffled[rest], shuffled[test]) for rest, test in pairs]


def _from_splitter(
    splitter: Splitter, dataset: Dataset, strata: Positions
) -> list[tuple[Positions, Positions]]:
    """The splitter sees the patients in the source's order, which `PredefinedSplit` and others rely on."""
    order = np.arange(len(strata)) if dataset.source_rows is None else np.argsort(dataset.source_rows)
    patients = pd.DataFrame({"patient": np.array(dataset.cohort.patients, dtype=object)[order]})
    name = type(splitter).__name__
    if len(getattr(splitter, "test_fold", order)) != len(order):
        raise InputError(
            f"The {name} does not have one entry for each of the cohort's {len(order):,} patients. Leave out "
            "the rows that `dataset.exclusions` counts."
        )
    groups = None if dataset.groups is None else dataset.groups[order]
    try:
        pairs = list(islice(splitter.split(patients, strata[order], groups), MAX_FOLDS + 1))
    except ValueError as error:
        raise InputError(f"{name} cannot split {dataset.name}: {error}") from error
    if not 1 <= len(pairs) <= MAX_FOLDS:
        raise InputError(f"{name} should give 1 to {MAX_FOLDS} splits.")
    return [(order[rest], order[test]) for rest, test in pairs]


def _inner_folds(rest: Positions, strata: Positions, groups: Positions | None, folds: Folds) -> Positions:
    own = strata[rest]
    sizes = np.unique(own, return_counts=True)[1]
    if groups is None and sizes.min() > 1:
        validation = train_test_split(
            np.arange(len(rest)),
            test_size=max(int(np.ceil(len(rest) * _VALIDATION_SHARE)), len(sizes)),
            random_state=folds.seed,
            stratify=own if folds.stratify_validation else None,
        )[1]
        is_training = ~np.isin(np.arange(len(rest)), validation)
    else:
        # The last part, as a stratum of one patient is dealt to the first and had better train.
        parts = min(round(1 / _VALIDATION_SHARE), len(rest) if groups is None else len(set(groups[rest])))
        is_training = deal(own, None if groups is None else groups[rest], parts, folds.seed) < parts - 1
    inner = np.zeros(len(rest), dtype=np.int64)
    if is_training.any():
        members = None if groups is None else groups[rest[is_training]]
        inner[is_training] = 1 + deal(own[is_training], members, INNER_FOLDS - 1, folds.seed)
    return inner


def _refuse_straddling(rest: Positions, test: Positions, groups: Positions | None, number: int) -> None:
    if np.isin(rest, test).any() if groups is None else np.isin(groups[rest], groups[test]).any():
        raise InputError(
            f"Fold {number} trains and tests on rows of the same person, which would inflate its scores. "
            "Use Folds, or a splitter that keeps groups together, such as StratifiedGroupKFold."
        )


def _refuse_unusable(split: Split, labels: NDArray[Any], task: Task) -> None:
    for role, patients in (("training", split.train), ("test", split.test)):
        if not len(patients) or not task.events(labels[patients]):
            raise InputError(
                f"The {role} patients of fold {split.number} do not differ in {task.outcome!r}, so no model "
                "can be judged on it. Use fewer folds, or add patients."
            )
