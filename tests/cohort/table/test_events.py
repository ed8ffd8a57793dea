import pytest

from cohortkg.errors import InputError

PATIENTS = """id,age,admitted,stay_hours,died
a,61,2024-03-14 08:00,100,no
b,47,2024-03-14 20:00,24.01,yes
c,75,2024-03-15 08:00,24,yes
d,52,2024-03-15 08:00,,no
"""
HEADER = "id,time,feature,value,unit\n"
AT_24 = {"outcome": "died", "landmark": 24, "follow_up": "stay_hours", "baseline": ["age"]}


@pytest.mark.parametrize(
    ("times", "settings"),
    [
        (["23:59", "24:00", "24:01"], {}),
        ([1439, 1440, 1441], {"events_time_unit": "minutes"}),
        (["2024-03-15 07:59", "2024-03-15 08:00", "2024-03-15 08:01"], {"admission": "admitted"}),
        (["15/03/2024 07:59", "15/03/2024 08:00", "15/03/2024 08:01"], {"admission": "admitted"}),
    ],
)
def test_only_what_is_strictly_before_the_landmark_stays(load, seen, times, settings):
    events = HEADER + "".join(f"a,{time},ATC:C08CA06,,\n" for time in times)
    dataset = load(PATIENTS, events=events, **AT_24, **settings)
    assert seen(dataset, "ATC:C08CA06", "hours") == [("a", pytest.approx(23 + 59 / 60))]
    assert dataset.cleaning["observation at or after the landmark left out"] == 2
    assert (dataset.cohort.landmark, dataset.cohort.features[0].group) == (24, "drug")
    assert [(f.name, f.kind, str(f.code)) for f in dataset.cohort.features] == [
        ("ATC:C08CA06", "event", "ATC:C08CA06"),
        ("age", "quantity", "None"),
    ]


def test_only_patients_at_risk_enter(load):
    dataset = load(PATIENTS, **AT_24)
    assert dataset.cohort.patients == ("a", "b")
    assert [(step.reason, step.patients) for step in dataset.exclusions] == [
        ("end of follow-up not recorded", 1),
        ("no longer at risk at 24 hours", 1),
    ]


@pytest.mark.parametrize("name", ["stay_days", "stay"])
def test_follow_up_in_days(load, name):
    unit = "days" if name == "stay" else None
    settings = AT_24 | {"follow_up": name, "follow_up_unit": unit}
    assert load(f"id,age,{name},died\na,50,1,yes\nb,60,1.5,no\n", **settings).cohort.patients == ("b",)


@pytest.mark.parametrize(
    ("events", "settings", "message"),
    [
        ("a,1,bleed,,\na,,bleed,,\n", {}, r"without a time.*'bleed' \(events\.csv, row 3\)"),
        (None, {"follow_up": None, "all_at_risk": True}, "without a time.*'stay_hours'.*cohort.baseline"),
        (None, {"follow_up": None, "exclude": ["stay_hours"]}, "still at risk.*cohort.follow_up"),
        (None, {"follow_up": "age", "baseline": []}, "cohort.follow_up_unit"),
        (None, {"landmark": 500}, "No patient.*no longer at risk at 500 hours: 3"),
        (None, {"landmark": -1}, "positive number"),
        ("a,2024-03-14 09:00,bleed,,\n", {}, "row 2.*cohort.admission"),
        ("a,09:00,bleed,,\n", {"admission": "admitted"}, "time of day"),
        ("a,2024-03-14 09:00Z,bleed,,\n", {"admission": "admitted"}, "time zone"),
        ("a,45365.4,bleed,,\n", {}, "date stored as a number, which may count from 1900"),
        ("a,2024-03-14 09:00,bleed,,\n", {"admission": "age", "baseline": []}, "'age'.*may count from 1900"),
        ("a,soon,bleed,,\n", {}, "row 2.*'soon' is not a time"),
        ("a,1,crea,1.1,mg/dL\nb,1,crea,1,mg/dL\nb,2,crea,88,umol/L\n", {}, "row 4.*another unit"),
        ("a,1,bleed,,\nB,1,bleed,,\n", {}, "row 3.*'B' is written otherwise"),
        ("z,1,bleed,,\n", {}, "nor is any other"),
        ("a,1,sodium,,mmol/L\n", {}, "no row has a value"),
        ("a,1,,3,\n", {}, "names no feature"),
    ],
)
def test_refusals(load, events, settings, message):
    with pytest.raises(InputError, match=message):
        load(PATIENTS, events=events and HEADER + events, **AT_24 | settings)


def test_a_bare_date_counts_only_if_the_whole_day_is_before_the_landmark(load, seen):
    events = HEADER + "a,2024-03-14,bleed,,\na,2024-03-15,bleed,,\n"
    assert seen(load(PATIENTS, events=events, admission="admitted", **AT_24), "bleed", "hours") == [("a", -8)]


def test_repeats_become_summaries_or_stay_single(load, seen):
    events = (
        HEADER + "a,9,sodium,130,mmol/l\na,1,sodium,140,mmol/L\na,30,sodium,170,mmol/L\nz,1,sodium,150,\n"
    )
    summarised = load(PATIENTS, events=events, **AT_24)
    names = ["first", "last", "lowest", "highest", "mean", "count"]
    assert [seen(summarised, f"sodium.{name}")[0][1] for name in names] == [140, 130, 130, 140, 135, 2]
    assert summarised.cleaning["id: event of a patient who is not in the table left out"] == 1
    single = load(PATIENTS, events=events, repeated="single", **AT_24)
    assert seen(single, "sodium") == [("a", 140), ("a", 130)]
    assert single.cohort.features[-1].unit == "mmol/L"


def test_a_feature_named_almost_like_another_is_that_feature_and_told(load, seen, caplog):
    dataset = load(PATIENTS, events=HEADER + "a,1,bleed,,\nb,1,bleed,,\nb,2,bleed.,,\n")
    assert len(seen(dataset, "bleed")) == 3
    assert "events.csv, row 4, 'feature': 'bleed.'" in caplog.text


@pytest.mark.parametrize(
    ("name", "hours"),
    [("week", 336), ("month", 1461), ("time (y)", 17_532), ("seconds", 2 / 3600), ("time_a", 2)],
)
def test_the_name_of_a_column_of_times_gives_their_unit(load, seen, name, hours):
    dataset = load(PATIENTS, events=f"id,{name},feature\na,2,bleed\n", events_time=name)
    assert seen(dataset, "bleed", "hours") == [("a", pytest.approx(hours))]


def test_dates_as_numbers_are_read_only_if_they_need_no_origin(load, seen):
    patients, events = "id,age,admitted\na,61,20240228\n", "id,date,feature\na,{},bleed\n"
    dataset = load(patients, events=events.format(20240301), admission="admitted")
    assert seen(dataset, "bleed", "hours") == [("a", 48)]
    with pytest.raises(InputError, match="date stored as a number"):
        load(patients, events=events.format(19783), admission="admitted")


def test_no_cleaning_step_names_what_few_patients_have_and_the_cohort_lacks(load):
    events = HEADER + "a,30,kuru,5,\nb,1,kuru,NA,\n"
    steps = load(PATIENTS, events=events, **AT_24).cleaning
    assert steps["rare features: marker read as missing"] == 1
    assert "kuru" not in str(steps)


def test_values_under_an_unusual_name_are_not_lost(load, seen):
    events = "patient,hours,item,reading\na,1,sodium,140\nb,2,rhythm,sinus\n"
    with pytest.raises(InputError, match="does 'reading' hold the values"):
        load(PATIENTS, events=events)
    dataset = load(PATIENTS, events=events, events_value="reading")
    assert (seen(dataset, "sodium"), seen(dataset, "rhythm", "category")) == ([("a", 140)], [("b", "sinus")])


def test_columns_may_have_times_and_share_a_feature(load, seen):
    text = "id,gcs0,gcs12,gcs48,drain,lactate,drawn,coiled\na,14,12,3,5,2.5,30,yes\nb,15,,15,,1.5,2,no\n"
    file = """columns:
  gcs0: {name: gcs, time: 0}
  gcs12: {name: gcs, time: 12}
  gcs48: {name: gcs, time: 48}
  drain: {time: drain}
  lactate: {time: drawn}
  coiled: {type: event, baseline: true}
"""
    dataset = load(text, file=file, landmark=24, all_at_risk=True, repeated="single")
    assert [feature.name for feature in dataset.cohort.features] == ["coiled", "drain", "gcs", "lactate"]
    assert seen(dataset, "gcs") == [("a", 14), ("a", 12), ("b", 15)]
    assert seen(dataset, "drain", "hours") == [("a", 5)]
    assert seen(dataset, "lactate") == [("b", 1.5)]
    assert [patient for patient, _ in seen(dataset, "coiled")] == ["a"]


def test_derived_ids_do_not_depend_on_what_came_after_the_landmark(load):
    settings = {"file": "columns: {early: {time: 1}, late: {time: 30}}", "landmark": 24, "all_at_risk": True}
    first, second = (load(f"early,late\n5,{late}\n6,7\n", **settings).cohort for late in (8, 9))
    assert first.key == second.key


def test_a_column_groups_the_events_into_encounters_with_their_times(load):
    events = """id,time,feature,value,visit,arrived,left
a,2024-03-14 09:00,sodium,140,V9,2024-03-14 08:30,2024-03-14
a,2024-03-15 07:00,drain,,V1,2024-03-15 06:00,2024-03-15
b,2024-03-14 21:00,sodium,150,NA,,
"""
    roles = {"events_encounter": "visit", "events_encounter_start": "arrived", "events_encounter_end": "left"}
    dataset = load(PATIENTS, events=events, admission="admitted", **AT_24, **roles)
    rows = dataset.cohort.observations.dropna(subset="hours").sort_values(["patient", "hours"])
    found = rows[["encounter", "encounter_start", "encounter_end"]].fillna(-1).to_numpy().tolist()
    # The second ended on the landmark's day, so perhaps after it.
    assert found == [[1, 0.5, 16], [2, 22, -1], [-1, -1, -1]]
    assert dataset.cohort_file.events.encounter == "visit"


def test_a_group_of_ones_own_is_declared_in_the_cohort_file(load):
    columns = "columns:\n  age: {group: imaging}\n"
    with pytest.raises(InputError, match=r"columns\.age\.group .* `feature_groups`"):
        load(PATIENTS, file=columns)
    features = load(PATIENTS, file=f"feature_groups: [imaging]\n{columns}").cohort.features
    assert "imaging" in {feature.group for feature in features}
