"""The OMOP reader, and through it the cohort definition that all streams of records share."""

import gzip

import duckdb
import pandas as pd
import pytest

from cohortkg import load_omop
from cohortkg.cohort import Code
from cohortkg.errors import InputError
from cohortkg.tasks import prepare_outcome

HEADERS = {
    "person": "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth",
    "observation_period": "person_id,observation_period_start_date,observation_period_end_date",
    "visit_occurrence": "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,"
    "visit_start_datetime,visit_end_date",
    "condition_occurrence": "condition_occurrence_id,person_id,condition_concept_id,condition_start_date,"
    "condition_source_value,condition_source_concept_id,visit_occurrence_id,condition_status_concept_id",
    "drug_exposure": "drug_exposure_id,person_id,drug_concept_id,drug_exposure_start_date,"
    "visit_occurrence_id",
    "measurement": "measurement_id,person_id,measurement_concept_id,measurement_date,measurement_datetime,"
    "value_as_number,unit_concept_id,unit_source_value,value_as_concept_id,operator_concept_id",
    "observation": "observation_id,person_id,observation_concept_id,observation_date,"
    "observation_source_concept_id,visit_occurrence_id",
    "death": "person_id,death_date",
    "concept": "concept_id,concept_name,vocabulary_id,standard_concept,concept_code",
    "concept_ancestor": "ancestor_concept_id,descendant_concept_id,min_levels_of_separation",
    "concept_relationship": "concept_id_1,concept_id_2,relationship_id,invalid_reason",
}
ROWS = {
    "person": ["1,8532,1970,1,1", "2,8507,1980"],
    "observation_period": ["1,2000-01-01,2030-01-01", "2,2000-01-01,2030-01-01"],
    "visit_occurrence": [
        "1,1,9201,2020-01-01,2020-01-01 10:00:00,2020-01-05",
        "2,2,9201,2020-01-01,,2020-01-01",
    ],
    "condition_occurrence": ["1,1,11,2020-01-12"],
    "concept": [
        *["10,Bleed,SNOMED,S,0100", "11,Gastric bleed,SNOMED,S,0110", "12,Asthma,SNOMED,S,0120"],
        *[
            "13,Bleed NOS,ICD10CM,,K92.2",
            "14,Melena,ICD10CM,,K92.1",
            "20,NA,RxNorm,S,200",
            "21,Pill,RxNorm,S,210",
        ],
        *["30,Sodium,LOINC,S,2951-2", "31,Culture,LOINC,S,600-7", "32,Positive,SNOMED,S,320"],
        *["40,millimole per litre,UCUM,S,mmol/L", "9201,Inpatient,Visit,S,IP"],
    ],
    "concept_ancestor": ["10,11,1", "20,21,1"],
    "concept_relationship": ["13,10,Maps to"],
}


@pytest.fixture
def database(tmp_path):
    """Write a database with some rows added. A table given as None is left out."""
    folder = tmp_path / "it's a [copy]"
    folder.mkdir()

    def write(**more):
        for table, header in HEADERS.items():
            if more.get(table, ()) is not None and (rows := [*ROWS.get(table, ()), *more.get(table, ())]):
                padded = [row + "," * (header.count(",") - row.count(",")) for row in rows]
                (folder / f"{table}.csv").write_text("\n".join([header, *padded]) + "\n")
        return folder

    return write


def load(path, **settings):
    return load_omop(path, **{"min_patients": 1, "repeated": "single", "encounters": False, **settings})


def flow(dataset):
    return {step.reason: step.patients for step in dataset.exclusions}


def test_records_become_features_or_are_counted(database, observed, caplog):
    path = database(
        measurement=[
            "1,1,30,2020-01-02,2020-01-02 09:59:00,140,40",
            "2,1,30,2020-01-02,2020-01-02 10:00:00,1,40",
            "3,1,30,2020-01-02,2020-01-02 00:00:00,2,40",
            "4,2,30,2020-01-01,,120,0,mmol/L,,4171756",
            "5,2,30,2019-12-31,,0.3,0,g/dL",
            "6,2,30,2019-12-31",
            "7,2,31,2019-12-31,,,,,32",
            "8,9,30,2019-12-31,,1",
            "9,2,30,,,1",
            "10,2,0,2019-12-31,,1",
        ],
        condition_occurrence=["2,2,0,2019-12-30,007", "3,2,0,2019-12-30,K92.1,14", "4,2,77,2019-12-30"],
        drug_exposure=["1,2,20,2019-12-31"],
    )
    dataset = load(path)

    assert observed(dataset) == {
        *[("1", "age", 50), ("1", "sex", "female"), ("1", "Visit:IP", 0)],
        *[("2", "age", 39.5), ("2", "sex", "male"), ("2", "Visit:IP", 0)],
        ("1", "LOINC:2951-2 [mmol/L]", 1439 / 60, 140),
        ("2", "LOINC:2951-2 [mmol/L]", 0, 120),
        ("2", "LOINC:2951-2 [g/dL]", -24, 0.3),
        ("2", "LOINC:600-7 (answer)", -24, "Positive"),
        *[("2", "condition:007", -48), ("2", "ICD10CM:K92.1", -48), ("2", "OMOP:77", -48)],
        ("2", "RXNORM:200", -24),
    }
    features = {feature.name: feature for feature in dataset.cohort.features}
    sodium, drug = features["LOINC:2951-2 [mmol/L]"], features["RXNORM:200"]
    assert (sodium.label, sodium.group, sodium.unit, drug.label, drug.group) == (
        "Sodium",
        "lab",
        "mmol/L",
        "NA",
        "drug",
    )
    assert features["LOINC:600-7 (answer)"].level_codes == {"Positive": Code("SNOMED", "320")}
    left_out = {
        step.removesuffix(": left out"): n for step, n in dataset.cleaning.items() if "left out" in step
    }
    assert left_out == {
        "measurements without a result": 1,
        "records from after the landmark": 2,
        "records that may have been made only after the landmark": 1,
        "records of an unknown patient": 1,
        "records without a concept or source value": 1,
        "records without a date": 1,
    }
    assert dataset.cleaning["values given as a limit, such as <5: read as the limit"] == 1
    assert dataset.left_out["the table death"] == "not in the database"
    for problem, row in {"another unit": 5, "unknown patient": 8, "without a date": 9}.items():
        assert any(problem in m and f"measurement.csv, measurement_id {row}" in m for m in caplog.messages)


def test_every_way_of_leaving_the_cohort_is_counted(database):
    fates = {
        3: "no index event",
        4: "index event outside any observation period",
        5: "died by the landmark",
        6: "had the outcome by the landmark",
        7: "observation ended by the landmark",
        8: "censored before the horizon, by death",
        9: "censored before the horizon, as observation ended",
        10: "outcome recorded without a date",
    }
    ends = {4: "2019-12-31", 7: "2020-01-01", 9: "2020-01-30", 11: "2020-01-31"}
    path = database(
        person=[f"{n},8507,1980" for n in range(3, 14)],
        observation_period=[
            *(f"{n},2000-01-01,{ends.get(n, '2030-01-01')}" for n in range(3, 14)),
            "9,2020-06-01,2030-01-01",
        ],
        visit_occurrence=[f"{n},{n},9201,2020-01-01" for n in range(4, 14)],
        death=["5,2020-01-01", "8,2020-01-02"],
        condition_occurrence=[
            "2,6,10,2020-01-01",
            "3,10,10",
            "4,12,10,2020-01-31",
            "5,13,10,2020-02-01",
            "6,9,10,2020-07-01",
        ],
    )

    def by_patient(dataset, values):
        return dict(zip(map(int, dataset.cohort.patients), values, strict=True))

    by_horizon = load(path, outcome=10, horizon="30d")
    assert flow(by_horizon) == dict.fromkeys(fates.values(), 1)
    assert by_patient(by_horizon, by_horizon.outcome.labels) == {1: 1, 2: 0, 11: 0, 12: 1, 13: 0}
    assert by_horizon.outcome.name == "Bleed within 30 days"
    assert by_horizon.outcome.classes == ("no event", "event")
    with pytest.raises(InputError, match=r"give horizon= in place of cohort\.horizon"):
        prepare_outcome(by_horizon, "survival")

    followed = load(path, outcome=[10])
    ends = by_patient(followed, zip(followed.outcome.labels, followed.follow_up.times / 24, strict=True))
    assert ends[1] == (1, pytest.approx(10 + 2 / 24))
    assert [ends[n] for n in (8, 9, 11, 12, 13)] == [(0, 0.5), (0, 29), (0, 30), (1, 29.5), (1, 30.5)]
    either = load(path, outcome=[10, "death"])
    assert by_patient(either, zip(either.outcome.labels, either.follow_up.times, strict=True))[8] == (1, 12)


def test_without_an_outcome_a_record_may_end_before_the_landmark(database):
    assert load(database(observation_period=None), landmark="3d").cohort.patients == ("1", "2")


def test_a_baby_with_only_a_year_of_birth_was_born_by_a_visit_in_that_year(database, observed):
    visits = ["3,3,9201,2020-01-01", "4,4,9201,2020-01-01"]
    dataset = load(
        database(person=["3,8507,2020", "4,8507,2020,2"], visit_occurrence=visits, observation_period=None)
    )
    assert ("3", "age", 0) in observed(dataset)
    assert flow(dataset) == {"not born by the landmark": 1}


@pytest.mark.parametrize(
    ("outcome", "labels"),
    [("SNOMED:0100", [1, 0]), ("ICD-10-CM:K922", [1, 0]), ("ICD10CM:K92", [0, 1]), ("ICD10CM:I60", [0, 1])],
    ids=["descendant", "mapped", "source concept below a heading", "source value"],
)
def test_codes_include_their_descendants(database, outcome, labels):
    path = database(condition_occurrence=["2,2,12,2020-03-01,K92.1,14", "3,2,0,2020-03-01,I604"])
    assert load(path, outcome=outcome).outcome.labels.tolist() == labels


def test_an_index_of_codes_with_a_lookback_and_exclusions(database, observed):
    path = database(
        drug_exposure=["1,2,21,2021-01-10", "2,2,20,2021-02-01"],
        condition_occurrence=["2,2,12,2021-01-08", "3,2,12,2021-01-07"],
    )
    dataset = load(path, index="RxNorm:200", lookback="2d", exclude=[20, "age"])
    assert observed(dataset) == {("2", "sex", "male"), ("2", "SNOMED:0120", -48)}
    assert (dataset.start, dataset.left_out["age"]) == ("the first NA", "excluded by the authors")


def test_a_diagnosis_dated_at_admission_is_known_only_at_discharge(database, observed):
    path = database(
        condition_occurrence=[
            "2,1,12,2020-01-01,,,1",
            "3,1,10,2020-01-01,,,1,32901",
            "4,2,12,2020-01-01,,,2",
        ],
        concept=["15,Do not resuscitate,ICD10CM,,Z66", "16,Not for resuscitation,SNOMED,S,0160"],
        observation=["1,1,16,2020-01-01,15,1", "2,1,32,2020-01-01,,1"],
    )

    def diagnoses(landmark):
        return {row[:2] for row in observed(load(path, landmark=landmark)) if "SNOMED" in row[1]}

    early = diagnoses(48)
    assert early == {("1", "SNOMED:0100"), ("2", "SNOMED:0120"), ("1", "SNOMED:320")}
    assert diagnoses("5d") - early == {("1", "SNOMED:0120"), ("1", "SNOMED:0160")}


def test_a_visit_that_had_begun_groups_its_records_and_has_no_later_end(database, observed, caplog):
    path = database(
        visit_occurrence=["3,2,9201,2020-01-02,,2019-01-01", "4,2,9201,2020-02-01,,2020-02-03"],
        drug_exposure=[
            *["1,1,20,2020-01-02,1", "2,1,21,2020-01-02,2", "3,2,20,2020-01-01,2"],
            *["4,2,20,2020-01-02,3", "5,2,21,2020-01-02,4"],
        ],
    )
    dataset = load(path, landmark="3d", encounters=True)
    # After the hours come the encounter's number, start and end.
    assert {row for row in observed(dataset) if "RXNORM" in row[1]} == {
        *[("1", "RXNORM:200", 14, 1, 0), ("1", "RXNORM:210", 14)],
        *[("2", "RXNORM:200", 0, 1, 0, 24), ("2", "RXNORM:200", 24, 2, 24), ("2", "RXNORM:210", 24)],
    }
    for problem, place in {"visit that the source lacks": "exposure_id 2", "end before": "ence_id 3"}.items():
        assert any(problem in m and "are 1," in m and place in m for m in caplog.messages)
    first = load(path, landmark="3d", encounters=True, repeated="summaries")
    assert first.cleaning["repeats of an event: only its first time is used"] == 2
    assert {row for row in observed(first) if row[:2] == ("2", "RXNORM:200")} == {
        ("2", "RXNORM:200", 0, 1, 0, 24)
    }


def test_later_records_and_the_outcome_change_no_feature(database):
    before = load(database(), outcome=10).cohort.key
    later = database(condition_occurrence=["2,2,10,2020-01-02"], measurement=["1,2,30,2020-01-02,,1,40"])
    assert load(later, outcome=10).cohort.key == before


@pytest.mark.parametrize("form", ["upper case", "parquet", "shards", "duckdb"])
def test_each_form_of_export_gives_the_same_cohort(database, tmp_path, form):
    plain = database(
        measurement=["1,1,30,2020-01-01,2020-01-01 11:00:00,140,40", "2,2,30,2020-01-01,NA,1,NULL"]
    )
    other = tmp_path / "other"
    other.mkdir()
    with duckdb.connect(other / "cdm.duckdb" if form == "duckdb" else ":memory:") as connection:
        connection.execute("CREATE SCHEMA site")
        for file in plain.iterdir():
            header, *rows = file.read_text().splitlines()
            frame = pd.read_csv(file, dtype={"concept_code": str}).rename(columns=str.upper)
            if form == "upper case":
                text = "\ufeff" + "\r\n".join([header.upper(), *rows]).replace(",", "\t")
                (other / f"{file.name.upper()}.gz").write_bytes(gzip.compress(text.encode()))
            elif form == "parquet":
                frame.to_parquet(other / f"{file.stem}.parquet")
            elif form == "shards":
                (other / file.stem).mkdir()
                for number, part in enumerate([rows[:1], rows[1:]]):
                    (other / file.stem / f"{number}.csv").write_text("\n".join([header, *part]))
            else:
                connection.from_df(frame).create(f"site.{file.stem.upper()}")
    expected, found = (
        load(path, outcome=10) for path in (plain, other / "cdm.duckdb" if form == "duckdb" else other)
    )
    assert (found.cohort.key, found.cleaning) == (expected.cohort.key, expected.cleaning)
    assert found.follow_up.times.tolist() == expected.follow_up.times.tolist()


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ({"person": None}, {}, "has no PERSON.csv"),
        ({"person": ["2,8507,1990"]}, {}, r"person\.csv has person_id 2 empty or twice"),
        ({"drug_exposure": ["1,1,20,2020-01-01", "2,1,20,01/02/2020"]}, {}, r"drug_exposure\.csv.*Line: 3"),
        ({}, {"outcome": "death"}, "records no death"),
        ({}, {"outcome": 12}, "cohort.outcome names 12, but no record"),
        ({}, {"index": "first"}, "should be written SYSTEM:code"),
        ({}, {"horizon": "1y"}, "needs an outcome"),
        ({}, {"horizn": "1y"}, "cohort.horizn is not a setting"),
        ({}, {"landmark": "20y", "outcome": 10}, "No patient is left .*observation ended by the landmark: 1"),
    ],
)
def test_bad_input(database, rows, settings, message):
    with pytest.raises(InputError, match=message):
        load(database(**rows), **settings)


def test_an_outcome_without_a_horizon_is_not_classified(database):
    dataset = load(database(death=["1,2020-06-01"]), outcome="death")
    with pytest.raises(InputError, match=r"no horizon.*task=survival"):
        prepare_outcome(dataset, "classification")
    assert prepare_outcome(dataset, "survival")[0].outcome.labels.sum() == 1


def test_a_lacking_column_and_a_table_given_twice(database):
    path = database()
    (path / "death.csv").write_text("person,death_date\n")
    with pytest.raises(InputError, match=r"death\.csv has no column person_id"):
        load(path)
    (path / "death.parquet").touch()
    with pytest.raises(InputError, match="the table death twice"):
        load(path)


def test_ontology_omop_uses_the_databases_own_vocabulary(database, cli, tmp_path):
    path = database(
        drug_exposure=["1,2,21,2019-01-01", "2,1,22,2019-01-01"],
        concept=["22,Sibling,RxNorm,S,220"],
        concept_ancestor=["20,22,1"],
    ).rename(tmp_path / "cdm")
    settings = ("cohort=omop", f"cohort.path={path}", "cohort.min_patients=1", "ontology=omop")
    done = cli("neighbours", *settings, "of=[Pill]", "k=1")
    assert done.status == 0, done.err
    assert "Sibling" in done.out


def test_gibleed_agrees_with_a_plain_query(shared, caplog):
    folder = shared / "data/omop/gibleed"
    people = duckdb.sql(
        f"""
        WITH exposed AS (
            SELECT person_id, min(drug_exposure_start_date) AS day FROM '{folder}/drug_exposure.parquet'
            WHERE drug_concept_id IN (1118084, 1124300) GROUP BY ALL
        ), bled AS (
            SELECT person_id, min(condition_start_date) AS day FROM '{folder}/condition_occurrence.parquet'
            WHERE condition_concept_id = 192671 GROUP BY ALL
        )
        SELECT person_id::TEXT AS id, coalesce(bled.day - exposed.day BETWEEN 1 AND 365, false) AS bleeds,
            observation_period_end_date - exposed.day >= 365 AS is_followed
        FROM exposed LEFT JOIN bled USING (person_id)
            JOIN '{folder}/observation_period.parquet' USING (person_id)
        """
    ).df()
    assert (len(people), people["bleeds"].sum()) == (2694, 479)

    with caplog.at_level("INFO", "cohortkg"):
        dataset = load_omop(folder, index=[1118084, 1124300], outcome=192671, horizon="365d")

    assert "2,694 of 2,694 people have an index event, and 479 of them" in caplog.text
    assert len(dataset.cohort) + sum(flow(dataset).values()) == 2694
    expected = people[people["bleeds"] | people["is_followed"]].set_index("id")["bleeds"]
    assert dict(zip(dataset.cohort.patients, dataset.outcome.labels, strict=True)) == expected.to_dict()


@pytest.mark.slow
def test_synthea_accounts_for_every_row(shared, cli):
    folder = shared / "data/omop/synthea27nj"
    tables = (
        "VISIT_OCCURRENCE CONDITION_OCCURRENCE DRUG_EXPOSURE PROCEDURE_OCCURRENCE MEASUREMENT OBSERVATION"
    )
    frames = {name: pd.read_csv(folder / f"{name}.csv.gz") for name in [*tables.split(), "DEATH"]}
    dataset = load(folder, outcome="death", landmark="1y", exclude=["age", "sex"])

    assert len(dataset.cohort) + sum(flow(dataset).values()) == 28
    dead = {p for p, label in zip(dataset.cohort.patients, dataset.outcome.labels, strict=True) if label}
    assert dead == set(frames.pop("DEATH")["person_id"].astype(str)) & set(dataset.cohort.patients) != set()
    left_out = sum(count for step, count in dataset.cleaning.items() if step.endswith("left out"))
    assert len(dataset.cohort.observations) + left_out == sum(map(len, frames.values()))
    rows = frames["MEASUREMENT"].assign(day=lambda rows: pd.to_datetime(rows["measurement_date"]))
    start = pd.to_datetime(frames["VISIT_OCCURRENCE"].groupby("person_id")["visit_start_date"].min())
    is_early = (rows["day"] - rows["person_id"].map(start)).dt.days < 365
    is_early &= rows["person_id"].astype(str).isin(dataset.cohort.patients)
    weights = rows["value_as_number"][is_early & (rows["measurement_source_value"] == "29463-7")]
    assert sorted(dataset.cohort.to_frame().query("feature == 'LOINC:29463-7 [kg]'")["value"]) == sorted(
        weights
    )
    done = cli(
        "build", "cohort=omop", f"cohort.path={folder}", "cohort.outcome=death", "cohort.min_patients=3"
    )
    assert done.status == 0, done.err
