from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    train_test_split,
)

from cohortkg import from_frame
from cohortkg.cohort import Cohort, Dataset, Outcome
from cohortkg.errors import InputError
from cohortkg.tasks import Folds, Splits, task_of


def dataset_of(*counts):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    nothing = pd.DataFrame(columns=["patient", "feature"])
    cohort = Cohort.create([f"{number:04}" for number in range(len(labels))], [], nothing)
    return Dataset("ward", cohort, Outcome("fate", tuple("abc"[: len(counts)]), labels))


def splits_of(dataset, folds):
    return Splits.create(folds, dataset, task_of(dataset.outcome))


@given(st.integers(2, 10), st.lists(st.integers(10, 40), min_size=2, max_size=3))
def test_folds_partition_the_patients_and_hold_every_class(n, counts):
    dataset = dataset_of(*counts)
    splits, labels = splits_of(dataset, Folds(n=n)), dataset.outcome.labels
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(sum(counts)))
    for split in splits:
        assert sorted(np.r_[split.train, split.validation, split.test]) == list(range(sum(counts)))
        assert len(set(labels[split.test])) == len(set(labels[split.train])) == len(counts)
        inner = list(split.inner_folds())
        assert inner[0][1].tolist() == split.validation.tolist()
        assert sorted(np.concatenate([held for _, held in inner])) == split.development.tolist()


@given(st.integers(2, 6), st.integers(0, 1000))
def test_no_group_straddles_a_split_or_an_inner_fold(n, seed):
    groups = np.random.default_rng(seed).integers(60, size=200)
    splits = splits_of(replace(dataset_of(140, 60), groups=groups), Folds(n=n, seed=seed))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(200))
    for split in splits:
        assert pd.Series(split.roles).groupby(groups).nunique().max() == 1
        assert len(split.validation) and abs(len(split.test) - 200 / n) < 15


def test_the_folds_are_those_of_the_published_protocol():
    dataset = dataset_of(443, 432, 125)
    table = pd.DataFrame({"label": dataset.outcome.labels}).sample(frac=1, random_state=42)
    published = StratifiedKFold(10, shuffle=True, random_state=77).split(table, table["label"])
    for split, (rest, test) in zip(
        splits_of(dataset, Folds(stratify_validation=False)), published, strict=True
    ):
        validation = train_test_split(rest, test_size=1 / 9, random_state=77)[1]
        assert set(split.test) == set(table.index[test])
        assert set(split.validation) == set(table.index[validation])


@pytest.mark.parametrize("splitter", [PredefinedSplit(np.arange(90) // 30 - 1), TimeSeriesSplit(2)])
def test_a_splitter_sees_the_patients_in_the_order_of_the_users_rows(splitter):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": rng.permutation(90), "age": rng.normal(size=90), "died": np.arange(90) % 2})
    dataset = from_frame(frame, outcome="died", id="id")
    patients = np.array(dataset.cohort.patients, dtype=int)
    for split, (rest, test) in zip(splits_of(dataset, splitter), splitter.split(frame), strict=True):
        assert set(patients[split.test]) == set(frame["id"][test])
        assert set(patients[split.development]) == set(frame["id"][rest])


GROUPED = replace(dataset_of(50, 50), groups=np.arange(100) % 25)


@pytest.mark.parametrize(
    ("dataset", "folds", "message"),
    [
        (dataset_of(50, 6), Folds(), "class 'b'.*folds.n=6"),
        (dataset_of(50), Folds(), "one class"),
        (GROUPED, KFold(2), "rows of the same person"),
        (dataset_of(50, 50), GroupKFold(2), "GroupKFold cannot split"),
        (dataset_of(50, 50), PredefinedSplit([0, 1] * 49), "one entry for each"),
        (replace(GROUPED, groups=GROUPED.outcome.labels), Folds(n=2), "do not differ in 'fate'"),
    ],
)
def test_splits_that_would_mislead_are_refused(dataset, folds, message):
    with pytest.raises(InputError, match=message):
        splits_of(dataset, folds)
