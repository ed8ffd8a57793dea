import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.wheel


def assert_benchmarks(executable, folder):
    subprocess.run(
        [executable, "benchmark", "cohort.patients=100", "folds.n=2", "importance=false"],
        cwd=folder,
        check=True,
    )
    assert pd.read_csv(folder / "results/benchmark/report/folds.csv")["run"].nunique() == 5
    where = [executable.with_name("python"), "-c", "import cohortkg; print(cohortkg.__file__)"]
    assert str(executable.parents[1]) in subprocess.check_output(where, cwd=folder, text=True)


def test_the_wheel_runs_the_main_job_in_an_empty_folder(installed, tmp_path):
    assert_benchmarks(installed, tmp_path)


@pytest.mark.slow
def test_so_does_an_install_from_a_git_url(install, tmp_path):
    if not (CHECKOUT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git checkout")
    assert_benchmarks(install(f"git+{CHECKOUT.as_uri()}"), tmp_path)
