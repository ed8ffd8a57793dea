import numpy as np
import pytest

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_graph
from cohortkg.models.embeddings.rdf2vec import END, random_walks, rdf2vec_vectors
from cohortkg.template import load_template


def graph_of(schema):
    return build_graph(generate_stays(6).cohort, load_template(schema), "both")


def steps_of(paths):
    steps = np.concatenate([paths[:, at : at + 3] for at in range(0, paths.shape[1] - 1, 2)])
    return {tuple(step) for step in steps[steps[:, 1] != END].tolist()}


def test_walks_take_the_steps_that_a_plain_search_finds_and_no_others():
    graph = graph_of("caresm")
    triples = set(
        zip(graph.subjects.tolist(), graph.predicates.tolist(), graph.objects.tolist(), strict=True)
    )
    reached, expected = set(graph.patients.tolist()), set()
    for _ in range(4):
        expected |= {triple for triple in triples if triple[0] in reached}
        reached |= {triple[2] for triple in expected}
    paths = random_walks(graph, walks=20_000, hops=4, direction="published")
    assert steps_of(paths) == expected
    assert np.bincount(paths[:, 0])[graph.patients].tolist() == [20_000] * 6


def test_walks_leave_a_patient_against_the_triples_and_never_enter_another_record():
    graph = graph_of("sphn_released")
    paths = random_walks(graph, walks=2000, hops=5)
    assert (paths[:, 1] >= len(graph.terms)).any()
    assert graph.is_literal[paths[:, ::2][paths[:, ::2] != END]].any()
    private = np.flatnonzero(~graph.shared & ~graph.is_literal)
    visited = [np.intersect1d(paths[paths[:, 0] == patient, ::2], private) for patient in graph.patients]
    assert sum(map(len, visited)) == len(np.unique(np.concatenate(visited)))


def test_the_seed_decides_the_vectors():
    pytest.importorskip("gensim")
    graph, settings = graph_of("sphn"), {"dimensions": 8, "epochs": 2, "learning_rate": 0.1}
    first, again, other = (
        rdf2vec_vectors(graph, random_walks(graph, walks=30, hops=3, seed=seed), **settings, seed=seed)
        for seed in (0, 0, 1)
    )
    assert first.shape == (6, 8)
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
