"""One invented ward, kept in OMOP and in FHIR: survival from either, and a model for its new patients."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg import Folds, benchmark, load_fhir, load_model, load_omop, predict
from cohortkg.errors import InputError
from cohortkg.models import tabulate

START = pd.Timestamp("2020-01-01 08:00")
LOADERS = {"omop": load_omop, "fhir": load_fhir}


def ward(patients=100):
    """Two visits on the first day, each with some of three drugs. Drug 1 shortens life."""
    rng = np.random.default_rng(0)
    given = np.argwhere(rng.random((patients, 2, 3)) < 0.3) + np.array([1, 0, 1])
    drugs = pd.DataFrame(given, columns=["person", "visit", "drug"])
    person = np.arange(1, patients + 1)
    days = (
        2 + rng.exponential(np.where(np.isin(person, drugs["person"][drugs["drug"] == 1]), 30, 200)).round()
    )
    people = pd.DataFrame({"person": person, "days": days.clip(max=150), "dies": days < 150})
    visits = pd.merge(people["person"], pd.Series([0, 1], name="visit"), how="cross")
    visits["time"] = START + pd.to_timedelta(6 * visits["visit"], "h")
    last = people.assign(visit=2, time=START + pd.to_timedelta(people["days"], "D"))
    visits = pd.concat([visits, last[~last["dies"]][list(visits)]])
    visits = visits.assign(
        id=10 * visits["person"] - visits["visit"], end=visits["time"] + pd.Timedelta("2h")
    )
    return last, visits, drugs.merge(visits)


def write_omop(folder, people, visits, drugs):
    def dated(name, times):
        return {f"{name}_date": times.dt.date, f"{name}_datetime": times}

    def of(rows):
        return {"person_id": rows["person"], "visit_occurrence_id": rows["id"]}

    dead = people[people["dies"]]
    tables = {
        "person": {"person_id": people["person"], "gender_concept_id": 8532, "year_of_birth": 1950},
        "death": {"person_id": dead["person"], **dated("death", dead["time"])},
        "visit_occurrence": {**of(visits), "visit_concept_id": 0}
        | dated("visit_start", visits["time"])
        | dated("visit_end", visits["end"]),
        "drug_exposure": {**of(drugs), "drug_concept_id": drugs["drug"]}
        | dated("drug_exposure_start", drugs["time"]),
        "concept": {"concept_id": [1, 2, 3], "concept_code": [1, 2, 3]}
        | {"vocabulary_id": "RxNorm", "standard_concept": "S"},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


def write_fhir(folder, people, visits, drugs):
    def of(kind, row):
        return {"resourceType": kind, "subject": {"reference": f"Patient/{row.person}"}}

    resources = [
        {"resourceType": "Patient", "id": str(row.person), "gender": "female", "birthDate": "1950"}
        | ({"deceasedDateTime": row.time.isoformat()} if row.dies else {})
        for row in people.itertuples()
    ]
    for row in visits.itertuples():
        period = {"start": row.time.isoformat(), "end": row.end.isoformat()}
        resources.append(of("Encounter", row) | {"id": str(row.id), "period": period})
    for row in drugs.itertuples():
        coding = {"system": "http://www.nlm.nih.gov/research/umls/rxnorm", "code": str(row.drug)}
        order = {"medicationCodeableConcept": {"coding": [coding]}, "authoredOn": row.time.isoformat()}
        resources.append(
            of("MedicationRequest", row) | order | {"encounter": {"reference": f"Encounter/{row.id}"}}
        )
    (folder / "all.ndjson").write_text("\n".join(map(json.dumps, resources)))


def written(source, folder, tables):
    folder.mkdir(exist_ok=True)
    {"omop": write_omop, "fhir": write_fhir}[source](folder, *tables)
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {source: written(source, tmp_path_factory.mktemp(source), ward()) for source in LOADERS}


@pytest.fixture(scope="module")
def datasets(folders):
    return {source: load(folders[source], outcome="death") for source, load in LOADERS.items()}


def test_both_sources_give_the_same_cohort_and_follow_up(datasets, observed):
    people = ward()[0].set_index("person").rename(index=str).sort_index()
    assert observed(datasets["omop"]) == observed(datasets["fhir"])
    for dataset in datasets.values():
        assert dataset.cohort.has_encounters
        assert dataset.outcome.labels.tolist() == people["dies"].tolist()
        assert dataset.follow_up.times.tolist() == (24 * people["days"] - 24 + 2 * ~people["dies"]).tolist()


def test_describe_lists_the_features(folders, cli):
    done = cli("describe", "cohort=fhir", f"cohort.path={folders['fhir']}")
    patients = ward()[2].query("drug == 1")["person"].nunique()
    assert re.search(rf"RXNORM:1 .* event, drug\W+{patients}\b", done.out), done.err


def test_a_benchmark_of_survival_finds_the_drug(datasets):
    settings = {"models": "logreg", "folds": Folds(n=2), "importance": False, "threads": 1}
    results = benchmark(datasets["fhir"], task="survival", horizon="60d", **settings)
    assert results.scores["score"].mean() > 0.65


@pytest.mark.parametrize("source", LOADERS)
def test_a_patient_whose_record_ends_today_is_scored_alone_as_in_training(source, folders, datasets, cli):
    study = [f"cohort={source}", f"cohort.path={folders[source]}", "cohort.outcome=death"]
    done = cli("fit", *study, "task=survival", "horizon=60d", "output=model")
    assert done.status == 0, done.err
    assert "the risk of death within 60 days of the landmark" in done.out
    model, cohort = load_model("model"), datasets[source].cohort
    expected = model.predictor(tabulate(cohort))[:, 0]
    assert expected.std() > 0.1

    people, visits, drugs = ward()
    person = drugs["person"][drugs.duplicated(["person", "drug"])].iloc[0]
    so_far = people.assign(dies=False), visits[visits["visit"] < 2], drugs
    alone = written(source, Path("alone"), [rows[rows["person"] == person] for rows in so_far])
    (risk,) = predict(model, alone).predictions["risk"]
    assert risk == pytest.approx(expected[cohort.patients.index(str(person))])
    with pytest.raises(InputError, match="min_patients=1"):
        predict(model, LOADERS[source](alone))
