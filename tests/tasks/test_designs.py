from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg import from_frame
from cohortkg.cohort import Cohort, Dataset, Outcome
from cohortkg.errors import InputError
from cohortkg.tasks import Folds, Splits, task_of
from cohortkg.tasks.designs import holding_apart

PATIENTS = Cohort.create([f"{n:03}" for n in range(300)], [], pd.DataFrame(columns=["patient", "feature"]))
DESIGNS = [
    {"n": 3, "repeats": 2},
    {"test_share": 0.3},
    {"by": "site"},
    {"by": "site", "test": [1, 2]},
    {"by": "day", "test_from": 80},
]


def hospital(seed):
    rng = np.random.default_rng(seed)
    columns = {"site": rng.integers(5, size=300), "day": rng.integers(120, size=300)}
    return Dataset(
        "ward",
        PATIENTS,
        Outcome("died", ("no", "yes"), (rng.random(300) < 0.4).astype(int)),
        groups=rng.integers(200, size=300),
        held_apart={name: values.astype(str).astype(object) for name, values in columns.items()},
    )


def splits_of(dataset, **settings):
    return Splits.create(Folds(**settings), dataset, task_of(dataset.outcome))


@given(st.integers(0, 1000), st.sampled_from(DESIGNS), st.sampled_from([0.5, 1]))
def test_no_group_straddles_a_split_under_any_design(seed, design, share):
    dataset = hospital(seed)
    for split in splits_of(dataset, **design, train_share=share, seed=seed):
        used = split.roles >= -1
        assert pd.Series(split.roles[used]).groupby(dataset.groups[used]).nunique().max() == 1
        assert min(map(len, (split.train, split.validation, split.test))) > 0


@given(st.integers(0, 1000), st.integers(40, 100), st.booleans())
def test_no_training_patient_is_later_than_a_temporal_test_set(seed, start, as_dates):
    dataset = hospital(seed)
    days, first = dataset.held_apart["day"].astype(int), np.datetime64("2020-01-01")
    if as_dates:
        dataset = replace(dataset, held_apart={"day": (first + days).astype(str).astype(object)})
    (split,) = splits_of(dataset, by="day", test_from=first + start if as_dates else start)
    assert days[split.development].max() < start
    assert split.test.tolist() == np.flatnonzero(days >= start).tolist()


def test_each_site_is_tested_once_and_each_repeat_has_other_folds():
    dataset = hospital(0)
    assert splits_of(dataset, by="site").test_sets.tolist() == dataset.held_apart["site"].tolist()
    tested = splits_of(dataset, n=3, repeats=2).is_tested
    assert (tested.sum(axis=0) == 2).all()
    assert len(np.unique(tested, axis=0)) == 6


def test_a_learning_curve_tests_the_same_patients_on_nested_training_sets():
    dataset = replace(hospital(0), groups=None)
    for small, large, whole in zip(
        *(splits_of(dataset, n=3, train_share=s) for s in (0.1, 0.5, 1)), strict=True
    ):
        assert small.test.tolist() == large.test.tolist() == whole.test.tolist()
        assert set(small.development) < set(large.development) < set(whole.development)
        assert len(small.development) == pytest.approx(20, abs=1)


def test_the_column_of_a_split_is_no_feature_and_dates_are_read_as_the_table_writes_them(trial):
    frame = trial(120).assign(seen=pd.date_range("2020-01-01", periods=120).strftime("%d/%m/%Y"))
    frame.loc[0, "site"] = None
    dataset = from_frame(frame, outcome="died", known=["marker", "site"])
    by_site = holding_apart(dataset, Folds(by="site"))
    assert [feature.name for feature in by_site.cohort.features] == ["marker"]
    assert [(step.reason, step.patients) for step in by_site.exclusions] == [("site not recorded", 1)]
    assert splits_of(dataset, by="seen", test_from="2020-04-01")[0].test.tolist() == list(range(91, 120))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "ward"}, "no column.*site, day"),
        ({"by": "day"}, "cohort.group=day"),
        ({"by": "site", "test": ["9"]}, "no value of 'site'"),
        ({"by": "site", "n": 3}, "different designs"),
        ({"by": "site", "only": (5,)}, "from 0 to 4"),
        ({"test": ["1"]}, "folds.by=COLUMN"),
        ({"by": "day", "test_from": 500}, "no patient to test"),
        ({"by": "day", "test_from": "May"}, "should be a number, or a date written like"),
        ({"train_share": 0}, "above 0"),
    ],
)
def test_a_design_that_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Folds(**settings).numbers(len(splits_of(hospital(0), **settings)))
