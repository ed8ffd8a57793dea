"""The answer's sentences, on predictions that are made up."""

import re
from dataclasses import replace
from itertools import product
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cohortkg import Folds, from_frame
from cohortkg.report.benchmark.answer import answer
from cohortkg.report.benchmark.cautions import cautions
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.tables import run_table
from cohortkg.sweep.naming import run_names
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.store import FoldResult, RunRecord
from cohortkg.sweep.study import Study
from cohortkg.tasks import Splits, task_of

PATIENTS = np.arange(1000)
COLUMNS = {"age": PATIENTS % 70 + 20.5, "ceruloplasmin": np.where(PATIENTS < 4, PATIENTS + 20.5, np.nan)}
DATASET = from_frame(pd.DataFrame({"id": PATIENTS, **COLUMNS, "died": PATIENTS % 3 == 0}), outcome="died")
TASK, LABELS = task_of(DATASET.outcome), DATASET.outcome.labels
SPLITS = Splits.create(Folds(), DATASET, TASK)


def result(model, signal=1.0, *, on_validation=None, boldness=1.0, chosen=(), seed=0, **settings):
    """Calibrated predictions from a marker that is `signal` standard deviations higher in the dead."""
    name = "/".join([model, *map(str, settings.values())])
    is_graph = model in ("rgcn", "bag")
    settings = {"model": model, "time": "timestamps", "ontology": "random", "features": None} | settings
    record = RunRecord(
        key=name, dataset="", graph="graph" if is_graph else None, template=None, settings=settings,
        folds=Folds(),
        seed=0, label=None, transductive=False, is_control=model == "bag",
        information=settings["time"] + settings["ontology"],
    )  # fmt: skip
    noise = np.random.default_rng([seed, crc32(name.encode())]).normal(size=len(PATIENTS))

    def predictions(shift):
        risk = expit(boldness * (max(shift, 0.1) * (noise + shift * LABELS - shift / 2) - np.log(2)))
        return np.c_[1 - risk, risk]

    tested, validated = predictions(signal), predictions(signal if on_validation is None else on_validation)
    folds = {
        (0, split.number): FoldResult(
            split.test,
            tested[split.test],
            chosen=chosen[split.number % len(chosen)] if chosen else {},
            validation=validated[split.validation],
        )
        for split in SPLITS
    }
    return RunResult(name, [record], folds)


def shown(*runs):
    return Precision(Study("ward", DATASET, TASK, SPLITS, list(runs)))


def test_the_best_are_picked_on_validation_patients():
    runs = [
        result("rgcn", 2, on_validation=1, schema="lucky"),
        result("rgcn", 1, on_validation=2, schema="picked"),
        result("xgboost", 2, on_validation=1),
        result("logreg", 1, on_validation=2),
    ]
    assert answer(shown(*runs))[0].startswith(
        "The best graph model, rgcn/picked, cannot be told apart from the best tabular one, logreg:"
    )


def test_the_gain_from_an_ontology_is_not_credited_to_the_graph():
    arms = {"random": 0.5, "ancestors": 2}
    runs = [result(model, arms[arm], ontology=arm) for model, arm in product(("rgcn", "logreg"), arms)]
    text = "\n".join(answer(shown(*runs)))
    assert text.startswith(
        "With ontology=ancestors on both sides, the best graph model, rgcn/ancestors, cannot be"
    )
    for kind in ("graph model rgcn", "tabular model logreg"):
        assert f"Having ontology=ancestors in place of ontology=random helps the {kind}/ancestors" in text
    assert len(shown(*runs).study.comparisons) == 4


def test_a_graph_is_never_compared_with_a_table_that_was_told_less():
    told = shown(result("rgcn", 2, ontology="ancestors"), result("logreg", 0.5))
    assert answer(told)[0].startswith("No tabular model was given the same information as rgcn/ancestors")
    assert told.study.comparisons.empty


def test_the_answer_has_a_part_for_tables_structure_and_schemas():
    runs = [
        result("rgcn", 2, schema="sphn"),
        result("rgcn", 1, schema="far"),
        result("bag", 3),
        result("xgboost", 1),
    ]
    table, structure, schemas, knowledge, average, *_ = answer(shown(*runs))
    assert table.startswith("The best graph model, rgcn/sphn, beats the best tabular one, xgboost")
    assert structure.startswith("Structure: rgcn/sphn does worse than bag")
    assert schemas.startswith("Schemas: rgcn/sphn beats rgcn/far")
    assert "no outside knowledge" in knowledge
    assert average.startswith("Averaging the predictions of rgcn/sphn and xgboost beats xgboost alone")


@pytest.mark.parametrize("seed", range(3))
def test_it_says_when_nothing_was_learned(seed):
    idle = [result("rgcn", 0, seed=seed), result("logreg", 0, seed=seed)]
    assert answer(shown(*idle))[0].startswith("No model was shown to do better than chance")
    mixed = shown(idle[0], result("logreg", 1, seed=seed))
    assert "chance" not in " ".join(answer(mixed))
    assert "rgcn: not shown to do better than chance, and may have learned nothing." in cautions(mixed, [])


def test_a_slope_is_warned_of_only_beyond_its_error():
    weak, bold = result("logreg", 0.2, boldness=0.6), result("xgboost", 2, boldness=2)
    told = shown(weak, bold)
    assert not told.study.summary["slope"].between(0.8, 1.2).any()
    (warning,) = [text for text in cautions(told, []) if "slope" in text]
    assert "xgboost" in warning and "logreg" not in warning


def test_a_large_sweep_gives_a_ranking_and_the_contrasts_that_answer_the_question():
    settings = product(("rgcn", "mlp"), range(5), range(4))
    runs = [result(m, 1 + (w + r) / 9, **{"model.width": w, "model.rate": r}) for m, w, r in settings]
    told = shown(*runs)
    assert len(told.study.comparisons) < 20
    # Neighbouring settings differ by less than the noise, so any of the three strongest may lead.
    assert re.match(r"The best graph model, rgcn/(4/3|4/2|3/3), cannot be told apart", answer(told)[0])
    assert len(answer(told)) < 10


def test_a_run_of_one_fold_is_not_ranked_above_runs_of_ten():
    whole, lucky = result("logreg", 1), result("xgboost", 3)
    assert shown(whole, replace(lucky, folds={(0, 0): lucky.folds[0, 0]})).study.ranking[0] is whole


def test_the_scores_beside_a_difference_are_those_of_the_shared_folds():
    whole = result("rgcn")
    part = replace(result("logreg"), folds=dict(list(whole.folds.items())[:2]))
    both = shown(whole, part)
    shared = f"{both.study.summary['score'][part.name]:.3f}"
    assert shared != f"{both.study.summary['score'][whole.name]:.3f}"
    assert f"AUC {shared} against {shared}, a difference of +0.000" in answer(both)[0]


def test_what_tuning_chose_is_shown_as_a_range_and_names_no_rare_feature():
    choices = [[{"feature": "age"}], [{"feature": "ceruloplasmin"}], [{"penalty": 0.1}, {"penalty": 3000}]]
    runs = [result(str(number), 3 - number, chosen=chosen) for number, chosen in enumerate(choices)]
    assert list(run_table(shown(*runs))["Chose"]) == [
        "feature age",
        "feature (another)",
        "penalty 0.1 to 3000",
    ]


def test_a_fit_is_idle_only_if_its_test_patients_agree():
    unlucky, idle = result("logreg", 2, on_validation=0, boldness=2), result("xgboost", 0, boldness=2)
    study = shown(unlucky, idle).study
    assert study.idle_fits(unlucky) == 0 and study.idle_fits(idle) > 5


def test_a_run_beats_chance_if_its_interval_says_so_though_sites_differ_in_prevalence():
    site = np.where((PATIENTS % 3 == 0) & (PATIENTS < 700), "a", np.array(list("abcd"))[PATIENTS % 4])
    dataset = replace(
        DATASET, held_apart={"site": site[np.array(DATASET.cohort.patients, int)].astype(object)}
    )
    splits, verdicts = Splits.create(Folds(by="site"), dataset, TASK), set()
    noise = np.random.default_rng(0).normal(size=len(LABELS))
    for signal in np.linspace(0.1, 0.9, 9):
        risk = expit(noise + signal * LABELS)
        folds = {(0, s.number): FoldResult(s.test, np.c_[1 - risk, risk][s.test]) for s in splits}
        run = replace(result("logreg"), folds=folds)
        study = Study("ward", dataset, TASK, splits, [run])
        assert study.beats_chance(run) == (study.score_interval(run)[1] > 0.5)
        verdicts.add(study.beats_chance(run))
    assert verdicts == {True, False}


def test_a_run_that_its_limit_stopped_is_named():
    runs = [
        result("rgcn", chosen=[{"step": step}], **{"model.steps": limit, "model.patience": 30})
        for step, limit in ((9, 9), (60, 1000))
    ]
    (warning,) = [text for text in cautions(shown(*runs), []) if "converged" in text]
    assert warning.startswith("rgcn/9/30: training reached its limit")


def test_runs_that_share_a_label_are_named_by_their_models():
    told = [("all", "logreg"), ("all", "xgboost"), ("bedside", "logreg"), (None, "mlp")]
    records = [replace(result(model).record, label=label) for label, model in told]
    assert run_names(records) == ["all/logreg", "all/xgboost", "bedside", "mlp"]
