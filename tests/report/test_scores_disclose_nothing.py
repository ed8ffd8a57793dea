"""A score is a fraction of counts. Try to solve every score in `report/` for the counts that it hides."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortkg
from cohortkg import Folds, Run
from cohortkg.models import as_model
from cohortkg.report.benchmark import write_report
from cohortkg.report.benchmark.precision import Precision

FOLDS, MODELS = Folds(n=3), ("logreg", "best_feature", "xgboost")


def frame_of(seed, patients, deaths):
    rng = np.random.default_rng(seed)
    died = rng.permutation(np.arange(patients) < deaths)
    markers = pd.DataFrame(rng.normal(size=(patients, 3)) + np.outer(died, [0.8, 0.4, 0])).add_prefix("lab")
    return markers.assign(id=[f"P{number:04}" for number in range(patients)], died=died)


def run(out, *frames, models=MODELS, **settings):
    datasets = [
        replace(cohortkg.from_frame(f, outcome="died"), name=f"ward{n}") for n, f in enumerate(frames)
    ]
    runs = [
        (one, Run(model=as_model(model), folds=FOLDS, **settings)) for one in datasets for model in models
    ]
    return cohortkg.benchmark_runs(runs, out, threads=1)


def resolution(values):
    """The coarsest grid on which all the values lie, which is all that a reader knows of their rounding."""
    steps = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4, 1e-5, 1e-6)
    return next((s for s in steps if np.allclose(values / s, np.rint(values / s), rtol=0, atol=1e-4)), 1e-9)


def could_be(values, step, denominator):
    """Whether each value could be the rounding of a whole number over the denominator."""
    values = np.asarray(values)
    return (np.abs(values - np.rint(values * denominator) / denominator) <= step / 2 + 1e-12).all()


def possible_sizes(out, cohort, candidates):
    """The numbers of patients and deaths under which stratified folds could give the shared scores."""
    scores = pd.read_csv(out / "report/folds.csv").query("cohort == @cohort")
    step = resolution(scores["auc"].dropna())
    possible = set()
    for patients, deaths in candidates:
        sizes = {patients // FOLDS.n, -(-patients // FOLDS.n)}
        cases = {deaths // FOLDS.n, -(-deaths // FOLDS.n)}
        # No two patients have the same markers, so the linear models' predictions have no ties.
        folds = scores.query("model != 'xgboost'").groupby("fold")["auc"]
        if all(
            any(could_be(own.dropna(), step, c * (n - c)) for n in sizes for c in cases) for _, own in folds
        ):
            possible.add((patients, deaths))
    return possible


def about_scores(out):
    """The last study's part of the page, without what describes the cohort and the settings."""
    section = (out / "report/index.html").read_text().split("<section>")[-1].split("<h2>Methods")[0]
    return re.sub(r"<h2>The cohort.*?(?=<h2>)", "", section, flags=re.DOTALL)


def other_numbers(out, cohort):
    """The cohort's other scores, in the CSV files and in the page's text."""
    report = out / "report"
    folds = pd.read_csv(report / "folds.csv").query("cohort == @cohort")
    assert folds[["accuracy", "brier", "log_loss", "auprc", "macro_f1"]].isna().all(axis=None)
    pairs = pd.read_csv(report / "comparisons.csv").query("cohort == @cohort")
    p_values = pairs.filter(regex="^p_").stack().dropna()
    assert all(float(f"{p:.0e}") == p for p in p_values)
    importance = pd.read_csv(report / "importance.csv")
    own = importance[importance["run"].isin(folds["run"])]
    section = about_scores(out)
    words = re.sub(
        r"<svg.*?</svg>|<details><summary>As a table.*?</details>|<td>[a-z]+ [^<]*",
        " ",
        section,
        flags=re.DOTALL,
    )
    in_page = [float(number) for number in re.findall(r"\d\.\d+", words)]
    assert "ROC and calibration curves" not in section
    return np.r_[
        pairs[["difference", "ci_low", "ci_high"]].stack().dropna(), own["importance"], own["sd"], in_page
    ]


SMALL_CLASS = [(300, deaths) for deaths in range(4, 12)]
FEW_LEFT = [(patients, 120) for patients in range(400, 413)]


@pytest.mark.parametrize("seed", range(2))
def test_the_size_of_a_small_class_does_not_follow_from_the_scores(seed, tmp_path, monkeypatch):
    results = run(tmp_path, frame_of(seed, 300, 7))
    assert possible_sizes(tmp_path, "ward0", SMALL_CLASS) == set(SMALL_CLASS)
    assert resolution(other_numbers(tmp_path, "ward0")) >= 0.01
    assert resolution(pd.read_csv(tmp_path / "private/scores.csv")["auc"]) < 1e-6

    monkeypatch.setattr(Precision, "hides_sizes", False)
    write_report(results)
    assert (300, 7) in (found := possible_sizes(tmp_path, "ward0", SMALL_CLASS)) and len(found) <= 2


def test_nor_do_the_few_patients_by_whom_two_cohorts_differ(tmp_path, monkeypatch):
    first = frame_of(0, 412, 120)
    results = run(tmp_path, first, first.drop(first.index[~first["died"]][:3]))
    assert possible_sizes(tmp_path, "ward1", FEW_LEFT) == set(FEW_LEFT)
    assert resolution(other_numbers(tmp_path, "ward1")) >= 0.01
    assert "409" not in re.sub(
        r"<svg.*?</svg>", "", (tmp_path / "report/index.html").read_text(), flags=re.DOTALL
    )

    monkeypatch.setattr(Precision, "hides_sizes", False)
    write_report(results)
    assert (409, 120) in (found := possible_sizes(tmp_path, "ward1", FEW_LEFT)) and len(found) <= 3


def test_a_metric_that_tells_the_prevalence_is_hidden_with_the_class(tmp_path):
    run(tmp_path, frame_of(0, 300, 7), models=MODELS[:2], metric="brier")
    for name, column in (("folds", "score"), ("comparisons", "difference"), ("importance", "importance")):
        assert pd.read_csv(tmp_path / f"report/{name}.csv")[column].isna().all()
    page = about_scores(tmp_path)
    assert "0.02" not in re.sub(r"<td>[a-z]+ [^<]*", "", page) and "<svg" not in page


def test_the_scores_of_a_cross_table_do_not_give_its_small_cell(tmp_path):
    died = np.arange(300) < 100
    frame = pd.DataFrame(
        {"id": range(300), "smoker": np.where((np.arange(300) < 4) | (np.arange(300) > 220), "yes", "no")}
    )
    run(tmp_path, frame.assign(died=died), models=["logreg"])
    assert pd.read_csv(tmp_path / "report/folds.csv")[["auc", "brier", "accuracy"]].isna().all(axis=None)
    assert "has a test AUC of 0.7." in (tmp_path / "report/index.html").read_text()


def test_the_rows_of_one_person_count_as_one_patient(tmp_path):
    frame = frame_of(0, 300, 100).assign(person=lambda rows: [f"Q{min(n, 284)}" for n in range(300)])
    frame = frame.assign(kuru=np.where(frame["person"] == "Q284", frame["lab0"] + 5, np.nan))
    dataset = cohortkg.from_frame(frame, outcome="died", id="id", group="person")
    cohortkg.benchmark(dataset, models="logreg", folds=FOLDS, out=tmp_path)
    shared = "".join(path.read_text() for path in (tmp_path / "report").iterdir())
    assert "285 patients, with about 300 rows" in shared
    assert "kuru" not in shared
