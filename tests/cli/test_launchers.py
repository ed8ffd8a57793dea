"""Sweeps in other processes: launched, killed and resumed."""

import os
import subprocess
import sys
import time

import pandas as pd
import pytest

from cohortkg import load_results
from cohortkg.cli import launching
from cohortkg.cli.config import Invocation
from cohortkg.cli.main import main

SWEEP = [
    "cohort.patients=150",
    "cohort.codes_per_family=1",
    "folds.n=3",
    "schema=sphn",
    "model=rgcn,logreg",
    "seed=0,1",
]
DYING_MODEL = """
import os
from dataclasses import dataclass
from cohortkg.models.linear import Logistic

@dataclass(frozen=True, kw_only=True)
class Dying(Logistic):
    name = "dying"

    def fit(self, table, training):
        os._exit(9)
"""


def command(*overrides):
    return [sys.executable, "-m", "cohortkg", "benchmark", *map(str, overrides)]


def scores(out):
    return load_results(out).scores.drop(columns="train_seconds")


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    assert main(["benchmark", *SWEEP, f"out={out}"]) == 0
    return scores(out)


@pytest.mark.parametrize("launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local", "seed=0"]])
@pytest.mark.slow
def test_a_launcher_gives_the_serial_scores(launcher, serial, tmp_path):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher[0].split('_')[0]}_launcher")
    subprocess.run(
        command(*SWEEP, f"hydra/launcher={launcher[0]}", *launcher[1:], "out=out"), cwd=tmp_path, check=True
    )
    launched = scores(tmp_path / "out")
    expected = serial[serial["seed"].isin(launched["seed"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(launched, expected, check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len(list(tmp_path.glob("out/private/graphs/*/messages.npz"))) == 1


@pytest.mark.slow
def test_a_worker_that_dies_takes_no_other_job_along(tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    (tmp_path / "mine/model").mkdir(parents=True)
    (tmp_path / "mine/model/dying.yaml").write_text("_target_: dying_model.Dying\n")
    (tmp_path / "mine/dying_model.py").write_text(DYING_MODEL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mine"), prepend=os.pathsep)
    overrides = [
        *SWEEP[:3],
        "model=dying,logreg",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
        "out=out",
    ]
    assert subprocess.run(command("--config-dir", "mine", *overrides), cwd=tmp_path).returncode == 1
    (study,) = load_results(tmp_path / "out").studies
    assert study.summary["folds"].to_dict() == {"logreg": 3}
    assert study.missing == [("dying", "its worker died or could not start")]


@pytest.mark.slow
def test_a_killed_sweep_resumes_at_the_fold(serial, tmp_path):
    arguments = command(*SWEEP, "threads=1", f"out={tmp_path}")
    with subprocess.Popen(arguments) as process:
        while process.poll() is None and not list(tmp_path.glob("private/runs/*/fold-1.npz")):
            time.sleep(0.005)
        process.kill()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("private/runs/*/fold-*.npz")}
    assert 2 <= len(finished) < len(serial)
    assert not load_results(tmp_path).is_complete
    assert main(arguments[3:]) == 0
    pd.testing.assert_frame_equal(scores(tmp_path), serial, check_exact=True)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


@pytest.mark.parametrize(
    ("overrides", "threads"),
    [
        ([], None),
        (["hydra/launcher=joblib"], 1),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=3"], 4),
        (["hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=5"], 5),
    ],
)
def test_workers_share_out_the_cores(overrides, threads, tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    monkeypatch.setattr(launching, "usable_cores", lambda: 12)
    invocation = Invocation("benchmark", tuple(overrides))
    with invocation.composer.hydra():
        assert launching.Launcher(invocation, tmp_path).threads == threads
