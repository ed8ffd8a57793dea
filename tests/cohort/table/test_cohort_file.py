from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.table import cohort_file_text, load_table
from cohortkg.errors import InputError

EXAMPLES = Path(__file__).parents[3] / "examples"
TABLE = "id,age,smoker,dx,crea,crea unit,stay,died\na,61,no,0117,1.5,mg/dL,3,no\nb,47,null,345.10,,,9,yes\n"
EVENTS = "id,time,feature,value\na,1,sodium,140\na,2,sodium,131\nb,1,LOINC:2160-0,1.2\nb,3,bleed,\n"


def test_the_saved_file_reads_the_table_the_same_way_even_in_capitals(load):
    first = load(TABLE, events=EVENTS, outcome="died", exclude=["stay", "bleed"])
    body = cohort_file_text(first).replace("format: 1\n", "")
    again = load(TABLE, events=EVENTS, file=body)
    assert cohort_file_text(again) == cohort_file_text(first)
    shouted = TABLE.upper().replace("\nA,", "\na,").replace("\nB,", "\nb,")
    capitals = load(shouted, events=EVENTS.replace("sodium", "SODIUM"), file=body)
    assert first.cohort.key == again.cohort.key == capitals.cohort.key
    assert capitals.outcome.classes == ("no", "yes")
    with pytest.raises(InputError, match="does not list: 'new'"):
        load(TABLE.replace("\n", ",5\n").replace("died,5", "died,new"), events=EVENTS, file=body)
    with pytest.raises(InputError, match=r"row 2.*'former' is not one of the levels"):
        load(TABLE.replace("61,no", "61,former"), events=EVENTS, file=body)


def test_edits_reach_the_feature_and_stay_text(load):
    file = """outcome: died
other_columns: ignore
columns:
  dx: {levels: [0117, 345.10], codes: {0117: "ICD9CM:011.7"}, label: Diagnosis, group: diagnosis}
  died: {levels: [yes, no]}
"""
    dataset = load(TABLE, file=file)
    (feature,) = dataset.cohort.features
    assert (feature.label, feature.group, str(feature.level_codes["0117"])) == (
        "Diagnosis",
        "diagnosis",
        "ICD9CM:011.7",
    )
    assert dataset.outcome.classes == ("yes", "no")


def test_another_outcome_does_not_make_a_feature_of_the_first(load):
    dataset = load(TABLE, file="outcome: died", outcome="smoker")
    assert "died" not in [feature.name for feature in dataset.cohort.features]


def test_names_and_split(load, seen):
    dataset = load("a,120/80\nb,?\n", file="names: [id, bp]\nsplit: {bp: '{systolic}/{diastolic}'}")
    assert (seen(dataset, "systolic"), seen(dataset, "diastolic")) == ([("a", 120)], [("a", 80)])


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("columns: {age: {tpye: quantity}}", r"cohort\.yaml: columns\.age\.tpye is not a known key"),
        ("columns: {age: {type: number}}", r"columns\.age\.type.*'quantity'"),
        ("columns: {age: {plausible: [110, 0]}}", "lowest value comes first"),
        ("columns: {age: {code: 2160-0}}", "SYSTEM:code"),
        ("columns: {agee: {unit: a}}", "Did you mean 'age'"),
        ("columns: {age: {group: age}, stay: {group: age}}", "Only one feature"),
        ("columns: {age: {name: x}, smoker: {name: x}}", "kind quantity and category"),
        ("columns: {dx: {codes: {117: 'ICD9CM:117'}}}", "no level of 'dx'"),
        ("outcome: died\noutcome: stay", "'outcome' is there twice.*line 3"),
        ("columns: {age: [", "not valid YAML"),
        ("names: [a, b]", "8 columns.*2 names"),
        ("split: {dx: '{a}.{b}'}", "row 2.*does not have the form"),
        ("events: {time: t}", "cohort.events=FILE"),
    ],
)
def test_mistakes_are_named(load, file, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, file=file)


@pytest.mark.parametrize(("text", "message"), [("format: 2\n", "Upgrade"), ("outcome: died\n", "format: 1")])
def test_the_format_is_versioned(tmp_path, text, message):
    (tmp_path / "cohort.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_table(tmp_path / "t.csv", file=tmp_path / "cohort.yaml")


def test_describe_saves_a_file_even_when_a_cell_is_refused(cli):
    Path("t.csv").write_text("id,crea,died\na,1.5,no\nb,2,yes\nc,clotted,no\n")
    command = ("describe", "cohort.path=t.csv", "cohort.outcome=died", "output=cohort.yaml")
    refused = cli(*command)
    assert refused.status == 2
    assert "row 4, 'crea': 'clotted'" in refused.err
    saved = Path("cohort.yaml")
    saved.write_text(edited := saved.read_text().replace("{type: quantity}", "{missing: [clotted]}"))
    assert cli(*command).status == 2
    assert saved.read_text() == edited
    done = cli("describe", "cohort.path=t.csv", "cohort.file=cohort.yaml")
    assert done.status == 0
    assert all(
        text in done.out for text in ("1.5 to 2", "no (2), yes (1)", "marker read as missing", "3 patients")
    )


@pytest.mark.parametrize(
    ("name", "path", "patients", "features", "largest_class"),
    [
        ("dermatology", "dermatology.data", 366, 34, 112),
        ("thyroid", "thyroid0387.data", 9172, 29, 6771),
        ("support2", "support2.csv", 9105, 29, 6745),
    ],
)
def test_public_tables_load_as_they_are(shared, name, path, patients, features, largest_class):
    dataset = load_table(shared / "data/tables" / name / path, file=EXAMPLES / f"{name}.yaml")
    assert (len(dataset.cohort), len(dataset.cohort.features)) == (patients, features)
    sizes = np.bincount(dataset.outcome.labels)
    assert (sizes.max(), sizes.min() >= 20) == (largest_class, True)


def test_support2_needs_no_cohort_file_and_agrees_with_pandas(shared, seen):
    path = shared / "data/tables/support2/support2.csv"
    dataset = load_table(path, outcome="hospdead")
    reference = pd.read_csv(path).rename(index=str)
    assert len(dataset.cohort.observations) == reference.drop(columns="hospdead").count().sum()
    assert dict(seen(dataset, "ph")) == pytest.approx(reference["ph"].dropna().to_dict(), rel=1e-15)
    assert dataset.outcome.labels.tolist() == reference["hospdead"][list(dataset.cohort.patients)].tolist()


def test_a_saved_column_may_be_given_a_role_or_a_type_later(load):
    table = "id,age,admitted,seen,died\n" + "".join(
        f"{patient},50,2024-03-14,2024-03-15,{died}\n"
        for patient, died in zip("abc", ["no", "yes", "NA"], strict=True)
    )
    body = cohort_file_text(load(table)).replace("format: 1\n", "")
    body = body.replace("seen: {type: ignore", "seen: {type: category")
    dataset = load(table, file=body, outcome="died", admission="admitted")
    assert [feature.name for feature in dataset.cohort.features] == ["age", "seen"]
    assert dataset.outcome.classes == ("no", "yes")
    assert dataset.cleaning == {"died: marker read as missing": 1}
