from dataclasses import replace

import numpy as np
import pytest

from cohortkg.errors import InputError
from cohortkg.stratify.masks import MECHANISMS, choose_driver, draw_mask, maskable


@pytest.fixture(scope="module")
def edges(cohort_of, edges_of):
    rng = np.random.default_rng(0)
    columns = {f"grade{i}": rng.choice(3, 6_000, p=[0.6, 0.2, 0.2]) for i in range(8)}
    columns |= {"years": rng.uniform(20, 90, 6_000), "fever": rng.random(6_000) < 0.5}
    return edges_of(cohort_of(columns, events=["fever"], groups={"years": "age"}))


@pytest.mark.parametrize(("mechanism", "by_age", "by_value"), [("MCAR", 1, 1), ("MAR", 5, 1), ("MNAR", 1, 5)])
def test_each_mask_has_the_dependence_that_it_claims_and_no_other(edges, mechanism, by_age, by_value):
    driver = choose_driver(edges)
    eligible = maskable(edges, driver)
    patients, concepts = (column[eligible] for column in edges.pairs)
    hidden = draw_mask(edges, mechanism, 0.5, driver, 0)[eligible]
    age = edges.ranks[edges.concepts_of(driver)][patients]
    zero = edges.levels[concepts] == "0"
    assert hidden.mean() == pytest.approx(0.5, abs=0.01)
    assert hidden[age == 2].mean() / hidden[age == 0].mean() == pytest.approx(by_age, rel=0.06)
    assert hidden[zero].mean() / hidden[~zero].mean() == pytest.approx(by_value, rel=0.06)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_only_mnar_changes_when_the_hidden_values_do(edges, mechanism):
    driver = choose_driver(edges)
    links = edges.links.copy()
    grades = maskable(edges, driver)
    links.indices[grades] += 2 - 2 * edges.ranks[links.indices[grades]]
    masks = [draw_mask(each, mechanism, 0.5, driver, 0) for each in (edges, replace(edges, links=links))]
    assert np.array_equal(*masks) == (mechanism != "MNAR")


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("rate", [0.1, 0.9])
def test_the_rate_holds_and_the_driver_and_events_stay(edges, mechanism, rate):
    driver = choose_driver(edges)
    left = edges.without(draw_mask(edges, mechanism, rate, driver, 1))
    stays = edges.is_event | (edges.feature_of == driver)
    assert edges.features[driver].name == "years"
    assert np.array_equal(left.totals[stays], edges.totals[stays])
    assert left.totals[~stays].sum() / edges.totals[~stays].sum() == pytest.approx(1 - rate, abs=0.01)


def test_a_seed_gives_one_mask(edges):
    first, again, other = (draw_mask(edges, "MCAR", 0.5, 0, seed) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_without_an_age_the_driver_is_the_best_recorded_feature_that_varies(edges_of):
    edges = edges_of({"a": ["x", "x", "x", "x"], "b": ["x", "y", None, None], "c": ["x", "y", "y", None]})
    assert edges.features[choose_driver(edges)].name == "c"
    assert edges.features[choose_driver(edges, "b")].name == "b"
    with pytest.raises(InputError, match="not in the graph"):
        choose_driver(edges, "d")
