"""Hand a sweep's tasks to one of Hydra's launchers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from cohortkg.cli.config import Invocation
from cohortkg.cli.quoting import quoted
from cohortkg.errors import InputError, import_extra
from cohortkg.sweep.jobs import usable_cores
from cohortkg.sweep.runner import Work, in_turn
from cohortkg.sweep.store import Failure

__all__ = ["Launcher"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launcher:
    """Runs tasks as `hydra/launcher=` says. Use it inside `invocation.hydra()`.

    Hydra's own sweeper is not used: it could neither skip stored runs nor check all graphs first.
    """

    invocation: Invocation
    logs: Path

    def __post_init__(self) -> None:
        chosen = [o.partition("=")[2] for o in self._overrides if o.startswith("hydra/launcher=")]
        for plugin in ("joblib", "submitit"):
            if any(name.startswith(plugin) for name in chosen):
                import_extra(f"hydra_plugins.hydra_{plugin}_launcher", "sweeps")
        if any("," in name for name in chosen):
            raise InputError("hydra/launcher= takes one value for the whole sweep.")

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

    @property
    def _overrides(self) -> list[str]:
        return [
            override for override in self.invocation.overrides if override.lstrip("+~").startswith("hydra")
        ]

    def _config(self) -> DictConfig:
        folder = f"hydra.sweep.dir={quoted(str(self.logs / uuid4().hex[:12]))}"
        quiet = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
        return self.invocation.compose([folder, *quiet, *self._overrides], with_hydra=True)

    def _launch(self, tasks: Sequence[Work]) -> list[Failure | None]:
        config = self._config()
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_do, tuple(tasks)), config)
        log.info(f"Launching {len(tasks)} jobs.")
        returns = launcher.launch([[f"+task={number}"] for number in range(len(tasks))], initial_job_idx=0)
        return [job.return_value for job in returns]


def _do(tasks: Sequence[Work], config: DictConfig) -> Failure | None:
    return tasks[config.task]()
