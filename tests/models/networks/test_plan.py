"""The plan against PyG's RGCNConv and against dense algebra, on graphs that no template would make."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import nn as geometric

from cohortkg.graph.messages import MessageGraph
from cohortkg.models.networks.plan import CompactGraph, WeightedGraph, compact, compile_plan, concatenate
from cohortkg.models.networks.plan.layer import Convolution, selection
from cohortkg.reanalysis.published import relation_means, with_self_loops

CPU, WIDTH, INPUTS = torch.device("cpu"), 3, 3
pytestmark = pytest.mark.usefixtures("double_precision")


def graph_of(edges, node_inputs, patients, relations):
    senders, relation, receivers = np.array(edges, dtype=np.int32).reshape(-1, 3).T
    terms = ["", *(f"<{number}>" for number in range(1, max(INPUTS, max(node_inputs) + 1)))]
    return MessageGraph(
        senders=senders,
        receivers=receivers,
        relations=relation,
        roles=np.zeros(len(senders), dtype=np.int8),
        edge_features=np.full(len(senders), -1, dtype=np.int32),
        relation_names=tuple(f"r{number:04d}" for number in range(relations)),
        node_inputs=np.array(node_inputs, dtype=np.int32),
        inputs=pd.DataFrame(
            {"channel": 0, "path": 0, "term": terms, "is_time": False, "number": 0.0, "is_neighbour": False}
        ),
        depths=np.zeros(len(node_inputs), dtype=np.int16),
        signatures=np.zeros(len(node_inputs), dtype=np.uint64),
        hours=np.full(len(node_inputs), np.nan),
        patients=np.array(patients, dtype=np.int32),
    )


@st.composite
def graphs(draw):
    """With cycles, loops, parallel edges, isolated nodes and unused relations."""
    count, relations = draw(st.integers(2, 14)), draw(st.integers(1, 4))
    node = st.integers(0, count - 1)
    edges = draw(st.lists(st.tuples(node, st.integers(0, relations - 1), node), min_size=1, max_size=30))
    inputs = draw(st.lists(st.integers(0, INPUTS - 1), min_size=count, max_size=count))
    return graph_of(edges, inputs, draw(st.lists(node, min_size=1, max_size=5, unique=True)), relations)


def parameters(layers, relations, inputs=INPUTS):
    generator = torch.Generator().manual_seed(0)
    shapes = [(inputs, WIDTH), *[(relations + 1, WIDTH, WIDTH)] * layers]
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def planned(graph, weights, mean, patients=None):
    """The last relation of each layer is the root weight."""
    graph = graph if patients is None else graph.reaching(graph.patients[patients])
    looped = with_self_loops(graph)
    ids = np.array([int(term.strip("<>") or 0) for term in graph.inputs["term"]])
    weighted = WeightedGraph.of(looped, relation_means(looped) if mean else None)
    plan = compile_plan(weighted, len(weights) - 1, ids[graph.node_inputs])
    states = weights[0]
    for step, weight in zip(plan.steps, weights[1:], strict=True):
        states = Convolution(step, len(states), CPU)(states, weight).tanh()
    return selection(plan.patients, len(states), CPU) @ states


def with_pyg(graph, weights, mean):
    edges = torch.tensor(np.stack([graph.senders, graph.receivers])).long()
    layer = geometric.RGCNConv(
        WIDTH, WIDTH, len(graph.relation_names), aggr="mean" if mean else "add", bias=False
    )
    states = weights[0][graph.node_inputs]
    for weight in weights[1:]:
        arguments = (states, edges, torch.tensor(graph.relations).long())
        states = torch.func.functional_call(
            layer, {"weight": weight[:-1], "root": weight[-1]}, arguments
        ).tanh()
    return states[graph.patients]


@given(graphs(), st.integers(1, 4), st.booleans(), st.booleans())
def test_outputs_and_gradients_equal_pygs(graph, layers, mean, is_compacted):
    weights = parameters(layers, len(graph.relation_names))
    ours = planned(compact(graph, layers) if is_compacted else CompactGraph.sort(graph), weights, mean)
    theirs = with_pyg(graph, weights, mean)
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-10)
    probe = torch.randn(ours.shape, generator=torch.Generator().manual_seed(1))
    gradients = [torch.autograd.grad((scores * probe).sum(), weights) for scores in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-9)


# Unequal degrees per relation, relation 2 unused, node 4 isolated.
FIVE = graph_of(
    [(1, 0, 0), (2, 0, 0), (3, 0, 0), (3, 1, 0), (2, 1, 1), (0, 0, 3)], [0, 1, 2, 1, 2], range(5), 3
)


def test_full_pruned_and_batched_graphs_match_a_dense_mean():
    weights = parameters(2, 3)
    adjacency = torch.zeros(3, 5, 5)
    adjacency[FIVE.relations, FIVE.receivers, FIVE.senders] = 1
    adjacency /= adjacency.sum(dim=2, keepdim=True).clamp(min=1)
    dense = weights[0][FIVE.node_inputs]
    for weight in weights[1:]:
        dense = ((adjacency @ dense @ weight[:-1]).sum(dim=0) + dense @ weight[-1]).tanh()

    graph = compact(FIVE, 2)
    torch.testing.assert_close(planned(graph, weights, mean=True), dense)
    torch.testing.assert_close(planned(graph, weights, mean=True, patients=np.array([4, 1])), dense[[4, 1]])
    torch.testing.assert_close(
        planned(concatenate([graph, graph], 2), weights, mean=True), dense.repeat(2, 1)
    )
    assert not torch.allclose(planned(graph, weights, mean=False), dense)


def plan_of(graph, weights, layers):
    return compile_plan(
        WeightedGraph.of(CompactGraph.sort(graph), np.array(weights)), layers, graph.node_inputs
    )


def test_patients_stay_apart_if_only_the_pairing_of_their_messages_differs():
    """Nodes 0 and 1 are terms. All patients have the same senders, relations and weights."""
    pairings = [[(0, 0), (1, 1)], [(1, 1), (0, 0)], [(0, 1), (1, 0)], [(0, 0), (1, 1)]]
    edges = [(*message, patient) for patient, own in enumerate(pairings, 2) for message in own]
    graph = graph_of(edges, [1, 2, 0, 0, 0, 0], [2, 3, 4, 5], 2)
    assert plan_of(graph, [1, 0.5, 0.5, 1, 1, 0.5, 0.5, 1], 1).patients.tolist() == [0, 0, 1, 2]


def test_a_hundred_thousand_different_records_stay_apart():
    count = 17
    patients, terms = np.nonzero(np.arange(100_000)[:, None] >> np.arange(count) & 1)
    edges = np.c_[terms, terms % 2, count + patients]
    graph = graph_of(edges, [*range(1, count + 1), *[0] * 100_000], range(count, count + 100_000), 2)
    assert len(np.unique(plan_of(graph, np.full(len(edges), 0.5), 1).patients)) == 100_000


def test_equal_records_are_computed_once():
    star = graph_of([(0, 0, patient) for patient in range(1, 101)], [1] + [0] * 100, range(1, 101), 1)
    plan = plan_of(star, np.ones(100), 1)
    assert plan.steps[0].sums.shape == (1, 1)
    assert len(plan.patients) == 100


def test_memory_follows_edges_and_not_relations_times_nodes():
    def peak(features):
        value = 200 + np.arange(200 * features)
        edges = np.c_[value, value % features, (value - 200) // features]
        graph = graph_of(edges, [0] * 200 + (1 + value % 997).tolist(), range(200), features)
        weights = parameters(1, features, inputs=998)
        tracemalloc.start()
        with torch.profiler.profile(profile_memory=True) as profile:
            planned(compact(graph, 1), weights, mean=False).sum().backward()
            in_numpy = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return in_numpy + sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    peak(5)
    # A hundred times the edges; relations times nodes would be ten thousand times.
    assert peak(500) < 150 * peak(5)


def test_a_graph_survives_storage(tmp_path):
    graph = compact(FIVE, 2)
    graph.save(tmp_path / "graph.npz")
    weights = parameters(2, 3)
    loaded = CompactGraph.load(tmp_path / "graph.npz")
    assert torch.equal(planned(loaded, weights, mean=True), planned(graph, weights, mean=True))
    pd.testing.assert_frame_equal(loaded.inputs, graph.inputs)


@given(graphs(), st.integers(1, 4))
def test_arrivals_are_the_sums_over_all_walks(graph, hops):
    graph = CompactGraph.sort(graph)
    weights = np.linspace(0, 2, len(graph.senders))
    adjacency = np.zeros((graph.node_count, graph.node_count))
    np.add.at(adjacency, (graph.receivers, graph.senders), weights)
    walks = sum(np.linalg.matrix_power(adjacency, hop) for hop in range(1, hops + 1))
    expected = walks[graph.patients] @ np.eye(len(graph.inputs))[graph.node_inputs]
    expected[:, 0] = 0
    np.testing.assert_allclose(WeightedGraph.of(graph, weights).patient_arrivals(hops).toarray(), expected)
