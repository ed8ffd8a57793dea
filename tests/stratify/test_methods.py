import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from cohortkg.stratify.methods import UNPLACED, cluster, imputed_table, spectral_vectors, typed_triples


@pytest.mark.parametrize("method", ["mixture", "spectral", pytest.param("transe", marks=pytest.mark.slow)])
def test_a_method_finds_planted_groups_repeats_and_leaves_out_the_edgeless(planted, edges_of, method):
    columns, truth = planted(80)
    for column in columns.values():
        column[5] = None
    edges = edges_of(columns)
    found, again = (cluster(edges, method, 3, seed=1) for _ in range(2))
    assert np.flatnonzero(found.labels == UNPLACED).tolist() == [5]
    assert adjusted_rand_score(truth, found.labels) > 0.8
    assert (np.diff(np.bincount(np.delete(found.labels, 5))) <= 0).all()
    for field in ("labels", "confidence", "vectors"):
        np.testing.assert_equal(getattr(found, field), getattr(again, field))


@pytest.mark.slow
def test_impute_umap_finds_planted_groups_and_repeats(planted, edges_of):
    columns, truth = planted(18)
    script = (
        "import pickle, sys; from cohortkg.stratify import methods; methods.UMAP_NEIGHBOURS = 4;"
        "edges = pickle.load(sys.stdin.buffer);"
        "pickle.dump([methods.cluster(edges, 'impute_umap', 3, 1) for _ in 'ab'], sys.stdout.buffer)"
    )
    # For so few patients, interpreting UMAP takes a tenth of the time that compiling it does.
    finished = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-W", "error::FutureWarning", "-c", script],
        input=pickle.dumps(edges_of(columns)),
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    found, again = pickle.loads(finished.stdout)
    assert adjusted_rand_score(truth, found.labels) > 0.6
    assert np.array_equal(found.vectors, again.vectors)


def test_spectral_vectors_span_the_exact_singular_space(planted, edges_of):
    edges = edges_of(planted()[0])
    table = edges.links.toarray()
    exact = np.linalg.svd(table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0))))[0][:, :3]
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    found = spectral_vectors(edges, 3, 0)
    assert found @ found.T == pytest.approx(exact @ exact.T, abs=1e-4)


@pytest.mark.parametrize("method", ["mixture", "spectral"])
def test_identical_patients_are_never_parted(edges_of, method):
    labels = cluster(edges_of({"a": ["x", "y"] * 20, "b": ["u", "v"] * 20}), method, 5, 0).labels
    assert labels.tolist() == [0, 1] * 20


def test_identical_patients_have_exactly_the_same_spectral_vector(planted, edges_of):
    edges = edges_of(planted()[0]).select_patients(np.tile(np.arange(40), 2))
    assert np.array_equal(*np.split(spectral_vectors(edges, 5, 0), 2))


def test_imputation_uses_the_median_the_commonest_level_and_absence(cohort_of, edges_of):
    columns = {
        "a": [0, 0, 1, 2, 3, None],
        "b": ["yes", "yes", "no", None, "yes", "no"],
        "c": [True, False, False, False, False, False],
    }
    table = imputed_table(edges_of(cohort_of(columns, events=["c"])))
    assert table.T.tolist() == [[0, 0, 1, 2, 3, 1], [1, 1, 0, 1, 1, 0], [1, 0, 0, 0, 0, 0]]


def test_an_edge_is_typed_by_its_group(cohort_of, edges_of):
    cohort = cohort_of({"a": ["x"], "b": ["x"], "c": ["x"]}, groups={"a": "lab", "b": "vital", "c": "lab"})
    assert typed_triples(edges_of(cohort)).tolist() == [[0, 4, 1], [0, 5, 2], [0, 4, 3]]
