"""A repeated `benchmark` redoes nothing, and shows nothing stale."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg.report import benchmark as report
from cohortkg.report.benchmark.outcomes.classification import ClassificationView

TABLE = ["cohort=table", "cohort.path=ward.csv", "cohort.outcome=died"]
COMMAND = ["benchmark", *TABLE, "schema=sphn", "model=logreg", "folds.n=2", "importance=false", "out=out"]
PAGE = Path("out/report/index.html")


@pytest.fixture
def ward(cli, monkeypatch):
    monkeypatch.setattr(ClassificationView, "figures", lambda view: ())
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(60, 9, 60).round(), "died": np.arange(60) % 2})
    table.to_csv("ward.csv", index=False)
    return table


def redraws(cli, *more):
    before = PAGE.stat().st_ino, PAGE.stat().st_mtime_ns
    assert cli(*COMMAND, *more).status == 0
    return (PAGE.stat().st_ino, PAGE.stat().st_mtime_ns) != before


def test_a_report_is_drawn_again_when_its_results_files_or_code_change(cli, ward, monkeypatch):
    first = cli(*COMMAND).out
    assert not redraws(cli) and cli(*COMMAND).out == first
    for name in ("report/folds.csv", "private/predictions.csv"):
        Path("out", name).unlink()
        assert redraws(cli) and Path("out", name).exists()
    # A row without an outcome changes no prediction, only the flow of patients.
    Path("ward.csv").write_text(Path("ward.csv").read_text() + "50.0,\n")
    assert redraws(cli) and "Left out" in Path("out/report/table-flow.csv").read_text()
    assert redraws(cli, "margin=0.2")
    monkeypatch.setattr(report, "package_key", lambda: "another release")
    assert redraws(cli, "margin=0.2")


def test_stored_checks_and_folds_are_not_those_of_another_outcome(cli, ward):
    assert cli(*COMMAND).status == 0
    ward.assign(died=(ward["age"] > 60).astype(int)).to_csv("ward.csv", index=False)
    for _ in range(2):
        refused = cli(*COMMAND)
        assert refused.status == 1 and "separates" in refused.err
    assert len(list(Path("out/private/splits").glob("*.npz"))) == 2


def test_a_repeated_benchmark_loads_no_library_that_learns_or_draws(cli, ward):
    assert cli(*COMMAND).status == 0
    script = (
        f"import sys; from cohortkg.cli.main import main; assert main({COMMAND}) == 0\n"
        "slow = {'matplotlib', 'pyshacl', 'scipy.optimize', 'sklearn', 'torch', 'xgboost'}\n"
        "assert not slow & set(sys.modules), slow & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
