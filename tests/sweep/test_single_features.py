from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortkg
from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.plausibility import implausible
from cohortkg.cohort.summaries import summarise
from cohortkg.models import tabulate
from cohortkg.models.linear import Logistic
from cohortkg.models.single_feature import strongest_features
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.ranges import range_sentences, range_table
from cohortkg.report.benchmark.single_features import one_feature_sentences
from cohortkg.storage import OutputFolder
from cohortkg.sweep import single_features
from cohortkg.sweep.results import load_results
from cohortkg.sweep.runner import run_sweep
from cohortkg.tasks import Folds, task_of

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


def screened(dataset, out):
    run = cohortkg.Run(model=Logistic(), folds=Folds(n=5), importance=False)
    results = load_results(out, run_sweep([(dataset, run)], OutputFolder.open(out, "benchmark"), threads=1))
    return Precision(results.studies[0]), results.single_features[results.studies[0]]


@pytest.fixture(scope="module")
def by_age(tmp_path_factory):
    out = tmp_path_factory.mktemp("by_age")
    found = screened(dataset_of(age=3), out)
    cohortkg.write_report(out)
    return out, *found


def test_the_screen_finds_a_u_shaped_effect_among_thousands_of_columns():
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.normal(size=(200, 1500)), PATIENTS[:200]).add_prefix("gene")
    rows = values.stack().rename_axis(["patient", "feature"]).reset_index(name="value")
    table = tabulate(Cohort.create(PATIENTS[:200], [Feature(name, "quantity") for name in values], rows))
    outcome = Outcome(
        "died", ("no", "yes"), (values["gene999"].abs() > rng.normal(1, 0.4, 200)).to_numpy(int)
    )
    assert table.feature_names[strongest_features(table, outcome.labels, task_of(outcome))[0]] == "gene999"


def test_one_feature_that_matches_the_best_model_is_named_in_the_answer(by_age):
    out, shown, found = by_age
    ages = shown.study.dataset.cohort.to_frame().query("feature == 'age'")["value"].to_numpy()
    assert found[0].name == "age"
    assert found[0].score == pytest.approx(
        shown.study.task.score(shown.study.labels, np.c_[-ages, ages]), abs=0.005
    )
    (sentence,) = one_feature_sentences(shown, found)
    assert sentence.startswith("One feature alone, age, scores about as well as the best model, logreg")
    assert sentence in (out / "report/index.html").read_text().split('class="answer"')[1].split("</div>")[0]


def test_signal_that_is_spread_shows_in_its_group_and_gets_no_sentence(tmp_path):
    shown, found = screened(dataset_of(sodium=2, lactate=2), tmp_path)
    aucs = {one.name: one.score for one in found}
    assert aucs["lab"] > max(aucs["sodium"], aucs["lactate"]) + 0.05
    assert min(aucs["sodium"], aucs["lactate"]) > 0.7
    assert aucs["age"] < min(aucs["sodium"], aucs["lactate"]) - 0.12
    assert not one_feature_sentences(shown, found)


def test_without_any_signal_no_feature_is_said_to_match(tmp_path):
    shown, found = screened(dataset_of(), tmp_path)
    assert found[0].score > shown.study.summary["score"].max() - 0.01
    assert not one_feature_sentences(shown, found)


def test_the_report_shows_no_patients_value_rare_feature_or_exact_score_of_a_small_table(by_age):
    out, shown, found = by_age
    page, ranges = (out / "report/index.html").read_text(), implausible(shown.study.dataset.cohort)
    assert range_table(ranges).to_numpy().tolist() == [["score", "3 to 15", "at least 40", "30 or more"]]
    assert "score (plausible: 3 to 15)" in page
    assert "score (runs from 3 to 51.987;" in range_sentences(ranges, exact=True)[0]
    assert "to 51.9" not in page
    assert "rare_syndrome" not in page
    assert [one.name for one in found if one.has_small_cell] == ["drain"]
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
    found = implausible(Cohort.create(PATIENTS, FEATURES, rows))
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


def test_a_report_reads_the_stored_screen_and_makes_a_damaged_one_again(by_age, monkeypatch):
    out, _, found = by_age
    next((out / "private/single-features").glob("*.npz")).write_bytes(b"")
    assert list(load_results(out).single_features.values()) == [found]
    monkeypatch.setattr(single_features, "_screen", None)
    assert list(load_results(out).single_features.values()) == [found]


def test_a_cohort_of_rare_features_alone_has_nothing_to_screen(tmp_path):
    dataset = dataset_of()
    _, found = screened(replace(dataset, cohort=dataset.cohort.select_features(["rare_syndrome"])), tmp_path)
    assert found == []
    assert cohortkg.write_report(tmp_path).is_complete


@pytest.mark.slow
def test_on_neurovasc_it_points_at_age_and_at_the_coma_scale(shared, cli):
    path = shared / "data/neurovasc"
    finished = cli("benchmark", "cohort=neurovasc", f"cohort.path={path}", "model=xgboost",
                   "folds.only=[0,1,2]",
                   "importance=false", "model.depths=[2]")  # fmt: skip
    assert "One feature alone, age, scores about as well as the best model" in finished.out
    assert "gcs (runs from 11.53 to 51.98; plausible: 3 to 15)" in finished.out
