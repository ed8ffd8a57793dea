"""Which patients train, validate and test in each fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.storage import digest, read_arrays, write_arrays
from cohortkg.tasks.designs import Folds, Splitter, deal, partitions, sample
from cohortkg.tasks.task import Labels, Task

__all__ = ["INNER_FOLDS", "Split", "Splits"]

INNER_FOLDS = 5
# The validation share of Jhee et al., so that their table falls into their folds.
_VALIDATION_SHARE = 1 / 9
_TEST, _UNUSED = -1, -2

Positions = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. Its properties are positions in the cohort, whose patients are sorted by identifier.

    Attributes:
        roles: For each patient: -1 tests, 0 validates, and 1 to 4 train, in that inner fold. -2 is unused.
    """

    number: int
    roles: NDArray[np.int8]

    @classmethod
    def without_test(cls, dataset: Dataset, task: Task) -> "Split":
        """Every patient trains or validates, as for a model that is to be saved."""
        labels = task.labels(dataset)
        task.refuse_small(labels, 2, dataset.patient_names)
        roles = _inner_folds(np.arange(len(labels)), task.strata(labels), dataset.groups, Folds())
        split = cls(0, roles.astype(np.int8))
        _refuse_unusable(split, labels, task, must_score=False)
        return split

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
        names: Each test set's name, where a column or a second source decides who is in it.
        train_share: As in `Folds`.
    """

    roles: NDArray[np.int8]
    design: str
    names: tuple[str, ...] = ()
    train_share: float = 1.0

    @classmethod
    def create(cls, folds: Folds | Splitter, dataset: Dataset, task: Task) -> "Splits":
        """Split a dataset. `Folds` depend on no order of rows, and on no feature but that of `folds.by`."""
        labels, groups = task.labels(dataset), dataset.groups
        settings, strata = folds if isinstance(folds, Folds) else Folds(), task.strata(labels)
        is_dealt = settings is folds and not (settings.by or settings.test_share) and dataset.is_test is None
        task.refuse_small(labels, settings.n if is_dealt else 2, dataset.patient_names)
        pairs, design, names = partitions(folds, dataset, strata)
        roles, share = np.full((len(pairs), len(labels)), _UNUSED, dtype=np.int8), settings.train_share
        for number, (rest, test) in enumerate(pairs):
            _refuse_straddling(rest, test, groups, number)
            if share < 1 and len(rest):
                rest = rest[
                    sample(strata[rest], None if groups is None else groups[rest], share, settings.seed)
                ]
            roles[number, test], roles[number, rest] = _TEST, _inner_folds(rest, strata, groups, settings)
            # A small site may have no event. It is predicted all the same, and has no score.
            _refuse_unusable(Split(number, roles[number]), labels, task, must_score=len(names) < 2)
        design += ", with each group's rows kept together" * (groups is not None and not names)
        return cls(roles, design + f", on {share:.0%} of the training patients" * (share < 1), names, share)

    def __len__(self) -> int:
        return len(self.roles)

    def __getitem__(self, number: int) -> Split:
        return Split(number, self.roles[number])

    def __iter__(self) -> Iterator[Split]:
        return (self[number] for number in range(len(self)))

    @cached_property
    def key(self) -> str:
        return digest(self.roles.shape, self.roles.tobytes(), self.names, self.train_share)

    @cached_property
    def is_tested(self) -> NDArray[np.bool_]:
        """Shape (folds, patients)."""
        return np.asarray(self.roles == _TEST)

    @property
    def test_sets(self) -> NDArray[np.object_]:
        """Where the test sets have names, that of each patient's; "" for one who is never tested."""
        names = np.array(self.names, dtype=object)[self.is_tested.argmax(axis=0)]
        return np.where(self.is_tested.any(axis=0), names, "")

    @cached_property
    def test_to_train(self) -> float:
        """The ratio of test to training patients, by which the corrected t-test widens its interval.

        It stands for the overlap of the folds' training sets, which a smaller `train_share` does not raise.
        """
        return float(self.train_share * self.is_tested.sum() / (self.roles > 0).sum())

    def save(self, path: Path) -> None:
        write_arrays(path, [self.design, self.names, self.train_share], {"roles": self.roles})

    @classmethod
    def load(cls, path: Path) -> "Splits":
        (design, names, train_share), arrays = read_arrays(path)
        return cls(arrays["roles"], design, tuple(names), train_share)


def _inner_folds(rest: Positions, strata: Positions, groups: Positions | None, folds: Folds) -> Positions:
    from sklearn.model_selection import train_test_split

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


def _refuse_unusable(split: Split, labels: Labels, task: Task, *, must_score: bool) -> None:
    for role, patients in [("training", split.train), *[("test", split.test)] * must_score]:
        if not len(patients) or not task.events(labels[patients]):
            raise InputError(
                f"The {role} patients of fold {split.number} do not differ in {task.outcome!r}, so no model "
                "can be judged on it. Use fewer folds or another design, or add patients."
            )
