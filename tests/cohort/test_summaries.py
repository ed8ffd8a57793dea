from statistics import fmean, linear_regression, median, stdev

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.summaries import SUMMARIES, summarise
from cohortkg.errors import CheckFailed, InputError

SODIUM = Feature("sodium", "quantity", "lab", "Sodium", "mmol/L", Code("LOINC", "2951-2"))
TWICE = [("a", "sodium", 1, 140, None), ("a", "sodium", 2, 150, None)]


def cohort_of(features, rows, landmark=24):
    table = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value", "category"])
    return Cohort.create(["a", "b", "c"], features, table, landmark)


def values_of(cohort):
    return {(row.patient, row.feature): row.value for row in cohort.to_frame().itertuples()}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-5, 23), st.integers(-50, 50)), min_size=4))
def test_summaries_match_a_plain_calculation(readings):
    expected = {}
    for patient in {reading[0] for reading in readings}:
        hours, series = zip(
            *[(at, value) for owner, at, value in sorted(readings) if owner == patient], strict=True
        )
        results = {"first": series[0], "last": series[-1], "lowest": min(series), "highest": max(series)}
        results |= {"mean": fmean(series), "count": len(series), "median": median(series), "sum": sum(series)}
        if len(series) > 1:
            results["spread"] = stdev(series)
        if len(set(hours)) > 1:
            results["slope"] = linear_regression(hours, series).slope
        for name, start in (("late", 12), ("final", 20)):
            if inside := [value for at, value in zip(hours, series, strict=True) if at >= start]:
                results[name] = fmean(inside)
        expected |= {(patient, f"sodium.{name}"): value for name, value in results.items()}

    rows = [(patient, "sodium", hours, value, None) for patient, hours, value in readings]
    summarised = summarise(cohort_of([SODIUM], rows))

    assert values_of(summarised) == pytest.approx(expected, abs=1e-9)
    assert summarised.observations["hours"].isna().all()


def test_a_summary_that_is_no_measurement_has_no_unit_code_or_group():
    features = summarise(cohort_of([SODIUM], TWICE)).features
    described = {f.name.removeprefix("sodium."): (f.group, f.unit, f.code, f.baseline) for f in features}

    for name in ("count", "spread", "sum", "slope"):
        assert described.pop(name) == ("other", None, None, True)
    assert set(described.values()) == {("lab", "mmol/L", SODIUM.code, True)}
    assert len({feature.label for feature in features}) == len(SUMMARIES)


def test_without_a_landmark_the_windows_end_with_the_patients_record():
    rows = [*TWICE, ("a", "sodium", 7, 120, None), ("a", "drain", 9, None, None)]
    values = values_of(summarise(cohort_of([SODIUM, Feature("drain", "event")], rows, landmark=None)))
    assert values["a", "sodium.late"] == 120
    assert ("a", "sodium.final") not in values


def test_other_features_are_left_alone():
    others = [Feature("drain", "event"), Feature("ward", "category"), Feature("weight", "quantity")]
    rows = [
        *[("a", "drain", hours, None, None) for hours in (1, 2)],
        *[("b", "ward", hours, None, "icu") for hours in (1, 2)],
        *[(patient, "weight", 3, 70, None) for patient in "ab"],
    ]
    summarised = summarise(cohort_of([SODIUM, *others], TWICE + rows))

    assert summarised.select_features({"drain", "ward", "weight"}).key == cohort_of(others, rows).key
    assert summarise(summarised) is summarised


def test_a_baseline_value_comes_first():
    weight = Feature("weight", "quantity", baseline=True)
    rows = [("a", "weight", 1, 70, None), ("a", "weight", None, 80, None)]
    values = values_of(summarise(cohort_of([weight], rows)))
    assert (values["a", "weight.first"], values["a", "weight.last"]) == (80, 70)


def test_a_late_observation_is_refused():
    with pytest.raises(CheckFailed, match="'sodium': patients b have observations at or after"):
        summarise(cohort_of([SODIUM], [*TWICE, ("b", "sodium", 24, 120, None)]))


def test_an_untimed_observation_is_not_passed_off_as_baseline():
    with pytest.raises(InputError, match="without a time"):
        summarise(cohort_of([SODIUM], [*TWICE, ("b", "sodium", None, 120, None)]))


def test_summaries_of_the_whole_stay_cannot_take_a_landmark_afterwards():
    whole_stay = summarise(cohort_of([SODIUM], [*TWICE, ("a", "sodium", 99, 120, None)], landmark=None))
    with pytest.raises(InputError, match=r"sodium\.last"):
        before_landmark(whole_stay, 24)


def test_a_name_that_a_summary_needs_is_refused():
    with pytest.raises(InputError, match=r"need the names sodium\.mean"):
        summarise(cohort_of([SODIUM, Feature("sodium.mean", "quantity")], TWICE))
