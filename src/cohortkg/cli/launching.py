"""Hand a sweep's tasks to one of Hydra's launchers."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig

from cohortkg.cli.config import Invocation
from cohortkg.cli.quoting import quoted
from cohortkg.cli.sweeping import sweep_wide
from cohortkg.sweep.jobs import usable_cores
from cohortkg.sweep.runner import Work, in_turn
from cohortkg.sweep.store import Failure

__all__ = ["Launcher"]

log = logging.getLogger(__name__)


class Launcher:
    """Runs tasks as `hydra/launcher=` says. Use it inside `invocation.composer.hydra()`.

    Hydra's own sweeper is not used: it could neither skip stored runs nor check all graphs first.
    """

    def __init__(self, invocation: Invocation, logs: Path) -> None:
        self._composer, self._overrides = invocation.composer, sweep_wide(invocation.overrides)
        self._settings, self._logs = self._composer.compose(self._overrides).hydra.launcher, logs

    @property
    def threads(self) -> int | None:
        """Each worker's share of this machine's cores; None where a worker has cores of its own."""
        if "n_jobs" in self._settings:
            return max(1, usable_cores() // self._settings.n_jobs) if self._settings.n_jobs > 0 else 1
        return self._settings.cpus_per_task or 1 if "cpus_per_task" in self._settings else None

    def __call__(self, tasks: Sequence[Work]) -> list[Failure | None]:
        if self._settings._target_.endswith(".BasicLauncher"):
            return in_turn(tasks)
        try:
            return self._launch(tasks)
        except Exception as error:
            if len(tasks) == 1:
                return [Failure("its worker died or could not start", f"{type(error).__name__}: {error}")]
            # A worker that dies takes the others' results along. Finished tasks now return at once.
            log.warning(f"A worker was lost ({type(error).__name__}). Launching the jobs again, in halves.")
            return [*self(tasks[: len(tasks) // 2]), *self(tasks[len(tasks) // 2 :])]

    def _launch(self, tasks: Sequence[Work]) -> list[Failure | None]:
        folder = quoted(str(self._logs / uuid4().hex[:12]))
        logs = [
            f"hydra.sweep.dir={folder}",
            "hydra.sweep.subdir=${hydra.job.num}",
            "hydra.output_subdir=null",
        ]
        config = self._composer.compose([*self._overrides, *logs])
        # A callback that does nothing stands in for the list of them, whose class is private to Hydra.
        context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_do, tuple(tasks)), config)
        log.info(f"Launching {len(tasks)} jobs.")
        # An experiment may choose the launcher, so each job is composed with it again.
        jobs = [[*config.hydra.overrides.task, f"+job_number={number}"] for number in range(len(tasks))]
        return [job.return_value for job in launcher.launch(jobs, initial_job_idx=0)]


def _do(tasks: Sequence[Work], config: DictConfig) -> Failure | None:
    return tasks[config.job_number]()
