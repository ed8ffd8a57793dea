"""Saved clusters: assigning new patients, and whether a second cohort replicates them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from cohortkg import find_subgroups, from_frame, predict

QUICK = {"seeds": 2, "resamples": 2, "missingness": {"rates": []}}


def planted(patients, seed, shares=(0.45, 0.35, 0.2)):
    """Three groups, which differ in nine tests, a grade, an event and their survival."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, patients, p=shares)
    table = pd.DataFrame({f"test{at}": rng.normal(3 * (group == at % 3)).round(1) for at in range(9)})
    table = table.mask(rng.random(table.shape) < 0.15).assign(stage=group + rng.integers(2, size=patients))
    days = (rng.exponential(300 * (1 + 2 * group)) + 1).round()
    table = table.assign(patient_id=[f"S{seed}-{at:03}" for at in range(patients)])
    return table.assign(died=(days < 900).astype(int), days=days.clip(max=900)), group


def first(table, **settings):
    return find_subgroups(from_frame(table, outcome="died", follow_up="days"), k=3, **QUICK, **settings)


@pytest.fixture(scope="module")
def found():
    return first(planted(200, 0)[0])


@pytest.fixture(scope="module")
def saved(found, tmp_path_factory):
    return found.save(tmp_path_factory.mktemp("subgroups")).root


def test_the_clustered_patients_get_their_own_clusters_again(found, saved):
    again = predict(saved, planted(200, 0)[0].drop(columns=["died", "days"])).predictions
    pd.testing.assert_frame_equal(again, found.clusters, check_dtype=False, atol=1e-4)


def test_new_patients_fall_into_their_planted_groups_alone_or_among_others(saved):
    table, group = planted(150, 1)
    table.loc[0, "stage"] = 7
    table.loc[1, table.columns[:10]] = np.nan
    assigned = predict(saved, table).predictions
    assert assigned["cluster"].isna().tolist() == [False, True] + [False] * 148
    assert adjusted_rand_score(group[2:], assigned["cluster"][2:]) > 0.8
    for rows in ([0], [9, 3]):
        alone = predict(saved, table.iloc[rows, ::-1])
        pd.testing.assert_frame_equal(alone.predictions, assigned.iloc[rows].reset_index(drop=True))
        assert alone.replication is None


def test_another_methods_clusters_are_assigned_by_a_rule_that_says_how_faithful_it_is():
    table = planted(200, 0)[0]
    result = first(table, method="spectral")
    same = predict(result.fitted, table).predictions["cluster"] == result.clusters["cluster"]
    assert result.fitted.fidelity == same.mean() > 0.9


def test_a_cohort_replicates_the_clusters_only_if_it_has_them(saved):
    table, rng = planted(200, 2)[0], np.random.default_rng(0)
    assert predict(saved, table).replication.verdict == "replicated"
    noise = table.apply(lambda column: rng.permutation(column.to_numpy(copy=True)))
    assert predict(saved, noise).replication.verdict == "not replicated"
    # As much structure, but other tests go together.
    other = table.rename(columns={f"test{at}": f"test{at % 3 * 3 + at // 3}" for at in range(9)}).assign(
        stage=1
    )
    replication = predict(saved, other).replication
    assert replication.predictive and replication.verdict != "replicated"


def test_the_command_reports_under_disclosure_control(saved, cli):
    table = planted(200, 3, shares=(0.55, 0.43, 0.02))[0]
    table.to_csv("second.csv", index=False)
    done = cli(
        "predict", f"fitted={saved}", "cohort.path=second.csv", "cohort.outcome=died", "cohort.follow_up=days"
    )
    assert done.status == 0 and "log-rank" in done.out, done.err
    sizes = pd.read_csv("results/predict/private/predictions.csv")["cluster"].value_counts().sort_index()
    assert 0 < sizes[3] < 11
    summary = json.loads(Path("results/predict/report/summary.json").read_text())
    assert re.search(rf"3 +{sizes[3]} +no", done.out)
    assert summary["jaccard"][2] is None and not summary["replicated"][2]
    page = Path("results/predict/report/index.html").read_text()
    assert "S3-" not in page
    rows = re.findall(r"<tr><td>\d</td><td>(\w+)</td><td>(?:yes|no)<", page)
    assert len(rows) == 3 and rows[2] == "hidden" and rows.count("hidden") == 2


@pytest.mark.slow
def test_rotterdams_clusters_are_assigned_to_gbsg(shared, tmp_path):
    rotterdam, gbsg = (pd.read_csv(shared / f"data/survival/{name}.csv") for name in ("rotterdam", "gbsg"))
    columns = ["pid", "age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]
    gbsg["size"] = pd.cut(gbsg["size"], [0, 20, 50, np.inf], labels=["<=20", "20-50", ">50"]).astype(str)
    dataset = from_frame(
        rotterdam[[*columns, "recur", "rtime"]], id="pid", outcome="recur", follow_up="rtime"
    )
    find_subgroups(dataset, k=4, **QUICK).fitted.save(tmp_path)
    result = predict(tmp_path, gbsg, outcome="status", follow_up="rfstime")
    assigned, survival = result.predictions["cluster"], result.replication.survival
    assert assigned.notna().sum() == 686 and set(assigned) == {1, 2, 3, 4}
    # The log-rank statistic from its definition.
    times, at = np.unique(gbsg["rfstime"][gbsg["status"] == 1]), np.eye(4)[assigned.to_numpy(int) - 1]
    risk = (gbsg["rfstime"].to_numpy() >= times[:, None]) @ at
    events = ((gbsg["rfstime"].to_numpy() == times[:, None]) * gbsg["status"].to_numpy()) @ at
    n, d, share = risk.sum(axis=1), events.sum(axis=1), risk / risk.sum(axis=1, keepdims=True)
    excess, weight = (events.sum(axis=0) - d @ share)[:3], d * (n - d) / np.maximum(n - 1, 1)
    variance = (np.diag(weight @ share) - share.T * weight @ share)[:3, :3]
    statistic = excess @ np.linalg.solve(variance, excess)
    assert survival.log_rank.chi_square == pytest.approx(statistic) and stats.chi2.sf(statistic, 3) < 0.001


def test_a_refused_report_leaves_no_predictions(saved, cli):
    planted(200, 3)[0].to_csv("second.csv", index=False)
    Path("mine/report").mkdir(parents=True)
    Path("mine/report/index.html").write_text("my own page")
    done = cli("predict", f"fitted={saved}", "cohort.path=second.csv", "output=clusters.csv", "out=mine")
    assert done.status == 2 and "Choose another out=" in done.err
    assert not Path("clusters.csv").exists()
