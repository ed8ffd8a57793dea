"""Each kind of model, and the leak gate, under the tasks other than classification."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from cohortkg import Folds, from_frame
from cohortkg.checks.proxies.outcomes import check_dataset_proxies
from cohortkg.errors import InputError
from cohortkg.models import TableModel, Training, as_model, tabulate
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.tasks import Splits, prepare_outcome, task_of

SETTINGS = {
    "survival": {"outcome": "died", "follow_up": "days", "exclude": ["pressure"]},
    "regression": {"outcome": "pressure", "exclude": ["died", "days"]},
}
# The settings that make each model quick.
FOREST = {"trees": 25, "leaves": (10,)}
MODELS = {
    **{name: {} for name in ("logreg", "best_feature", "xgboost", "rgcn", "hgt")},
    "mlp": {"penalties": (3,)},
    "random_forest": FOREST,
    "read_back": FOREST,
    "bag": {"steps": 60},
    "sage": {"epochs": 20},
    "gat": {"epochs": 15},
}
SLOW = {"survival": {"hgt"}, "regression": {"bag", "gat", "hgt", "read_back", "sage"}}
TRANSDUCTIVE = {
    "rdf2vec": ({"walks": 10}, "gensim"),
    "rgcn_published": ({"epochs": 40, "learning_rate": 0.01}, "torch"),
    "transe": ({"epochs": 3, "dimensions": 8}, "pykeen"),
}
ESTIMATORS = {"survival": PoissonRegressor(alpha=0.01), "regression": Ridge()}


def posed(frame, name):
    dataset, horizon = prepare_outcome(from_frame(frame, **SETTINGS[name]), name)
    return dataset, task_of(dataset.outcome, name=name, horizon=horizon)


def test_no_shipped_model_is_left_out():
    assert sorted([*MODELS, *TRANSDUCTIVE, "tfidf"]) == shipped_models()


@pytest.fixture
def trained(trial, verified):
    """Gives the task, the test patients' labels and markers, and a model's predictions for them."""

    def train(name, model, patients=900):
        frame = trial(patients)
        dataset, task = posed(frame, name)
        labels, split = task.labels(dataset), Splits.create(Folds(test_share=0.3), dataset, task)[0]
        if isinstance(model, TableModel):
            data = tabulate(dataset.cohort)
        else:
            data = model.prepare(verified(dataset, model, "meds"), 0)
        fitted = model.fit(data[split.development], Training.create(data, labels, split, task, 0))
        marker = frame["marker"].to_numpy()[split.test, None]
        return task, labels[split.test], marker, fitted.predict(data[split.test])

    return train


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param(name, model, marks=[pytest.mark.slow] * (model in SLOW[name]))
        for name in SETTINGS
        for model in [*MODELS, "own"]
    ],
)
def test_a_model_comes_near_the_truth_and_is_calibrated(trained, name, model):
    model = as_model(ESTIMATORS[name]) if model == "own" else replace(default_model(model), **MODELS[model])
    task, labels, marker, predictions = trained(name, model)
    truth = (
        13_000 + 2000 * marker if name == "regression" else -np.expm1(-task.horizon / 24_000 * np.exp(marker))
    )
    assert task.score(labels, predictions) > task.score(labels, truth) - 0.06
    # A forest predicts in steps, and its survival times are weighed by the whole cohort's baseline hazard.
    bound = 0.45 if name == "survival" and model.name in ("random_forest", "read_back") else 0.35
    assert np.abs(predictions - truth).mean() < bound * truth.std()


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("model", TRANSDUCTIVE)
def test_a_model_that_reads_no_number_well_still_predicts_on_the_outcomes_scale(trained, name, model):
    settings, library = TRANSDUCTIVE[model]
    pytest.importorskip(library)
    task, labels, _, predictions = trained(name, replace(default_model(model), **settings), 400)
    if (name, model) == ("survival", "rgcn_published"):
        # It keeps the epoch that ranks best, as published, however far off that epoch's risks are.
        assert ((predictions > 0) & (predictions < 1)).all()
        return
    baseline = task.for_training(labels).baseline(labels, 1).item()
    assert predictions.mean() == pytest.approx(baseline, rel=0.05 if name == "regression" else 0.3)


def test_tfidf_only_classifies(trained):
    with pytest.raises(InputError, match="only classifies"):
        trained("survival", default_model("tfidf"), 100)


def test_regression_scores_are_those_of_scikit_learn_and_its_scale_is_the_training_patients(trial):
    dataset, task = posed(trial(), "regression")
    labels, split = task.labels(dataset), Splits.create(Folds(n=2), dataset, task)[0]
    assert labels.tolist() == trial()["pressure"].tolist()
    guess = labels[::-1] / 10 + labels
    references = {"r2": r2_score, "mae": mean_absolute_error, "rmse": root_mean_squared_error}
    assert task.scores(labels, guess[:, None]) == pytest.approx(
        {k: f(labels, guess) for k, f in references.items()}
    )
    changed = np.where(split.roles < 0, 0, labels)
    assert (
        Training.create(labels, labels, split, task, 0).task
        == Training.create(labels, changed, split, task, 0).task
    )
    assert task_of(dataset.outcome, "mae", name="regression").margin == 30


def test_the_wrong_task_or_estimator_is_refused(trial):
    dataset, task = posed(trial(), "regression")
    with pytest.raises(InputError, match="say task=regression"):
        task_of(dataset.outcome)
    with pytest.raises(InputError, match="needs a regressor"):
        task.adapt(LogisticRegression())
    with pytest.raises(InputError, match="needs numbers"):
        task_of(replace(dataset.outcome, classes=("low", "high")), name="regression")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "leak"),
    [
        ("survival", lambda frame: {}),
        ("survival", lambda frame: {"v": frame["died"].map({0: "green", 1: "red"})}),
        ("survival", lambda frame: {"v": 50 + np.log(frame["days"])}),
        ("regression", lambda frame: {}),
        ("regression", lambda frame: {"v": frame["pressure"] / 133.3}),
        (
            "regression",
            lambda frame: {"v": frame["pressure"] / 1000 + 30 * (w := frame["days"] % 7), "w": w + 0.5},
        ),
    ],
)
def test_the_gate_names_the_leaks_of_each_task_and_nothing_else(trial, seed, name, leak):
    frame = trial(seed=seed)
    findings = check_dataset_proxies(posed(frame.assign(**leak(frame)), name)[0], name)
    assert {feature for finding in findings for feature in finding.features} == set(leak(frame))
    assert bool(findings) == bool(leak(frame))


def test_refusals_name_the_rows_of_a_table_without_identifiers(trial):
    frame = trial(100).drop(columns=["id", "pressure"])
    twice = from_frame(pd.concat([frame, frame]), outcome="died", exclude=["days"])
    rows = {name for finding in check_dataset_proxies(twice) for name in finding.patients}
    assert rows == {f"row {number}" for number in range(1, 201)}

    frame.loc[0, "died"], frame.loc[6, ["days", "died"]] = None, [-1, 2]
    dataset = from_frame(frame, outcome="died", follow_up="days")
    with pytest.raises(InputError, match=r"That class holds row 7\."):
        Splits.create(Folds(), dataset, task_of(dataset.outcome))
    with pytest.raises(InputError, match=r"negative for row 7\."):
        prepare_outcome(dataset, "survival", event=["1"])


def test_cox_developed_on_rotterdam_holds_on_gbsg(shared):
    script = Path(__file__).parents[2] / "experiments/clinical_studies/run.py"
    study = runpy.run_path(script)["breast_cancer"](shared / "data")
    dataset, horizon = prepare_outcome(study["dataset"], "survival", study["horizon"])
    task, table = task_of(dataset.outcome, name="survival", horizon=horizon), tabulate(dataset.cohort)
    labels, (split,) = task.labels(dataset), Splits.create(Folds(), dataset, task)
    fitted = as_model("logreg").fit(table[split.development], Training.create(table, labels, split, task, 0))
    assert len(split.test) == 686
    assert task.score(labels[split.test], fitted.predict(table[split.test])) > 0.66
