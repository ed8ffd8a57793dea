"""The reports of survival, regression and studies by site: what they show, and what they must not."""

import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import cohortkg
from cohortkg import Folds
from cohortkg.models.catalogue import shipped_models
from cohortkg.report.benchmark.methods import MODELS, SCHEMAS
from cohortkg.report.benchmark.outcomes import survival, view_of
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.disclosure import is_small, risk_bins
from cohortkg.tasks.metrics import calibration_intercept
from cohortkg.template.loading import shipped_templates

SIZES = {"north": 330, "south": 240, "west": 24, "Tristan": 6}
QUICK = {"models": "logreg", "importance": False, "threads": 1}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    marker, site = rng.normal(size=600), np.repeat(list(SIZES), list(SIZES.values()))
    event, end = rng.exponential(1500 * np.exp(-marker)), rng.uniform(100, 2500, 600)
    return pd.DataFrame(
        {
            "id": [f"QZ{1000 + number}" for number in range(600)],
            "marker": marker.round(3),
            "site": site,
            "born": np.where(np.arange(600) % 150 == 0, "Pitcairn", rng.choice(["Peru", "Ghana"], 600)),
            "days": np.ceil(np.minimum(event, end)),
            "died": ((event <= end) & (site != "Tristan") & (np.arange(600) < 576)).astype(int),
            "cost": np.r_[987_654, (5000 + 900 * (marker + rng.normal(size=600)))[1:].round()],
        }
    )


def shared_text(out):
    """All the words and figures in `report/`, without the coordinates of plots."""
    texts = (path.read_text(encoding="utf-8") for path in (out / "report").iterdir())
    text = unescape(" ".join(re.sub(r"(?s)<style.*?</style>|<[a-z/!][^<>]*>", " ", text) for text in texts))
    assert not re.findall(
        r"QZ\d|Tristan|Pitcairn|987.?654|(?<![\d.,<>−+-])(?:[1-9]|10) (?:patients|events)", text
    )
    return text


def test_a_study_by_site_scores_each_and_shows_only_the_large(frame, tmp_path):
    dataset = cohortkg.from_frame(frame, outcome="died", exclude=["days", "cost"])
    results = cohortkg.benchmark(dataset, folds=Folds(by="site"), subgroups="born", out=tmp_path, **QUICK)
    joined = results.predictions.merge(frame, left_on="patient", right_on="id").query("site != 'Tristan'")
    aucs = joined.groupby("site").apply(lambda own: roc_auc_score(own["died"], own["p_1"]))
    found = results.subgroups.query("column == 'site'").set_index("level")
    assert found["score"].dropna().to_dict() == pytest.approx(aucs.to_dict())
    assert results.studies[0].summary["score"].item() == pytest.approx(
        np.average(aucs, weights=found["events"][aucs.index])
    )
    assert is_small(found.loc["west", "events"])

    text = shared_text(tmp_path)
    assert "days, cost (excluded by the authors)" in text and "leave-one-site-out" in text
    shown = pd.read_csv(tmp_path / "report/table-subgroups.csv")
    assert set(shown["Level"]) == {"north", "south", "Peru", "Ghana"}
    assert not re.search(r"\.\d{3}", shown.to_string())
    folds = pd.read_csv(tmp_path / "report/folds.csv").set_index("test_set")
    assert set(folds["score"].dropna().index) == {"north", "south"}
    counts = pd.read_csv(tmp_path / "report/table-test-sets.csv").set_index("Test set")
    assert not counts.stack().str.match(r"(?:[1-9]|10) ").any()
    assert (counts["1"] == "hidden").sum() > 1
    assert "Pitcairn,4 (0.7%)" in (tmp_path / "private/table-1.csv").read_text()


def test_a_held_out_set_with_few_events_has_no_curve_and_no_exact_score(frame, tmp_path):
    dataset = cohortkg.from_frame(frame, outcome="died", exclude=["days", "cost"])
    cohortkg.benchmark(dataset, folds=Folds(by="site", test=["south"]), out=tmp_path, **QUICK)
    assert (tmp_path / "report/figure-decision-curves.svg").exists()
    first = pd.read_csv(tmp_path / "report/table-1.csv").iloc[0]
    assert first[["Development", "Test"]].tolist() == ["360", "240"]
    text = shared_text(tmp_path)
    assert "developed on 360 of them, and tested on 240. The outcome was died = 1." in text
    cohortkg.benchmark(dataset, folds=Folds(by="site", test=["west", "Tristan"]), out=tmp_path, **QUICK)
    assert not list(tmp_path.glob("report/*curves*")) + list(tmp_path.glob("report/*calibration*"))
    assert "paired bootstrap" in shared_text(tmp_path)
    assert not re.search(r"\.\d\d", (tmp_path / "report/table-metrics.csv").read_text())


def test_survival_from_the_command_and_from_python(frame, cli, tmp_path, monkeypatch):
    frame.drop(columns=["site", "cost"]).to_csv("trial.csv", index=False)
    table = ["cohort=table", "cohort.path=trial.csv", "cohort.outcome=died", "cohort.follow_up=days"]
    settings = ["task=survival", "horizon=2y", "event=1", "folds.n=2", "model=logreg", "importance=false"]
    assert cli("benchmark", *table, *settings, "threads=1", "out=command").status == 0
    dataset = cohortkg.load_table("trial.csv", outcome="died", follow_up="days")
    results = cohortkg.benchmark(
        dataset, task="survival", horizon="2y", folds=Folds(n=2), out="python", **QUICK
    )
    pd.testing.assert_frame_equal(results.predictions, pd.read_csv("command/private/predictions.csv"))
    assert f"{frame['died'].sum()} events" in shared_text(tmp_path / "command")
    for name in ("kaplan-meier", "calibration", "decision-curves"):
        assert ElementTree.parse(f"command/report/figure-{name}.svg").getroot().tag.endswith("}svg")

    # Every estimate that is drawn, as the events that it rests on.
    drawn, estimate = [], survival.kaplan_meier

    def recorded(labels, times):
        drawn.append(np.searchsorted(np.sort(labels[labels[:, 1] > 0, 0]), np.r_[0, times], "right"))
        return estimate(labels, times)

    monkeypatch.setattr(survival, "kaplan_meier", recorded)
    list(view_of(Precision(results.studies[0], is_shared=True)).figures())
    assert max(map(len, drawn)) > 4
    assert not any(map(is_small, np.concatenate([np.diff(passed) for passed in drawn])))


def test_the_methods_describe_every_shipped_model_and_schema():
    assert set(SCHEMAS) == {*shipped_templates(), "as_is"}
    assert sorted([*MODELS, "logreg"]) == shipped_models()


def test_regression_along_a_learning_curve(frame, tmp_path):
    dataset = cohortkg.from_frame(frame.iloc[1:], outcome="cost", known=["marker", "born"])
    folds = [Folds(n=2, train_share=share) for share in (0.1, 1)]
    results = cohortkg.benchmark(dataset, task="regression", folds=folds, out=tmp_path, **QUICK)
    assert [study.name for study in results.studies] == ["table (train_share=0.1)", "table (train_share=1)"]
    assert 0.2 < results.metrics.query("metric == 'r2'")["score"].min() < 0.6
    assert results.metrics.eval("ci_low < score < ci_high").all()
    text = shared_text(tmp_path)
    assert "Share of the training patients" in text and "Observed cost" in text
    assert f"{frame['cost'].iloc[1:].max():.0f} " not in text.replace(",", "")


def test_the_bins_of_a_decision_curve_and_the_calibration_intercept():
    rng = np.random.default_rng(0)
    risk = rng.beta(2, 5, 20_000)
    died = rng.random(20_000) < risk
    shares, predicted, observed = risk_bins(died, risk)
    benefit = (shares * (observed - (1 - observed) / 3))[predicted >= 0.25].sum()
    assert benefit == pytest.approx(np.mean((risk >= 0.25) * np.where(died, 1, -1 / 3)), abs=0.002)
    few = risk_bins(died[:200], risk[:200])
    assert not any(map(is_small, np.rint(200 * few.shares * [few.observed, 1 - few.observed]).ravel()))
    low = expit(logit(risk) - 0.7)
    intercept, error = calibration_intercept(died.astype(int), np.c_[1 - low, low])
    assert abs(intercept - 0.7) < 3 * error < 0.06
