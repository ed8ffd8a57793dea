"""The commands that users wait for, from file to report, side by side with release 0.1.0.

python benchmarks/main_job.py [--support2 support2.csv] [--physionet FOLDER] [--wide wide.csv] [--old FOLDER]
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

OLD_COMMIT = "8e90a63"
SWEEP = ("schema=sphn,caresm", "model=rgcn,xgboost,logreg", "threads=1")
# What SUPPORT2 learned after admission, and the prognoses of its own model and physicians.
KNOWN_LATER = (
    "death,d.time,slos,sfdm2,charges,totcst,totmcst,avtisst,"
    "surv2m,surv6m,prg2m,prg6m,dnr,dnrday,adlp,adls,adlsc"
)


def cpu_seconds(arguments: list[str], checkout: Path | None) -> float:
    """Of one command and its children: the release in `checkout`, or else the installed one."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    if checkout:
        environment["PYTHONPATH"] = str(checkout / "src")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "cohortkg", *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def old_checkout(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", OLD_COMMIT], cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def wide_table(path: Path) -> Path:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2000)).round(3)).add_prefix("gene")
    table.assign(died=rng.integers(2, size=len(table))).to_csv(path, index=False)
    return path


def print_times(job: str, old: float, new: float) -> None:
    print(f"| {job} | {old:.1f} | {new:.1f} | {old / new:.1f} |", flush=True)


def model_rows(cohort: str, old: Path, new: Path) -> list[str]:
    from cohortkg import load_results

    before = pd.read_csv(old / "report" / "folds.csv").groupby("run")["auc"].mean()
    (study,), rows = load_results(new).studies, []
    for run in study.runs:
        training = sum(fold.train_seconds for fold in run.folds.values())
        importance = sum(fold.importance_seconds for fold in run.folds.values())
        scores = f"{before[run.name]:.3f} | {study.score(run):.3f}"
        rows.append(f"| {cohort} | `{run.name}` | {scores} | {importance / training:.2f} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--support2", type=Path, help="the SUPPORT2 table")
    parser.add_argument("--physionet", type=Path, help="the folder of the PhysioNet 2012 challenge")
    parser.add_argument(
        "--wide", type=Path, help="a table with the outcome `died`; by default a generated one"
    )
    parser.add_argument("--old", type=Path, help="a checkout of 0.1.0; by default it is taken from git")
    options = parser.parse_args()
    cohorts: dict[str, list[str]] = {"synthetic": []}
    if options.support2:
        table = ["cohort=table", f"cohort.path={options.support2}", "cohort.outcome=hospdead"]
        cohorts["SUPPORT2"] = [*table, f"cohort.exclude=[{KNOWN_LATER}]"]
    if options.physionet:
        cohorts["PhysioNet B"] = ["cohort=physionet2012", f"cohort.path={options.physionet}", "cohort.set=b"]

    with tempfile.TemporaryDirectory() as name:
        folder, models = Path(name), []
        checkouts = {"old": options.old or old_checkout(folder / "checkout"), "new": None}

        def both(arguments: list[str], out: str) -> list[float]:
            return [
                cpu_seconds([*arguments, f"out={folder / release / out}"], checkout)
                for release, checkout in checkouts.items()
            ]

        # Python compiles each module on its first import, which no later command waits for.
        both(["benchmark", *SWEEP, "cohort.patients=100", "folds.n=2", "schema=sphn"], "first")
        print("| Job | CPU s of 0.1.0 | CPU s now | Times as fast |\n|---|---:|---:|---:|")
        wide = options.wide or wide_table(folder / "wide.csv")
        describe = ["describe", "cohort=table", f"cohort.path={wide}", "cohort.outcome=died"]
        print_times("`describe`, a wide table", *both(describe, "wide"))
        for cohort, source in cohorts.items():
            for job in ("`benchmark`", "the same again"):
                print_times(f"{job}, {cohort}", *both(["benchmark", *SWEEP, *source], cohort))
            models += model_rows(cohort, folder / "old" / cohort, folder / "new" / cohort)
    print("\n| Cohort | Run | AUC in 0.1.0 | AUC now | Importance over training |\n|---|---|---:|---:|---:|")
    print(*models, sep="\n")


if __name__ == "__main__":
    main()
