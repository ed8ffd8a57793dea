import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cohortkg
from cohortkg import generate_stays
from cohortkg.cli.config import Invocation
from cohortkg.cli.main import COMMANDS
from cohortkg.errors import InputError
from cohortkg.models.rgcn import RGCN
from cohortkg.resources import data_folder

SMALL = ["cohort.patients=150", "cohort.codes_per_family=1", "folds.n=3", "out=out"]
TABLE = "cohort=table cohort.path=t.csv cohort.outcome=died cohort.id=patient"
MARKUP = "<img src=x onerror=alert(1)> $1-$2"


def expanded(*overrides):
    return Invocation("benchmark", overrides).jobs()


@pytest.fixture(scope="module")
def frame():
    dataset = generate_stays(300, values=3, codes_per_family=1)
    rows = dataset.cohort.to_frame().dropna(subset="value").astype({"patient": str, "feature": str})
    table = rows.pivot(index="patient", columns="feature", values="value").rename(columns={"gcs": MARKUP})
    return table.assign(died=(dataset.outcome.labels > 0).astype(int)).reset_index()


def test_the_default_sweep_ends_in_a_table_and_a_report(cli, tmp_path):
    done = cli("benchmark", *SMALL, "model.steps=3")
    assert done.status == 0
    assert "The best graph model, rgcn/" in done.out
    folds, comparisons = (
        pd.read_csv(tmp_path / f"out/report/{name}.csv") for name in ("folds", "comparisons")
    )
    assert " ".join(folds.columns[:10]) == "run cohort schema time model seed fold auc epochs train_seconds"
    assert (
        " ".join(comparisons.columns[:9])
        == "a b difference ci_low ci_high p_plain p_corrected p_holm verdict"
    )
    assert set(folds["run"]) == {"rgcn/sphn", "rgcn/caresm", "bag", "xgboost", "logreg"}
    assert len(folds) == 15 and len(comparisons) == 10
    assert folds["schema"].isna().equals(folds["model"] != "rgcn")
    means = folds.groupby("run")["auc"].mean()
    assert comparisons["difference"].tolist() == pytest.approx(
        (means[comparisons["a"]].array - means[comparisons["b"]].array).tolist(), abs=1e-5
    )

    written = {path: path.read_bytes() for path in (tmp_path / "out/report").iterdir()}
    for path in written:
        path.unlink()
    assert cli("report", "out=out").out == done.out
    assert {path: path.read_bytes() for path in (tmp_path / "out/report").iterdir()} == written


@pytest.mark.browser
def test_the_report_of_a_data_frame_reads_in_a_browser(frame, page, tmp_path):
    dataset = cohortkg.from_frame(frame, outcome="died", id="patient")
    results = cohortkg.benchmark(
        dataset, schemas="sphn", models=["rgcn", "xgboost"], folds=cohortkg.Folds(n=3), out=tmp_path
    )
    assert results.scores["auc"].mean() > 0.75
    page.goto((tmp_path / "report/index.html").as_uri())
    assert page.locator(".answer p").first.inner_text().startswith("The best graph model, rgcn/sphn,")
    plots = [
        plot.get_attribute("aria-label")
        for plot in page.locator("svg[role=img]").all()
        if plot.bounding_box()
    ]
    assert all(
        any(word in plot for plot in plots) for word in ("Differences", "each fold", "ROC", "rely", "depth")
    )
    relied = page.locator("svg[aria-label*=rely]").text_content()
    assert MARKUP in relied and "xgboost" in relied and "rgcn/sphn" in relied
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


@pytest.mark.slow
def test_a_model_too_shallow_is_refused_before_training_and_marked_if_allowed(cli, tmp_path):
    shallow = [*SMALL, "schema=caresm", "model=rgcn,logreg", "model.layers=3"]
    refused = cli("benchmark", *shallow)
    assert refused.status == 1
    assert "reach" in refused.err and "age" in refused.err and "Trained rgcn" not in refused.err
    assert "Missing: rgcn/caresm, because it was refused by the checks: reach" in refused.out
    assert cli("report", "out=out").status == 1
    allowed = cli("benchmark", *shallow, "checks.allow=[reach]")
    assert allowed.status == 0
    assert "! rgcn/caresm: checks.allow let through reach" in (tmp_path / "out/report/index.html").read_text()


@pytest.mark.slow
def test_a_changed_value_in_the_file_is_not_answered_from_the_cache(cli, frame, tmp_path):
    def predictions(table):
        table.to_csv(tmp_path / "t.csv", index=False)
        settings = [*TABLE.split(), "folds.only=[0]"]
        assert cli("benchmark", *settings, "schema=caresm", "model=rgcn", "out=out").status == 0
        return cohortkg.load_results(tmp_path / "out").studies[0].runs[0].pooled()

    patients, before = predictions(frame)
    changed = frame.copy()
    changed.loc[patients[0], "age"] = 100
    assert (abs(predictions(changed)[1] - before)[:, 1] > 1e-4).tolist() == [True] + [False] * (
        len(patients) - 1
    )


@pytest.mark.slow
def test_another_process_and_row_order_give_the_same_predictions(frame, tmp_path, monkeypatch):
    found = []
    for seed in (1, 2):
        frame.sample(frac=1, random_state=seed).to_csv(tmp_path / "t.csv", index=False)
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        monkeypatch.setenv("OMP_NUM_THREADS", str(seed))
        settings = f"{TABLE} folds.n=2 threads={seed} out={seed}"
        subprocess.run(
            [sys.executable, "-m", "cohortkg", "benchmark", *settings.split()], cwd=tmp_path, check=True
        )
        (study,) = cohortkg.load_results(tmp_path / str(seed)).studies
        found.append([(run.record.key, *(part.tolist() for part in run.pooled())) for run in study.runs])
    assert found[0] == found[1]


def test_the_command_line_replaces_the_default_sweep_key_by_key():
    def pairs(*overrides):
        return {
            (one["schema"]["template"], one["model"]["_target_"].split(".")[-1], one["seed"])
            for one in expanded(*overrides)
        }

    assert pairs("model=rgcn", "seed=range(0,2)") == {
        (s, "RGCN", seed) for s in ("sphn", "caresm") for seed in (0, 1)
    }
    assert pairs("schema=meds") == {("meds", model, 0) for model in ("RGCN", "Bag", "XGBoost", "Logistic")}


def test_a_setting_is_for_the_models_that_have_it():
    settings = expanded("schema=sphn", "model.layers=4", "model.patience=7")
    assert [(one["model"].get("layers"), one["model"].get("patience")) for one in settings] == [
        (4, 7),
        (None, 7),
        (None, 7),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.depht=3"], "No model of this sweep has the setting 'depht'"),
        (["model=gcn"], "rgcn"),
        (["model.width=-1"], "model.width=-1 is not accepted"),
        (["model=rgcn", "model.layers=1000000"], "1 to 16 layers"),
        (["model=rgcn", "model.width=1000000"], "model.width"),
        (["folds.only=[3]"], "from 0 to 2"),
        (["folds.n=1"], "folds.n=1"),
        (["seed=range(0,1000000000)"], "Give 1 to 5,000"),
        (["seed=interval(0,1)"], "not a list of values"),
        (["seed=-1"], "seed=-1"),
        (["out=a,b"], "one value for the whole sweep"),
        (["features=[height]"], "'height', which is no feature"),
        (["checks.allow=[reech]"], "reech"),
        (["cohort.path=x.csv"], "Add cohort=table or"),
        (["cohort=x.csv"], "write cohort=table cohort.path=FILE"),
        (["models=logreg"], "Did you mean model?"),
        (["cohort.patient=9"], "Did you mean cohort.patients?"),
        (["checks=reach"], "Give checks.allow="),
        (["checks.allow=reach,proxies"], "a list, as in 'checks.allow=[a,b]'"),
        (["features=[age,", "sex]"], "put it in quotes"),
        (["cohort.patients=12", "folds.n=10"], "too small"),
        (["hydra/launcher=cloud"], "cloud"),
        (["logreg"], "'logreg' is not KEY=VALUE"),
    ],
)
def test_a_mistake_gets_a_message_and_trains_nothing(overrides, message, cli, tmp_path):
    done = cli("benchmark", *SMALL, "schema=sphn", "model=rgcn", *overrides)
    assert done.status == 2
    assert message in done.err
    assert not list(tmp_path.rglob("fold-*"))


def test_names_may_hold_what_hydras_grammar_has_no_room_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("Smith, 2024", "my schema"):
        (tmp_path / folder).mkdir()
    table = {
        "path": "Smith, 2024/patients.csv",
        "events": "labs (v2).csv",
        "outcome": "Died (30 days)",
        "name": "Crohn's, Zürich",
    }
    settings = expanded(
        "cohort=table",
        *(f"cohort.{key}={value}" for key, value in table.items()),
        "cohort.exclude=[bill, urea (serum, mg/dL),'a,b',Größe]",
        "schema=sphn,my schema",
        "model=rgcn",
        "out=2024.10",
    )
    assert [one["schema"]["template"] for one in settings] == ["sphn", "my schema"]
    assert settings[0]["cohort"].items() >= table.items()
    assert settings[0]["cohort"]["exclude"] == ["bill", "urea (serum, mg/dL)", "a,b", "Größe"]
    assert settings[0]["out"] == "2024.10"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": pd.DataFrame()}, "from_frame"),
        ({"times": ["timestamp"]}, "time='timestamp' is not accepted"),
        ({"folds": 3}, "folds=3 should be Folds"),
        ({"fold": 3}, "fold is not a setting"),
        ({"models": []}, "has 0 runs"),
        ({"models": [RGCN]}, "an instance"),
        ({"models": [RGCN(encoder="perfeature")]}, "rgcn.encoder='perfeature' is not accepted"),
    ],
)
def test_a_mistake_in_python_gets_a_message_too(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        cohortkg.benchmark(**{"dataset": generate_stays(50), "out": tmp_path} | settings)


def test_python_takes_lists_and_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    results = cohortkg.benchmark(
        generate_stays(100, codes_per_family=1),
        models="logreg",
        seeds=np.arange(1),
        features=["age"],
        folds=cohortkg.Folds(n=2),
        threads=1,
        out="~/study",
    )
    assert results.folder.root == tmp_path / "study"
    assert results.studies[0].runs[0].record == cohortkg.load_results("~/study").studies[0].runs[0].record


def test_help_explains_the_settings_of_what_is_chosen(cli):
    shown = cli("benchmark", "cohort=table", "folds.only=[1]", "--help").out
    assert "    outcome: null  # the column to predict\n" in shown
    assert re.search(r"    # The folds to run.*\n    only:\n    - 1\n", shown)
    assert re.search(r"    # .+\n    layers: null\n", shown) and f"    width: {RGCN().width}\n" in shown
    assert "hydra:" not in shown


def test_report_needs_a_benchmark_and_creates_nothing(cli, tmp_path):
    assert cli("report", "out=nothing").status == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in (data_folder("conf") / "experiment").glob("*.yaml"))
)
@pytest.mark.slow
def test_every_experiment_expands(name):
    composer = Invocation("benchmark").composer
    with composer.hydra():
        base = composer.compose([f"experiment={name}"])
    needed = ["cohort.path=folder"] if "path" in set(base.cohort) else []
    assert len(expanded(f"experiment={name}", *needed)) > 1


def test_help_build_and_validate_import_no_torch(tmp_path):
    script = io.StringIO()
    print("import sys; from cohortkg.cli.main import main", file=script)
    for command in COMMANDS:
        print(f"assert main([{command!r}, '--help']) == 0", file=script)
    print("assert 'sklearn' not in sys.modules", file=script)
    for command in ("build", "validate"):
        print(f"assert main([{command!r}, 'cohort.patients=30']) == 0", file=script)
    print("assert 'torch' not in sys.modules", file=script)
    subprocess.run(
        [sys.executable, "-c", script.getvalue()], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL
    )
