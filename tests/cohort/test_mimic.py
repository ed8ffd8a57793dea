"""Each trap of MIMIC-IV, on a few invented rows. Times are hours after `START`."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from cohortkg.cli.config import Invocation, create
from cohortkg.cohort.mimic import Measurement, Treatment, load_mimic
from cohortkg.errors import InputError

START = datetime(2150, 3, 1, 10)
MINUTE = 1 / 60
HEART_RATE, VERBAL, CELSIUS, FAHRENHEIT, SODIUM = 220045, 223900, 223762, 223761, 50983
NOREPINEPHRINE, VENTILATION, DRAINAGE = 221906, 225792, 226606
HEADERS = {
    "hosp/patients": "subject_id gender anchor_age anchor_year dod",
    "hosp/admissions": (
        "subject_id hadm_id admittime dischtime deathtime discharge_location hospital_expire_flag"
    ),
    "hosp/diagnoses_icd": "hadm_id icd_code icd_version",
    "hosp/procedures_icd": "hadm_id chartdate icd_code icd_version",
    "hosp/labevents": "subject_id itemid charttime valuenum storetime value hadm_id",
    "hosp/emar": "subject_id charttime medication event_txt",
    "hosp/prescriptions": "subject_id starttime stoptime drug",
    "icu/icustays": "hadm_id intime",
    "icu/chartevents": "subject_id itemid charttime valuenum storetime value",
    "icu/inputevents": "subject_id itemid starttime",
    "icu/procedureevents": "SUBJECT_ID ITEMID STARTTIME STORETIME",
    "icu/outputevents": "subject_id itemid charttime",
}


class Hospital:
    def __init__(self, root):
        self.root = root
        self.rows = {table.split("/")[1]: [] for table in HEADERS}

    def add(self, table, *rows):
        self.rows[table] += rows

    def admit(self, subject, code=("430", 9), *, at=0, until=200, died=None, to="HOME", age=60, year=2150):
        stay = 1000 + len(self.rows["admissions"])
        if subject not in [row[0] for row in self.rows["patients"]]:
            self.add("patients", (subject, "F", age, year, "2150-12-01"))
        self.add("admissions", (subject, stay, at, until, died, to, int(died is not None)))
        self.add("diagnoses_icd", (stay, *code))
        return stay

    def write(self, ending=".csv.gz"):
        for table, header in HEADERS.items():
            columns = header.split()
            rows = [[*row, *[None] * (len(columns) - len(row))] for row in self.rows[table.split("/")[1]]]
            frame = pd.DataFrame(rows, columns=columns, dtype=object)
            for column in (name for name in columns if name.lower().endswith("time")):
                frame[column] = [None if t is None else START + timedelta(hours=t) for t in frame[column]]
            path = self.root / f"{table}{ending}"
            path.parent.mkdir(parents=True, exist_ok=True)
            frame.to_parquet(path) if ending == ".parquet" else frame.to_csv(path, index=False)
        return self.root

    def load(self, **settings):
        return load_mimic(self.write(), **{"repeated": "single", **settings})


@pytest.fixture
def hospital(tmp_path):
    hospital = Hospital(tmp_path / "St Anne's [v2.2]")
    hospital.admit(1)
    return hospital


def timed(dataset):
    """Feature, hours and value of each timed observation."""
    rows = dataset.cohort.to_frame().dropna(subset="hours")[["feature", "hours", "value"]]
    return [
        (name, round(hours, 3), *([value] if value == value else []))
        for name, hours, value in rows.to_numpy()
    ]


def outcomes(dataset):
    classes = [dataset.outcome.classes[label] for label in dataset.outcome.labels]
    return dict(zip(map(int, dataset.cohort.patients), classes, strict=True))


def configured(name, path, *overrides, config_dir=None):
    invocation = Invocation("stratify", (f"cohort={name}", f'cohort.path="{path}"', *overrides), config_dir)
    return create(invocation.config(), "cohort")


@pytest.mark.slow
def test_the_demo_has_two_haemorrhage_patients(shared):
    dataset = configured("mimic", shared / "data/mimic-iv-demo")

    assert outcomes(dataset) == {10020187: "home", 10027602: "rehabilitation"}
    assert dataset.cohort.key == load_mimic(shared / "data/mimic-iv-demo").cohort.key
    assert all(
        f.code or f.level_codes or f.name.endswith(("count", "spread", "sum", "slope"))
        for f in dataset.cohort.features
    )


@pytest.mark.slow
def test_the_demos_icu_cohort_matches_a_plain_calculation(shared):
    demo = shared / "data/mimic-iv-demo"
    dataset = configured("mimic_icu", demo)
    assert len(dataset.cohort) + sum(step.patients for step in dataset.exclusions) == 100

    start = (
        pd.read_csv(demo / "icu/icustays.csv.gz", parse_dates=["intime"])
        .groupby("subject_id")["intime"]
        .min()
    )
    labs = pd.read_csv(demo / "hosp/labevents.csv.gz", parse_dates=["charttime", "storetime"])
    labs = labs[labs["itemid"] == SODIUM].join(start, on="subject_id")
    day = pd.Timedelta(hours=24)
    known = labs[["charttime", "storetime"]].max(axis=1) < labs["intime"] + day
    expected = (
        labs[known & (labs["charttime"] >= labs["intime"] - day)].groupby("subject_id")["valuenum"].min()
    )
    rows = dataset.cohort.to_frame().query("feature == 'sodium.lowest'")
    found = dict(zip(map(int, rows["patient"]), rows["value"], strict=True))
    assert found == expected[expected.index.astype(str).isin(dataset.cohort.patients)].to_dict()
    assert len(found) > 90


def test_diagnoses_are_matched_as_text_with_their_version(hospital):
    codes = [("I6032", 10), ("0430", 9), ("430", 10), ("I60", 9), ("I61", 10)]
    for subject, code in enumerate(codes, 2):
        hospital.admit(subject, code)
    hospital.add("diagnoses_icd", (hospital.admit(7), "85201", 9), (hospital.admit(8), "S066X0A", 10))

    dataset = hospital.load()
    assert dataset.cohort.patients == ("1", "2")
    assert [step.patients for step in dataset.exclusions[:2]] == [4, 2]
    assert [feature.name for feature in dataset.cohort.features] == ["age", "sex"]
    assert hospital.load(diagnoses=["ICD9:04.3"]).cohort.patients == ("3",)


def test_only_the_first_coded_admission_counts_even_if_it_is_left_out(hospital):
    hospital.admit(1, at=1000, until=1200, died=1200, to="DIED")
    hospital.admit(1, ("4019", 9), at=-1000, until=-900, to="REHAB")
    hospital.admit(2, at=1000, until=1200)
    hospital.admit(2, until=5)
    assert outcomes(hospital.load()) == {1: "home"}


def test_age_is_taken_at_admission(hospital):
    hospital.admit(2, age=16, year=2147)
    hospital.admit(3, age=17)
    assert hospital.load().cohort.observations["value"].dropna().tolist() == [60, 19]


@pytest.mark.parametrize("landmark", [24, 48, 72])
def test_only_patients_alive_and_in_hospital_at_the_landmark_enter(hospital, landmark):
    hospital.admit(2, until=landmark + MINUTE)
    hospital.admit(3, until=landmark)
    hospital.admit(4, died=landmark, to="DIED")
    hospital.admit(5, died=landmark + MINUTE, to="DIED")
    hospital.admit(6, until=-3, died=-3, to="DIED")

    dataset = hospital.load(landmark=landmark)
    assert outcomes(dataset) == {1: "home", 2: "home", 5: "death"}
    assert dataset.exclusions[-2].patients == 3


def test_the_outcome_is_the_discharge_and_never_a_later_death(hospital):
    places = ["ASSISTED LIVING", "OTHER FACILITY", "HOSPICE", "AGAINST ADVICE", None]
    for subject, place in enumerate(places, 2):
        hospital.admit(subject, to=place)
    hospital.admit(7, died=200, to=None)

    dataset = hospital.load()
    assert outcomes(dataset) == {1: "home", 2: "home", 3: "rehabilitation", 4: "death", 7: "death"}
    assert dataset.exclusions[-1].patients == 2

    hospital.admit(8, to="PRISON")
    with pytest.raises(InputError, match="in no class: 'PRISON'"):
        hospital.load()


def test_the_icu_cohort_counts_from_the_first_stay(hospital):
    hospital.admit(2)
    hospital.add("icustays", (1000, 150), (1000, 100))
    hospital.add("chartevents", (1, HEART_RATE, 123, 80), (1, HEART_RATE, 124, 90))

    dataset = hospital.load(start="icu", diagnoses=[])
    assert timed(dataset) == [("heart_rate", 23, 80)]
    assert (dataset.exclusions[0].reason, dataset.exclusions[0].patients) == ("no ICU stay", 1)


def test_a_value_must_be_both_charted_and_entered_before_the_landmark(hospital):
    hospital.add("chartevents", *[(1, HEART_RATE, 24 + minutes * MINUTE, 80) for minutes in (-1, 0, 1)])
    hospital.add("chartevents", (1, HEART_RATE, 24, 90, 23))
    hospital.add("labevents", (1, SODIUM, 23, 140, 24 - MINUTE), (1, SODIUM, 23.5, 120, 24))

    dataset = hospital.load()
    assert timed(dataset) == [("heart_rate", 23.983, 80), ("sodium", 23, 140)]
    assert dataset.cleaning == {"sodium: entered at or after the landmark, left out": 1}


def test_labs_without_an_admission_are_matched_by_subject_and_time(hospital):
    hospital.add("labevents", (1, SODIUM, -2, 140), (1, SODIUM, -25, 120), (2, SODIUM, 1, 150))
    hospital.add("labevents", (1, SODIUM, 3, None, 4, 'haemolysed, "redo"\nplease'))

    dataset = hospital.load()
    assert timed(dataset) == [("sodium", -2, 140)]
    assert dataset.cleaning == {"sodium: no number, left out": 1}


def test_an_intubated_patient_gets_a_flag_and_no_verbal_score(hospital):
    hospital.add("chartevents", (1, VERBAL, 1, 1, 1, "No Response"), (1, VERBAL, 2, 1, 2, "No Response-ETT"))
    assert timed(hospital.load()) == [("gcs_verbal", 1, 1), ("gcs_verbal_untestable", 2)]


def test_temperatures_are_celsius_and_plausible(hospital):
    readings = [(FAHRENHEIT, 98.6), (CELSIUS, 38), (CELSIUS, 99), (FAHRENHEIT, 37), (FAHRENHEIT, 60)]
    hospital.add("chartevents", *[(1, item, hours, value) for hours, (item, value) in enumerate(readings)])

    dataset = hospital.load()
    assert timed(dataset) == [("temperature", 0, 37), ("temperature", 1, 38)]
    assert dataset.cleaning == {"temperature: outside the plausible range, left out": 3}


@pytest.mark.parametrize(
    ("date", "landmark", "expected"),
    [("2150-03-01", 24, [("ventricular_drain", 14)]), ("2150-03-01", 14, []), ("2150-03-02", 24, [])],
)
def test_a_dated_procedure_counts_at_the_end_of_its_day(hospital, date, landmark, expected):
    hospital.add("procedures_icd", (1000, date, "0221", 9), (1000, "2150-03-01", "221", 9))
    hospital.add("procedures_icd", (1000, "2150-03-01", "0062", 10), (999, "2150-03-01", "9604", 9))
    assert timed(hospital.load(landmark=landmark)) == expected


def test_orders_count_only_until_doses_are_recorded(hospital):
    hospital.add("prescriptions", (1, 2, 50, "NiMODipine"), (1, 1, 0, "Nimodipine"), (1, 1, 9, "Apomorphine"))
    hospital.add("prescriptions", (1, 3, None, "Oxycodone-Acetaminophen"))
    hospital.add("emar", (1, 30, "Heparin", "Administered"))
    assert timed(hospital.load()) == [("nimodipine", 2), ("paracetamol", 3)]

    doses = [
        (4, "Not Given"),
        (5, "Not Started"),
        (6, None),
        (7, "Delayed Administered"),
        (8, "Administered"),
    ]
    hospital.add("emar", *[(1, hours, "NiMODipine", event) for hours, event in doses])
    assert timed(hospital.load()) == [("nimodipine", 7)]


def test_icu_treatments_are_one_event_at_their_start(hospital):
    hospital.add("inputevents", *[(1, NOREPINEPHRINE, hours) for hours in (6, 5, 7)], (1, 221986, 24))
    hospital.add("procedureevents", (1, VENTILATION, 2, 90))
    hospital.add("outputevents", (1, DRAINAGE, 9))
    dataset = hospital.load()
    assert timed(dataset) == [("intubation", 2), ("norepinephrine", 5), ("ventricular_drain", 9)]
    assert dataset.cleaning == {"repeats of an event: only its first time is used": 2}


def test_settings_stay_text_and_only_their_tables_are_needed(hospital):
    drug = "it's (0.9%); --"
    hospital.add("emar", (1, 1, f"Odd {drug}", "Started"), (1, 0, "it's 009%; --", "Started"))
    shutil.rmtree(hospital.write() / "icu")
    dataset = load_mimic(hospital.root, measurements={}, treatments={"odd": Treatment(drugs=(drug,))})
    assert timed(dataset) == [("odd", 1)]


def test_parquet_and_plain_csv_give_the_same_cohort(hospital):
    hospital.add("chartevents", (1, HEART_RATE, 1, 80), (1, HEART_RATE, 2, 90))
    hospital.add("procedures_icd", (1000, "2150-03-01", "0221", 9))
    cohorts = [load_mimic(hospital.write(ending)).cohort for ending in (".csv.gz", ".csv", ".parquet")]
    assert len({cohort.key for cohort in cohorts}) == 1
    assert len(cohorts[0].observations) == 13

    pd.DataFrame({"hadm_id": [1], "icd_code": [430], "icd_version": [9]}).to_parquet(
        hospital.root / "hosp/diagnoses_icd.parquet"
    )
    with pytest.raises(InputError, match="lose leading zeros"):
        load_mimic(hospital.root)


def test_damaged_files_are_named(hospital):
    hospital.add("chartevents", *[(1, HEART_RATE, i / 1000, i % 97) for i in range(3000)])
    charts = hospital.write() / "icu/chartevents.csv.gz"
    charts.write_bytes(charts.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"Cannot read .*chartevents\.csv\.gz"):
        load_mimic(hospital.root)

    pd.DataFrame(columns=["subject_id"]).to_csv(charts)
    with pytest.raises(InputError, match=r"chartevents\.csv\.gz has no column itemid"):
        load_mimic(hospital.root)

    charts.unlink()
    with pytest.raises(InputError, match=r"Found no icu/chartevents\.csv\.gz"):
        load_mimic(hospital.root)

    hospital.add("labevents", (1, SODIUM, 1, "high"))
    with pytest.raises(InputError, match=r"labevents\.csv\.gz.*Line: 2.*high"):
        hospital.load()


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("patients", (1, "M", 70, 2150), "repeats subject_id 1"),
        ("admissions", (1, 2000, 0, None), "no dischtime for subject_id 1"),
        ("admissions", (9, 2000, 0, 100), "lacks: 9"),
    ],
)
def test_inconsistent_tables(hospital, table, row, message):
    hospital.add(table, row)
    with pytest.raises(InputError, match=message):
        hospital.load()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"diagnoses": ["430"]}, "needs its version"),
        ({"diagnoses": ["ICD10:A00"]}, r"No patient is left \(no admission with the diagnosis: 1;"),
        ({"measurements": {"icp": Measurement()}}, "needs chart_items"),
        ({"treatments": {"age": Treatment(drugs=("x",))}}, "Two features are named age"),
        ({"outcomes": {"a": ["HOME"], "b": ["home"]}}, "in two classes"),
        ({"lookback": -1}, "lookback=-1 must be"),
    ],
)
def test_wrong_settings(hospital, settings, message):
    with pytest.raises(InputError, match=message):
        hospital.load(**settings)


def test_the_manuals_own_study_is_a_config_file(hospital, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/cohorts.md").read_text(encoding="utf-8")
    (tmp_path / "mine/cohort").mkdir(parents=True)
    (tmp_path / "mine/cohort/stroke.yaml").write_text(manual.split("```yaml\n")[1].split("```")[0])
    hospital.admit(2, ("I639", 10))
    hospital.add("labevents", (2, 51237, 1, 1.2))
    hospital.add("prescriptions", (2, 2, 3, "Alteplase"), (2, 2, 3, "Nimodipine"))

    dataset = configured(
        "stroke", hospital.write(), "~cohort.treatments.nimodipine", config_dir=tmp_path / "mine"
    )
    assert (dataset.name, timed(dataset)) == ("stroke", [("alteplase", 2), ("inr", 1, 1.2)])


def test_stays_in_care_units_group_the_observations(hospital):
    hospital.add("chartevents", *((1, HEART_RATE, hours, 80) for hours in (-5, -1, 2, 3, 23)))
    stays = [("ED", -2, 1), ("admit", 3, 30), ("transfer", 30, 90), ("discharge", 2, None)]
    rows = [(1, kind, *(t and START + timedelta(hours=t) for t in times)) for kind, *times in stays]
    transfers = pd.DataFrame(rows, columns=["subject_id", "eventtype", "intime", "outtime"])
    transfers.to_csv(hospital.write() / "hosp/transfers.csv", index=False)
    found = hospital.load().cohort.observations.dropna(subset="hours").iloc[:, -3:].fillna(0)
    assert found.to_numpy().tolist() == [[0, 0, 0], [1, -2, 1], [0, 0, 0], [2, 3, 0], [2, 3, 0]]
    assert not hospital.load(encounters=False).cohort.has_encounters
