"""Compare graph networks with tabular models on shared folds.

    cohortkg benchmark                    # schema=sphn,caresm model=rgcn,xgboost,logreg on a synthetic cohort
    cohortkg benchmark cohort=table cohort.path=F cohort.outcome=COL 'cohort.exclude=[a,b]' out=DIR
    cohortkg benchmark -m time=none,timestamps model=rgcn,xgboost seed=0,1,2 hydra/launcher=joblib

Every graph is checked before anything is trained. Run a command again and it does only what is missing.
DIR/report/ holds aggregates only. DIR/private/ holds all that is patient-level.
"""

from pathlib import Path

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation

__all__ = ["run"]


def run(invocation: Invocation) -> int:
    from pydantic import PositiveInt

    from cohortkg.api.benchmark import benchmark_runs
    from cohortkg.cli.commands.report import show
    from cohortkg.cli.launching import Launcher
    from cohortkg.cli.sweeping import expand, runs_of

    with invocation.hydra():
        settings = expand(invocation)
        out = Path(typed(settings[0]["out"], str, "out")).expanduser()
        launcher = Launcher(invocation, out.absolute() / "private" / "launcher")
        threads = typed(settings[0]["threads"], PositiveInt | None, "threads") or launcher.threads
        results = benchmark_runs(runs_of(settings), out, launch=launcher, threads=threads)
    return show(results)
