import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.metrics import roc_auc_score, roc_curve

from cohortkg.report.disclosure import (
    HIDDEN,
    calibration_points,
    coarse_bins,
    histogram,
    roc_points,
    shown_count,
    shown_grid,
    shown_partition,
)

COUNTS = st.one_of(st.integers(0, 12), st.integers(0, 200))
GRIDS = arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=4), elements=COUNTS, fill=st.nothing())


def exposed(cells, shown_cells, shown_rows, shown_columns, floor=0):
    """Small cells and totals that an integer programme over the published numbers proves to be small."""
    index = np.arange(cells.size).reshape(cells.shape)
    sums = [[i] for i in index.ravel()] + list(index) + list(index.T) + [index.ravel()]
    texts = [*np.ravel(shown_cells), *shown_rows, *shown_columns, shown_count(cells.sum())]
    weights = np.array([np.isin(index.ravel(), members) for members in sums], dtype=float)
    known = [i for i, text in enumerate(texts) if text[0].isdigit()]
    numbers = [int(texts[i].replace(",", "")) for i in known]
    published = LinearConstraint(weights[known], numbers, numbers)
    bounds = Bounds(np.minimum(cells.ravel(), floor), 10_000)
    return [
        sums[i]
        for i, count in enumerate(weights @ cells.ravel())
        if 0 < count < 11
        and -milp(-weights[i], constraints=published, integrality=1, bounds=bounds).fun < 10.5
    ]


def published(cells):
    return shown_grid(cells), shown_partition(cells.sum(axis=1)), shown_partition(cells.sum(axis=0))


def is_safe(counts):
    counts = np.round(counts)
    return not ((counts > 0) & (counts < 11)).any()


def scored(size, shift, seed=0):
    random = np.random.default_rng(seed)
    positive = random.random(size) < 0.3
    return positive, 1 / (1 + np.exp(1 - random.normal(positive * shift)))


@pytest.mark.parametrize(
    ("n", "total", "text"),
    [
        (0, None, "0"),
        (1, None, "<11"),
        (10, 500, "<11"),
        (11, 500, "11"),
        (489, 500, "489"),
        (490, 500, ">489"),
        (499, 500, ">489"),
        (500, 500, "500"),
        (11, 12, HIDDEN),
    ],
)
def test_a_count_and_its_complement_are_hidden_from_one_to_ten(n, total, text):
    assert shown_count(n, total) == text


@given(st.lists(COUNTS, min_size=1, max_size=8))
def test_no_small_part_follows_from_the_total(counts):
    shown = shown_partition(counts)
    assert all(text in (HIDDEN, f"{count:,}") for text, count in zip(shown, counts, strict=True))
    assert not exposed(np.array([counts]), [shown], [HIDDEN], shown)


def test_many_single_patients_are_not_given_away_by_their_number():
    assert shown_partition([1] * 11 + [40, 90]) == [HIDDEN] * 12 + ["90"]


@given(GRIDS)
def test_no_small_cell_follows_from_the_totals(cells):
    assert not exposed(cells, *published(cells))


def test_cover_holds_against_a_reader_who_knows_which_cells_are_not_empty():
    cells = np.array([[1, 1, 60], [1, 1, 70], [50, 40, 30]])
    assert not exposed(cells, *published(cells), floor=1)


def test_a_hidden_total_does_not_follow_from_the_cells_of_its_cover():
    cells = np.array([[2, 1], [20, 25], [300, 400]])
    assert not exposed(cells, *published(cells))
    assert shown_grid(cells)[2] == ["300", "400"]


def test_the_attack_succeeds_when_only_small_cells_are_hidden():
    cells = np.array([[3, 40], [25, 30]])
    assert exposed(cells, [[HIDDEN, "40"], ["25", "30"]], *published(cells)[1:]) == [[0]]


def test_nothing_is_hidden_without_a_small_count():
    assert shown_grid([[0, 11], [1200, 30]]) == [["0", "11"], ["1,200", "30"]]
    assert shown_partition([0, 11]) == ["0", "11"]


@given(st.integers(0, 400), st.integers(1, 60), st.integers(1, 30), st.integers(0, 99))
def test_bins_are_ordered_safe_and_keep_ties_together(size, levels, most, seed):
    random = np.random.default_rng(seed)
    values, classes = random.integers(levels, size=size), random.integers(2, size=size)
    bins = coarse_bins(values, classes, most=most)

    if not is_safe(np.bincount(classes)):
        assert (bins == -1).all()
        return
    assert is_safe(np.bincount(2 * bins + classes))
    assert np.bincount(bins).all()
    assert len(set(bins)) <= most
    assert (np.diff(bins[np.argsort(values)]) >= 0).all()
    assert len(set(zip(values, bins, strict=True))) == len(set(values))


@pytest.mark.parametrize("size", [12, 30, 2000])
def test_a_histogram_counts_everyone_and_shows_no_outlier(size):
    values = np.append(np.random.default_rng(0).normal(60, 15, size), 65_526)
    edges, counts = histogram(values)

    assert counts.min() >= 11
    assert edges[-1] < 200
    assert counts.tolist() == np.histogram(values, [-np.inf, *edges[1:-1], np.inf])[0].tolist()


def test_a_histogram_of_one_value_or_too_few():
    assert histogram([0.0] * 20)[1].tolist() == [20]
    assert histogram(range(10))[1].size == 0


@pytest.mark.parametrize("shift", [0, 1.5, 50])
def test_roc_points_lie_on_the_exact_curve(shift):
    positive, score = scored(3000, shift)
    false, true = roc_points(positive, score)

    exact = roc_curve(positive, score, drop_intermediate=False)[:2]
    assert set(zip(false, true, strict=True)) <= set(zip(*exact, strict=True))
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(positive, score), abs=0.01)


@given(st.integers(100, 900), st.floats(0, 4), st.integers(0, 99))
def test_the_plots_of_both_classes_together_give_no_small_count(size, shift, seed):
    positive, score = scored(size, shift, seed)
    false, true = roc_points(positive, score)
    other_false, other_true = roc_points(~positive, -score)

    assert is_safe(np.diff(np.sort([*true, *(1 - other_false)])) * positive.sum())
    assert is_safe(np.diff(np.sort([*false, *(1 - other_true)])) * (~positive).sum())

    # Each calibration point must be the patients between two points of the ROC curve.
    cuts = np.round((1 - true) * positive.sum() + (1 - false) * (~positive).sum()).astype(int)[::-1]
    order, start = np.argsort(score), 0
    for predicted, observed in zip(*calibration_points(positive, score), strict=True):
        end = next(
            cut for cut in cuts[cuts > start] if abs(score[order[start:cut]].mean() - predicted) < 1e-12
        )
        assert positive[order[start:end]].mean() == pytest.approx(observed)
        start = end
    assert start == size


def test_a_small_class_has_no_curve():
    positive = np.arange(500) < 10
    assert roc_points(positive, np.arange(500))[0].size == 0
    assert calibration_points(positive, np.linspace(0, 1, 500))[0].size == 0
