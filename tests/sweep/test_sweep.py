"""What a sweep redoes, keeps and refuses."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohortkg
from cohortkg import Checks, Folds, Run, generate_stays, load_results, load_template
from cohortkg.cohort import Cohort, Feature
from cohortkg.errors import CheckFailed, InputError
from cohortkg.models.linear import Logistic
from cohortkg.models.rgcn import RGCN
from cohortkg.report.benchmark import write_report
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.scorecard import scorecard
from cohortkg.resources import data_folder
from cohortkg.storage import OutputFolder
from cohortkg.sweep import store as records
from cohortkg.sweep.runner import run_sweep
from cohortkg.sweep.snapshots import load_dataset, save_dataset
from cohortkg.sweep.store import FoldResult

STAYS = generate_stays(120, codes_per_family=1)
FOLDS = Folds(n=3)
QUICK = RGCN(steps=3, width=8)
TABULAR = Logistic(penalties=(10.0,))


def run(model=QUICK, schema="sphn", **settings):
    return Run(model=model, schema=load_template(schema), **{"folds": FOLDS, "importance": False} | settings)


def sweep(out, *runs, dataset=STAYS):
    return load_results(out, run_sweep([(dataset, one) for one in runs], OutputFolder.open(out), threads=1))


def stamps(out, pattern="runs/*/fold-*.npz"):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (out / "private").glob(pattern)}


def aucs(results):
    return results.scores.set_index(["run", "seed", "fold"])["auc"].sort_index()


def with_rows(rows, *features):
    cohort = STAYS.cohort
    return replace(
        STAYS, cohort=Cohort.create(cohort.patients, [*cohort.features, *features], rows, cohort.landmark)
    )


@dataclass(frozen=True, kw_only=True)
class Broken(Logistic):
    name = "broken"
    error: str

    def fit(self, table, training):
        raise {"value": ValueError, "memory": MemoryError}[self.error](
            f"patient stay0000007 broke {self.error}"
        )


def test_a_tabular_model_runs_once_and_graph_models_share_a_graph(tmp_path):
    results = sweep(
        tmp_path, run(TABULAR), run(TABULAR, "caresm"), run(), run(replace(QUICK, width=4)), run(seed=1)
    )
    assert [one.name for one in results.studies[0].runs] == [
        "logreg",
        "rgcn/sphn/width=8",
        "rgcn/sphn/width=4",
    ]
    assert len(stamps(tmp_path)) == 4 * 3
    assert len(stamps(tmp_path, "graphs/*/messages.npz")) == 1
    by_seed = aucs(results)["rgcn/sphn/width=8"].unstack()
    assert (by_seed.loc[0] != by_seed.loc[1]).any()
    np.testing.assert_allclose(results.studies[0].fold_scores(results.studies[0].runs[1]), by_seed.mean())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("whole"), run())


@pytest.fixture
def checked(whole, tmp_path):
    """An output folder that holds the checked graph already, which is most of a small sweep's cost."""
    shutil.copytree(whole.folder.private / "graphs", OutputFolder.open(tmp_path / "out").private / "graphs")
    return tmp_path / "out"


@pytest.mark.parametrize("damage", ["cut", "flip", "empty"])
def test_only_missing_and_damaged_folds_run_again(damage, whole, checked):
    out = checked
    sweep(out, run(folds=replace(FOLDS, only=(0, 1))))
    kept, damaged = sorted(stamps(out))
    content = bytearray(damaged.read_bytes())
    content[content.index(b"probabilities.npy") + 400] ^= 1
    damaged.write_bytes({"cut": damaged.read_bytes()[:-30], "flip": content, "empty": b""}[damage])
    before = stamps(out)
    pd.testing.assert_series_equal(aucs(sweep(out, run())), aucs(whole))
    assert [path for path, stamp in stamps(out).items() if stamp == before.get(path)] == [kept]


@pytest.mark.parametrize(
    "pattern", ["graphs/*/messages.npz", "graphs/*/checks.npz", "cohorts/*.npz", "runs.json"]
)
@pytest.mark.slow
def test_any_other_damaged_file_is_made_again(pattern, tmp_path):
    first = sweep(tmp_path, run(folds=replace(FOLDS, only=(0,))))
    for path in stamps(tmp_path, pattern):
        path.write_bytes(path.read_bytes()[:50])
    again = sweep(tmp_path, run())
    assert again.is_complete
    assert aucs(again).iloc[0] == aucs(first).iloc[0]


@pytest.mark.slow
def test_a_change_invalidates_exactly_what_depends_on_it(tmp_path):
    own, out = shutil.copytree(data_folder("templates") / "bipartite", tmp_path / "own"), tmp_path / "out"

    def redone(dataset=STAYS, model=QUICK, **settings):
        before = stamps(out), stamps(out, "graphs/*/messages.npz")
        runs = [run(model, own, **settings), run(model, **settings), run(TABULAR, **settings)]
        assert len(sweep(out, *runs, dataset=dataset).studies[0].runs) >= 3
        after = stamps(out), stamps(out, "graphs/*/messages.npz")
        folds, graphs = (len(new.items() - old.items()) for new, old in zip(after, before, strict=True))
        return folds // 3, graphs

    assert redone() == (3, 2)
    assert redone(replace(STAYS, name="renamed"), checks=Checks(allow=("age",))) == (0, 0)
    patterns = own / "patterns.trig"
    patterns.write_text(patterns.read_text() + "# A comment.\n")
    assert redone() == (0, 0)
    patterns.write_text(patterns.read_text().replace("#has_", "#with_"))
    assert redone() == (1, 1)
    assert len(load_results(out).studies[0].runs) == 3
    assert redone(model=replace(QUICK, width=4)) == (2, 0)
    assert redone(
        replace(STAYS, outcome=replace(STAYS.outcome, labels=np.roll(STAYS.outcome.labels, 1)))
    ) == (3, 0)
    rows = STAYS.cohort.to_frame()
    rows.loc[rows["value"].first_valid_index(), "value"] += 1
    assert redone(with_rows(rows)) == (3, 2)


def test_one_command_gives_one_verdict_whatever_the_folder_held_before(checked, tmp_path):
    asked = [run(TABULAR), run(Logistic(penalties=(1000.0,)))]
    fresh = sweep(tmp_path / "fresh", *asked)
    sweep(
        checked,
        run(TABULAR, seed=1),
        run(TABULAR, features=("age",)),
        run(folds=replace(FOLDS, only=(0,))),
    )
    used = write_report(sweep(checked, *asked))
    pd.testing.assert_frame_equal(used.comparisons, fresh.comparisons)
    pd.testing.assert_series_equal(aucs(used), aucs(fresh))
    assert set(used.earlier_scores["run"]) == {"logreg", "logreg/only age", "rgcn/sphn"}
    page = (checked / "report/index.html").read_text()
    assert page.index("Earlier runs in this folder") < page.index("logreg/only age")


def test_only_the_folds_that_were_asked_for_are_reported(tmp_path):
    sweep(tmp_path, run(TABULAR))
    assert list(sweep(tmp_path, run(TABULAR, folds=replace(FOLDS, only=(1,)))).scores["fold"]) == [1]


def test_a_folder_of_format_1_opens_whole(tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out")
    scores, pairs = (pd.read_csv(out / f"report/{name}.csv") for name in ("folds", "comparisons"))
    results = write_report(out)
    pd.testing.assert_frame_equal(pd.read_csv(out / "private/scores.csv")[scores.columns], scores, atol=1e-6)
    pd.testing.assert_frame_equal(results.comparisons[["a", "b", "difference"]], pairs.iloc[:, :3])
    assert len(results.predictions) == 2 * len(results.studies[0].dataset.cohort)
    assert "3 layers" in (out / "report/index.html").read_text()
    (out / "private/format").write_text("2\n")
    with pytest.raises(InputError, match="Upgrade cohortkg"):
        load_results(out)


def test_the_scorecard_has_the_memory_of_training(whole):
    card = scorecard(Precision(whole.studies[0])).set_index("Schema")["sphn"]
    # Torch alone takes more than this.
    assert float(card["Peak GB while training rgcn"]) > 0.1


def test_every_failure_is_kept_and_stops_nothing_else(tmp_path):
    runs = [run(Broken(error="value")), run(TABULAR), run(Broken(error="memory"))]
    results = cohortkg.benchmark_runs([(STAYS, one) for one in runs], tmp_path)
    assert not results.is_complete
    assert list(results.studies[0].summary.index) == ["logreg"]
    stored, page = (tmp_path / "private/runs.json").read_text(), (tmp_path / "report/index.html").read_text()
    assert "broke value" in stored and "broke memory" in stored
    assert "broken/error=value, because it failed with ValueError" in page and "MemoryError" in page
    assert "stay0000007" not in page


def test_a_full_disk_loses_no_finished_result(tmp_path, monkeypatch):
    sweep(tmp_path, run(TABULAR, folds=replace(FOLDS, only=(0,))))
    finished = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(OSError, match="No space"):
            sweep(tmp_path, run(TABULAR))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == finished

    with monkeypatch.context() as patch:
        patch.setattr(records, "write_arrays", lambda *_: full(None))
        (study,) = sweep(tmp_path, run(TABULAR)).studies
    assert study.missing == [("logreg, folds 1, 2", "the system refused: No space left on device")]
    assert sweep(tmp_path, run(TABULAR)).is_complete


def test_two_sweeps_share_a_folder_and_do_nothing_twice(tmp_path, monkeypatch, caplog):
    saved, save = [], FoldResult.save
    monkeypatch.setattr(FoldResult, "save", lambda result, path: (saved.append(path), save(result, path)))
    sweeps = [[run(), run(TABULAR)], [run(), run(replace(QUICK, width=4))]]
    with caplog.at_level("INFO", "cohortkg"), ThreadPoolExecutor(2) as pool:
        assert all(results.is_complete for results in pool.map(lambda runs: sweep(tmp_path, *runs), sweeps))
    assert len(saved) == len(set(saved)) == 3 * 3
    assert caplog.text.count("Built and checked") == 1
    (study,) = load_results(tmp_path).studies
    assert (len(study.runs), len(study.earlier)) == (2, 1)


def test_runs_on_other_folds_are_never_compared(checked):
    results = sweep(checked, run(TABULAR), run(), run(folds=replace(FOLDS, seed=1)))
    assert [len(study.comparisons) for study in results.studies] == [1, 0]
    with pytest.raises(InputError, match="other folds"):
        results.studies[0].estimate(results.studies[0].runs[0], results.studies[1].runs[0])


def extra(name, kind, patients, **columns):
    rows = pd.DataFrame({"patient": np.array(STAYS.cohort.patients)[patients], "feature": name, **columns})
    return with_rows(pd.concat([STAYS.cohort.to_frame(), rows]), Feature(name, kind, baseline=True))


@pytest.mark.parametrize(
    ("dataset", "refused", "cause"),
    [
        (extra("ward", "quantity", slice(None), value=STAYS.outcome.labels * 7.0), run(), "proxies.*ward"),
        (extra("autopsy", "event", STAYS.outcome.labels == 2), run(TABULAR), "proxies.*autopsy"),
        (extra("scan", "event", [-1], hours=48), run(), "leakage.*scan.*stay0000120"),
        (STAYS, run(replace(QUICK, layers=3), "caresm"), "reach.*age"),
        (STAYS, run(faults=("outcome_edge",)), "leakage.*hasOutcome"),
        (STAYS, run(schema="bipartite", faults=("values_dropped",)), "accounting.*never reach"),
    ],
)
def test_a_refused_run_trains_nothing_unless_allowed(dataset, refused, cause, tmp_path):
    (failure,) = sweep(tmp_path, refused, dataset=dataset).failures
    assert failure.refused and not stamps(tmp_path)
    assert pd.Series([failure.reason.replace("\n", " ")]).str.contains(cause).all()

    check = cause.split(".")[0]
    (study,) = sweep(tmp_path, replace(refused, checks=Checks(allow=(check,))), dataset=dataset).studies
    assert study.runs[0].allowed == [check]
    assert not sweep(tmp_path, refused, dataset=dataset).studies[0].runs


def test_the_report_blames_no_finding_that_was_allowed(tmp_path):
    shallow = run(replace(QUICK, layers=2), checks=Checks(allow=("age",)))
    (failure,) = sweep(tmp_path, shallow).failures
    assert "reach (creatinine" in failure.summary


def test_shapes_that_match_nothing_refuse_the_run(tmp_path):
    shapes = tmp_path / "typo.ttl"
    shapes.write_text(
        "@prefix sh: <http://www.w3.org/ns/shacl#> . "
        "<urn:s> a sh:NodeShape ; sh:targetClass <urn:Typo> ; sh:nodeKind sh:IRI ."
    )
    with pytest.raises(CheckFailed, match="matched no node"):
        cohortkg.benchmark(
            STAYS, schemas="sphn", models=QUICK, folds=FOLDS, checks=Checks(shapes=(shapes,)), out=tmp_path
        )
    assert not stamps(tmp_path)


def test_a_dataset_survives_storage(tmp_path):
    age = Feature("weight", "quantity", plausible=(0, float("inf")))
    dataset = replace(with_rows(STAYS.cohort.to_frame(), age), cleaning={"read as zero": np.int64(3)})
    folder = OutputFolder.open(tmp_path)
    loaded = load_dataset(save_dataset(dataset, folder), folder)
    assert loaded.cohort.features == dataset.cohort.features
    pd.testing.assert_frame_equal(loaded.cohort.to_frame(), dataset.cohort.to_frame())
    assert loaded.cleaning == dataset.cleaning
    np.testing.assert_array_equal(loaded.outcome.true_probabilities, dataset.outcome.true_probabilities)


def test_runs_that_share_a_table_score_as_they_do_alone(tmp_path):
    told = [
        {},
        {"model": Logistic(penalties=(1.0,))},
        {"time": "none"},
        {"time": "none", "features": ("lab",)},
    ]
    runs = [run(label=str(number), **{"model": TABULAR} | settings) for number, settings in enumerate(told)]
    alone = pd.concat(aucs(sweep(tmp_path / one.label, one)) for one in runs)
    pd.testing.assert_series_equal(aucs(sweep(tmp_path / "together", *runs)), alone)
