"""The settings under `hydra`. Each one is honoured or refused."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from hydra import compose
from omegaconf import DictConfig, OmegaConf

from cohortkg.errors import InputError

__all__ = [
    "JOINT_COMMANDS",
    "SWEEPING_COMMANDS",
    "TUNES_ON_TEST_FOLDS",
    "changed_settings",
    "refuse_unsupported",
]

# Their jobs share one report or page, so they run them together.
JOINT_COMMANDS = ("benchmark", "draw")
SWEEPING_COMMANDS = (*JOINT_COMMANDS, "build", "validate")
TUNES_ON_TEST_FOLDS = (
    "Only hydra/sweeper=basic is supported. Any other sweeper chooses settings by the scores of the test "
    "folds, which makes those scores too good. Sweep the settings with tune=true instead, as in "
    "`model=rgcn model.width=16,32 tune=true`, and they are chosen on the validation patients of each fold."
)
_HONOURED = ("run.dir", "sweep.", "sweeper.params", "launcher.", "mode", "job.name", "job.config.")
# Hydra sets these by itself.
_AUTOMATIC = ("runtime.", "overrides.", "searchpath", "job.override_dirname", "job.config_name")
# cohortkg never changes directory, and writes no `.hydra` folder.
_ALREADY_SO = {"job.chdir": False, "output_subdir": None}


def changed_settings(config: DictConfig) -> dict[str, Any]:
    """The settings under `hydra` that differ from Hydra's defaults, by dotted key and unresolved."""
    defaults = _defaults()
    return {
        key: value
        for key, value in _leaves(OmegaConf.to_container(config.hydra))
        if (key not in defaults or defaults[key] != value) and not key.startswith(_AUTOMATIC)
    }


def refuse_unsupported(changed: dict[str, Any], command: str, has_out: bool) -> None:
    if "sweeper._target_" in changed:
        raise InputError(TUNES_ON_TEST_FOLDS)
    for key, value in changed.items():
        if key.startswith("launcher.") and command != "benchmark":
            raise InputError("Only `benchmark` uses a launcher. Leave hydra/launcher= out.")
        if key.startswith("sweeper.params") and command not in SWEEPING_COMMANDS:
            raise InputError(
                f"hydra.sweeper.params is for the commands that sweep, and `{command}` does not."
            )
        if key.startswith(("run.", "sweep.")) and not has_out:
            raise InputError(f"`{command}` writes no folder of results, so hydra.{key} does not apply.")
        if not key.startswith(_HONOURED) and (key, value) not in _ALREADY_SO.items():
            raise InputError(f"hydra.{key} has no effect on cohortkg. Leave it out.")


@cache
def _defaults() -> dict[str, Any]:
    return dict(_leaves(OmegaConf.to_container(compose(return_hydra_config=True).hydra)))


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _leaves(value, f"{key}.{name}" if key else str(name))
    else:
        yield key, node
