import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cohortkg import find_subgroups, from_frame, load_table
from cohortkg.cohort import Outcome
from cohortkg.errors import InputError
from cohortkg.report.stratify.outcomes import rate_table, shareable_curves
from cohortkg.report.stratify.text import findings, label_decimals, warnings
from cohortkg.stratify import Settings
from cohortkg.stratify.preparation import prepare
from cohortkg.tasks.follow_up import event_classes

QUICK = {"seeds": 2, "resamples": 2, "missingness": {"rates": []}}


@pytest.fixture(scope="module")
def trial(planted):
    """Three groups, of which each has three times the hazard of the one before."""
    columns, truth = planted(450)
    rng = np.random.default_rng(1)
    death, end = rng.exponential(2500 / 3.0**truth), rng.uniform(600, 1800, 450)
    return pd.DataFrame(columns).assign(
        status=(death < end).astype(int), time=np.ceil(np.minimum(death, end))
    )


def in_graph(dataset, **settings):
    return {feature.name for feature in prepare(dataset, Settings(**settings)).edges.features}


def log_rank(patients):
    """From its definition: observed less expected events, and their hypergeometric covariance."""
    member = pd.get_dummies(patients["cluster"]).to_numpy(float)[:, 1:]
    time, event = patients["time"].to_numpy(), patients["event"].to_numpy()
    difference, covariance = 0, 0
    for at in np.unique(time[event]):
        risk, dying = time >= at, event & (time == at)
        share, n, d = member[risk].mean(axis=0), risk.sum(), dying.sum()
        difference += member[dying].sum(axis=0) - d * share
        covariance += d * (n - d) / max(n - 1, 1) * (np.diag(share) - np.outer(share, share))
    return difference @ np.linalg.solve(covariance, difference)


def assert_matches_references(result, scale=1):
    patients, shared = result.survival.patients, shareable_curves(result)
    assert result.survival.log_rank.chi_square == pytest.approx(log_rank(patients))
    assert shared["cluster"].nunique() == result.k
    for number, own in patients.groupby("cluster"):
        reference = stats.ecdf(stats.CensoredData.right_censored(own["time"], ~own["event"])).sf
        curve = result.survival.curves.query("cluster == @number and 0 < survival < 1")
        assert curve["survival"].to_numpy() == pytest.approx(reference.evaluate(curve["time"]))
        points = shared[shared["cluster"] == number]
        times = points["time"].to_numpy() * scale
        assert points["survival"].to_numpy() == pytest.approx(reference.evaluate(times), abs=0.0051)
        steps = np.histogram(own["time"][own["event"]], np.r_[0, times + 1e-6, np.inf])[0]
        assert steps.min() >= 11
    assert shared.groupby("time").size().max() == result.k, "the clusters can be compared at one time"


@pytest.mark.parametrize(
    "names", [("status", "time"), ("vital_status", "os_months"), ("DEATH_EVENT", "v9")], ids=str
)
def test_a_status_and_its_time_stay_out_of_the_graph_unasked(trial, names):
    frame = trial.rename(columns=dict(zip(("status", "time"), names, strict=True)))
    dataset = from_frame(frame.assign(smoking_status=trial["test0"].to_numpy()[::-1]))
    assert in_graph(dataset) == {*trial.columns[:12], "smoking_status"}


def test_a_column_that_was_taken_for_an_outcome_can_be_let_in(trial):
    result = find_subgroups(from_frame(trial), k=3, checks={"allow": ["status"]}, **QUICK)
    assert "status" in {feature.name for feature in result.edges.features}
    assert result.prepared.let_through == ("proxies (status)",)
    assert any("follow-up times: time." in line for line in warnings(result))


def test_codes_are_counted_and_not_averaged(trial, tmp_path):
    frame = trial.assign(status=trial["status"] * (1 + np.arange(450) % 2))
    result = find_subgroups(from_frame(frame), k=3, held_out="status", **QUICK)
    assert result.biomarkers["test"].tolist() == ["chi-square"]
    table = pd.read_csv(result.save(tmp_path).report / "table_one.csv")
    assert not table["Measure"].str.contains("median").any()


def test_survival_by_cluster(trial, tmp_path):
    frame = trial.assign(time=trial["time"].mask(trial.index < 3))
    dataset = from_frame(frame, outcome="status", follow_up="time", follow_up_unit="days")
    result = find_subgroups(dataset, k=3, **QUICK)
    patients = result.survival.patients
    assert sorted(zip(patients["time"] / 24, patients["event"], strict=True)) == sorted(
        zip(frame["time"][3:], frame["status"][3:] == 1, strict=True)
    )
    assert_matches_references(result, scale=24 * 365.25)
    own = patients[patients["cluster"] == 1]
    curve = result.survival.curves.query("cluster == 1").iloc[:20]
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning):
        reference = stats.ecdf(
            stats.CensoredData.right_censored(np.r_[own["time"], 0], np.r_[~own["event"], True])
        )
        interval = reference.sf.confidence_interval(method="log-log")
    assert curve["ci_low"].to_numpy() == pytest.approx(interval.low.evaluate(curve["time"]))
    assert "differs between the clusters (log-rank test, p < 0.001)" in findings(result)[1]
    report = result.save(tmp_path).report
    assert json.loads((report / "summary.json").read_text())["log_rank"]["degrees_of_freedom"] == 2
    assert "Kaplan-Meier curves by cluster" in (report / "index.html").read_text()


def test_an_unrelated_outcome_is_not_said_to_differ(trial):
    frame = trial.assign(**{name: trial[name].to_numpy()[::-1] for name in ("status", "time")})
    for settings in ({"follow_up": "time"}, {}):
        result = find_subgroups(from_frame(frame, outcome="status", **settings), k=3, **QUICK)
        assert "does not clearly differ" in findings(result)[1]
    by_cluster = np.bincount(result.clustering.labels, result.dataset.outcome.labels)
    assert [int(cell.split()[0]) for cell in rate_table(result)["status: 1"]] == [
        *by_cluster,
        by_cluster.sum(),
    ]


def test_a_cluster_with_few_events_has_no_rate_and_no_curve(trial, planted):
    truth = planted(450)[1]
    spared = (truth == 0) & (np.cumsum((truth == 0) & (trial["status"] == 1)) > 2)
    frame = trial.assign(status=trial["status"].mask(spared, 0))
    result = find_subgroups(from_frame(frame, outcome="status", follow_up="time"), k=3, **QUICK)
    assert rate_table(result).empty
    assert shareable_curves(result)["cluster"].nunique() == 2
    assert "among 2 of the 3" in findings(result)[1] and "among" not in findings(result, exact=True)[1]
    result = find_subgroups(from_frame(frame, outcome="status"), k=3, **QUICK)
    assert (rate_table(result)["status: 1"] == "hidden").sum() >= 2
    assert label_decimals(result) == 1
    assert "p < 0.001" in findings(result)[1]


@pytest.mark.parametrize(
    ("name", "classes", "events"),
    [
        ("status", ("0", "1"), ("1",)),
        ("state", ("dead", "survived"), ("dead",)),
        ("survival", ("Alive", "Dead"), ("Dead",)),
        ("survived", ("0", "1"), ()),
        ("status", ("1", "2"), ()),
        ("status", ("0", "1", "2"), ()),
    ],
)
def test_the_event_is_not_guessed_where_it_is_unclear(name, classes, events):
    outcome = Outcome(name, classes, np.arange(len(classes)))
    assert event_classes(outcome, ()) == events
    assert event_classes(outcome, classes[:1]) == classes[:1]
    with pytest.raises(InputError, match="not a class"):
        event_classes(outcome, ("9",))


def test_rotterdam(shared):
    path = shared / "data/survival/rotterdam.csv"
    baseline = {"age", "chemo", "er", "grade", "hormon", "meno", "nodes", "pgr", "size", "year"}
    assert in_graph(load_table(path)) == baseline
    result = find_subgroups(load_table(path, outcome="death", follow_up="dtime"), k=4, **QUICK)
    assert {feature.name for feature in result.edges.features} == baseline
    assert_matches_references(result)
