import networkx as nx
import numpy as np
import pytest

from cohortkg.communities import spectral
from cohortkg.communities.distances import diameter
from cohortkg.communities.spectral import fiedler


def adjacency(graph):
    return nx.to_scipy_sparse_array(graph, weight=None, dtype=float)


def largest_component(graph):
    return graph.subgraph(max(nx.connected_components(graph), key=len))


@pytest.fixture(params=["dense", "sparse"])
def solver(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(spectral, "DENSE_NODES", 20)


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_solver_matches_a_dense_one(solver, seed, normalised):
    graph = largest_component(nx.bipartite.random_graph(150, 40, 0.04 * (seed + 1), seed=seed))
    laplacian = nx.normalized_laplacian_matrix(graph) if normalised else nx.laplacian_matrix(graph)
    values, vectors = np.linalg.eigh(laplacian.toarray())
    found = fiedler(adjacency(graph), normalised=normalised)
    assert found.value == pytest.approx(values[1], rel=1e-9)
    assert abs(found.vector @ vectors[:, 1]) == pytest.approx(1)
    assert found.residual < 1e-6
    assert (found.vector > 0).sum() >= (found.vector < 0).sum()


@pytest.mark.parametrize(
    ("graph", "value"),
    [
        (nx.complete_graph(40), 40),
        (nx.star_graph(80), 1),
        (nx.complete_bipartite_graph(3, 70), 3),
        (nx.cycle_graph(50), 2 - 2 * np.cos(2 * np.pi / 50)),
    ],
)
def test_a_repeated_eigenvalue_is_reported_and_gives_no_vector(solver, graph, value):
    found = fiedler(adjacency(graph))
    assert (found.state, found.vector) == ("repeated", None)
    assert found.value == pytest.approx(value)


@pytest.mark.parametrize("normalised", [False, True])
def test_three_copies_of_a_network_around_a_hub_repeat_the_eigenvalue(normalised):
    part = largest_component(nx.bipartite.random_graph(200, 50, 0.06, seed=0))
    graph = nx.disjoint_union_all([part] * 3)
    graph.add_edges_from(("hub", copy * len(part)) for copy in range(3))
    assert len(graph) > spectral.DENSE_NODES
    assert fiedler(adjacency(graph), normalised=normalised).state == "repeated"


def test_a_path_of_5000_nodes():
    found = fiedler(adjacency(nx.path_graph(5000)))
    wave = np.cos(np.pi * (np.arange(5000) + 0.5) / 5000)
    assert found.value == pytest.approx(2 - 2 * np.cos(np.pi / 5000), rel=1e-7)
    assert found.vector == pytest.approx(wave / np.linalg.norm(wave), abs=1e-7)
    assert found.residual < 1e-12


def test_the_sparse_solver_repeats_itself_and_leaves_the_global_generator_alone():
    graph, before = adjacency(nx.grid_2d_graph(20, 50)), np.random.get_state()[1:3]  # noqa: NPY002
    assert np.array_equal(fiedler(graph).vector, fiedler(graph).vector)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_a_star_too_large_for_the_dense_solver():
    found = fiedler(adjacency(nx.star_graph(20_000)))
    assert (found.state, found.value) == ("repeated", pytest.approx(1))


def test_two_components_and_an_isolate():
    graph = nx.Graph([(0, 1), (1, 2), (3, 4)])
    graph.add_node(5)
    found = fiedler(adjacency(graph))
    assert (found.state, found.value, found.vector) == ("disconnected", 0, None)


def test_two_nodes_and_one():
    found = fiedler(adjacency(nx.path_graph(2)))
    assert found.value == pytest.approx(2)
    assert found.vector == pytest.approx([0.5**0.5, -(0.5**0.5)])
    assert fiedler(adjacency(nx.path_graph(1))).state == "single node"


def test_rounding_does_not_choose_a_side(solver):
    graph = nx.star_graph(40)
    nx.add_path(graph, [0, 41, 42, 43])
    nx.add_path(graph, [0, 44, 45, 46])
    assert np.sign(fiedler(adjacency(graph)).vector).tolist() == [0] * 41 + [1] * 3 + [-1] * 3


def test_a_solver_that_runs_out_says_so(monkeypatch):
    monkeypatch.setattr(spectral, "MAX_ITERATIONS", 1)
    found = fiedler(adjacency(nx.path_graph(2000)))
    assert (found.state, found.vector) == ("unconverged", None)
    assert np.isnan(found.value)


@pytest.mark.parametrize("seed", range(12))
def test_the_diameter_matches_a_search_from_every_node(seed):
    graph = nx.bipartite.random_graph(200, 60, 0.008 * (1 + seed), seed=seed)
    graph = nx.disjoint_union(graph, nx.cycle_graph(3 + seed))
    graph.remove_nodes_from(list(nx.isolates(graph)))
    longest = max(max(lengths.values()) for _, lengths in nx.all_pairs_shortest_path_length(graph))
    found = diameter(adjacency(graph))
    assert (found.at_least, found.at_most) == (longest, longest)


def test_patients_on_the_rim_are_not_searched_to_settle_their_diseases():
    graph = adjacency(nx.bipartite.random_graph(2000, 200, 0.1, seed=0))
    # Enough for ten rounds of 64 searches, where all patients would take 32.
    assert str(diameter(graph, max_work=10 * 7 * (graph.nnz + 5_000))) == "4"


def test_the_diameter_of_a_long_path_and_the_bounds_when_work_runs_out():
    assert str(diameter(adjacency(nx.path_graph(5000)), max_work=0)) == "4999"
    bounds = diameter(adjacency(nx.cycle_graph(400)), max_work=0)
    assert bounds.at_least == 200 < bounds.at_most
    assert str(diameter(adjacency(nx.cycle_graph(400)))) == "200"
