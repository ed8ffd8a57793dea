"""What every shipped model must do."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.models import Flattening, GraphModel, Training
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.tasks import Folds, Splits, task_of

# For each model, the settings that make it quick, and the AUC that it must pass.
MODELS = {
    "bag": ({"steps": 21}, 0.8),
    "best_feature": ({}, 0.7),
    "gat": ({"epochs": 8}, 0.8),
    "hgt": ({"epochs": 8, "averaging": 0.5}, 0.8),
    "logreg": ({}, 0.8),
    "mlp": ({"epochs": 20, "penalties": (1,)}, 0.8),
    "random_forest": ({"trees": 20, "leaves": (5,)}, 0.8),
    "rdf2vec": ({"walks": 100}, 0.6),
    "read_back": ({"trees": 20, "leaves": (5,)}, 0.8),
    "rgcn": ({"steps": 21}, 0.8),
    "rgcn_published": ({"epochs": 40, "vectors": "unit", "learning_rate": 0.01}, 0.8),
    "sage": ({"epochs": 8}, 0.8),
    "tfidf": ({}, 0.8),
    "transe": ({"epochs": 25, "dimensions": 16}, 0.6),
    "xgboost": ({"rounds": 30}, 0.8),
}
EXTRAS = {"rdf2vec": "gensim", "transe": "pykeen"}
TRANSDUCTIVE = {"rdf2vec", "transe", "rgcn_published"}


def test_no_shipped_model_is_left_out():
    assert sorted(MODELS) == shipped_models()


@pytest.fixture(scope="module")
def dataset():
    whole = generate_stays(480, values=0, categories=5, presence=0, timing=0, rare_codes=0)
    return replace(whole, cohort=whole.cohort.select_features(["fisher", "site", "smoking", "gcs"]))


def global_state():
    keeps_denormals = bool(torch.tensor(1e-30) * 1e-10 > 0)
    generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
    return torch.get_num_threads(), keeps_denormals, generators, dict(os.environ)


@pytest.fixture
def two_threads():
    earlier = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(earlier)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_repeatably_as_plain_state_that_scores_new_patients(name, dataset, verified):
    if name in EXTRAS and not find_spec(EXTRAS[name]):
        pytest.skip(f"needs {EXTRAS[name]}")
    (settings, bar), before = MODELS[name], global_state()
    model, task, labels = (
        replace(default_model(name), **settings),
        task_of(dataset.outcome, None, None),
        dataset.outcome.labels,
    )
    split, flattening = Splits.create(Folds(n=4), dataset, task)[0], Flattening.fit(dataset.cohort)[0]

    def prepared(cohort):
        if not isinstance(model, GraphModel):
            return flattening.transform(cohort)
        schema = "bipartite" if name == "transe" else "sphn"
        return model.prepare(verified(replace(dataset, cohort=cohort), model, schema), 0)

    data = prepared(dataset.cohort)
    training = replace(Training.create(data, labels, split, task, 0), further_folds=())
    fitted = model.fit(data[split.development], training)
    predictions = fitted.predict(data[split.test])
    assert task.score(labels[split.test], predictions) > bar
    np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)

    with ThreadPoolExecutor(2) as pool:
        for again in pool.map(lambda _: model.fit(data[split.development], training), range(2)):
            np.testing.assert_allclose(again.predict(data[split.test]), predictions, rtol=0, atol=1e-6)
    assert global_state() == before

    # Pickling is no way to ship a model, but it fails on a closure and shows all that is held.
    stored = pickle.dumps(fitted.predict)
    assert not any(kind in stored for kind in (b"CompactGraph", b"GraphRecords", b"Cohort", b"Training"))
    restored, alone = pickle.loads(stored), prepared(dataset.cohort.select_patients(split.test[:1]))
    assert getattr(model, "transductive", False) == (name in TRANSDUCTIVE)
    if name in TRANSDUCTIVE:
        with pytest.raises(InputError, match="transductive"):
            restored(alone)
    else:
        np.testing.assert_allclose(restored(alone), predictions[:1], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_every_setting_is_described(name):
    model = default_model(name)
    described = " ".join(
        kind.__doc__ or "" for kind in type(model).__mro__ if "Attributes:" in (kind.__doc__ or "")
    )
    assert [field.name for field in fields(model) if field.name not in described] == []
