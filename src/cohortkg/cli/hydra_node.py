"""The settings under `hydra`. Each one is honoured or refused."""

from functools import cache
from typing import Any

from hydra import compose
from omegaconf import DictConfig

from cohortkg.cli.keys import dotted
from cohortkg.errors import InputError

__all__ = ["JOINT_COMMANDS", "QUIET", "SWEEPING_COMMANDS", "TUNES_ON_TEST_FOLDS", "changed_settings"]

# Their jobs share one report or page, so they run them together.
JOINT_COMMANDS = ("benchmark", "draw")
SWEEPING_COMMANDS = (*JOINT_COMMANDS, "build", "validate")
TUNES_ON_TEST_FOLDS = (
    "Only hydra/sweeper=basic is supported. Any other sweeper chooses settings by the scores of the test "
    "folds, which makes those scores too good. Sweep the settings with tune=true instead, as in "
    "`model=rgcn model.width=16,32 tune=true`, and they are chosen on the validation patients of each fold."
)
# cohortkg has its own help and logging, and Hydra would read its files for them anew for every job.
_UNUSED = {"help": None, "hydra_help": None, "hydra_logging": "none", "job_logging": "none"}
QUIET = [{f"override /hydra/{group}": choice} for group, choice in _UNUSED.items()]
_HONOURED = ("run.dir", "sweep.", "sweeper.params", "launcher.", "mode", "job.name", "job.config.")
# Hydra sets these by itself.
_AUTOMATIC = ("runtime.", "overrides.", "searchpath", "job.override_dirname", "job.config_name")
# cohortkg never changes directory, and writes no `.hydra` folder.
_ALREADY_SO = {"job.chdir": False, "output_subdir": None}


def changed_settings(config: DictConfig, command: str) -> dict[str, Any]:
    """The settings under `hydra` that differ from the defaults, by dotted key and unresolved."""
    changed = {
        key: value
        for key, value in dotted(config.hydra)
        if not isinstance(value, dict) and not key.startswith(_AUTOMATIC)
        if value not in (_defaults().get(key, ...), _ALREADY_SO.get(key, ...))
    }
    if "sweeper._target_" in changed:
        raise InputError(TUNES_ON_TEST_FOLDS)
    for key in changed:
        if key.startswith("launcher.") and command != "benchmark":
            raise InputError("Only `benchmark` uses a launcher. Leave hydra/launcher= out.")
        if key.startswith("sweeper.params") and command not in SWEEPING_COMMANDS:
            raise InputError(
                f"hydra.sweeper.params is for the commands that sweep, and `{command}` does not."
            )
        if key.startswith(("run.", "sweep.")) and "out" not in set(config):
            raise InputError(f"`{command}` writes no folder of results, so hydra.{key} does not apply.")
        if not key.startswith(_HONOURED):
            raise InputError(f"hydra.{key} has no effect on cohortkg. Leave it out.")
    return changed


@cache
def _defaults() -> dict[str, Any]:
    overrides = [
        f"hydra/{group}={choice}" if choice else f"~hydra/{group}" for group, choice in _UNUSED.items()
    ]
    return dict(dotted(compose(overrides=overrides, return_hydra_config=True).hydra))
