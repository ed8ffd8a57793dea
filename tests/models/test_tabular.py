from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from cohortkg.cohort import Cohort, Feature
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.models import TableModel, tabulate
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.models.ranks import Ranks
from cohortkg.resources import data_folder
from cohortkg.sweep.keys import settings_of
from cohortkg.tasks import Folds
from cohortkg.tasks.metrics import auc

TABULAR = [name for name in shipped_models() if isinstance(default_model(name), TableModel)]
QUICK = {"random_forest": {"trees": 30}, "xgboost": {"learning_rate": 0.2, "patience": 10}}
ROWS = pd.DataFrame(
    [
        ("a", "sodium", 0.0, None, 1), ("a", "sodium", 4.0, None, 2), ("a", "drain", None, None, 3),
        ("a", "drug", None, None, 0), ("a", "drug", None, None, 5), ("b", "site", None, "left", None),
    ],
    columns=["patient", "feature", "value", "category", "hours"],
)  # fmt: skip
FEATURES = [
    Feature("sodium", "quantity"),
    Feature("drain", "event"),
    Feature("drug", "event"),
    Feature("site", "category"),
]
COHORT = Cohort.create(["a", "b", "c"], FEATURES, ROWS)


def cells(table, patient):
    row = table.cells[[patient]]
    return {table.names[column]: value for column, value in zip(row.indices, row.data, strict=True)}


@pytest.mark.parametrize("time", ["none", "timestamps", "relations", "both"])
def test_the_table_says_what_a_graph_of_that_time_setting_would(time):
    table = tabulate(COHORT, time)
    summaries = {"first": 0, "last": 4, "lowest": 0, "highest": 4, "mean": 2, "count": 2}
    expected = {"drain": 1, "drug": 2} | {f"sodium.{name}": value for name, value in summaries.items()}
    if time in ("timestamps", "both"):
        expected |= {"drain, hours": 3, "drug, hours": 0}
    if time in ("relations", "both"):
        expected |= {"drain before drug": 1, "drug before drain": 1, "drug before drug": 1}
    assert [cells(table, patient) for patient in range(3)] == [expected, {"site = left": 1}, {}]
    assert table.feature_names[table.features[table.names.index("sodium.last")]] == "sodium"


def test_a_feature_moves_between_rows_with_its_zeros_and_gaps():
    moved = tabulate(COHORT).with_features_of(np.array([1, 2, 0]), np.array([3]))
    assert cells(moved, 2)["sodium.first"] == 0
    assert set(cells(moved, 0)) == {"drain", "drug", "drain, hours", "drug, hours"}


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_ranks_are_scipys_mid_ranks(numbers):
    values, channels = np.array(numbers, dtype=float), np.zeros(len(numbers), dtype=int)
    np.testing.assert_allclose(
        Ranks(channels, values)(channels, values), (rankdata(values) - 0.5) / len(values)
    )


@pytest.mark.parametrize("name", TABULAR)
def test_it_learns_and_test_patients_do_not_shape_it(name):
    dataset = generate_stays(400, values=4, codes_per_family=1)
    table, split = tabulate(dataset.cohort), Folds(n=4).split(dataset.outcome)[0]
    model, training = replace(default_model(name), **QUICK.get(name, {})), split.training(dataset.outcome, 0)
    predicted = model.fit(table, training).predict(split.test)
    np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)
    assert auc(dataset.outcome.labels[split.test], predicted) > 0.68

    wild = table.cells.tocoo(copy=True)
    wild.data[np.isin(wild.row, split.test[1:])] *= 1000
    again = model.fit(replace(table, cells=wild.tocsr()), training).predict(split.test)
    np.testing.assert_allclose(again[0], predicted[0], atol=1e-6)


@pytest.mark.parametrize("name", TABULAR)
@pytest.mark.parametrize("kept", [["sex"], ["age"], ["N18.000"]])
def test_one_kind_of_feature_is_enough(name, kept):
    dataset = generate_stays(60, codes_per_family=2)
    table, split = tabulate(dataset.cohort.select_features(kept)), Folds(n=2).split(dataset.outcome)[0]
    model = replace(default_model(name), **QUICK.get(name, {}))
    predicted = model.fit(table, split.training(dataset.outcome, 0)).predict(split.test)
    np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", shipped_models())
def test_a_config_lists_the_defaults_of_its_model(name):
    config, model = (
        yaml.safe_load((data_folder("conf") / "model" / f"{name}.yaml").read_text()),
        default_model(name),
    )
    listed = {key: value for key, value in config.items() if key not in ("_target_", "device")}
    assert model.name == name
    assert listed == {key: settings_of(model)[key] for key in listed}
    assert {field.name for field in fields(model)} <= {*config, "direction", "layers"}
