import pandas as pd
import pytest

from cohortkg.cohort import Cohort, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.errors import InputError

AGE = Feature("age", "quantity", baseline=True)
DRAIN = Feature("drain", "event")


def cohort_of(features, *rows):
    table = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value", "category"])
    return Cohort.create(["a", "b"], features, table)


def test_only_what_is_strictly_before_the_landmark_stays():
    times = [-2, 23 + 59 / 60, 24, 24 + 1 / 60]
    drains = [("a", "drain", hours, None, None) for hours in times]
    cut = before_landmark(cohort_of([AGE, DRAIN], ("b", "age", None, 60, None), *drains), 24)

    assert cut.landmark == 24
    assert cut.patients == ("a", "b")
    assert cut.observations["hours"].dropna().tolist() == pytest.approx(times[:2])
    assert cut.observations["value"].dropna().tolist() == [60]


@pytest.mark.parametrize(
    ("feature", "value"), [(DRAIN, None), (Feature("length_of_stay", "quantity"), 9)], ids=["event", "stay"]
)
def test_an_untimed_observation_must_be_declared_known_at_baseline(feature, value):
    cohort = cohort_of([AGE, feature], ("a", "age", None, 60, None), ("a", feature.name, None, value, None))
    with pytest.raises(InputError, match=rf"after it: '{feature.name}'\. Declare a feature `baseline`"):
        before_landmark(cohort, 24)


def test_a_late_record_leaves_no_trace():
    features = [Feature("ward", "category", baseline=True)]
    early, late = ("a", "ward", 1, None, "icu"), ("a", "ward", 30, None, "mortuary")
    with_late = before_landmark(cohort_of(features, early, late), 24)
    assert with_late.key == before_landmark(cohort_of(features, early), 24).key


@pytest.mark.parametrize("hours", [0, -1, float("nan"), float("inf"), "0d", "3m", "1e9d", "soon"])
def test_the_landmark_is_a_positive_time(hours):
    with pytest.raises(InputError, match="positive number of hours"):
        before_landmark(cohort_of([DRAIN]), hours)


@pytest.mark.parametrize(("given", "hours"), [("365d", 8760), ("36h", 36), ("90min", 1.5), ("2 Weeks", 336)])
def test_a_landmark_takes_a_unit(given, hours):
    assert before_landmark(cohort_of([DRAIN]), given).landmark == hours


def test_a_landmark_cannot_be_moved():
    cut = before_landmark(cohort_of([DRAIN]), 48)
    assert before_landmark(cut, 48).key == cut.key
    with pytest.raises(InputError, match="already cut at 48 hours"):
        before_landmark(cut, 24)
