"""Kill a sweep at random moments, resume it, and compare its scores with those of an uninterrupted one."""

import contextlib
import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cohortkg import load_results

KILLS = 20
SWEEP = ["cohort.patients=300", "cohort.codes_per_family=1", "folds.n=3"]


def start(out: Path) -> subprocess.Popen:
    """Returns once the sweep has begun to write; before that a kill could harm nothing."""
    command = [sys.executable, "-m", "cohortkg", "benchmark", *SWEEP, f"out={out}"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and not out.exists():
        time.sleep(0.005)
    return process


def scores(out: Path):
    return load_results(out).scores.drop(columns="train_seconds")


def main() -> None:
    from cohortkg.cli.main import main as cohortkg

    rng, kept, equal = random.Random(0), [], 0
    with tempfile.TemporaryDirectory() as folder:
        process, started = start(Path(folder) / "whole"), time.perf_counter()
        assert process.wait() == 0
        duration, expected = time.perf_counter() - started, scores(Path(folder) / "whole")
        while len(kept) < KILLS:
            out = Path(tempfile.mkdtemp(dir=folder)) / "out"
            process = start(out)
            time.sleep(rng.uniform(0, duration))
            process.kill()
            if process.wait() == 0:
                continue
            kept.append(len(list(out.glob("private/runs/*/fold-*.npz"))))
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                assert cohortkg(["benchmark", *SWEEP, f"out={out}"]) == 0
            equal += scores(out).equals(expected)
    print(f"{equal} of {KILLS} resumed sweeps gave identical scores.")
    print(f"Folds stored at the kill, of {len(expected)}: {', '.join(map(str, sorted(kept)))}.")


if __name__ == "__main__":
    main()
