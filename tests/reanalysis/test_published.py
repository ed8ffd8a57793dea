from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch_geometric import nn as geometric

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import PatientGraph
from cohortkg.graph.messages import BLANK, message_graph
from cohortkg.reanalysis.published import Pass, PublishedNetwork, PublishedRGCN
from cohortkg.tasks.metrics import auc

CPU = torch.device("cpu")
KEYS = ["term", "is_time", "number"]


@pytest.mark.parametrize(
    ("schema", "layers", "direction"),
    [("sphn", 3, "published"), ("caresm", 5, "published"), ("caresm", 4, "toward"), ("sphn", 3, "both")],
)
def test_scores_and_gradients_are_those_of_pyg_on_the_whole_graph(
    schema, layers, direction, verified, double_precision
):
    dataset, model = generate_stays(30), PublishedRGCN(layers=layers, direction=direction, vectors="unit")
    source = verified(dataset, model, schema, "both")
    prepared = model.prepare(source, 0)
    generator = torch.Generator().manual_seed(0)
    network = PublishedNetwork(prepared, 3, model.bases, generator)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)

    whole = message_graph(PatientGraph.from_graph(source.triples()), direction)
    known = prepared.graph.inputs.assign(row=prepared.input_ids).drop_duplicates(KEYS)
    rows = whole.inputs.merge(known, on=KEYS, how="left")["row"].to_numpy()[whole.node_inputs]
    numbers = torch.tensor(whole.inputs["number"].to_numpy()[whole.node_inputs])[:, None]
    edges = torch.tensor(np.stack([whole.senders, whole.receivers])).long()
    relations = torch.tensor([prepared.graph.relation_names.index(name) for name in whole.relation_names])
    states = functional.prelu(numbers * network.scale + network.shift, network.slopes[0])
    states = states + torch.tensor(prepared.vectors[rows])
    for depth, layer in enumerate(network.layers):
        convolution = geometric.RGCNConv(*layer.root.shape, len(relations), num_bases=model.bases)
        convolution.weight, convolution.comp = layer.bases, layer.mixture
        convolution.root, convolution.bias = layer.root, layer.bias
        states = functional.prelu(states, network.slopes[depth]) if depth else states
        states = convolution(states, edges, relations[whole.relations])

    patients = np.arange(3, 27)
    labels = torch.tensor(dataset.outcome.labels[patients])
    ours, theirs = network(Pass.of(prepared[patients], CPU)), states[whole.patients[patients]]
    assert theirs.std(dim=0).min() > 1e-4
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-9)
    gradients = [
        torch.autograd.grad(functional.cross_entropy(scores, labels), list(network.parameters()))
        for scores in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-9)


def test_tiny_vectors_have_xaviers_range_over_every_node_of_the_graph(verified):
    model = PublishedRGCN()
    source = verified(generate_stays(100), model, time="none")
    triples, prepared = source.triples(), model.prepare(source, 0)
    nodes = len({*triples.subjects, *triples.objects})
    theirs = torch.nn.init.xavier_uniform_(torch.empty(nodes, model.width), gain=2**0.5)
    assert nodes > 2 * prepared.graph.node_count
    assert abs(prepared.vectors).max() == pytest.approx(float(theirs.abs().max()), rel=0.01)
    assert not prepared.vectors[prepared.input_ids[BLANK]].any()
    assert replace(model, vectors="unit").prepare(source, 0).vectors.std() == pytest.approx(1, abs=0.05)


def test_a_number_has_one_vector_whichever_feature_it_belongs_to(verified):
    model = PublishedRGCN()
    prepared = model.prepare(verified(generate_stays(100), model, time="none"), 0)
    numbers = prepared.graph.inputs.assign(row=prepared.input_ids).query("channel != 0").groupby("number")
    assert numbers["channel"].nunique().max() > 1
    assert numbers["row"].nunique().max() == 1


def test_an_ontologys_vectors_replace_the_random_ones_of_the_terms_that_it_knows(verified):
    model = PublishedRGCN(vectors="unit")
    source = verified(generate_stays(30), model, time="none")
    random = model.prepare(source, 0)

    def vectors(terms, seed):
        given = np.random.default_rng(0).random((len(terms), 5), dtype=np.float32)
        given[1], given[2] = given[0], 0
        return given

    source.vectors = vectors
    prepared = model.prepare(source, 0)
    first, twin, unknown = prepared.input_ids[prepared.graph.inputs["term"] != ""][:3]
    np.testing.assert_allclose(prepared.vectors[first], prepared.vectors[twin], atol=1e-5)
    assert not np.allclose(random.vectors[first], random.vectors[twin])
    np.testing.assert_array_equal(prepared.vectors[unknown], random.vectors[unknown])


def test_it_learns_and_the_seed_decides_what(first_fold):
    dataset = generate_stays(600, values=0, categories=4, presence=0, timing=0, rare_codes=0)
    dataset = replace(dataset, cohort=dataset.cohort.select_features(["fisher", "site", "smoking"]))
    model = PublishedRGCN(vectors="unit", epochs=80, learning_rate=0.01)
    (first, test, labels), (other, others_test, _) = (
        first_fold(dataset, model, seed=seed) for seed in (0, 1)
    )
    assert auc(labels, first.predict(test)) > 0.8
    assert not np.array_equal(first.predict(test), other.predict(others_test))


def test_the_epoch_with_the_best_validation_accuracy_predicts(first_fold):
    dataset, model = generate_stays(200), PublishedRGCN(epochs=60, learning_rate=0.05)
    fitted, test, _ = first_fold(dataset, model, time="none")
    stopped = first_fold(dataset, replace(model, epochs=fitted.chosen["epoch"]), time="none")[0]
    assert fitted.chosen["epoch"] < fitted.epochs == 60
    np.testing.assert_array_equal(fitted.predict(test), stopped.predict(test))


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_groups_of_patients_change_only_the_dropout_masks(dropout, first_fold):
    dataset, model = generate_stays(100), PublishedRGCN(epochs=3, dropout=dropout, learning_rate=0.01)
    (one, test, _), (many, _, _) = (first_fold(dataset, replace(model, masks=n), time="none") for n in (1, 7))
    assert np.allclose(*np.log([one.predict(test), many.predict(test)]), atol=0.01) == (dropout == 0)
