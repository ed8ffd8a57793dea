"""Study designs: which patients are tested, and which remain for developing the model."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from itertools import islice, product
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Dataset
from cohortkg.cohort.rarity import SMALLEST_COUNT, first_rows
from cohortkg.cohort.summaries import measurement_of
from cohortkg.errors import InputError, some_of

__all__ = [
    "MAX_FOLDS",
    "Folds",
    "Partitions",
    "Splitter",
    "deal",
    "holding_apart",
    "partitions",
    "sample",
    "without_reserved",
]

MAX_FOLDS = 100
# The shuffle of Jhee et al., so that their table falls into their folds.
_SHUFFLE_SEED = 42
# Pairs of settings that belong to different designs, and the settings that go with any design.
_CONFLICTS = [("test", "test_from"), ("by", "test_share"), *product(("n", "repeats"), ("by", "test_share"))]
_OF_ANY_DESIGN = {"train_share", "seed", "stratify_validation"}

Positions = NDArray[np.int64]
Mask = NDArray[np.bool_]


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator, such as `RepeatedStratifiedKFold` or `GroupKFold`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[Positions, Positions]]: ...

    def get_n_splits(self, X: Any, y: Any, groups: Any) -> int: ...


@dataclass(frozen=True, kw_only=True)
class Folds:
    """The study's design. By default, stratified cross-validation that keeps each group together.

    Attributes:
        n: How many folds.
        repeats: How often the cross-validation is repeated, each time with other folds.
        by: A column, such as the site. Each of its values is tested in turn. It is no feature.
        test: With `by`, the values that make up one test set.
        test_from: With `by`, a number or date. Patients from then on are tested, and earlier ones train.
        test_share: The share of the patients that make up one random test set.
        train_share: The share of the remaining patients that a model is given. Sweep it for a learning curve.
        only: The folds to run, from 0; by default all.
        seed: How patients are dealt into folds.
        stratify_validation: False is the published protocol, which can leave a rare class unvalidated.
    """

    n: int = 10
    repeats: int = 1
    by: str | None = None
    test: tuple[str, ...] | None = None
    test_from: str | None = None
    test_share: float | None = None
    train_share: float = 1.0
    only: tuple[int, ...] | None = None
    seed: int = 77
    stratify_validation: bool = True

    def __post_init__(self) -> None:
        if not 2 <= self.n <= MAX_FOLDS:
            raise InputError(f"folds.n={self.n} should be from 2 to {MAX_FOLDS}.")
        if not 1 <= self.repeats <= MAX_FOLDS // self.n:
            raise InputError(f"folds.repeats={self.repeats} should be from 1 to {MAX_FOLDS // self.n}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"folds.seed={self.seed} should be from 0 to {2**32 - 1}.")
        if not 0 < self.train_share <= 1:
            raise InputError(f"folds.train_share={self.train_share} should be above 0 and at most 1.")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise InputError(f"folds.test_share={self.test_share} should be between 0 and 1.")
        for one, other in _CONFLICTS:
            if {one, other} <= self.given.keys():
                raise InputError(f"folds.{one} and folds.{other} belong to different designs. Give only one.")
        if self.by is None and (self.test is not None or self.test_from is not None):
            raise InputError("Name the column of those values with folds.by=COLUMN.")
        # From Python, a year or a site may be given as a number, and one site without its list.
        if self.test is not None:
            object.__setattr__(self, "test", tuple(map(str, np.atleast_1d(np.array(self.test, object)))))
        if self.test_from is not None:
            object.__setattr__(self, "test_from", str(self.test_from))
        self.numbers(MAX_FOLDS if self.by else self.n * self.repeats)

    @property
    def given(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    def numbers(self, count: int) -> tuple[int, ...]:
        """The folds to run, of so many."""
        if self.only is not None and not (self.only and set(self.only) <= set(range(count))):
            raise InputError(f"folds.only={list(self.only)} should list folds from 0 to {count - 1}.")
        return tuple(sorted(set(self.only or range(count))))


class Partitions(NamedTuple):
    """Each fold's development and test patients.

    Attributes:
        design: How reports describe them.
        names: Each test set's name, where the user's data decide who is in it.
    """

    pairs: list[tuple[Positions, Positions]]
    design: str
    names: tuple[str, ...] = ()


def without_reserved(dataset: Dataset, folds: Folds | Splitter | None = None) -> Dataset:
    """Without the patients whom the source reserves for a final evaluation, unless this is that one."""
    if (unused := dataset.is_reserved) is None:
        return dataset
    if isinstance(folds, Folds) and folds.by and folds.test:
        unused = unused & ~np.isin(dataset.column(folds.by, "folds.by"), folds.test)
    return dataset.excluding(unused, "held out by the source for a final evaluation")


def holding_apart(dataset: Dataset, folds: Folds | Splitter) -> Dataset:
    """The dataset in which the column of `folds.by` is no feature, and every patient has a value of it."""
    if not isinstance(folds, Folds) or folds.by is None:
        return dataset
    values = dataset.column(folds.by, "folds.by")
    others = [f.name for f in dataset.cohort.features if measurement_of(f.name) != folds.by]
    cohort, held_apart = dataset.cohort.select_features(others), {**dataset.held_apart, folds.by: values}
    dataset = replace(dataset, cohort=cohort, held_apart=held_apart)
    return dataset.excluding(values == "", f"{folds.by} not recorded")


def partitions(folds: Folds | Splitter, dataset: Dataset, strata: Positions) -> Partitions:
    everyone = np.arange(len(strata))
    if dataset.is_test is not None:
        if not isinstance(folds, Folds) or folds.given.keys() - _OF_ANY_DESIGN:
            raise InputError(
                f"{dataset.name!r} has a test set of its own, so it is not split again. Of the settings of "
                "folds, keep only train_share and seed."
            )
        return _held_out([dataset.is_test], dataset, "external validation on a second source", ["test set"])
    if not isinstance(folds, Folds):
        pairs = _from_splitter(folds, dataset, strata)
        return Partitions(pairs, f"{len(pairs)} split{'s' * (len(pairs) > 1)} by {type(folds).__name__}")
    if folds.by is not None:
        return _by_column(folds, folds.by, dataset)
    if folds.test_share is not None:
        test = sample(strata, dataset.groups, folds.test_share, folds.seed)
        return Partitions(
            [(everyone[~test], everyone[test])], f"one random test set of {folds.test_share:.0%}"
        )
    seeds = [(folds.seed + repeat) % 2**32 for repeat in range(folds.repeats)]
    pairs = [pair for seed in seeds for pair in _stratified(folds.n, seed, strata, dataset.groups)]
    repeated = f", repeated {folds.repeats} times" * (folds.repeats > 1)
    return Partitions(pairs, f"{folds.n}-fold cross-validation{repeated}")


def deal(strata: Positions, groups: Positions | None, parts: int, seed: int) -> Positions:
    """Deal patients into parts like cards: stratum by stratum, and a whole group at a time.

    A group belongs to its rarest stratum, and larger groups are dealt first, so parts come out alike.
    `StratifiedGroupKFold` does this in a Python loop over groups and parts, and takes minutes for the
    tens of thousands of people in a hospital's data.

    >>> deal(np.zeros(4, int), np.array([7, 7, 3, 3]), parts=2, seed=0).tolist()
    [0, 0, 1, 1]
    """
    group, stratum = _group_strata(strata, groups)
    order = np.lexsort((np.random.default_rng(seed).random(len(stratum)), -np.bincount(group), stratum))
    return (np.argsort(order) % parts)[group]


def sample(strata: Positions, groups: Positions | None, share: float, seed: int) -> Mask:
    """That share of each stratum's groups, and at least one. Under one seed, larger shares hold smaller."""
    group, stratum = _group_strata(strata, groups)
    draws = pd.Series(np.random.default_rng(seed).random(len(stratum))).groupby(stratum)
    return np.asarray(draws.rank() <= np.maximum(np.rint(share * draws.transform("size")), 1))[group]


def _group_strata(strata: Positions, groups: Positions | None) -> tuple[Positions, Positions]:
    """Each patient's group, from 0, and for each group the rank of its rarest stratum."""
    group = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    stratum = np.full(group.max() + 1, len(rarity))
    np.minimum.at(stratum, group, rarity[strata])
    return group, stratum


def _stratified(
    count: int, seed: int, strata: Positions, groups: Positions | None
) -> list[tuple[Positions, Positions]]:
    from sklearn.model_selection import StratifiedKFold

    if groups is not None or np.unique(strata, return_counts=True)[1].min() < count:
        fold = deal(strata, groups, count, seed)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]
    shuffled = np.random.RandomState(_SHUFFLE_SEED).permutation(len(strata))
    pairs = StratifiedKFold(count, shuffle=True, random_state=seed).split(shuffled, strata[shuffled])
    return [(shuffled[rest], shuffled[test]) for rest, test in pairs]


def _by_column(folds: Folds, column: str, dataset: Dataset) -> Partitions:
    values = dataset.column(column, "folds.by")
    levels = sorted(set(values))
    if folds.test_from is not None:
        later, name = _is_from(values, folds.test_from, column), f"{column} from {folds.test_from}"
        return _held_out([later], dataset, f"temporal validation on {name}", [name])
    if folds.test is not None:
        if unknown := [value for value in folds.test if value not in levels]:
            raise InputError(
                f"folds.test lists {unknown[0]!r}, which is no value of {column!r}. "
                f"Choose from: {some_of(levels, 20)}."
            )
        people = values[first_rows(dataset)]
        named = [value for value in folds.test if (people == value).sum() >= SMALLEST_COUNT]
        name = f"{column} {some_of([*named, *['others'] * (len(named) < len(folds.test))], 10)}"
        return _held_out([np.isin(values, folds.test)], dataset, f"validation on the held-out {name}", [name])
    if not 2 <= len(levels) <= MAX_FOLDS:
        raise InputError(
            f"folds.by={column} makes a fold of each value, and there are {len(levels):,}. It takes 2 to "
            f"{MAX_FOLDS}. To keep each value's patients together in fewer folds, say cohort.group={column}. "
            "For a split in time, add folds.test_from=."
        )
    return _held_out(
        [values == level for level in levels], dataset, f"leave-one-{column}-out validation", levels
    )


def _held_out(tests: list[Mask], dataset: Dataset, design: str, names: list[str]) -> Partitions:
    """A tested person's other rows, from another site or time, do not train."""
    pairs, groups = [], dataset.groups
    for test in tests:
        tested = test if groups is None else np.isin(groups, groups[test])
        if tested.all() or not tested.any():
            raise InputError(f"The {design} leaves no patient to {'train on' if test.any() else 'test'}.")
        pairs.append((np.flatnonzero(~tested), np.flatnonzero(test)))
    is_partial = any(len(rest) + len(test) < len(dataset.cohort) for rest, test in pairs)
    return Partitions(
        pairs, design + ", without training on a tested person's other rows" * is_partial, tuple(names)
    )


def _is_from(values: NDArray[np.object_], start: str, column: str) -> Mask:
    texts = pd.Series([start, *values], dtype="str")
    times = pd.to_numeric(texts, errors="coerce")
    if times.isna().any():
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        times = min(dates, times, key=lambda read: (pd.isna(read[0]), read.isna().sum()))
    if pd.isna(times[0]):
        raise InputError(f"folds.test_from={start} should be a number, or a date written like 2024-03-31.")
    if times.isna().any():
        raise InputError(
            f"The values of {column!r} should all be numbers, or all be dates, and "
            f"{texts[times.isna()].iloc[0]!r} is not. If the order of day and month is unclear, say "
            "cohort.day_first=true or false."
        )
    return np.asarray(times[1:] >= times[0])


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
