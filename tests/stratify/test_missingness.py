import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from cohortkg.cohort.table import load_table
from cohortkg.stratify import Settings, missingness
from cohortkg.stratify.missingness import agreement, floor_and_range, paired_differences, study_missingness
from cohortkg.stratify.preparation import prepare

CHECKOUT = Path(__file__).resolve().parents[2]
EXPERIMENT = CHECKOUT / "experiments/missingness"
SCORES = {
    "a": {"unmasked": [1, 1, 0.7], "MCAR": [0.8, 0.9, 0.7], "MAR": [0.5, 0.7, 0.6], "MNAR": [0.9, 0.4, 0.8]},
    "b": {"unmasked": [1, 1, 1], "MCAR": [0.3, 0.2, 0.4], "MAR": [0.6, 0.5, 0.4], "MNAR": [0.9, 0.9, 0.9]},
}
RUNS = pd.DataFrame(
    {
        "method": method,
        "mechanism": mechanism,
        "rate": 0.5 * (mechanism != "unmasked"),
        "seed": i,
        "nmi": score,
    }
    for method, by_mechanism in SCORES.items()
    for mechanism, scores in by_mechanism.items()
    for i, score in enumerate(scores)
)


def test_floor_and_range_by_hand():
    table = floor_and_range(RUNS, "nmi").set_index("method")[["unmasked", "floor", "range"]]
    np.testing.assert_allclose(table.loc[["a", "b"]], [[0.9, 0.6, 0.2], [1, 0.3, 0.6]])


@pytest.mark.parametrize(("row", "of_a", "of_b"), [("MNAR", "MNAR", "MNAR"), ("floor", "MAR", "MCAR")])
def test_intervals_agree_with_scipy_in_any_row_order(row, of_a, of_b):
    found = (
        paired_differences(RUNS.sample(frac=1, random_state=0), "nmi", "a").set_index("mechanism").loc[row]
    )
    expected = ttest_rel(SCORES["a"][of_a], SCORES["b"][of_b]).confidence_interval()
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(tuple(expected))


def test_every_method_gets_the_same_masks(planted, edges_of, monkeypatch):
    seen = {"mixture": [], "spectral": []}
    cluster = missingness.cluster

    def spy(edges, method, k, seed):
        seen[method].append(edges.links.toarray().tobytes())
        return cluster(edges, method, k, seed)

    monkeypatch.setattr(missingness, "cluster", spy)
    columns, truth = planted()
    study = study_missingness(
        edges_of(columns), 3, truth, methods=list(seen), rates=[0.3, 0.7], seeds=[0, 1], patients=100
    )
    assert seen["mixture"] == seen["spectral"]
    assert len(set(seen["mixture"])) == 1 + 3 * 2 * 2
    assert study.patients == 100
    by_rate = study.runs.groupby("rate")[["nmi", "self_ari"]].mean()
    assert by_rate.loc[0, "self_ari"] == 1
    assert (by_rate.diff().dropna() < 0).all(axis=None)


def test_the_experiments_readme_shows_its_stored_runs():
    scores, differences = runpy.run_path(str(EXPERIMENT / "table.py"))["tables"]()
    readme = (EXPERIMENT / "README.md").read_text(encoding="utf-8")
    assert scores in readme and differences in readme


def test_the_default_method_keeps_its_floor_on_half_of_dermatology(shared):
    table = shared / "data/tables/dermatology/dermatology.data"
    prepared = prepare(load_table(table, file=CHECKOUT / "examples/dermatology.yaml"), Settings())
    study = study_missingness(
        prepared.edges, 6, prepared.label.codes, methods=[Settings().method], rates=[0.5], seeds=range(5)
    )
    assert floor_and_range(study.runs, "nmi")["floor"].item() >= 0.68


def test_events_alone_leave_nothing_to_hide(cohort_of, edges_of):
    edges = edges_of(cohort_of({"a": [1, 0, 1], "b": [0, 1, 1]}, events=["a", "b"]))
    assert study_missingness(edges, 2, None, methods=["mixture"], rates=[0.5], seeds=[0, 1]) is None


def test_patients_without_a_class_are_not_scored():
    assert agreement(np.array([0, 0, 1, 1, -1]), np.array([1, 1, 0, 0, 0])) == (1, 1)
    assert np.isnan(agreement(np.array([0, -1]), np.array([0, 1]))).all()
