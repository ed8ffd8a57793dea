import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import cohortkg
from cohortkg.comparison.importance import permutation_importance
from cohortkg.models import Table, Training, tabulate
from cohortkg.models.boosting import XGBoost
from cohortkg.models.linear import Logistic
from cohortkg.tasks import Classification, task_of


def test_blocks_find_what_trying_every_feature_would_at_a_fraction_of_the_cost():
    rng, task = np.random.default_rng(0), Classification(outcome="died", classes=("no", "yes"))
    values, names = rng.normal(size=(200, 1000)), tuple(f"gene{number}" for number in range(1000))
    table = Table(sparse.csr_array(values), names, np.arange(1000), names, np.ones(1000, dtype=bool))
    calls = []

    def predict(patients):
        calls.append(1)
        a, b, c = patients.cells[:, [3, 500, 999]].toarray().T
        # Two features matter only together, which a screen of single features would miss.
        risk = expit(2 * a * b + c)
        return np.c_[1 - risk, risk]

    labels = (rng.random(200) < predict(table)[:, 1]).astype(int)
    found = permutation_importance(predict, table, labels, task)
    assert {name for name, loss in found.items() if loss} == {"gene3", "gene500", "gene999"}
    assert len(calls) < 70
    permuted = predict(table.permuted(np.array([999]), np.random.default_rng(0).permutation(200)))
    assert found["gene999"] == task.score(labels, predict(table)) - task.score(labels, permuted) > 0.03


@pytest.mark.parametrize(
    "model", [Logistic(penalties=(3,)), XGBoost(rounds=20)], ids=lambda model: model.name
)
@pytest.mark.parametrize("kept", [["age", "lactate", "fisher", "drain", "N18.000"], ["drain", "fisher"]])
def test_the_shortcuts_give_what_predicting_each_permuted_table_gives(model, kept):
    dataset, order = cohortkg.generate_stays(300), np.random.default_rng(0).permutation(300)
    table = tabulate(dataset.cohort.select_features(kept), "none")
    task, labels = task_of(dataset.outcome), dataset.outcome.labels
    predict = model.fit(table, Training(table, labels, table, labels, task, 0)).predict
    plain = {
        name: task.score(labels, predict(table)) - task.score(labels, predict(table.permuted([at], order)))
        for at, name in enumerate(table.feature_names)
    }
    assert permutation_importance(predict, table, labels, task) == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("depths", "columns"), [((1, 5), 8), ((2,), 1)])
def test_permuted_leaves_give_xgboosts_own_predictions(classes, depths, columns):
    rng = np.random.default_rng(0)
    # The first column is constant, so alone it grows trees without any split. Stored zeros are values.
    values = np.c_[np.ones(301), rng.integers(-3, 4, (301, 7))]
    labels = (values[:, 1] * values[:, 2] + rng.normal(size=301) > 0) + (values[:, 3] > 0) * (classes - 2)
    stored = np.c_[np.ones(301), rng.random((301, 7)) < 0.7].nonzero()
    names = tuple("abcdefgh")
    table = Table(
        sparse.csr_array((values[stored], stored)), names, np.arange(8) // 2, names[:4], np.ones(8) > 0
    )
    table, task = table.of_columns(np.arange(columns)), Classification(outcome="end", classes=names[:classes])
    model, order = XGBoost(depths=depths, rounds=40), rng.permutation(301)
    predict = model.fit(table, Training(table, labels, table, labels, task, 0)).predict
    permuted = predict.permuting(table, order)
    for features in ([], [0], [1], [1, 3], [0, 1, 2, 3]):
        np.testing.assert_allclose(permuted(features), predict(table.permuted(features, order)), atol=1e-5)


@pytest.mark.parametrize(("seed", "model"), [(0, "xgboost"), (1, "logreg"), (2, "rgcn")])
def test_the_only_signal_is_reported_though_eighty_features_come_before_it(seed, model, tmp_path):
    rng = np.random.default_rng(seed)
    died = rng.integers(2, size=400)
    frame = pd.DataFrame(rng.normal(size=(400, 80))).add_prefix("lab")
    frame = frame.assign(troponin=rng.normal(size=400) + 1.7 * died, died=died)
    dataset = cohortkg.from_frame(frame, outcome="died")
    cohortkg.benchmark(
        dataset, schemas="sphn", models=model, folds=cohortkg.Folds(n=3, only=(0,)), out=tmp_path
    )
    table = pd.read_csv(tmp_path / "report/importance.csv")
    assert list(table.columns[:3]) == ["run", "feature", "importance"]
    assert table["feature"][0] == "troponin"
    assert table["importance"][0] > 0.2 > table["importance"][1]
