"""The commands that users wait for, from file to report, side by side with release 0.1.0.

python benchmarks/main_job.py [--support2 support2.csv] [--physionet FOLDER] [--wide wide.csv]
"""

import argparse
import compileall
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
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


def old_seconds(job: str, arguments: list[str], checkout: Path, folder: Path) -> float:
    path = folder / "seconds.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if job not in known:
        known[job] = cpu_seconds(arguments, checkout)
        path.write_text(json.dumps(known))
    return known[job]


def cohorts_of(support2: Path | None, physionet: Path | None) -> dict[str, list[str]]:
    cohorts: dict[str, list[str]] = {"synthetic": []}
    if support2:
        table = ["cohort=table", f"cohort.path={support2}", "cohort.outcome=hospdead"]
        cohorts["SUPPORT2"] = [*table, f"cohort.exclude=[{KNOWN_LATER}]"]
    if physionet:
        cohorts["PhysioNet-B"] = ["cohort=physionet2012", f"cohort.path={physionet}", "cohort.set=b"]
    return cohorts


def six_summaries(physionet: Path) -> str:
    """The setting that keeps only the summaries of a series that 0.1.0 makes."""
    from cohortkg.cohort.physionet2012 import load_physionet2012
    from cohortkg.cohort.summaries import SUMMARIES

    names = (feature.name for feature in load_physionet2012(physionet, set="b").cohort.features)
    return f"features={json.dumps([name for name in names if name.rpartition('.')[2] not in SUMMARIES[6:]])}"


def jobs(cohorts: dict[str, list[str]], wide: Path, out: Path) -> dict[str, list[str]]:
    """The arguments of each job, by its name."""
    table = ["cohort=table", f"cohort.path={wide}", "cohort.outcome=died"]
    return {"`describe`, a wide table": ["describe", *table, f"output={out / 'wide.yaml'}"]} | {
        f"{job}, {cohort}": ["benchmark", *SWEEP, *source, f"out={out / cohort}"]
        for cohort, source in cohorts.items()
        for job in ("`benchmark`", "the same again")
    }


def print_models(cohorts: Iterable[str], old: Path, new: Path) -> None:
    """The share of importance is by the clock, which alternates between it and training in each fold."""
    from cohortkg import load_results

    print("\n| Cohort | Run | AUC of 0.1.0 | AUC now | Importance over training |\n|---|---|" + "---:|" * 3)
    for cohort in cohorts:
        before = pd.read_csv(old / cohort / "report" / "folds.csv").groupby("run")["auc"].mean()
        (study,) = load_results(new / cohort).studies
        for run in study.runs:
            training = sum(fold.train_seconds for fold in run.folds.values())
            importance = sum(fold.importance_seconds for fold in run.folds.values())
            scores = f"{before[run.name]:.3f} | {study.score(run):.3f}"
            print(f"| {cohort} | `{run.name}` | {scores} | {importance / training:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--support2", type=Path, help="the SUPPORT2 table")
    parser.add_argument("--physionet", type=Path, help="the folder of the PhysioNet 2012 challenge")
    parser.add_argument(
        "--wide", type=Path, help="a table with the outcome `died`; by default a generated one"
    )
    parser.add_argument("--old", type=Path, help="a checkout of 0.1.0; by default it is taken from git")
    parser.add_argument("--keep", type=Path, help="a folder for results, where 0.1.0 is measured only once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        new = Path(temporary)
        old, checkout = options.keep or new / "old", options.old or old_checkout(new / "checkout")
        old.mkdir(parents=True, exist_ok=True)
        cohorts = cohorts_of(options.support2, options.physionet)
        # As pip does when it installs a package.
        compileall.compile_dir(checkout / "src", quiet=1)
        print("| Job | CPU s of 0.1.0 | CPU s now | Times as fast |\n|---|---:|---:|---:|")
        wide = options.wide or wide_table(new / "wide.csv")
        for job, arguments in jobs(cohorts, wide, new).items():
            before = old_seconds(job, jobs(cohorts, wide, old)[job], checkout, old)
            now = cpu_seconds(arguments, None)
            print(f"| {job} | {before:.1f} | {now:.1f} | {before / now:.1f} |", flush=True)
        if options.physionet:
            job = "`benchmark`, PhysioNet-B"
            before = old_seconds(job, jobs(cohorts, wide, old)[job], checkout, old)
            now = cpu_seconds(
                [*jobs(cohorts, wide, new / "six")[job], six_summaries(options.physionet)], None
            )
            print(f"| {job}, six summaries | {before:.1f} | {now:.1f} | {before / now:.1f} |")
        print_models(cohorts, old, new)


if __name__ == "__main__":
    main()
