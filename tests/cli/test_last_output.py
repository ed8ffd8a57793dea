"""A repeated `benchmark` answers from its last output only while nothing has changed."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg.api import benchmark
from cohortkg.cli import last_output
from cohortkg.errors import InputError
from cohortkg.resources import data_folder

TABLE = ["cohort=table", "cohort.path=ward.csv", "cohort.outcome=died"]
COMMAND = ["benchmark", *TABLE, "schema=sphn", "model=logreg", "folds.n=2", "importance=false", "out=out"]


@pytest.fixture
def repeats(cli, monkeypatch):
    """Whether a command is answered without a sweep. The first one is real, less its report."""
    rng = np.random.default_rng(0)
    pd.DataFrame({"age": rng.normal(60, 9, 60), "died": np.arange(60) % 2}).to_csv("ward.csv", index=False)
    monkeypatch.setattr(last_output, "_CLOCK_STEP_NS", 0)
    monkeypatch.setattr(benchmark, "write_report", lambda results: results)

    def refuse(*_, **__):
        raise InputError("The sweep began.")

    def again(*command):
        with monkeypatch.context() as patch:
            patch.setattr(benchmark, "run_sweep", refuse)
            finished = cli(*command)
        assert finished.status == 0 or "The sweep began" in finished.err
        return finished.out if finished.status == 0 else None

    return again


def test_any_change_to_the_command_its_input_or_its_folder_runs_it_again(cli, repeats):
    changes = [
        lambda: Path("ward.csv").write_text(Path("ward.csv").read_text().replace("5", "4")),
        lambda: next(Path("out/private/runs").glob("*/fold-0.npz")).unlink(),
        lambda: Path("out/private/.last-output.json").write_text("[]"),
    ]
    for change in changes:
        first = cli(*COMMAND).out
        assert "logreg" in first and repeats(*COMMAND) == first
        change()
        assert repeats(*COMMAND) is None
    cli(*COMMAND)
    assert repeats(*COMMAND, "seed=1") is None


@pytest.mark.parametrize("own", ["schema=./mine", "--config-dir=mine", "label=${oc.env:NO_SUCH_NAME,a}"])
def test_what_may_depend_on_anything_always_runs(own, cli, repeats):
    shutil.copytree(data_folder("templates") / "bipartite", "mine")
    assert cli(*COMMAND, own).status == 0
    assert repeats(*COMMAND, own) is None


def test_a_file_that_changed_as_the_command_began_is_not_trusted(cli, repeats, monkeypatch):
    monkeypatch.setattr(last_output, "_CLOCK_STEP_NS", 3600 * 10**9)
    assert cli(*COMMAND).status == 0
    assert repeats(*COMMAND) is None
