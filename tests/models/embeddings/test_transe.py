import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from cohortkg.errors import InputError
from cohortkg.models.embeddings import transe
from cohortkg.models.embeddings.transe import transe_vectors

# Twenty patients, numbered from 10, in two groups with three concepts each. Term 1 is the predicate.
TRIPLES = np.array([(10 + i, 1, 40 + 3 * (i % 2) + j) for i in range(20) for j in range(3)])


def test_true_triples_lie_closer_than_false_ones_and_rows_follow_term_numbers():
    vectors = transe_vectors(TRIPLES, dimensions=16, terms=50)
    distance = np.abs(vectors[10:30, None] + vectors[1] - vectors[40:46]).sum(axis=2)
    true = np.arange(20)[:, None] % 2 == np.arange(6) // 3
    assert distance[true].mean() + 1 < distance[~true].mean()
    assert vectors.shape == (50, 16)
    assert np.flatnonzero(vectors.any(axis=1)).tolist() == np.unique(TRIPLES).tolist()


def test_a_seed_repeats_in_any_order_and_leaves_the_global_state_alone():
    before = torch.get_rng_state()
    first = transe_vectors(TRIPLES, epochs=3, seed=1)
    assert np.array_equal(first, transe_vectors(np.vstack([TRIPLES[::-1], TRIPLES[:5]]), epochs=3, seed=1))
    assert not np.array_equal(first, transe_vectors(TRIPLES, epochs=3, seed=2))
    assert torch.equal(before, torch.get_rng_state())


def test_sliced_gradients_equal_those_of_pykeens_own_training_step(monkeypatch):
    add_gradients, compared = transe._add_gradients, []

    def compare(model, entity, relation, true, false):
        from pykeen.training import SLCWATrainingLoop

        add_gradients(model, entity, relation, true, false)
        batch = {"positives": true, "negatives": false[:, None]}
        loss = SLCWATrainingLoop._process_batch_static(model, model.loss, None, batch, None, None)
        for table, expected in zip(
            (entity, relation), torch.autograd.grad(loss, [entity, relation]), strict=True
        ):
            torch.testing.assert_close(table.grad, expected)
            compared.append(bool(expected.any()))

    monkeypatch.setattr(transe, "_SLICE", 7)
    monkeypatch.setattr(transe, "_add_gradients", compare)
    transe_vectors(TRIPLES, epochs=2)
    assert compared == [True] * 4


def test_nothing_is_written_to_the_home_folder(tmp_path):
    script = (
        "import numpy; from cohortkg.models.embeddings.transe import transe_vectors;"
        "transe_vectors(numpy.array([[0, 1, 2]]), epochs=1)"
    )
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYSTOW", "XDG"))}
    subprocess.run([sys.executable, "-c", script], env={**kept, "HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("triples", [np.zeros((0, 3), int), np.ones((4, 2), int), np.array([[0, -1, 2]])])
def test_what_is_not_triples_is_refused(triples):
    with pytest.raises(InputError, match="shape"):
        transe_vectors(triples)
