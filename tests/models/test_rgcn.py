from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional

from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.graph import read_back
from cohortkg.graph.messages import INPUT_COLUMNS, message_graph
from cohortkg.models.interface import Shuffle
from cohortkg.models.rgcn import RGCN
from cohortkg.tasks import Folds
from cohortkg.tasks.metrics import auc
from cohortkg.template import load_template


def with_rows(dataset, rows):
    cohort = dataset.cohort
    return replace(dataset, cohort=Cohort.create(cohort.patients, cohort.features, rows, cohort.landmark))


@pytest.fixture
def fit(verified):
    def on_first_fold(dataset, schema="sphn", time="timestamps", **settings):
        model, split = RGCN(**settings), Folds(n=4).split(dataset.outcome)[0]
        prepared = model.prepare(verified(dataset, model, schema, time), 0)
        return model.fit(prepared, split.training(dataset.outcome, 0)), split.test

    return on_first_fold


def series(patients, label_of, length=8):
    """Each patient has the same values; only their order in time differs."""
    rng = np.random.default_rng(0)
    ids = [f"p{number:04d}" for number in range(patients)]
    values = rng.permuted(np.tile(np.arange(length, dtype=float), (patients, 1)), axis=1)
    hours = np.tile(np.arange(length) * 6.0, patients)
    rows = pd.DataFrame(
        {"patient": np.repeat(ids, length), "feature": "pulse", "value": values.ravel(), "hours": hours}
    )
    cohort = Cohort.create(ids, [Feature("pulse", "quantity")], rows)
    return Dataset("series", cohort, Outcome("died", ("no", "yes"), label_of(values).astype(np.int64)))


def scrambled(fold):
    network, generator = fold.trainer.network, torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    return network


def assert_same_scores_and_gradients(network, ours, theirs):
    assert theirs.std(dim=0).min() > 1e-4
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-9)
    gradients = [
        torch.autograd.grad(scores.sin().sum(), list(network.parameters())) for scores in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-8)


@pytest.mark.usefixtures("double_precision")
@pytest.mark.parametrize("time", ["timestamps", "both"])
@pytest.mark.parametrize("schema", ["sphn", "caresm"])
def test_scores_and_gradients_are_those_of_pyg_on_the_whole_graph(schema, time, verified):
    geometric = pytest.importorskip("torch_geometric.nn")
    dataset, model, template = generate_stays(60), RGCN(width=8), load_template(schema)
    source, training = (
        verified(dataset, model, schema, time),
        Folds(n=2).split(dataset.outcome)[0].training(dataset.outcome, 0),
    )
    fold = model.start(model.prepare(source, 0), training)
    network, compacted, triples = scrambled(fold), source.messages(), source.triples()

    whole = message_graph(
        triples, read_back(triples, template, dataset.cohort, time), template, dataset.cohort.patients
    )
    classes = whole.inputs.merge(
        compacted.inputs.assign(row=fold.encoding.classes), on=INPUT_COLUMNS, how="left"
    )["row"]
    edges = torch.tensor(np.stack([whole.senders, whole.receivers])).long()
    relations = torch.tensor([compacted.relation_names.index(name) for name in whole.relation_names])[
        whole.relations
    ]
    states = inputs = (torch.tensor(fold.encoding.basis.toarray()) @ network.embedding)[
        classes.to_numpy()[whole.node_inputs]
    ]
    for depth, weight in enumerate(network.relations):
        layer = geometric.RGCNConv(8, 8, len(weight), aggr="add", root_weight=False, bias=False)
        layer.weight = weight
        states = layer(states, edges, relations)
        states = inputs + (
            functional.prelu(states, network.slopes[depth]) if depth < source.layers - 1 else states
        )
    patients = np.arange(5, 50)
    assert_same_scores_and_gradients(
        network, network(fold.batches(patients)[0]), network.head(states[whole.patients[patients]])
    )


@pytest.mark.usefixtures("double_precision")
@pytest.mark.parametrize("schema", ["sphn", "caresm"])
def test_weighted_edges_match_a_plain_pass_over_them(schema, verified):
    dataset, model = series(30, lambda values: values[:, -1] > 3), RGCN(width=8)
    prepared = model.prepare(verified(dataset, model, schema), 0)
    fold = model.start(prepared, Folds(n=2).split(dataset.outcome)[0].training(dataset.outcome, 0))
    network, graph = scrambled(fold), prepared.pooled.graph
    assert prepared.pooled.views == 3

    states = inputs = network.inputs()[fold.encoding.classes[graph.node_inputs]]
    for depth, weight in enumerate(network.relations):
        sent = torch.einsum(
            "e,ei,eio->eo",
            torch.tensor(prepared.pooled.weights),
            states[graph.senders],
            weight[graph.relations],
        )
        states = torch.zeros_like(inputs).index_add(0, torch.tensor(graph.receivers), sent)
        states = inputs + (
            functional.prelu(states, network.slopes[depth]) if depth < prepared.layers - 1 else states
        )
    assert_same_scores_and_gradients(
        network, network(fold.batches(np.arange(30))[0]), network.head(states[graph.patients])
    )


@pytest.mark.parametrize("schema", ["sphn", "caresm"])
def test_it_hears_how_a_series_ends(schema, fit):
    dataset = series(400, lambda values: values[:, -1] > values[:, 0])
    fitted, test = fit(dataset, schema)
    assert auc(dataset.outcome.labels[test], fitted.predict(test)) > 0.9


def test_pretraining_lets_one_assay_stand_in_for_another(verified):
    rng, ids = np.random.default_rng(0), [f"p{number:03d}" for number in range(300)]
    first, other = rng.normal(size=(2, 300))
    values = {"first": first, "twin": first + 0.1 * rng.normal(size=300), "other": other}
    rows = pd.DataFrame(values).assign(patient=ids).melt("patient", var_name="feature")
    cohort = Cohort.create(ids, [Feature(name, "quantity") for name in values], rows)
    dataset = Dataset("assays", cohort, Outcome("died", ("no", "yes"), rng.integers(2, size=300)))

    def likeness(steps):
        model = RGCN(pretraining=steps)
        training = Folds().split(dataset.outcome)[0].training(dataset.outcome, 0)
        fold = model.start(model.prepare(verified(dataset, model, "bipartite"), 0), training)
        vectors = fold.trainer.network.patient_vectors(fold.batches(np.arange(300))[0]).detach().numpy()
        # The most that the patient's vector varies along the twins, against along the unrelated assay.
        twins, alone = (
            np.linalg.norm((vectors - vectors.mean(axis=0)).T @ along) for along in (first, other)
        )
        return twins / alone

    assert likeness(80) > 2 * likeness(0)


def test_it_waits_longer_while_it_has_learned_nothing(fit):
    def steps_past_the_best(values):
        silent = dict.fromkeys(["categories", "presence", "timing", "rare_codes"], 0)
        fitted, _ = fit(generate_stays(600, values=values, **silent), "bipartite", patience=6)
        return fitted.epochs - fitted.chosen["step"]

    assert (steps_past_the_best(4), steps_past_the_best(0)) == (6, 30)


def test_without_times_it_cannot(fit):
    dataset = series(400, lambda values: values[:, -1] > values[:, 0])
    fitted, test = fit(dataset, time="none")
    assert auc(dataset.outcome.labels[test], fitted.predict(test)) == 0.5


def test_a_changed_value_changes_that_test_patients_prediction_alone(fit):
    dataset = generate_stays(200)
    fitted, test = fit(dataset, "caresm")
    rows = dataset.cohort.to_frame()
    rows.loc[(rows["patient"] == dataset.cohort.patients[test[0]]) & (rows["feature"] == "age"), "value"] = (
        1e6
    )
    change = abs(fit(with_rows(dataset, rows), "caresm")[0].predict(test) - fitted.predict(test)).max(axis=1)
    assert change[0] > 0.01
    assert change[1:].max() < 1e-5


def test_zero_is_not_missing(fit):
    dataset = generate_stays(200)
    rows = dataset.cohort.to_frame()
    patient = Folds(n=4).split(dataset.outcome)[0].test[:1]
    is_age = (rows["patient"] == dataset.cohort.patients[patient[0]]) & (rows["feature"] == "age")
    zero, missing = rows.assign(value=rows["value"].mask(is_age, 0)), rows[~is_age]
    first, second = (fit(with_rows(dataset, variant))[0].predict(patient) for variant in (zero, missing))
    assert abs(first - second).max() > 0.01


@pytest.mark.parametrize("schema", ["sphn", "caresm"])
def test_shuffling_inside_the_graph_equals_rebuilding_it_from_a_shuffled_table(schema, fit):
    dataset = generate_stays(200)
    fitted, test = fit(dataset, schema)
    names = [feature.name for feature in dataset.cohort.features]
    moved, rows = ["age", "fisher", "drain"], dataset.cohort.to_frame()
    shuffle = Shuffle(
        np.array([names.index(name) for name in moved]), np.random.default_rng(0).permutation(len(test))
    )
    ids = np.array(dataset.cohort.patients)[test]
    heirs = dict(zip(ids[shuffle.donors()], ids, strict=True))
    patient = rows["patient"].astype(str)
    rows["patient"] = patient.mask(rows["feature"].isin(moved), patient.replace(heirs))

    (shuffled,) = fitted.predict_shuffled(test, [shuffle])
    assert abs(shuffled - fitted.predict(test)).max() > 0.1
    np.testing.assert_allclose(shuffled, fit(with_rows(dataset, rows), schema)[0].predict(test), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch": 64},
        {"encoder": "shared"},
        {"direction": "published"},
        {"direction": "both"},
        {"steps": 2},
    ],
)
def test_every_option_trains(settings, fit):
    dataset = generate_stays(300, values=0, categories=3)
    fitted, test = fit(dataset, **settings)
    assert auc(dataset.outcome.labels[test], fitted.predict(test)) > (0.3 if "steps" in settings else 0.7)
    np.testing.assert_allclose(fitted.predict(test)[:3], fitted.predict(test[:3]), atol=1e-5)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named(fit):
    with pytest.raises(InputError, match="device=cpu"):
        fit(generate_stays(60), device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(fit):
    (on_cpu, test), (on_gpu, _) = (fit(generate_stays(300), device=device) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu.predict(test), on_cpu.predict(test), atol=1e-3)
