from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohortkg.models.classifiers import Logistic
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cohortkg
from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.summaries import summarise
from cohortkg.comparison import screening
from cohortkg.models import tabulate
from cohortkg.report.benchmark.single_features import one_feature_sentences, range_sentences, range_table
from cohortkg.sweep import single_features as diagnosis
from cohortkg.sweep.results import load_results
from cohortkg.sweep.single_features import Diagnosis, implausible
from cohortkg.tasks import Folds

PATIENTS = [f"{number:04d}" for number in range(900)]
FEATURES = [
    Feature("age", "quantity", "age", plausible=(0, 120)),
    Feature("sodium", "quantity", "lab"),
    Feature("lactate", "quantity", "lab"),
    Feature("score", "quantity", plausible=(3, 15)),
    Feature("site", "category"),
    Feature("drain", "event"),
    Feature("rare_syndrome", "event"),
]


def dataset_of(age=0.0, sodium=0.0, lactate=0.0):
    """Each weight is that of a standard normal in the log odds. Sodium's effect is U-shaped."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((3, len(PATIENTS)))
    odds = age * z[0] + sodium * (z[1] ** 2 - 1) + lactate * z[2]
    labels = (odds > rng.logistic(size=len(PATIENTS))).astype(np.int64)
    score = np.r_[51.987, np.linspace(20.3, 33.3, 40), rng.integers(3, 16, len(PATIENTS) - 41)]
    values = {"age": 60 + 10 * z[0], "sodium": 140 + 4 * z[1], "lactate": np.exp(z[2]), "score": score}
    parts = [pd.DataFrame({"patient": PATIENTS, "feature": name, "value": v}) for name, v in values.items()]
    parts += [
        pd.DataFrame({"patient": PATIENTS, "feature": "site", "category": rng.choice(list("abc"), 900)}),
        pd.DataFrame({"patient": PATIENTS[100:115], "feature": "drain"}),
        pd.DataFrame({"patient": PATIENTS[:5], "feature": "rare_syndrome"}),
    ]
    cohort = Cohort.create(PATIENTS, FEATURES, pd.concat(parts))
    return Dataset("ward", cohort, Outcome("died", ("no", "yes"), labels))


def diagnosed(dataset, out, model="logreg"):
    results = cohortkg.benchmark(dataset, schemas=[], models=model, folds=Folds(n=5), out=out)
    return results.studies[0], results.diagnoses[results.studies[0]]


@pytest.fixture(scope="module")
def by_age(tmp_path_factory):
    out = tmp_path_factory.mktemp("by_age")
    return out, *diagnosed(dataset_of(age=3), out)


def test_the_screen_is_discriminant_analysis_on_the_training_patients(monkeypatch):
    monkeypatch.setattr(screening, "_PENALTIES", (1e-3,))
    dataset = dataset_of(age=2)
    labels = np.where(np.arange(900) % 5, dataset.outcome.labels, 2)
    outcome, table = Outcome("end", ("a", "b", "c"), labels), tabulate(dataset.cohort)
    split, column = Folds().split(outcome)[0], table.names.index("age")
    ours = screening.screen(table, [np.array([column])], split.training(outcome, 0), split.test)[0]
    ages = table.cells[:, [column]].toarray()
    knots = np.quantile(ages[split.train], [0.01, 0.25, 0.5, 0.75, 0.99], method="nearest")
    ramps = ((ages - knots[:-1]) / np.diff(knots)).clip(0, 1)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(ramps[split.train], labels[split.train])
    np.testing.assert_allclose(ours, theirs.predict_proba(ramps[split.test]), atol=2e-3)


def test_one_feature_that_matches_the_best_model_is_named_in_the_answer(by_age):
    out, study, found = by_age
    assert found.alone[0].name == "age"
    (sentence,) = one_feature_sentences(study, found)
    assert sentence.startswith("One feature alone, age, matches the best model, logreg: AUC 0.")
    assert sentence in (out / "report/index.html").read_text().split('class="answer"')[1].split("</div>")[0]


def test_a_feature_that_beats_the_best_model_is_said_to(tmp_path):
    study, found = diagnosed(dataset_of(age=3), tmp_path)
    study.fold_aucs["logreg"] -= 0.1
    assert "age, beats the best model" in one_feature_sentences(study, found)[0]


def test_signal_that_is_spread_shows_in_its_group_and_gets_no_sentence(tmp_path):
    study, found = diagnosed(dataset_of(sodium=2, lactate=2), tmp_path)
    aucs = {one.name: one.auc for one in found.alone}
    assert aucs["lab"] > max(aucs["sodium"], aucs["lactate"]) + 0.05
    assert min(aucs["sodium"], aucs["lactate"]) > 0.7
    assert aucs["age"] < 0.56
    assert not one_feature_sentences(study, found)


def test_without_any_signal_no_feature_is_said_to_match(tmp_path):
    study, found = diagnosed(dataset_of(), tmp_path, Logistic(penalties=(1000.0,)))
    assert found.alone[0].auc > study.summary["auc"].max() - 0.01
    assert not one_feature_sentences(study, found)


def test_the_report_shows_no_patients_value_rare_feature_or_exact_score_of_a_small_table(by_age):
    out, _, found = by_age
    page = (out / "report/index.html").read_text()
    assert range_table(found).to_numpy().tolist() == [["score", "3 to 15", "at least 40", "30 or more"]]
    assert "score (plausible: 3 to 15)" in page
    assert "score (runs from 3 to 51.987;" in range_sentences(found, exact=True)[0]
    assert "to 51.9" not in page
    assert "rare_syndrome" not in page
    assert [one.name for one in found.alone if one.has_small_cell] == ["drain"]
    assert "about 0.5" in page


@pytest.mark.parametrize(
    ("outside", "recorded", "cells"),
    [
        (3, 100, ["<11", ""]),
        (15, 100, ["at least 11", "1 or less"]),
        (97, 100, ["at least 80", "1 or less"]),
        (15, 20, ["hidden", "hidden"]),
        (5, 8, None),
    ],
)
def test_counts_out_of_range_give_no_small_count_away(outside, recorded, cells):
    values = np.where(np.arange(recorded) < outside, 1.0, 5.0)
    rows = pd.DataFrame({"patient": PATIENTS[:recorded], "feature": "score", "value": values})
    found = Diagnosis([], True, implausible(Cohort.create(PATIENTS, FEATURES, rows)))
    assert range_table(found).iloc[:, 2:].to_numpy().tolist() == ([cells] if cells else [])
    assert bool(range_sentences(found)) == bool(cells)


def test_repeats_and_summaries_of_a_measurement_count_once_per_patient():
    rows = pd.DataFrame(
        {"patient": ["a", "a", "a", "b"], "feature": "score", "hours": range(4), "value": [2, 40, 9, 15]}
    )
    cohort = Cohort.create("ab", FEATURES, rows)
    (found,) = implausible(cohort)
    assert (found.name, found.patients, found.recorded, found.extremes) == ("score", 1, 2, (2, 40))
    assert implausible(summarise(cohort)) == [found]


def test_a_report_reads_the_stored_diagnosis_and_makes_a_damaged_one_again(by_age, monkeypatch):
    out, _, found = by_age
    next((out / "private/diagnoses").glob("*.npz")).write_bytes(b"")
    assert list(load_results(out).diagnoses.values()) == [found]
    monkeypatch.setattr(diagnosis, "screen", None)
    assert list(load_results(out).diagnoses.values()) == [found]


def test_a_cohort_of_rare_features_alone_has_nothing_to_screen(tmp_path):
    dataset = dataset_of()
    _, found = diagnosed(replace(dataset, cohort=dataset.cohort.select_features(["rare_syndrome"])), tmp_path)
    assert (found.alone, found.is_complete) == ([], False)


def test_on_neurovasc_it_points_at_age_and_at_the_coma_scale(shared, cli):
    path = shared / "data/neurovasc"
    finished = cli("benchmark", "cohort=neurovasc", f"cohort.path={path}", "model=xgboost", "folds.only=[0]",
                   "importance=false", "model.depths=[2]")  # fmt: skip
    assert "One feature alone, age, matches the best model" in finished.out
    assert "gcs (runs from 11.53 to 51.98; plausible: 3 to 15)" in finished.out
