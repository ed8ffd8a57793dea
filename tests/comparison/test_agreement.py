import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from cohortkg.comparison.agreement import adjusted_rand_index, normalised_mutual_information

LABELS = np.random.default_rng(0).integers(-1, 6, (2, 200_000))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LABELS[0], np.maximum(*LABELS)),
        (LABELS[0, :30], LABELS[1, :30]),
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        ([0, 0, 0], [4, 4, 4]),
        ([0, 1, 2], [2, 0, 1]),
        ([0, 0, 0], [0, 1, 2]),
        ([3], [0]),
    ],
)
def test_the_scores_are_those_of_scikit_learn(first, second):
    pair = np.array(first), np.array(second)
    assert adjusted_rand_index(*pair) == pytest.approx(adjusted_rand_score(*pair), abs=1e-12)
    assert normalised_mutual_information(*pair) == pytest.approx(
        normalized_mutual_info_score(*pair), abs=1e-12
    )


def test_a_renumbered_partition_scores_exactly_one():
    pair = LABELS[0], 3 * LABELS[0] % 7
    assert adjusted_rand_index(*pair) == normalised_mutual_information(*pair) == 1
