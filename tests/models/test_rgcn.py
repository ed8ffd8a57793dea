from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional

from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph
from cohortkg.graph.messages import EdgeRole, message_graph
from cohortkg.models import Training
from cohortkg.models.networks.fitting import fit_compiler
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.networks.pooling import with_mean_weights
from cohortkg.models.networks.pretraining import pretrain
from cohortkg.models.networks.torch_tools import Dropout
from cohortkg.models.rgcn import RGCN
from cohortkg.tasks import Folds, Splits, task_of
from cohortkg.tasks.metrics import auc

CPU = torch.device("cpu")


def with_rows(dataset, rows):
    cohort = dataset.cohort
    return replace(dataset, cohort=Cohort.create(cohort.patients, cohort.features, rows, cohort.landmark))


def dataset_of(rows, features, labels):
    """`rows` numbers the patients from zero."""
    ids = np.array([f"p{number:05d}" for number in range(len(labels))])
    cohort = Cohort.create(ids, features, rows.assign(patient=ids[rows["patient"]]))
    return Dataset("invented", cohort, Outcome("died", ("no", "yes"), labels.astype(np.int64)))


def series(patients, length=8):
    """Each patient has the same values, and the outcome is whether they end higher than they began."""
    values = np.random.default_rng(0).permuted(np.tile(np.arange(length, dtype=float), (patients, 1)), axis=1)
    rows = pd.DataFrame(
        {
            "patient": np.arange(patients).repeat(length),
            "feature": "pulse",
            "value": values.ravel(),
            "hours": np.tile(np.arange(length) * 6.0, patients),
        }
    )
    return dataset_of(rows, [Feature("pulse", "quantity")], values[:, -1] > values[:, 0])


def score(fitted, test, labels):
    return auc(labels, fitted.predict(test))


def plain_pass(network, compiler, whole):
    """The network's formula, edge by edge, on a graph in which no node is merged or left out."""
    graph = compiler.extended(with_mean_weights(CompactGraph.sort(whole)))
    ids, rows = compiler.encoding.input_ids(graph)
    own = [torch.tensor(basis.toarray())[rows] for basis in compiler.encoding.bases(ids)]
    inputs = [own[0] @ network.embedding, own[1] @ network.embedding]
    inputs.append(own[2] @ network.literal_encoder if len(network.literal_encoder) else 0 * inputs[0])
    weights, receivers = torch.tensor(graph.weights)[:, None], torch.tensor(graph.receivers)
    is_inner, is_exit = (
        torch.tensor(m)[:, None] for m in (graph.roles == EdgeRole.INNER, graph.signatures != 0)
    )

    def summed(messages):
        return torch.zeros_like(inputs[0]).index_add(0, receivers, weights * messages)

    states, keys, values = inputs
    for depth, weight in enumerate(network.relations):
        keys = inputs[1] + summed(keys[graph.senders] * is_inner)
        values = inputs[2] + summed(values[graph.senders] * is_inner)
        states = summed(torch.einsum("ei,eio->eo", states[graph.senders], weight[graph.relations]))
        states = states + is_exit * keys * values
        states = inputs[0] + (
            functional.prelu(states, network.slopes[depth]) if depth < len(network.slopes) else states
        )
    return network.head(states[graph.patients])


@pytest.mark.usefixtures("double_precision")
@pytest.mark.parametrize(
    ("dataset", "schema", "settings"),
    [
        (generate_stays(40), "sphn", {"encoder": "per_feature"}),
        (generate_stays(40), "caresm", {"encoder": "shared", "layers": 6}),
        (generate_stays(40), "meds", {"encoder": "shared", "layers": 3, "direction": "both"}),
        (series(30), "sphn", {"encoder": "shared"}),
        (series(30), "caresm", {"encoder": "shared"}),
    ],
)
def test_scores_and_gradients_are_those_of_a_plain_pass(dataset, schema, settings, verified):
    model, generator = RGCN(**settings), torch.Generator().manual_seed(0)
    source = verified(dataset, model, schema, "both")
    records, test = model.prepare(source, 0), np.arange(5, 30)
    compiler = fit_compiler(model, records[np.arange(20)])
    network = Network(compiler, 8, np.zeros(2), generator)
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=generator)

    ours = network(compiler(records[test].graph, CPU))
    whole = message_graph(PatientGraph.from_graph(source.triples()), model.direction)
    theirs = plain_pass(network, compiler, whole)[test]
    assert theirs.std(dim=0).min() > 1e-4
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-9)
    used = [weight for weight in network.parameters() if weight.numel()]
    gradients = [torch.autograd.grad(scores.sin().sum(), used) for scores in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("schema", ["sphn", "caresm"])
def test_it_learns_how_a_series_ends_but_not_without_times(schema, first_fold):
    assert score(*first_fold(series(800), RGCN(steps=60), schema)) > 0.9
    assert score(*first_fold(series(200), RGCN(steps=6), schema, "none")) == 0.5


def test_pretraining_lets_one_assay_stand_in_for_another(verified):
    rng = np.random.default_rng(0)
    first, other = rng.normal(size=(2, 300))
    values = {"first": first, "twin": first + 0.1 * rng.normal(size=300), "other": other}
    rows = pd.DataFrame(values).assign(patient=range(300)).melt("patient", var_name="feature")
    dataset = dataset_of(rows, [Feature(name, "quantity") for name in values], rng.integers(2, size=300))
    records = RGCN().prepare(verified(dataset, RGCN()), 0)
    compiler = fit_compiler(RGCN(), records)
    network = Network(compiler, 32, np.zeros(1), torch.Generator().manual_seed(0))

    def likeness():
        """How much the patient's vector varies along the twins, against along the unrelated assay."""
        vectors = network.patient_vectors(compiler(records.graph, CPU)).detach().numpy()
        twins, alone = (
            np.linalg.norm((vectors - vectors.mean(axis=0)).T @ along) for along in (first, other)
        )
        return twins / alone

    before = likeness()
    pretrain(network, compiler, [records], 80, 0)
    assert likeness() > 2 * before


def test_a_few_strong_features_are_found_among_more_inputs_than_patients(verified):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 200)).round(1)
    labels = (values[:, :3].sum(axis=1) + rng.logistic(size=600) > 0).astype(int)
    table = pd.DataFrame(values).add_prefix("gene")
    rows = table.assign(patient=range(600)).melt("patient", var_name="feature")
    dataset = dataset_of(rows, [Feature(name, "quantity") for name in table], labels)
    records, task = RGCN().prepare(verified(dataset, RGCN(), "meds"), 0), task_of(dataset.outcome, None, None)
    train, validation, test = np.split(np.arange(600), [200, 300])
    training = Training(records[train], labels[train], records[validation], labels[validation], task, 0)
    default, even = (
        score(RGCN(focus=focus).fit(records, training), records[test], labels[test]) for focus in (None, 0.25)
    )
    assert default > even + 0.02


def test_it_waits_longer_while_it_has_learned_nothing(first_fold):
    def steps_past_the_best(values):
        silent = dict.fromkeys(["categories", "presence", "timing", "rare_codes"], 0)
        fitted = first_fold(generate_stays(800, values=values, **silent), RGCN(patience=6), "bipartite")[0]
        return fitted.epochs - fitted.chosen["step"]

    assert (steps_past_the_best(4), steps_past_the_best(0)) == (6, 60)


def test_zero_is_not_missing_and_an_unseen_term_is_no_input(first_fold, verified):
    dataset, model = generate_stays(800), RGCN(steps=30)
    fitted = first_fold(dataset, model, "meds")[0]
    one = replace(dataset, cohort=dataset.cohort.select_patients(np.array([0])))
    rows = one.cohort.to_frame().astype({"category": object})

    def predict(changed):
        return fitted.predict(model.prepare(verified(with_rows(one, changed), model, "meds"), 0))

    is_age, is_site = (rows["feature"] == name for name in ("age", "site"))
    assert (
        abs(predict(rows.assign(value=rows["value"].mask(is_age, 0))) - predict(rows[~is_age])).max() > 0.01
    )
    first, second = (predict(rows.assign(category=rows["category"].mask(is_site, new))) for new in "ab")
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, predict(rows))


@pytest.mark.parametrize(
    ("schema", "time", "settings"),
    [
        ("bipartite", "none", {}),
        ("sphn", "both", {"layers": 5}),
        ("caresm", "timestamps", {}),
        # A permuted graph would weigh recent values by the span of the record that they move to.
        ("fhir", "timestamps", {"views": ("first", "count")}),
        ("omop", "timestamps", {"views": ("first", "count")}),
        ("meds", "timestamps", {"direction": "both"}),
    ],
)
def test_importance_scores_what_the_permuted_graph_gives(schema, time, settings, first_fold, monkeypatch):
    monkeypatch.setattr("cohortkg.models.interface.FEW_EVENTS", 0)
    fitted, test, _ = first_fold(generate_stays(60, visits=2), RGCN(steps=9, **settings), schema, time)
    # A visit with one observation is averaged with it, and a permuted graph would part the two.
    graph = test.graph
    is_averaged = (graph.roles == EdgeRole.EXIT) & (graph.edge_features < 0) & (graph.weights < 1)
    is_averaged &= np.isin(graph.signatures, graph.signatures[graph.senders[test.movable(graph)]])[
        graph.senders
    ]
    test = test[np.setdiff1d(np.arange(len(test)), test.owners[graph.receivers[is_averaged]])]
    order = np.random.default_rng(0).permutation(len(test))
    assert len(order) > 10
    predict, every = fitted.predict.permuting(test, order), np.arange(len(test.feature_names))
    for features in (every[:0], every[::3], every):
        np.testing.assert_allclose(
            predict(features), fitted.predict(test.permuted(features, order)), atol=1e-5
        )
    assert abs(predict(every) - fitted.predict(test)).max() > 1e-3


@pytest.mark.parametrize("schema", ["sphn", "caresm", "bipartite"])
@pytest.mark.slow
def test_permuting_the_graph_equals_rebuilding_it_from_a_permuted_table(schema, first_fold, verified):
    dataset, model = generate_stays(200), RGCN(steps=30)
    fitted, test, _ = first_fold(dataset, model, schema)
    moved, rows = ["age", "fisher", "gcs"], dataset.cohort.to_frame()
    order = np.random.default_rng(0).permutation(len(test))
    ids = np.array(dataset.cohort.patients)[test.positions][order]
    patient = rows["patient"].astype(str)
    rows["patient"] = patient.mask(
        rows["feature"].isin(moved), patient.replace(dict(zip(ids, np.roll(ids, 1), strict=True)))
    )

    permuted = fitted.predict(
        test.permuted(np.array([test.feature_names.index(name) for name in moved]), order)
    )
    assert abs(permuted - fitted.predict(test)).max() > 0.03
    rebuilt = model.prepare(verified(with_rows(dataset, rows), model, schema), 0)
    np.testing.assert_allclose(permuted, fitted.predict(rebuilt[test.positions]), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"batch": 256}, {"encoder": "per_feature"}, {"direction": "published"}, {"direction": "both"}],
)
def test_every_option_learns(settings, first_fold):
    fitted, test, labels = first_fold(generate_stays(800, values=0, categories=3), RGCN(steps=45, **settings))
    assert score(fitted, test, labels) > 0.8
    np.testing.assert_allclose(fitted.predict(test)[:3], fitted.predict(test[np.arange(3)]), atol=1e-5)


def test_dropped_facts_leave_the_mean_of_a_patient_and_differ_between_steps(verified):
    for schema in ("bipartite", "caresm"):
        records = RGCN().prepare(verified(generate_stays(20), RGCN(), schema), 0)
        compiler, generator = fit_compiler(RGCN(), records), torch.Generator().manual_seed(0)
        network, graph = Network(compiler, 4, np.zeros(1), generator), compiler(records.graph, CPU)
        dropout = Dropout(0.5, generator)
        with torch.no_grad():
            whole = network.patient_vectors(graph)
            draws = torch.stack([network.patient_vectors(graph, dropout) for _ in range(200)])
        assert draws.std(dim=0).min() > 0
        assert ((draws.mean(dim=0) - whole).abs() < 0.35 * draws.std(dim=0)).all()


def test_balanced_classes_are_predicted_as_equally_common(first_fold):
    rows = pd.DataFrame({"patient": range(400), "feature": "noise", "value": np.arange(400.0) % 2})
    dataset = dataset_of(rows, [Feature("noise", "quantity")], np.arange(400) % 5 == 0)

    def mean_risk(balanced):
        model = RGCN(steps=100, patience=None, balanced=balanced, learning_rate=0.05)
        fitted, test, _ = first_fold(dataset, model, "bipartite")
        return fitted.predict(test)[:, 1].mean()

    assert (mean_risk(False), mean_risk(True)) == pytest.approx((0.2, 0.5), abs=0.05)


def test_without_patience_it_ranks_by_a_fit_that_saw_no_validation_label(verified):
    dataset, model = generate_stays(90), RGCN(steps=6, patience=None)
    task, labels = task_of(dataset.outcome, None, None), dataset.outcome.labels
    split, records = Splits.create(Folds(n=3), dataset, task)[0], model.prepare(verified(dataset, model), 0)
    training = Training.create(records, labels, split, task, 0)
    other = replace(training, validation_labels=(training.validation_labels + 1) % 3)
    first, second = (model.fit(records[split.development], own) for own in (training, other))
    np.testing.assert_array_equal(first.held_out, second.held_out)
    assert not np.array_equal(first.predict(records), second.predict(records))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named(first_fold):
    with pytest.raises(InputError, match="device=cpu"):
        first_fold(generate_stays(60), RGCN(device="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(first_fold):
    (on_cpu, test, _), (on_gpu, _, _) = (
        first_fold(generate_stays(300), RGCN(device=d)) for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.predict(test), on_cpu.predict(test), atol=1e-3)
