"""Compare graph networks with tabular models on shared folds.

    cohortkg benchmark                    # schema=sphn,caresm model=rgcn,bag,xgboost,logreg, synthetic cohort
    cohortkg benchmark cohort=table cohort.path=F cohort.outcome=COL 'cohort.exclude=[a,b]' out=DIR
    cohortkg benchmark -m time=none,timestamps model=rgcn,xgboost seed=0,1,2 hydra/launcher=joblib

Every graph is checked before anything is trained. Run a command again and it does only what is missing.
DIR/report/ holds aggregates only. DIR/private/ holds all that is patient-level.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, input_files
from cohortkg.storage import protecting

__all__ = ["run"]


def run(invocation: Invocation) -> int:
    with _lasting_objects():
        from pydantic import PositiveInt

        from cohortkg.api.benchmark import benchmark_runs
        from cohortkg.cli.commands.report import show
        from cohortkg.cli.launching import Launcher
        from cohortkg.cli.runs import runs_of, tuned_runs

        jobs, statuses = invocation.jobs(), []
    # An interpolation such as `out=results/${seed}` gives the jobs different folders.
    by_folder = defaultdict(list)
    for job, pair in zip(jobs, runs_of(jobs), strict=True):
        by_folder[Path(typed(job["out"], str, "out")).expanduser()].append(pair)
    with invocation.composer.hydra(), protecting(input_files(jobs)):
        for out, runs in by_folder.items():
            runs[:] = tuned_runs(runs) if typed(jobs[0]["tune"], bool, "tune") else runs
            launcher = Launcher(invocation, out.absolute() / "private" / "launcher")
            threads = typed(jobs[0]["threads"], PositiveInt | None, "threads") or launcher.threads
            statuses.append(show(benchmark_runs(runs, out, launch=launcher, threads=threads)))
    return max(statuses)


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """Spare the garbage collector a search of the modules and configs that the block makes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Together, these move every object to the oldest generation without looking at it.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
