"""Hand a sweep's tasks to one of Hydra's launchers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from cohortkg.cli.config import Invocation
from cohortkg.cli.quoting import quoted
from cohortkg.cli.sweeping import sweep_wide
from cohortkg.sweep.jobs import usable_cores
from cohortkg.sweep.runner import Work, in_turn
from cohortkg.sweep.store import Failure

__all__ = ["Launcher"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launcher:
    """Runs tasks as `hydra/launcher=` says. Use it inside `invocation.composer.hydra()`.

    Hydra's own sweeper is not used: it could neither skip stored runs nor check all graphs first.
    """

    invocation: Invocation
    logs: Path

    @property
    def threads(self) -> int | None:
        """Each worker's share of this machine's cores; None where a worker has cores of its own."""
        launcher = self._config().hydra.launcher
        if "n_jobs" in launcher:
            return max(1, usable_cores() // launcher.n_jobs) if launcher.n_jobs > 0 else 1
        return launcher.cpus_per_task or 1 if "cpus_per_task" in launcher else None

    def __call__(self, tasks: Sequence[Work]) -> list[Failure | None]:
        target = self._config().hydra.launcher._target_
        if target.endswith(".BasicLauncher"):
            return in_turn(tasks)
        try:
            return self._launch(tasks)
        except Exception as error:
            if len(tasks) == 1:
                return [Failure("its worker died or could not start", f"{type(error).__name__}: {error}")]
            # A worker that dies takes the others' results along. Finished tasks now return at once.
            log.warning(f"A worker was lost ({type(error).__name__}). Launching the jobs again, in halves.")
            return [*self(tasks[: len(tasks) // 2]), *self(tasks[len(tasks) // 2 :])]

    def _config(self) -> DictConfig:
        folder = [
            f"hydra.sweep.dir={quoted(str(self.logs / uuid4().hex[:12]))}",
            "hydra.sweep.subdir=${hydra.job.num}",
        ]
        quiet = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
        return self.invocation.composer.compose([*sweep_wide(self.invocation.overrides), *folder, *quiet])

    def _launch(self, tasks: Sequence[Work]) -> list[Failure | None]:
        config = self._config()
        # A callback that does nothing stands in for the list of them, whose class is private to Hydra.
        context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_do, tuple(tasks)), config)
        log.info(f"Launching {len(tasks)} jobs.")
        # An experiment may choose the launcher, so each job is composed with it again.
        common = OmegaConf.to_container(config.hydra.overrides.task)
        jobs = [[*cast(list[str], common), f"+job_number={number}"] for number in range(len(tasks))]
        return [job.return_value for job in launcher.launch(jobs, initial_job_idx=0)]


def _do(tasks: Sequence[Work], config: DictConfig) -> Failure | None:
    return tasks[config.job_number]()
