"""`cohortkg.benchmark` with the ecosystem's own objects."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier

import cohortkg
from cohortkg.errors import CohortKGError, InputError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["age", "lactate", "sodium"])
    died = (frame["age"] * frame["lactate"] > 0) ^ (rng.random(400) < 0.2)
    return frame.assign(
        id=[f"MRN{number}" for number in rng.permutation(400) + 7000], died=np.where(died, "yes", "no")
    )


@pytest.fixture(scope="module")
def dataset(frame):
    return cohortkg.from_frame(frame, outcome="died", id="id")


@pytest.fixture(scope="module")
def trees(dataset, tmp_path_factory):
    models = [DecisionTreeClassifier(max_depth=depth, min_samples_leaf=15) for depth in (1, 6)]
    return cohortkg.benchmark(
        dataset, models=models, folds=cohortkg.Folds(n=5), out=tmp_path_factory.mktemp("out")
    )


def test_two_trees_run_in_one_call_and_their_predictions_join_to_the_users_frame(trees, frame):
    joined = frame.merge(trees.predictions, left_on="id", right_on="patient")
    assert len(joined) == 2 * len(frame)
    assert joined["died"].equals(joined["outcome"])
    aucs = joined.groupby(["run", "fold"]).apply(lambda rows: roc_auc_score(rows["died"], rows["p_yes"]))
    np.testing.assert_allclose(aucs, trees.scores.sort_values(["run", "fold"])["score"])
    shallow, deep = (aucs[f"DecisionTreeClassifier/max_depth={depth}"].mean() for depth in (1, 6))
    assert deep > shallow + 0.1
    stored = pd.read_csv(trees.folder.private / "predictions.csv")
    assert list(stored.columns) == ["run", "seed", "fold", "patient", "outcome", "p_no", "p_yes"]


def test_results_show_a_short_summary_without_identifiers(trees):
    shown = repr([trees, trees.studies, trees.studies[0].runs])
    assert len(shown) < 1500
    assert "max_depth=6" in shown and "MRN" not in shown


def test_results_save_themselves_to_a_new_folder(trees, tmp_path):
    trees.save(tmp_path / "copy")
    pd.testing.assert_frame_equal(cohortkg.write_report(tmp_path / "copy").scores, trees.scores)
    assert (tmp_path / "copy/private").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="already there"):
        trees.save(tmp_path / "copy")


@pytest.mark.parametrize(
    ("splitter", "folds"),
    [(RepeatedStratifiedKFold(n_splits=3, n_repeats=2), 6), (ShuffleSplit(2, test_size=0.3), 2)],
)
def test_any_splitter_gives_every_run_the_same_folds_even_without_a_seed(splitter, folds, dataset, tmp_path):
    models = ["best_feature", DecisionTreeClassifier(max_depth=4)]
    results = cohortkg.benchmark(dataset, models=models, folds=splitter, importance=False, out=tmp_path)
    first, second = (
        rows[["fold", "patient"]].to_numpy().tolist() for _, rows in results.predictions.groupby("run")
    )
    assert first == second
    assert results.scores["fold"].nunique() == folds
    assert len(cohortkg.load_results(tmp_path).comparisons) == 1


def test_the_metric_decides_which_way_is_better(dataset, tmp_path):
    models = [DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier(min_samples_leaf=1)]
    results = cohortkg.benchmark(dataset, models=models, metric="log_loss", importance=False, out=tmp_path)
    (test,) = results.comparisons.itertuples()
    assert (test.difference < 0, test.verdict) == (True, "better")
    assert results.scores["score"].equals(results.scores["log_loss"])


def test_without_a_landmark_leakage_is_called_not_verified_and_the_strongest_feature_named(frame, tmp_path):
    rng = np.random.default_rng(1)
    later = frame.assign(relapse=(frame["died"] == "yes") + rng.normal(0, 0.7, len(frame)))
    cohortkg.benchmark(cohortkg.from_frame(later, outcome="died", id="id"), models="logreg", out=tmp_path)
    page = (tmp_path / "report/index.html").read_text()
    assert "Leakage in time is not verified" in page and "The strongest of them: relapse (AUC 0.8" in page
    assert "<td>not verified</td><td>passed</td>" in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": [DecisionTreeClassifier]}, "is not a model"),
        ({"models": [LinearRegression()]}, "Give a classifier"),
        ({"models": "logreg", "folds": 5}, "Folds.n=...."),
        ({"models": "logreg", "metric": "mae"}, "no metric of classification"),
    ],
)
def test_what_cannot_be_used_is_named(settings, message, dataset, tmp_path):
    with pytest.raises(CohortKGError, match=message):
        cohortkg.benchmark(dataset, out=tmp_path, **settings)
