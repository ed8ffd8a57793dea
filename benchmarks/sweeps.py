"""What a benchmark costs besides training, side by side with release 0.1.0: many runs, and a repeated call.

python benchmarks/sweeps.py [--old CHECKOUT]
"""

import argparse
import compileall
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from main_job import cpu_seconds, old_checkout
from measure import measure

PENALTIES = ",".join(f"[{penalty}]" for penalty in range(1, 21))
SWEEP = ["schema=sphn", "model=logreg", f"model.penalties={PENALTIES}", "seed=range(0,10)", "threads=1"]
TINY = ["cohort.patients=120", "folds.n=3"]


def main_job_from_python(checkout: Path | None, out: Path) -> float:
    """The CPU seconds of the whole process, imports included."""
    if checkout:
        sys.path.insert(0, str(checkout / "src"))
    import cohortkg
    from cohortkg.cohort.synthetic import generate_stays

    cohortkg.benchmark(generate_stays(), models=["rgcn", "xgboost", "logreg"], out=out, threads=1)
    return time.process_time()


def jobs(checkout: Path | None, out: Path) -> Iterator[tuple[str, float]]:
    yield "`benchmark --help`", cpu_seconds(["benchmark", "--help"], checkout)
    for job in ("200 runs of `logreg` on 120 patients", "the same again"):
        yield job, cpu_seconds(["benchmark", *SWEEP, *TINY, f"out={out / 'sweep'}"], checkout)
    for job in ("the main job on the synthetic cohort, from Python", "the same again"):
        yield job, measure(main_job_from_python, checkout, out / "python").result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="a checkout of 0.1.0; by default it is taken from git")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        checkout = options.old or old_checkout(folder / "checkout")
        # As pip does when it installs a package.
        compileall.compile_dir(checkout / "src", quiet=1)
        print("| Job | CPU s of 0.1.0 | CPU s now | Times as fast |\n|---|---:|---:|---:|")
        old, new = jobs(checkout, folder / "old"), jobs(None, folder / "new")
        for (job, before), (_, now) in zip(old, new, strict=True):
            print(f"| {job} | {before:.1f} | {now:.1f} | {before / now:.1f} |", flush=True)


if __name__ == "__main__":
    main()
