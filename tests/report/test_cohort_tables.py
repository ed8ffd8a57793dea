import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg.cohort import Cohort, Dataset, Exclusion, Feature
from cohortkg.cohort.rarity import rare_features
from cohortkg.cohort.summaries import summarise
from cohortkg.report.cohort_tables import cleaning_table, feature_title, flow_table, table_one
from cohortkg.report.exact_table import exact_table_one


def cohort_of(size, features=(), rows=()):
    table = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value", "category"])
    table["patient"] = table["patient"].map("{:04}".format)
    return Cohort.create([f"{i:04}" for i in range(size)], features, table)


def with_levels(levels):
    rows = [(i, "ward", None, None, level) for i, level in enumerate(levels) if level]
    return cohort_of(len(levels), [Feature("ward", "category")], rows)


def described(cohort, groups=None):
    groups = np.arange(len(cohort)) % 2 if groups is None else np.asarray(groups)
    table = table_one(cohort, groups, [f"g{i}" for i in range(groups.max() + 1)])
    return [row[1:] for row in json.loads(json.dumps(table.to_numpy().tolist()))]


def flow(size, *left_out):
    steps = tuple(Exclusion("a reason", count) for count in left_out)
    return flow_table(Dataset("test", cohort_of(size), exclusions=steps))["Patients"].tolist()


def test_the_flow_adds_up():
    assert flow(100, 2000, 0, 30) == ["2,130", "2,000", "0", "30", "100"]
    assert flow(100) == ["100", "100"]


def test_a_small_step_of_the_flow_does_not_follow_by_subtraction():
    assert flow(100, 2000, 3, 30) == ["2,133", "2,000", "hidden", "hidden", "100"]
    assert flow(100, 3) == ["hidden", "hidden", "100"]
    assert flow(2, 98) == ["100", "hidden", "hidden"]


def test_cleaning_steps_are_counted_in_bands():
    dataset = Dataset("test", cohort_of(50), cleaning={"a": 10, "b": 0, "c": 11, "d": 1240})
    assert cleaning_table(dataset).to_numpy().tolist() == [
        ["a", "<11"],
        ["c", "11 to 20"],
        ["d", "1,231 to 1,240"],
    ]


@pytest.mark.parametrize("few", [1, 9])
def test_no_band_narrows_down_a_few_patients_who_are_left_out_or_lack_a_value(few):
    steps = {"every row of the source": 309 + few, "all but a few": 309 - few}
    dataset = Dataset("test", cohort_of(309), exclusions=(Exclusion("a reason", few),), cleaning=steps)
    assert set(cleaning_table(dataset)["Cells or rows"]) == {"about one per row"}


def test_a_measurement_is_not_rare_because_one_of_its_summaries_is():
    rows = [(i, "sodium", 1, 140, None) for i in range(40)] + [(0, "sodium", 2, 131, None)]
    rare = rare_features(summarise(cohort_of(40, [Feature("sodium", "quantity")], rows)))
    assert "sodium.slope" in rare and "sodium" not in rare


def test_the_private_table_has_a_column_that_is_only_named_like_a_summary():
    cohort = cohort_of(2, [Feature("pulse.mean", "quantity")], [(0, "pulse.mean", None, 80, None)])
    assert "pulse.mean" in set(exact_table_one(cohort, np.zeros(2, int), [])["Feature"])


def test_table_one_of_each_kind():
    features = [
        Feature("age", "quantity", "age", unit="a"),
        Feature("drain", "event"),
        Feature("sex", "category"),
    ]
    rows = [(i, "age", None, i, None) for i in range(70)]
    rows += [(i, "drain", hours, None, None) for i in range(40) for hours in (1, 2)]
    rows += [(i, "sex", None, None, "f" if i < 30 else "m") for i in range(100)]

    assert described(cohort_of(100, features, rows)) == [
        ["n", "100", "50", "50"],
        ["median [quartiles]", "34.5 [17.2, 51.8]", "34 [17, 51]", "35 [18, 52]"],
        ["not recorded", "30 (30.0%)", "15 (30.0%)", "15 (30.0%)"],
        ["recorded", "40 (40.0%)", "20 (40.0%)", "20 (40.0%)"],
        ["f", "30 (30.0%)", "15 (30.0%)", "15 (30.0%)"],
        ["m", "70 (70.0%)", "35 (70.0%)", "35 (70.0%)"],
    ]


def test_summaries_and_single_observations_are_described_alike():
    rows = [(i, "sodium", hours, 150 - hours + i, None) for i in range(40) for hours in (9, 1)]
    cohort = cohort_of(40, [Feature("sodium", "quantity")], rows)
    assert described(cohort) == described(summarise(cohort))
    assert described(cohort)[1][1] == "168 [159, 178]"


def test_rare_levels_are_pooled_and_never_named():
    table = described(with_levels(["icu"] * 60 + ["ward"] * 28 + ["kuru"] * 6 + ["rabies"] * 6))
    assert [row[:2] for row in table[1:]] == [
        ["icu", "60 (60.0%)"],
        ["ward", "28 (28.0%)"],
        ["other levels", "12 (12.0%)"],
    ]


@pytest.mark.parametrize(("ward", "name"), [(39, "ward and the rest"), (11, "other levels or not recorded")])
def test_a_small_rest_joins_the_rarest_level(ward, name):
    table = described(with_levels(["icu"] * (99 - ward) + ["ward"] * ward + [None]))
    assert table[-1][:2] == [name, f"{ward + 1} ({ward + 1}.0%)"]


def test_a_level_that_nearly_all_have_is_not_said_to_be_everyones():
    assert described(with_levels(["no"] * 55 + ["yes"] * 5))[1:] == [["no", ">49", "hidden", "hidden"]]


@pytest.mark.parametrize(("label", "title"), [("Age", "Age (years)"), ("Age (y)", "Age (y)")])
def test_a_unit_is_said_once(label, title):
    assert feature_title(Feature("age", "quantity", label=label, unit="a")) == title


def test_a_patient_may_have_several_levels():
    rows = [(i, "ward", 1, None, "icu") for i in range(60)] + [(i, "ward", 2, None, "or") for i in range(30)]
    table = described(cohort_of(100, [Feature("ward", "category")], rows))
    assert [row[:2] for row in table[1:]] == [["ever icu", "60 (60.0%)"], ["ever or", "30 (30.0%)"]]


def test_a_few_missing_values_hide_their_count_but_not_the_median():
    rows = [(i, "age", None, 60, None) for i in range(97)]
    assert described(cohort_of(100, [Feature("age", "quantity")], rows))[1:] == [
        ["median [quartiles]", *["60 [60, 60]"] * 3],
        ["not recorded", "<11", "hidden", "hidden"],
    ]


def test_a_small_group_and_its_cover_show_nothing():
    table = described(with_levels(["icu", "ward"] * 100), [0] * 150 + [1] * 46 + [2] * 4)
    assert [row[2] for row in table] == ["150", "75 (50.0%)", "75 (50.0%)"]
    assert {cell for row in table for cell in row[3:]} == {"hidden"}


@given(st.integers(1, 200), st.integers(1, 4), st.integers(0, 999))
def test_no_row_or_column_leaves_a_small_remainder(size, count, seed):
    random = np.random.default_rng(seed)
    levels = random.choice(["a", "b", "c", ""], size, p=random.dirichlet([1] * 4))
    table = described(with_levels(levels), random.choice(count, size, p=random.dirichlet([2] * count)))
    cells = [[cell.split(" ")[0] for cell in row[1:]] for row in table if row[0] != "not listed"]
    numbers = np.array([[float(cell) if cell.isdigit() else np.nan for cell in row] for row in cells])

    rests = [
        numbers,
        numbers[:, 0] - np.nansum(numbers[:, 1:], axis=1),
        numbers[0] - np.nansum(numbers[1:], axis=0),
    ]
    assert not any(((rest > 0) & (rest < 11)).any() for rest in rests)


def test_thousands_of_events_give_a_short_table():
    features = [Feature(f"code{i}", "event") for i in range(3000)]
    rows = [(i, f"code{code}", 1, None, None) for code in range(3000) for i in range(24 if code < 200 else 2)]
    table = table_one(cohort_of(100, features, rows), np.arange(100) % 2, ["All", "b"])

    assert len(table) == 82
    assert table.columns.is_unique
    assert all(int(name[4:]) < 200 for name in table["Feature"][1:-1])
