import shutil

import pytest

from cohortkg.cohort.physionet2012 import load_physionet2012
from cohortkg.errors import InputError

FIRST = """00:00,Age,54
00:00,Gender,0
00:00,Height,-1
00:00,ICUType,4
00:07,HR,70
00:30,MechVent,0
01:30,MechVent,1
02:30,MechVent,1
03:00,,1.9
04:00,Temp,-17.8
47:59,HR,90
48:00,HR,0
48:00,Lactate,9
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set-c").mkdir()
    for patient, rows in {"101": FIRST, "102": "00:00,Gender,-1\n"}.items():
        record = f"Time,Parameter,Value\n00:00,RecordID,{patient}\n{rows}"
        (tmp_path / "set-c" / f"{patient}.txt").write_text(record)
    (tmp_path / "Outcomes-c.txt").write_text(
        "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n102,6,1,5,-1,0\n101,9,8,4,3,1\n"
    )
    return tmp_path


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_record_becomes_summaries_of_what_preceded_the_landmark(folder):
    dataset = load_physionet2012(folder, set="c")
    rows = dataset.cohort.to_frame().set_index("feature")

    assert rows["value"].dropna().to_dict() == {
        "age": 54,
        "heart_rate.first": 70,
        "heart_rate.last": 90,
        "heart_rate.lowest": 70,
        "heart_rate.highest": 90,
        "heart_rate.mean": 80,
        "heart_rate.count": 2,
        "heart_rate.median": 80,
        "heart_rate.sum": 160,
        "heart_rate.spread": pytest.approx(200**0.5),
        "heart_rate.slope": pytest.approx(0.418, abs=0.001),
        "heart_rate.late": 90,
        "heart_rate.final": 90,
        "temperature": -17.8,
    }
    assert rows["category"].dropna().to_dict() == {"icu_type": "surgical", "sex": "female"}
    assert rows["hours"].dropna().tolist() == [4, 1.5]
    assert {feature.name for feature in dataset.cohort.features} == set(rows.index)
    assert dataset.cohort.patients == ("101", "102")
    assert [dataset.outcome.classes[i] for i in dataset.outcome.labels] == ["died", "survived"]
    assert dataset.cleaning == {
        "rows without a parameter: left out": 1,
        "rows at or after the landmark: left out": 2,
        "the marker for unknown: read as not recorded": 2,
        "ventilation: recorded as absent, no event": 1,
        "temperature: outside the plausible range, kept": 1,
        "repeats of an event: only its first time is used": 1,
    }


def test_single_observations_under_an_earlier_landmark(folder):
    rows = load_physionet2012(folder, set="c", landmark=4, repeated="single").cohort.to_frame()
    assert rows["feature"][rows["hours"].notna()].tolist() == ["heart_rate", "ventilation", "ventilation"]


@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_an_archive_gives_the_same_cohort_and_a_cut_one_is_refused(folder, packing):
    unpacked = load_physionet2012(folder, set="c").cohort.key
    edit(folder / "set-c/101.txt", "\n", "\r\n")
    archive = folder / shutil.make_archive(folder / "set-c", packing, folder, "set-c")
    shutil.rmtree(folder / "set-c")
    assert load_physionet2012(folder, set="C").cohort.key == unpacked

    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="Cannot read"):
        load_physionet2012(folder, set="c")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("set-c/101.txt", "HR,70", "HR,high", r"101\.txt, line 7: '00:07,HR,high' has no number"),
        ("set-c/101.txt", "HR,70", "HR,70,5", r"101\.txt, line 7: expected three fields"),
        ("set-c/101.txt", "00:07,HR,70", "\n00:07,HR", r"101\.txt, line 8: expected three fields"),
        ("set-c/101.txt", "00:07,HR,70", "\n00:07,HR,high", r"101\.txt, line 8: .* has no number"),
        ("set-c/101.txt", "HR,70", "Pulse,70", "unknown parameter"),
        ("set-c/101.txt", "00:07", "7 min", "no time"),
        ("set-c/102.txt", "Gender,-1", "Gender,2", r"102\.txt, line 3: .* unknown level"),
        ("set-c/102.txt", "RecordID,102", "RecordID,101", "differs from the file's name"),
        ("set-c/102.txt", "Time,", "Hour,", "does not start with"),
        ("Outcomes-c.txt", "102,", "101,", "repeats 101"),
        ("Outcomes-c.txt", "102,", "103,", "no outcome for 102"),
        ("Outcomes-c.txt", "3,1\n", "3,1\n103,1,1,1,1,1\n", "no record, for 103"),
        ("Outcomes-c.txt", "3,1\n", "3,\n", "neither 0 nor 1 for 101"),
    ],
)
def test_a_damaged_file_is_named(folder, file, old, new, message):
    edit(folder / file, old, new)
    with pytest.raises(InputError, match=message):
        load_physionet2012(folder, set="c")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"set": "a"}, "none of set-a, "), ({"landmark": 72}, "at most 48"), ({"repeated": "all"}, "neither")],
)
def test_wrong_settings(folder, settings, message):
    with pytest.raises(InputError, match=message):
        load_physionet2012(folder, **{"set": "c", **settings})


@pytest.mark.slow
def test_every_row_of_set_a_is_accounted_for(shared):
    dataset = load_physionet2012(shared / "data/physionet-2012", repeated="single")
    left_out = sum(count for key, count in dataset.cleaning.items() if not key.endswith("kept"))

    assert (len(dataset.cohort), dataset.outcome.labels.sum()) == (4000, 554)
    assert dataset.cleaning["rows at or after the landmark: left out"] == 455
    assert len(dataset.cohort.observations) + left_out == 1_757_980 - 4000


def test_sets_are_pooled_and_each_patients_set_is_held_apart(folder):
    shutil.copytree(folder / "set-c", folder / "set-a")
    shutil.copy(folder / "Outcomes-c.txt", folder / "Outcomes-a.txt")
    with pytest.raises(InputError, match="repeats records of another set: 101, 102"):
        load_physionet2012(folder, set=["a", "c"])
    for old, new in (("101", "201"), ("102", "100")):
        record = (folder / f"set-a/{old}.txt").rename(folder / f"set-a/{new}.txt")
        edit(record, old, new)
        edit(folder / "Outcomes-a.txt", old, new)
    dataset = load_physionet2012(folder, set=["c", "a"])
    assert dataset.cohort.patients == ("100", "101", "102", "201")
    assert dataset.held_apart["set"].tolist() == ["a", "c", "c", "a"]
    assert dataset.outcome.labels.tolist() == [0, 1, 0, 1]
    assert len(dataset.cohort.observations) == 2 * len(
        load_physionet2012(folder, set="c").cohort.observations
    )
