import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.table import from_frame, load_table
from cohortkg.errors import InputError


def table(cells, name="x"):
    return f"id,{name},other\n" + "".join(f"p{i:02},{cell},5\n" for i, cell in enumerate(cells))


def features(dataset):
    return {feature.name: feature for feature in dataset.cohort.features}


def test_ids_and_codes_stay_exact(load, seen):
    dataset = load(
        "id,dx,stage_code\n007,0117,1\n7,117,\n9007199254740993,345.10,2\n9007199254740992,345.1,2\n"
    )
    assert seen(dataset, "dx", "category") == [
        ("007", "0117"),
        ("7", "117"),
        ("9007199254740992", "345.1"),
        ("9007199254740993", "345.10"),
    ]
    assert [level for _, level in seen(dataset, "stage_code", "category")] == ["1", "2", "2"]


def test_missing_zero_and_words_that_look_missing_are_three_things(load, seen):
    dataset = load("id,allergy,dose,empty\na,None,0,\nb,NA,NA,\nc,,NaN,\nd,nuts,-1.5,\n")
    assert seen(dataset, "allergy", "category") == [("a", "None"), ("b", "NA"), ("d", "nuts")]
    assert seen(dataset, "dose") == [("a", 0), ("d", -1.5)]
    assert dataset.cleaning == {
        "dose: marker read as missing": 2,
        "empty: left out, as it has no values": 4,
    }


def test_every_format_gives_one_cohort(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", "7", "9007199254740993"],
            "site_code": [117, None, 2],
            "flag": [1, 0, None],
            "smoker": [True, False, True],
            "level": [0.1 + 0.2, 12345.678912345, None],
            "allergy": ["None", "NA", None],
            "died": [0.0, 1.0, 1.0],
        }
    ).round(12)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_csv(tmp_path / "t.tsv.gz", index=False, sep=";", decimal=",")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    expected = from_frame(frame, outcome="died")
    assert set(expected.cohort.observations["category"].dropna()) == {
        "117",
        "2",
        "0",
        "1",
        "true",
        "false",
        "None",
        "NA",
    }
    for path in tmp_path.iterdir():
        dataset = load_table(path, outcome="died")
        assert (dataset.cohort.key, dataset.outcome.classes) == (expected.cohort.key, ("0", "1")), path


@pytest.mark.parametrize("seed", range(3))
def test_without_ids_neither_order_nor_outcome_shows(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.choice([2, 3, np.nan], 60), "b": random.choice(["u", "v"], 60)})
    frame["died"] = random.choice(["no", "yes"], 60)
    expected = from_frame(frame, outcome="died")
    shuffled = from_frame(frame.sample(frac=1, random_state=seed).iloc[:, ::-1], outcome="died")
    permuted = from_frame(frame.assign(died=random.permutation(frame["died"].tolist())), outcome="died")
    assert len(expected.cohort) == 60
    assert expected.cohort.key == shuffled.cohort.key == permuted.cohort.key
    assert expected.outcome.labels.tolist() == shuffled.outcome.labels.tolist()


def test_outcomes_follow_their_rows(seen):
    values = np.random.default_rng(0).normal(size=40)
    dataset = from_frame(pd.DataFrame({"x": values, "high": values > 0}), outcome="high")
    assert [value > 0 for _, value in seen(dataset, "x")] == list(dataset.outcome.labels == 1)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("grade", [0, 1, 2, 3], "quantity"),
        ("diabetes", [0, 1, "NA"], "category"),
        ("sex", [1, 2], "category"),
        ("icd9", [4019, 25000, "V30"], "category"),
        ("age at diagnosis", [50, 61], "quantity"),
        ("band", ["<30", "30-50", ">50"], "category"),
        ("children", [0, 1, 2, ">2"], "category"),
        ("stage", ["1a", "2b", "3d"], "category"),
        ("note", [f"seen on day {i}" for i in range(30)], None),
        ("hadm_id", [101, 205, 307], None),
        ("n", range(1, 31), None),
        ("chart", range(20_000_000, 20_000_090, 3), None),
        ("seen", ["2024-01-02", "2024-01-02"], None),
    ],
)
def test_inferred_types(load, name, cells, kind):
    dataset = load(table(cells, name))
    assert getattr(features(dataset).get(name), "kind", None) == kind
    assert any(done.startswith(f"{name}: left out") for done in dataset.cleaning) == (kind is None)


def test_one_age_and_one_sex(load):
    dataset = load("id,Age (years),age,Gender,sex,dosage\na,50,50,F,F,3\nb,60,60,M,M,4\n")
    groups = {name: feature.group for name, feature in features(dataset).items() if feature.group != "other"}
    assert groups == {"Age (years)": "age", "Gender": "sex"}
    assert features(dataset)["Age (years)"].unit == "a"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, 2, "haemolysed"], r"t\.csv, row 4, 'x': 'haemolysed' is not a number.*`missing` or `recode`"),
        ([1.5, 0, "inf"], "row 4, 'x': 'inf' is infinite"),
        ([1.5, 0, "1e999"], "is infinite"),
        (["70 kg", "80kg", "154 lb"], "row 4.*another unit than 'kg'.*convert"),
        ([70, 80, "154 lb"], "row 2.*has no unit"),
        (["5.2 cmH2O", "7 cmH2O"], "row 2.*is not a number.*name its `unit`"),
        (["AA", "Aa", "aa", "AA"], "row 3.*only in letter case"),
        (["a", "b", "#REF!"], "row 4.*spreadsheet error"),
    ],
)
def test_a_faulty_cell_is_refused_with_its_row(load, cells, message):
    with pytest.raises(InputError, match=message):
        load(table(cells))


@pytest.mark.parametrize(
    ("cells", "spec", "expected", "step", "count"),
    [
        ([0.5, "<0.01", "≥ 9"], "", [0.5, 0.01, 9], "'<x' or '>x' read as x", 2),
        (
            [0.5, "<0.01", "-999.0"],
            "missing: [-999], recode: {'<0.01': 0.005}",
            [0.5, 0.005],
            "marker read as missing",
            1,
        ),
        (["70 kg", "100 lbs"], "unit: kg, convert: {lb: 0.45}", [70, 45], "converted to kg", 1),
        (["37", "212 °F"], "unit: Cel, convert: {°F: [0.5, -6]}", [37, 100], "converted to Cel", 1),
        ([50, 455], "plausible: [0, 110]", [50, 455], "outside the plausible range, and kept", 1),
        ([50, -999], "plausible: [-900, 90]", [50, -999], "outside the plausible range, and kept", 1),
        (["$1200.50", "-$3", "$ 4"], "", [1200.5, -3, 4], "unit read from the cell", 3),
        (["\uff11\uff0e\uff15 kg", "2 kg"], "", [1.5, 2], "unit read from the cell", 2),
        (["5.2 cmH2O", "7 cmH2O"], "unit: cmH2O", [5.2, 7], "unit read from the cell", 2),
        ([2, "none", 3], "", [2, 3], "'none' or '-' read as missing", 1),
        (
            both := [0.7, 0.8, 0.9, 1, 1.1, 1.4, 62, 71, 80, 88, 97],
            "",
            both,
            "on another scale than the rest, and kept",
            5,
        ),
    ],
)
def test_cleaning_steps_are_stated_and_counted(load, seen, cells, spec, expected, step, count):
    dataset = load(table(cells), file=f"columns:\n  x: {{{spec}}}")
    assert [value for _, value in seen(dataset, "x")] == expected
    assert dataset.cleaning[f"x: {step}"] == count


def test_a_column_of_units_is_checked(load):
    text = "id,crea,crea_unit\na,1.1,mg/dl\nb,0.9,mg/dL\nc,88,{}\n"
    assert {name: feature.unit for name, feature in features(load(text.format("MG/DL"))).items()} == {
        "crea": "mg/dL"
    }
    with pytest.raises(InputError, match=r"row 4.*'umol/L' is another unit"):
        load(text.format("µmol/l"))


def test_letter_case_of_a_word_is_merged_and_told(load, seen, caplog):
    dataset = load(table(["male", "Male", "male", "female"]))
    assert {level for _, level in seen(dataset, "x", "category")} == {"male", "female"}
    assert "t.csv, row 3, 'x': 'Male'" in caplog.text
    kept = load(table(["Aa", "aa"]), file="columns: {x: {levels: [Aa, aa]}}")
    assert seen(kept, "x", "category") == [("p00", "Aa"), ("p01", "aa")]


@pytest.mark.parametrize("file", [None, "columns: {home: {levels: [NHS home, urban]}}"])
@pytest.mark.parametrize("odd", ["NHS home.", "NHS \uff48ome", "NHS\xa0home", "NHS  home"])
def test_a_level_that_differs_only_in_form_is_the_same_level_and_counted(load, seen, odd, file):
    dataset = load(f"patient_id,home\na,NHS home\nb,{odd}\nc,NHS home\nd,urban\n", file=file)
    assert [level for _, level in seen(dataset, "home", "category")] == [*["NHS home"] * 3, "urban"]
    assert list(dataset.cleaning.values()) == [1]


def test_a_missing_outcome_is_an_exclusion(load, caplog):
    dataset = load(table(["None", "", "stroke", "NA"]), outcome="X")
    assert (dataset.cohort.patients, dataset.outcome.classes) == (("p00", "p02"), ("None", "stroke"))
    assert [(step.reason, step.patients) for step in dataset.exclusions] == [("outcome not recorded", 2)]
    assert "t.csv, rows 3, 5: outcome not recorded" in caplog.text


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("id,x\na,2\nb,3\na,4\n", {}, r"t\.csv, rows 2, 4: the patient 'a'.*cohort.group=id"),
        ("id,x\na,2\n,3\n", {}, "row 3.*no identifier"),
        ("id,x\n9.0072E+15,2\nb,3\n", {}, "rounded to a number"),
        ("id,mrn,x\na,b,2\n", {}, "Choose with cohort.id"),
        ("x,y\nhip,2\nknee,3\ntotal,4\n", {}, "row 4: 'total' may start a row of totals or a record"),
        ("id,x\na,m2\nb,m²\n", {}, "only in letter case or form"),
        ("id,x,y\na,2,3\nid,x,y\nb,3,4\n", {"header": True}, "row 3 repeats the column names"),
        ("id,died,x\na,no,2\n", {"outcome": "dead"}, "no column 'dead'"),
        ("id,stay,x\na,3,2\n", {"exclude": ["stays"]}, "cohort.exclude.*Did you mean 'stay'"),
        ("id,x\na,2\n", {"exclude": ["x"]}, "no feature"),
        ("id,x\na,2\n", {"outcomes": "x"}, "cohort.outcomes is not a known key"),
        (table([f"c{n}" for n in range(200)]), {"outcome": "x"}, "200 different values"),
        ("id,x,y\na,2,3\nb,3,4\nc,no,nil\n", {}, "'x': 'no'.*\n.*'y': 'nil'"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_faulty_tables_and_settings(load, text, settings, message):
    with pytest.raises(InputError, match=message):
        load(text, **settings)


WARD = ["id,weight,sex,stay", "a,70.5,m,2", "b,80,f,3", "c,61,f,7"]
TITLED, FENCED = "row above the column names read as a title", "Markdown fence left out"
UNITS, TOTALS = "row below the column names read as their units", "row of totals left out"


@pytest.mark.parametrize(
    ("lines", "steps"),
    [
        (["```csv", *WARD, "```"], {FENCED: 2}),
        (["Ward 5", *WARD, "Total,211.5,,12", "Mean:,70.5,-,4"], {TITLED: 1, TOTALS: 2}),
        ([WARD[0], ",-,,-", *WARD[1:]], {UNITS: 1}),
        ([f"| {row.replace(',', ' | ')} |" for row in [WARD[0], "---,--:,:-:,---", *WARD[1:]]], {UNITS: 1}),
    ],
)
def test_rows_that_are_no_records_are_left_out_and_counted(load, caplog, lines, steps):
    dataset = load("\n".join(lines))
    assert dataset.cohort.key == load("\n".join(WARD)).cohort.key
    assert dataset.cleaning == steps
    assert all(step in caplog.text for step in steps)


def test_a_row_of_units_gives_quantities_and_times_their_unit(load):
    text = "\n".join([WARD[0], ",[kg],m/f,days", *WARD[1:]])
    dataset = load(text, follow_up="stay")
    assert (features(dataset)["weight"].unit, dataset.follow_up.times.tolist()) == ("kg", [48, 72, 168])
    with pytest.raises(InputError, match=r"'kg'.* is another unit than"):
        load(text, file="columns: {weight: {unit: g}}")


@pytest.mark.parametrize("text", ["sex,x\nm,\nf,2\n", "x,y\ntotal,2\npartial,3\ntotal,5\n"])
def test_a_record_that_resembles_such_a_row_stays(load, text):
    assert len(load(text).cohort) == text.count("\n") - 1


def test_a_frame_keeps_its_categories():
    frame = pd.DataFrame({"id": pd.Categorical([4, 5]), "ward": pd.Categorical([3, 7]), 0: [2.5, 3.5]})
    dataset = from_frame(frame)
    assert dataset.cohort.patients == ("4", "5")
    assert {name: feature.kind for name, feature in features(dataset).items()} == {
        "0": "quantity",
        "ward": "category",
    }


@pytest.mark.parametrize("codec", ["cp1252", "mac_roman"])
@pytest.mark.parametrize(("unit", "meant"), [("µmol/l", "umol/L"), ("μg/L", "ug/L"), ("°C", "Cel")])
def test_a_unit_that_was_saved_in_the_wrong_encoding_is_repaired(load, codec, unit, meant):
    garbled = unit.encode().decode(codec)
    for dataset in (
        load(table([f"{n}.5 {garbled}" for n in range(3)])),
        load(f"patient_id,x ({garbled})\na,1.5\nb,2.5\n"),
        load("patient_id\na\n", events=f"patient_id,time,feature,value,unit\na,1,x,1.5,{garbled}\n"),
        load(f"patient_id,x,x_unit\na,1.5,{garbled}\nb,2.5,{unit}\n"),
    ):
        assert [one.unit for one in dataset.cohort.features if one.name.startswith("x")] == [meant]


def test_a_unit_that_lost_a_character_is_refused(load):
    with pytest.raises(InputError, match=r"events\.csv, row 2.*lost a character"):
        load("patient_id\na\n", events="patient_id,time,feature,value,unit\na,1,x,1.5,\ufffdmol/L\n")
