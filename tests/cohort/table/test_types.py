"""Values decide a column's type, and what they leave in doubt is asked about."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.table import from_frame, load_table
from cohortkg.errors import InputError


def kind_of(name, values, **settings):
    dataset = from_frame(pd.DataFrame({name: values, "other": 5}), **settings)
    return {feature.name: feature.kind for feature in dataset.cohort.features}.get(name)


def compact_dates(random):
    return [
        f"19{random.integers(30, 99)}{random.integers(1, 13):02}{random.integers(1, 29):02}"
        for _ in range(300)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "draw", "kind"),
    [
        ("dx_age", lambda r: r.integers(20, 80, 300), "quantity"),
        ("icd_count", lambda r: r.integers(0, 6, 300), "quantity"),
        ("dx_bmi", lambda r: r.normal(27, 4, 300).round(1), "quantity"),
        ("years_diagnosis", lambda r: r.integers(0, 30, 300), "quantity"),
        ("dx_primary", lambda r: r.choice([4019, 25000, 4280, 486], 300), "category"),
        ("reason", lambda r: r.choice(["428", "250.83", "414", "786", "V57", "E888"], 300), "category"),
        ("nhs_number", lambda r: r.integers(10**8, 10**9, 300), None),
        ("ref", lambda r: r.integers(2 * 10**7, 10**9, 300), None),
        ("dob", compact_dates, None),
        ("x", lambda r: np.repeat(compact_dates(r)[:5], 60).astype(int), None),
        ("discharge_date", lambda r: r.integers(45000, 45400, 300), None),
        ("dob", lambda r: r.integers(11000, 36000, 300), None),
        ("left", lambda r: r.uniform(45000, 45400, 300), None),
        ("days_since_index_date", lambda r: r.integers(0, 9000, 300), "quantity"),
        ("cost", lambda r: r.lognormal(10.6, 1, 300).round(), "quantity"),
        ("viral_load", lambda r: r.lognormal(15, 2, 300).round(), "quantity"),
        ("red_cells", lambda r: r.integers(3000, 6000, 300) * 1000, "quantity"),
    ],
)
def test_values_decide_the_type(seed, name, draw, kind):
    assert kind_of(name, draw(np.random.default_rng(seed))) == kind


def test_a_doubtful_column_is_named_with_the_way_to_bring_it_in(caplog):
    values = np.random.default_rng(0).integers(40000, 48000, 50)
    assert kind_of("salary", values) is None
    assert "'salary' (it may hold dates stored as numbers)" in caplog.text
    assert "cohort.quantities" in caplog.text
    assert kind_of("salary", values, quantities=["salary"]) == "quantity"


@pytest.mark.parametrize(
    ("ordinary", "code", "times"),
    [
        (range(130, 150), -1, 1),
        (range(15, 45), -99, 21),
        (range(15), -1, 9),
        (range(-9, 9), 999, 1),
        ([0, 1], -9, 2),
    ],
)
def test_a_code_for_missing_is_asked_about(seen, ordinary, code, times):
    frame = pd.DataFrame({"x": [*ordinary, *[code] * times], "other": 5})
    with pytest.raises(InputError, match=rf"may be a code for missing.*'cohort.missing=\[{code}\]'"):
        from_frame(frame)
    dataset = from_frame(frame, missing=[code])
    assert len(seen(dataset, "x")) == len(ordinary)
    assert dataset.cleaning == {"x: marker read as missing": times}


@pytest.mark.parametrize("values", [range(-5, 5), [-1, 0, 1] * 9, range(60, 100), [-1, *range(12)]])
def test_the_same_numbers_stay_where_they_are_measurements(seen, values):
    assert len(seen(from_frame(pd.DataFrame({"x": values})), "x")) == len(values)


def test_a_marker_for_the_whole_table_spares_a_measurement(seen):
    dataset = from_frame(pd.DataFrame({"sodium": [140, -1, 135], "excess": [-4, -1, 3]}), missing=[-1])
    assert (len(seen(dataset, "sodium")), len(seen(dataset, "excess"))) == (2, 3)


@pytest.mark.parametrize(
    ("classes", "odd"),
    [(["N", "Y"], "U"), ([0, 1], 9), (["no", "yes"], "lost"), (["home", "dead"], "Unknown")],
)
def test_an_unknown_outcome_is_no_third_class(classes, odd):
    frame = pd.DataFrame({"x": np.arange(45) / 7, "died": [*classes * 20, *[odd] * 5]})
    with pytest.raises(InputError, match=rf"row 41.*would be a class.*cohort.missing=\[{odd}\]"):
        from_frame(frame, outcome="died")
    dataset = from_frame(frame, outcome="died", missing=[odd])
    assert (len(dataset.outcome.classes), dataset.exclusions[0].patients) == (2, 5)
    listed = {"died": {"levels": [*classes, odd]}}
    assert len(from_frame(frame, outcome="died", columns=listed).outcome.classes) == 3


@pytest.mark.parametrize("dates", [1, 8])
def test_dates_among_ranges_in_a_workbook_are_refused(tmp_path, dates):
    sizes = ["20-24", "25-29", "30-34", *[datetime(2024, 5, 9)] * dates]
    pd.DataFrame({"size": sizes, "other": 5}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match=r"row 5, 'size'.*is a date among other texts"):
        load_table(tmp_path / "t.xlsx")


def test_so_are_they_once_the_workbook_is_saved_as_text(load):
    with pytest.raises(InputError, match=r"row 3, 'size': '09-May'.*is a date among other texts"):
        load("size,other\n20-24,5\n09-May,5\n")


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_stored_numbers_and_times_ignore_the_settings_for_text(tmp_path, seen, ending):
    frame = pd.DataFrame({"id": ["a"], "ph": [7.459], "in": [datetime(2024, 2, 1, 8)]})
    getattr(frame, {"parquet": "to_parquet", "xlsx": "to_excel"}[ending])(
        tmp_path / f"t.{ending}", index=False
    )
    (tmp_path / "e.csv").write_text("id;time;feature;value\na;01.02.2024 09:30;ph;7,301\n")
    settings = {"events": tmp_path / "e.csv", "admission": "in", "decimal": ",", "repeated": "single"}
    dataset = load_table(tmp_path / f"t.{ending}", **settings)
    assert sorted(value for _, value in seen(dataset, "ph")) == [7.301, 7.459]
    assert seen(dataset, "ph", "hours")[0] == ("a", 1.5)


def test_timestamps_with_a_zone_are_instants(seen):
    def at(text, zone):
        return [pd.Timestamp(text, tz=zone)]

    table = pd.DataFrame(
        {"id": ["a"], "age": np.float32([37.1]), "in": at("2024-03-31 01:00", "Europe/Paris")}
    )
    events = pd.DataFrame({"id": ["a"], "time": at("2024-03-31 04:00", "Europe/Paris"), "feature": ["fall"]})
    dataset = from_frame(table, events=events, admission="in")
    assert (seen(dataset, "fall", "hours"), seen(dataset, "age")) == ([("a", 2)], [("a", 37.1)])
