import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from cohortkg import from_frame, generate_stays, load_table
from cohortkg.models import Flattening, TableModel, Training, as_model, tabulate
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.models.linear import fit_ridge
from cohortkg.models.ranks import Ranks
from cohortkg.tasks import Classification, Folds, Splits, task_of
from cohortkg.tasks.metrics import auc, brier

QUICK = {
    "random_forest": {"trees": 30},
    "xgboost": {"learning_rate": 0.2, "patience": 10},
    "mlp": {"epochs": 20},
}
TABULAR = [
    *(
        replace(default_model(name), **QUICK.get(name, {}))
        for name in shipped_models()
        if isinstance(default_model(name), TableModel)
    ),
    as_model(LinearSVC(C=0.01)),
]
every_model = pytest.mark.parametrize("model", TABULAR, ids=lambda model: model.name)


def fits(model, dataset, table=None, **folds):
    """Each fold's fitted model and test patients."""
    task, table = task_of(dataset.outcome), tabulate(dataset.cohort) if table is None else table
    for split in Splits.create(Folds(**folds), dataset, task):
        training = Training.create(table, dataset.outcome.labels, split, task, 0)
        yield model.fit(table[split.development], training), split.test


def cross_validated(name, dataset, metric, **folds):
    table, labels = tabulate(dataset.cohort), dataset.outcome.labels
    folds = fits(default_model(name), dataset, table, **folds)
    return np.mean([metric(labels[test], fitted.predict(table[test])) for fitted, test in folds])


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_ranks_are_scipys_mid_ranks(numbers):
    values, channels = np.array(numbers, dtype=float), np.zeros(len(numbers), dtype=int)
    np.testing.assert_allclose(
        Ranks(channels, values)(channels, values), (rankdata(values) - 0.5) / len(values)
    )


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_the_ridge_solution_is_scikit_learns(classes):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(300, 5)) * [1, 10, 0.1, 1, 1] + 3).astype(np.float32)
    labels = rows[:, : len(classes)] * [1, 0.1, 10][: len(classes)] + rng.gumbel(size=(300, len(classes)))
    labels = (labels - labels.mean(axis=0)).argmax(axis=1)
    training = Training(rows, labels, rows, labels, Classification(outcome="end", classes=tuple(classes)), 0)
    theirs = LogisticRegression(C=1 / 5, solver="newton-cholesky", tol=1e-8).fit(rows.astype(float), labels)
    np.testing.assert_allclose(fit_ridge(training, [5.0]).mean(rows), theirs.predict_proba(rows), atol=5e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_ridge_solution_of_a_wide_table_is_scikit_learns(form):
    rng = np.random.default_rng(0)
    rows, factor = (rng.random((80, 400)) < 0.2).astype(np.float32), rng.uniform(0.5, 2, 400)
    rows[1], rows[2] = rows[0], 0
    labels, task = rng.integers(2, size=60), Classification(outcome="end", classes=("a", "b"))
    training = Training(form(rows[:60]), labels, form(rows[:60]), labels, task, 0)
    theirs = LogisticRegression(C=1 / 5, solver="newton-cholesky", tol=1e-8).fit(rows[:60] * factor, labels)
    ours = fit_ridge(training, [5.0], [factor]).mean
    np.testing.assert_allclose(ours(rows), theirs.predict_proba(rows * factor), atol=5e-3)


def test_classes_that_only_validation_patients_have_do_not_end_the_path():
    rng = np.random.default_rng(0)
    labels = np.r_[rng.integers(30, size=300), rng.integers(40, size=100)]
    marks = (np.arange(200) // 5 == labels[:, None]) & (rng.random((400, 200)) < 0.5)
    rows, task = (
        marks.astype(np.float32) / 2,
        Classification(outcome="end", classes=tuple(map(str, range(40)))),
    )
    model = fit_ridge(Training(rows[:300], labels[:300], rows[300:], labels[300:], task, 0)).mean
    assert np.mean(model(rows[300:]).argmax(axis=1) == labels[300:]) > 0.6


def test_a_path_of_penalties_ends_at_scikit_learns_solution_for_the_last():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(400, 20)) + rng.normal(size=(400, 1))).astype(np.float32)
    labels = (rows[:, 0] - rows[:, 1] + rng.logistic(size=400) > 0).astype(int)
    training = Training(rows, labels, rows, labels, Classification(outcome="end", classes=("a", "b")), 0)
    theirs = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-8).fit(rows.astype(float), labels)
    ours = fit_ridge(training, [1000, 30, 3, 0.1])
    assert ours.penalty == 0.1
    np.testing.assert_allclose(ours.mean(rows), theirs.predict_proba(rows), atol=5e-3)


@every_model
def test_it_learns_and_its_state_predicts_for_a_new_patient(model):
    dataset = generate_stays(400, values=4, codes_per_family=1)
    flattening, table = Flattening.fit(dataset.cohort)
    fitted, test = next(fits(model, dataset, table, n=4))
    predicted = fitted.predict(table[test])
    np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)
    assert auc(dataset.outcome.labels[test], predicted) > 0.68
    # A closure could not be pickled.
    restored = pickle.loads(pickle.dumps(fitted.predict))
    alone = flattening.transform(dataset.cohort.select_patients(test[:1]))
    np.testing.assert_allclose(restored(alone), predicted[:1], atol=1e-6)


@every_model
@pytest.mark.parametrize("kept", [["sex"], ["age"], ["N18.000"]])
def test_one_kind_of_feature_is_enough(model, kept):
    dataset = generate_stays(60, codes_per_family=2)
    table = tabulate(dataset.cohort.select_features(kept))
    fitted, test = next(fits(model, dataset, table, n=2))
    np.testing.assert_allclose(fitted.predict(table[test]).sum(axis=1), 1, atol=1e-5)


def test_an_estimator_that_takes_no_sparse_matrix_gets_a_dense_one():
    dataset = generate_stays(200, codes_per_family=50)
    fitted, test = next(fits(as_model(GaussianNB()), dataset, n=2))
    assert fitted.predict(tabulate(dataset.cohort)[test]).shape == (100, 3)


@pytest.mark.parametrize("name", ["xgboost", "logreg"])
def test_ten_events_are_enough_to_find_a_strong_feature(name):
    """The feature's own AUC is 0.92. Fresh patients judge the fits, as ten events could not."""
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        died = np.r_[np.arange(500) < 10, np.arange(1000) < 500].astype(int)
        columns = {"age": rng.normal(60, 12, 1500).round(), "lactate": rng.normal(2, 1, 1500) + 2 * died}
        frame = pd.DataFrame({"id": [f"P{n:04}" for n in range(1500)], **columns, "died": died})
        table = tabulate(from_frame(frame, outcome="died").cohort)
        fitted, _ = next(
            fits(default_model(name), from_frame(frame[:500], outcome="died"), table[np.arange(500)])
        )
        scores.append(auc(died[500:], fitted.predict(table[np.arange(500, 1500)])))
    assert min(scores) > 0.82
    assert np.mean(scores) > 0.86


def test_boosting_finds_the_rare_codes_that_mark_many_classes():
    labels = np.arange(600) % 30
    frame = pd.DataFrame({"code": [f"c{label}" for label in labels], "disease": [f"d{k}" for k in labels]})
    dataset = from_frame(frame, outcome="disease")
    fitted, test = next(fits(replace(default_model("xgboost"), rounds=5, depths=(1,)), dataset, n=2))
    assert auc(dataset.outcome.labels[test], fitted.predict(tabulate(dataset.cohort)[test])) > 0.9


@pytest.mark.parametrize("seed", [77, 1, 2])
def test_on_a_small_trial_logreg_beats_the_prevalence(seed, shared):
    dataset = load_table(shared / "data/tables/indo_rct.csv", outcome="outcome", exclude=["bleed"])
    assert cross_validated("logreg", dataset, brier, seed=seed) < dataset.outcome.labels.var()
