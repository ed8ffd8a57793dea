import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg.cohort import Cohort, Feature
from cohortkg.errors import InputError
from cohortkg.stratify.levels import discretise, one_per_patient


def categories(levels):
    return levels.cohort.observations["category"].tolist()


def test_a_value_on_a_stated_cutoff_belongs_above_it_and_a_gap_stays(cohort_of):
    levels = discretise(cohort_of({"TSH": [0.39, 0.4, None, 3.99, 4.0]}), cutoffs={"TSH": [0.4, 4]})
    assert categories(levels) == ["< 0.4", "0.4 to < 4", "0.4 to < 4", "≥ 4"]
    assert levels.cohort.observations["patient"].tolist() == [0, 1, 3, 4]
    assert levels.levels["TSH"] == ("< 0.4", "0.4 to < 4", "≥ 4")


@pytest.mark.parametrize("bins", [2, 3, 4])
def test_quantiles_agree_with_pandas(cohort_of, bins):
    values = np.random.default_rng(0).lognormal(size=120)
    levels = discretise(cohort_of({"x": values}), bins=bins)
    assert [levels.levels["x"].index(c) for c in categories(levels)] == list(pd.qcut(values, bins).codes)


def test_grades_keep_their_values_and_zero_is_a_level(cohort_of):
    levels = discretise(cohort_of({"grade": [0, 10, 2, None, 0]}))
    assert categories(levels) == ["0", "10", "2", "0"]
    assert levels.levels["grade"] == ("0", "2", "10")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mostly_zero_quantity_still_parts_zero_from_the_rest(cohort_of, sign):
    found = categories(discretise(cohort_of({"dose": sign * np.array([0] * 90 + list(range(1, 11)))})))
    assert sorted(pd.Series(found).value_counts()) == [10, 90]


def test_a_negative_is_the_lowest_level(cohort_of):
    levels = discretise(cohort_of({"x": ["abnormal", "Normal"]}))
    assert levels.levels["x"] == ("Normal", "abnormal")
    assert not levels.ordered


@given(st.lists(st.floats(-1e12, 1e12), min_size=7, max_size=40, unique=True), st.integers(2, 6))
def test_each_range_holds_what_its_name_says(cohort_of, values, bins):
    levels = discretise(cohort_of({"x": values}), bins=bins)
    assert len(levels.levels["x"]) == len(levels.cutoffs["x"]) + 1 >= 2
    for value, name in zip(values, categories(levels), strict=True):
        low, _, high = name.replace("≥", "").replace("to", "").partition("<")
        assert float(low or "-inf") <= value < float(high or "inf")


def test_repeats_are_summed_up_and_keep_the_last_time():
    rows = [("a", "na", 1, 130, None), ("a", "na", 2, 150, None), ("a", "na", 30, 131, None)]
    rows += [("a", "c", hour, None, level) for hour, level in enumerate("yyx")]
    rows += [("b", "c", hour, None, level) for hour, level in enumerate("yx")]
    frame = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value", "category"])
    cohort = Cohort.create("ab", [Feature("na", "quantity"), Feature("c", "category")], frame)
    single = one_per_patient(cohort).observations
    assert single["category"].dropna().tolist() == ["y", "x"]
    assert single.dropna(subset="value")[["value", "hours"]].to_numpy().tolist() == [[131, 30]]
    assert discretise(cohort).repeated == ("c", "na")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoffs": {"y": [1]}}, "not a quantity"),
        ({"cutoffs": {"x": [2, 1]}}, "rising order"),
        ({"cutoffs": {"x": []}}, "rising order"),
        ({"bins": 1}, "2 or more"),
    ],
)
def test_bad_settings_are_refused(cohort_of, options, message):
    with pytest.raises(InputError, match=message):
        discretise(cohort_of({"x": [1.0, 2.0]}), **options)
