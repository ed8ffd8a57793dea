import json
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cohortkg import Folds, benchmark, fit, predict
from cohortkg.cohort import Code
from cohortkg.cohort.meds import load_meds
from cohortkg.errors import InputError

meds = pytest.importorskip("meds")

START = datetime(2100, 1, 1)
COLUMNS = ("subject_id", "time", "code", "numeric_value", "text_value")


def at(hours):
    return None if hours is None else START + timedelta(hours=hours)


def write(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_events(path, events, **more):
    rows = [dict(zip(COLUMNS, (subject, at(hours), *rest), strict=False)) for subject, hours, *rest in events]
    table = pa.Table.from_pylist(rows, meds.DataSchema.schema())
    write(path, pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **more}))


def write_labels(path, labels, kind="boolean_value"):
    subjects, hours, values = zip(*labels, strict=True)
    write(path, pa.table({"subject_id": subjects, "prediction_time": [*map(at, hours)], kind: values}))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "site=1 [copy]"
    first = [
        (1, None, "GENDER//F"),
        (1, None, "BLOOD_TYPE//A"),
        (1, -50 * 365.25 * 24, "MEDS_BIRTH"),
        (1, -100, "DIAGNOSIS//I60"),
        (1, 1, "LAB//temperature", 37.1),
        (1, 2, "LAB//temperature"),
        (1, 3, "NOTE", None, "Seen by Dr X"),
        (1, 23 + 59 / 60, "LAB//temperature", 39),
        (1, 24, "LAB//temperature", 41),
        (1, 24 + 1 / 60, "HOSPITAL_DISCHARGE//DIED"),
        (1, 25, "MEDS_DEATH"),
    ]
    second = [
        (2, None, "GENDER//M"),
        (2, 1000, "LAB//temperature", 36),
        (3, 24, "MEDS_DEATH"),
        (4, 1, "NOTE"),
    ]
    write_events(root / "data/train/0.parquet", first)
    write_events(root / "data/held_out/0.parquet", second)
    write_labels(root / "labels/train/0.parquet", [(1, 48, False), (1, 24, True)])
    write_labels(root / "labels/held_out/0.parquet", [(2, 1010, False), (3, 24, True)])
    codes = {"code": ["LAB//temperature"], "description": ["Temperature"], "parent_codes": [["LOINC/8310-5"]]}
    write(root / "metadata/codes.parquet", pa.table(codes))
    splits = {"subject_id": [1, 2, 3, 4], "split": ["train", *["held_out"] * 3]}
    write(root / "metadata/subject_splits.parquet", pa.table(splits))
    (root / "metadata/dataset.json").write_text('{"dataset_name": "invented"}')
    return root


def test_events_up_to_the_first_prediction_time(observed, root):
    dataset = load_meds(root, min_patients=1, repeated="single")

    assert observed(dataset) == {
        ("1", "age", 50),
        ("1", "sex", "female"),
        ("1", "BLOOD_TYPE//A"),
        ("1", "DIAGNOSIS//I60", -100),
        ("1", "NOTE", 3),
        ("1", "LAB//temperature", 1, 37.1),
        ("1", "LAB//temperature", 1439 / 60, 39),
        ("1", "LAB//temperature", 86_399_999 / 3_600_000, 41),
        ("2", "sex", "male"),
        ("2", "LAB//temperature", 14, 36),
    }
    assert (dataset.outcome.classes, dataset.outcome.labels.tolist()) == (("false", "true"), [1, 0])
    assert [step.patients for step in dataset.exclusions] == [1, 1, 0]
    assert dataset.cleaning == {
        "records from after the landmark: left out": 2,
        "records of patients outside the cohort: left out": 2,
        "events at the prediction time: kept, and timed a millisecond before it": 1,
        "results given as text: the text is not used": 1,
        "labels after a subject's first: left out": 1,
        "measurements without a result: left out": 1,
    }
    lab = next(feature for feature in dataset.cohort.features if feature.group == "lab")
    assert (lab.label, lab.code) == ("Temperature", Code("LOINC", "8310-5"))


@pytest.mark.parametrize(
    ("settings", "gone"),
    [
        ({"lookback": "2d"}, {"DIAGNOSIS//I60"}),
        ({"exclude": ["DIAG", "MEDS_BIRTH"]}, {"DIAGNOSIS//I60", "age"}),
        ({"min_patients": 2}, {"DIAGNOSIS//I60", "NOTE", "BLOOD_TYPE//A"}),
    ],
)
def test_codes_can_be_left_out(root, settings, gone):
    def names(**given):
        return {feature.name for feature in load_meds(root, **{"min_patients": 1, **given}).cohort.features}

    assert names() - names(**settings) == gone


def test_a_cohort_in_which_every_code_is_left_out(observed, root):
    assert observed(load_meds(root, exclude=["GENDER"])) == {("1", "age", 50)}


def test_birth_and_death_codes_are_prefixes(observed, root):
    events = [(2, -30 * 365.25 * 24 + 986, "MEDS_BIRTH//HOME"), (3, 20, "MEDS_DEATH//ICU"), (4, 1, "NOTE")]
    write_events(root / "data/held_out/0.parquet", events)
    dataset = load_meds(root, min_patients=1, landmark="1d")
    assert dataset.cohort.patients == ("1", "2")
    assert {row for row in observed(dataset) if row[0] == "2"} == {("2", "age", 30)}


def test_what_was_withheld_or_ended_is_no_treatment_and_any_parent_is_kept(root):
    parents = {
        "MEDICATION//Heparin//Administered": ["NDC/63323026201"],
        "MEDICATION//START//Nott": ["NDC/1", "ATC/B01AB01"],
        "PROCEDURE//ICD//9//3950": ["ICD9Proc/39.50"],
        "PROCEDURE//CPT//93000": ["CPT4/93000"],
        "DIAGNOSIS//I60": ["ICD10/I60"],
        "MEDICATION//Heparin//Not Given": ["ATC/B01AB01"],
        "MEDICATION//STOP//Heparin": ["ATC/B01AB01"],
        "PROCEDURE//END//221214": [],
    }
    write_events(root / "data/train/0.parquet", [(1, 1, code) for code in parents])
    codes = {"code": [*parents], "description": ["x"] * 8, "parent_codes": [*parents.values()]}
    write(root / "metadata/codes.parquet", pa.table(codes))
    found = {f.name: (f.group, str(f.code)) for f in load_meds(root, min_patients=1).cohort.features}
    assert [found[code] for code in parents] == [
        ("drug", "NDC:63323026201"),
        ("drug", "ATC:B01AB01"),
        ("procedure", "ICD9Proc:39.50"),
        ("procedure", "CPT4:93000"),
        ("diagnosis", "ICD10:I60"),
        *[("other", f"MEDS:{code}") for code in [*parents][5:]],
    ]


def test_a_cohort_definition_takes_the_place_of_labels(observed, root):
    events = [
        *[(subject, 10, "HOSPITAL_ADMISSION//EW") for subject in (1, 2, 3)],
        *[(1, 33, "NOTE"), (1, 34, "LATE"), (1, 100, "DX//17"), (2, 500, "NOTE"), (3, 20, "DX//17")],
    ]
    write_events(root / "data/train/0.parquet", events)
    (root / "data/held_out/0.parquet").unlink()
    codes = {"code": ["DX//17"], "description": ["x"], "parent_codes": [["ICD10CM/I60.4"]]}
    write(root / "metadata/codes.parquet", pa.table(codes))

    for outcome in ("DX//", "ICD10CM:I60"):
        dataset = load_meds(root, index="first_visit", outcome=outcome, horizon="10d", min_patients=1)
        assert dataset.outcome.labels.tolist() == [1, 0]
        assert {row[1:] for row in observed(dataset)} == {("HOSPITAL_ADMISSION//EW", 0), ("NOTE", 23)}
    assert load_meds(root, index="first_visit", outcome="DX//").follow_up.times.tolist() == [66, 466]
    with pytest.raises(InputError, match=r"either cohort\.labels"):
        load_meds(root, outcome="death")


def test_splits_choose_subjects(root):
    assert load_meds(root, splits=["train"]).cohort.patients == ("1",)
    with pytest.raises(InputError, match="no split test"):
        load_meds(root, splits=["test"])


def test_a_code_modifier_keeps_units_apart(observed, root):
    write_events(
        root / "data/train/0.parquet", [(1, 1, "T", 37), (1, 2, "T", 99)], **{'the "unit"': ["C", "F"]}
    )
    (root / "metadata/dataset.json").write_text(json.dumps({"code_modifier_columns": ['the "unit"']}))
    assert {("1", "T//C", 1, 37), ("1", "T//F", 2, 99)} <= observed(load_meds(root, min_patients=1))


@pytest.mark.parametrize(
    ("kind", "values", "classes"),
    [("integer_value", [10, 2], ("2", "10")), ("categorical_value", ["home", "care"], ("care", "home"))],
)
def test_other_kinds_of_label(root, kind, values, classes):
    write_labels(root / "tasks/place.parquet", zip([1, 2], [24, 24], values, strict=True), kind)
    outcome = load_meds(root, labels="tasks/place.parquet").outcome
    assert (outcome.name, outcome.classes, outcome.labels.tolist()) == ("place", classes, [1, 0])


@pytest.mark.parametrize(
    ("file", "labels", "kind", "message"),
    [
        ("train/0", [(1, 24, 0.5)], "float_value", "An outcome is a class"),
        ("train/0", [(1, 24, True)], "died", "does not follow MEDS.*died"),
        ("train/0", [(1, 24, True), (4, 24, None)], "boolean_value", "does not follow MEDS.*boolean_value"),
        ("train/0", [(1, 24, True), (1, 24, False)], "boolean_value", "subjects 1 two labels"),
        ("train/0", [(9, 24, True)], "boolean_value", "lacks: 9"),
        ("readmission/0", [(4, 24, True)], "boolean_value", "several tasks"),
    ],
)
def test_bad_labels(root, file, labels, kind, message):
    write_labels(root / f"labels/{file}.parquet", labels, kind)
    with pytest.raises(InputError, match=message):
        load_meds(root)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"patient_id": [1], "time": [START], "code": ["A"]}, r"1\.parquet does not follow MEDS.*subject_id"),
        ({"subject_id": ["007"], "time": [START], "code": ["A"]}, "asks for an integer"),
        ({"subject_id": [1], "time": [START.astimezone()], "code": ["A"]}, "without a time zone"),
        ({"subject_id": [1, 1], "time": [START] * 2, "code": ["A", None]}, "without a subject_id or a code"),
        ({"subject_id": [2, 2], "time": [START, None], "code": ["A", "MEDS_DEATH"]}, "deaths without a time"),
    ],
)
def test_bad_events(root, columns, message):
    write(root / "data/train/1.parquet", pa.table(columns))
    with pytest.raises(InputError, match=message):
        load_meds(root)


@pytest.mark.parametrize("file", ["data/train/0.parquet", "metadata/codes.parquet", "metadata/dataset.json"])
def test_a_damaged_file_is_named(root, file):
    (root / file).write_text("{")
    with pytest.raises(InputError, match=f"Cannot read .*{file}"):
        load_meds(root)


def test_a_folder_that_is_not_a_dataset(root):
    with pytest.raises(InputError, match="the folder with data/ and metadata/"):
        load_meds(root / "data")


@pytest.mark.slow
def test_the_mimic_demo_laid_out_officially(observed, shared, tmp_path, cli):
    database = duckdb.connect()
    source = shared / "data/mimic-iv-demo-meds/mimic_iv_demo_meds_events.parquet"
    database.read_parquet(str(source)).select("subject_id, time, code, value AS numeric_value").create(
        "events"
    )
    for shard, split in enumerate(["train", "tuning", "held_out"]):
        rows = database.sql(
            f"FROM events WHERE subject_id % 3 = {shard} ORDER BY subject_id, time NULLS FIRST"
        )
        write(tmp_path / f"data/{split}/0.parquet", meds.DataSchema.align(rows.to_arrow_table()))
    labels = database.sql(
        """
        SELECT subject_id,
            min(time) FILTER (code LIKE 'ICU_ADMISSION%') + INTERVAL 24 HOUR AS prediction_time,
            bool_or(code = 'MEDS_DEATH') AS boolean_value
        FROM events GROUP BY subject_id
        """
    )
    write(tmp_path / "labels/0.parquet", labels.to_arrow_table())

    dataset = load_meds(tmp_path)

    assert len(dataset.cohort) + sum(step.patients for step in dataset.exclusions) == 100
    assert dataset.outcome.labels.sum() + dataset.exclusions[1].patients == 31
    heart_rates = database.sql(
        """
        SELECT subject_id::TEXT, count(*) FROM events JOIN labels USING (subject_id)
        WHERE code = 'LAB//220045//bpm' AND time <= prediction_time GROUP BY ALL
        """
    ).fetchall()
    counted = {(row[0], row[2]) for row in observed(dataset) if row[1] == "LAB//220045//bpm.count"}
    assert counted == {row for row in heart_rates if row[0] in dataset.cohort.patients}
    assert len(counted) > 90

    quick = (
        "model=rgcn,logreg",
        "model.steps=3",
        "folds.n=3",
        "folds.only=[0]",
        "importance=false",
        "threads=1",
    )
    done = cli("benchmark", "cohort=meds", f"cohort.path={tmp_path}", "schema=meds", *quick, "out=out")
    assert done.status == 0, done.err
    assert "rgcn/meds" in (tmp_path / "out/report/index.html").read_text(encoding="utf-8")


def test_a_visit_that_had_begun_groups_its_events(tmp_path):
    events = [(1, 2, "ED_REGISTRATION"), (1, 3, "LAB//a", 1), (1, 20, "LAB//b", 2), (1, 30, "ADMISSION")]
    write_events(tmp_path / "data/0.parquet", events, hadm_id=[7, 7, 8, 8])
    write_labels(tmp_path / "labels/task.parquet", [(1, 24, True)])
    rows = load_meds(tmp_path, min_patients=1).cohort.observations.sort_values("hours")
    assert rows[["encounter", "encounter_start"]].fillna(0).to_numpy().tolist() == [[1, 2], [1, 2], [0, 0]]
    assert not load_meds(tmp_path, min_patients=1, encounters=False).cohort.has_encounters


@pytest.mark.parametrize("stamp", [10, 0, 24 - 1 / 3600])
@pytest.mark.parametrize("visit", ["HOSPITAL_ADMISSION//EW", "Visit/IP"])
def test_a_diagnosis_dated_at_admission_is_known_only_at_discharge(observed, tmp_path, visit, stamp):
    events, ends = [], []
    for subject, discharged in [(1, 30), (2, 90)]:
        own = [(10, visit), (stamp, "ICD10CM/I46.9"), (stamp, "MEDICATION//A"), (12, "DIAGNOSIS//Fever")]
        own += [(discharged, "HOSPITAL_DISCHARGE")] * (visit != "Visit/IP")
        events += [(subject, *event) for event in own]
        ends += [at(discharged) if code == "Visit/IP" else None for _, code in own]
    write_events(tmp_path / "data/0.parquet", events, end=pa.array(ends, pa.timestamp("us")))
    write_labels(tmp_path / "labels/task.parquet", [(1, 34, False), (2, 34, True)])
    dataset = load_meds(tmp_path, min_patients=1)
    known = {row[:2] for row in observed(dataset)}
    assert {("1", "ICD10CM/I46.9"), ("2", "MEDICATION//A"), ("2", "DIAGNOSIS//Fever")} <= known
    assert ("2", "ICD10CM/I46.9") not in known
    assert dataset.cleaning["records that may have been made only after the landmark: left out"] == 1


def test_a_stay_without_a_discharge_lasts_until_the_next_admission(observed, tmp_path):
    events = [(1, 0, "ADMISSION"), (1, 0, "DIAGNOSIS//A"), (1, 99, "ADMISSION"), (1, 99, "DIAGNOSIS//B")]
    write_events(tmp_path / "data/0.parquet", events)
    write_labels(tmp_path / "labels/task.parquet", [(1, 120, True)])
    assert {row[1] for row in observed(load_meds(tmp_path, min_patients=1))} == {"ADMISSION", "DIAGNOSIS//A"}


def test_held_out_subjects_never_train_and_are_tested_only_on_request(tmp_path):
    write_events(tmp_path / "data/0.parquet", [(n, 1, "LAB//a", n * 37 % 101) for n in range(90)])
    write_labels(tmp_path / "labels/task.parquet", [(n, 24, n % 2 == 0) for n in range(90)])
    splits = {"subject_id": range(90), "split": ["train"] * 50 + ["tuning"] * 10 + ["held_out"] * 30}
    write(tmp_path / "metadata/subject_splits.parquet", pa.table(splits))
    dataset = load_meds(tmp_path)

    def tested(folds):
        results = benchmark(dataset, models="logreg", folds=folds, importance=False, threads=1)
        return sorted(map(int, results.predictions["patient"]))

    assert tested(Folds(n=2)) == [*range(60)]
    assert tested(Folds(by="split", test="held_out")) == [*range(60, 90)]
    model = fit(dataset)
    assert model.cohort.patients == 60
    assert len(predict(model, dataset).predictions) == 90
    assert fit(load_meds(tmp_path, splits=["train", "held_out"])).cohort.patients == 80


def test_a_horizon_is_refused_if_many_records_end_before_it(tmp_path):
    ends = [(100, "DX")] * 10 + [(200, "NOTE")] * 20 + [(999, "NOTE")] * 10
    events = [event for n, end in enumerate(ends) for event in [(n, 0, "VISIT"), (n, *end)]]
    write_events(tmp_path / "data/0.parquet", events)
    assert len(load_meds(tmp_path, index="first_visit", outcome="DX", horizon=150).cohort) == 40
    with pytest.raises(InputError, match=r"20 of 40 .* 50.0%.* 25.0%.*in place of cohort.horizon"):
        load_meds(tmp_path, index="first_visit", outcome="DX", horizon=500)
