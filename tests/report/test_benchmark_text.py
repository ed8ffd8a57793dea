"""The answer's sentences, on predictions that are made up."""

from dataclasses import replace

import numpy as np
import pandas as pd
from cohortkg.report.benchmark.text import answer, run_table

from cohortkg import Folds, from_frame
from cohortkg.sweep.store import FoldResult, RunRecord
from cohortkg.sweep.study import RunResult, Study

PATIENTS = np.arange(200)
FOLDS = Folds(n=4)
DATASET = from_frame(
    pd.DataFrame(
        {
            "id": PATIENTS,
            "age": PATIENTS % 70 + 20,
            "ceruloplasmin": np.where(PATIENTS < 4, PATIENTS + 20.5, np.nan),
            "died": PATIENTS % 2,
        }
    ),
    outcome="died",
)


def result(model, time="none", signal=0.0, chosen=None):
    record = RunRecord(
        key=model,
        dataset="",
        graph="graph" if model == "rgcn" else None,
        template=None,
        settings={"model": model, "time": time},
        folds=FOLDS,
        seed=0,
        label=None,
        transductive=False,
    )
    noise = np.random.default_rng(0).normal(size=len(PATIENTS))
    risk = 1 / (1 + np.exp(-noise - signal * DATASET.outcome.labels))
    folds = {
        (0, split.number): FoldResult(split.test, np.c_[1 - risk, risk][split.test], 1, 0, chosen or {}, {})
        for split in FOLDS.split(DATASET.outcome)
    }
    return RunResult(f"{model}/{time}", [record], folds, None)


def study(*runs):
    return Study("ward", DATASET, FOLDS, list(runs), [])


def test_a_run_is_not_called_the_best_because_the_best_was_not_tested():
    signals = {("rgcn", "both"): 1, ("xgboost", "none"): 3}
    runs = [
        result(model, time, signals.get((model, time), 0))
        for model in ("rgcn", "xgboost", "logreg")
        for time in ("none", "timestamps", "both")
    ]
    assert "the best tabular one, xgboost/none" in answer(study(*runs[:8]))[0]
    first, second, *_ = answer(study(*runs))
    assert first.startswith("The best graph model, rgcn/both") and "best tabular" not in first
    assert second.startswith("xgboost/none has a higher AUC")


def test_the_scores_beside_a_difference_are_those_of_the_shared_folds():
    whole = result("rgcn", signal=1)
    part = replace(result("logreg", signal=1), folds=dict(list(whole.folds.items())[:2]))
    both = study(whole, part)
    shared = f"{both.summary['auc'][part.name]:.3f}"
    assert shared != f"{both.summary['auc'][whole.name]:.3f}"
    assert f"AUC {shared} against {shared}, a difference of +0.000" in answer(both)[0]


def test_a_rare_feature_that_was_chosen_is_not_named():
    runs = [result(name, chosen={"feature": name}) for name in ("age", "ceruloplasmin")]
    assert list(run_table(study(*runs))["Chose"]) == ["feature age", "feature (a rare one)"]
