"""Expand a command's overrides into jobs, and give each job its settings as plain values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Glob
from omegaconf import DictConfig, OmegaConf

from cohortkg.arguments import typed
from cohortkg.cli.composing import Composer
from cohortkg.cli.hydra_node import JOINT_COMMANDS, SWEEPING_COMMANDS, changed_settings
from cohortkg.cli.keys import section_signature, unknown_keys
from cohortkg.cli.quoting import key_of, parsed
from cohortkg.errors import InputError
from cohortkg.sweep.grid import MAX_RUNS, expand_grid

__all__ = ["Settings", "axes_of", "compose_jobs", "current_job", "expand", "sweep_wide"]

Settings = dict[str, Any]
# The choices in these groups have different settings, so `model.layers=4` is for the models that have layers.
_UNEVEN_GROUPS = ("model", "ontology")
_SWEEP_WIDE = ("out", "threads", "tune", "experiment", "sweep", "runs")
_PARAMS = "hydra.sweeper.params"
_OUTPUT_FILES = ("output", "outcomes")


def expand(composer: Composer, overrides: Sequence[str], *, multirun: bool = False) -> list[Settings]:
    """The settings of each job. Call it inside `composer.hydra()`."""
    jobs, configs, changed = compose_jobs(composer, overrides)
    folder_keys = _folder_keys(changed, multirun or len(jobs) > 1 or composer.command == "benchmark")
    if folder_keys and "out" in map(key_of, overrides):
        raise InputError(f"out= and {folder_keys[0]} both name the folder of results. Leave one out.")
    names, settings = [*composer.packaged, *composer.groups], []
    for number, config in enumerate(configs):
        # `${now:...}` is cached in each config, and should be one moment for the whole sweep.
        OmegaConf.copy_cache(configs[max(number - 1, 0)], config)
        with current_job(config, number):
            settings.append({str(key): _plain(config[key]) for key in config if key in names})
            if folder_keys:
                settings[-1]["out"] = str(Path(*(str(OmegaConf.select(config, key)) for key in folder_keys)))
    if len(jobs) > 1 and composer.command not in JOINT_COMMANDS:
        _keep_outputs_apart(settings, jobs)
    return settings


def compose_jobs(
    composer: Composer, overrides: Sequence[str]
) -> tuple[list[list[str]], list[DictConfig], dict[str, Any]]:
    """Each job's overrides and config, and what was changed under `hydra`. An unknown key is refused.

    A key on the command line replaces the same key in an entry of `runs`, which replaces it in
    `hydra.sweeper.params`, which replaces it in `sweep`.
    """
    given = axes_of(composer, overrides)
    for key, values in given.items():
        if len(values) > 1 and (composer.command not in SWEEPING_COMMANDS or _is_sweep_wide(key)):
            raise InputError(
                f"{key}= gives several values, and takes one value for the whole sweep or command. "
                f"Write a list as '{key}=[a,b]', and text with a comma as \"{key}='a,b'\"."
            )
    # A benchmark's other overrides may fit only once `sweep` and `runs` have chosen a cohort.
    first = sweep_wide(overrides) if composer.command == "benchmark" else [axis[0] for axis in given.values()]
    base = composer.compose(first)
    # No packaged config has a setting under `hydra`.
    may_differ = composer.config_dir or any(key.startswith("hydra") for key in given)
    changed = changed_settings(base, composer.command) if may_differ else {}
    grids = [axes | given for axes in _configured_axes(composer, base, changed)]
    jobs = [list(job.values()) for job in expand_grid(*grids)]
    configs = [base] if jobs == [first] else [composer.compose(job) for job in jobs]
    _drop_settings_of_other_choices(configs, jobs)
    for config, job in zip(configs, jobs, strict=True):
        for key in unknown_keys(config, composer.packaged, composer.groups):
            # A key of the user's own is read if an interpolation names it.
            interpolation = rf"\$\{{(oc\.select:)?{re.escape(key)}[.,}}]"
            if "." in key or not re.search(interpolation, OmegaConf.to_yaml(config)):
                raise composer.unknown_setting(key, job)
    return jobs, configs, changed


def axes_of(composer: Composer, overrides: Sequence[str]) -> dict[str, list[str]]:
    """For each key, one override per value."""
    axes: dict[str, list[str]] = {}
    for override in _with_params_spelled_out(overrides):
        key, stem = key_of(override), override.partition("=")[0]
        axes.pop(key, None)
        if not (axis := parsed(override)).is_sweep_override():
            axes[key] = [override]
        elif isinstance(pattern := axis.value(), Glob):
            # `as_is` suits one kind of cohort alone, so it is asked for by name.
            choices = [choice for choice in composer.files(key) if (key, choice) != ("schema", "as_is")]
            if not (matches := pattern.filter(choices)):
                raise InputError(
                    f"{override} matches none of the choices: {', '.join(choices) or 'it has none'}."
                )
            axes[key] = [f"{stem}={choice}" for choice in matches]
        elif axis.is_discrete_sweep():
            axes[key] = [f"{stem}={value}" for value in islice(axis.sweep_string_iterator(), MAX_RUNS + 1)]
        if not axes.get(key):
            raise InputError(f"{override} is not a list of values. Write key=a,b or key=range(0,3).")
    return axes


def sweep_wide(overrides: Sequence[str]) -> list[str]:
    """The overrides that hold for a sweep as a whole."""
    return [override for override in overrides if _is_sweep_wide(key_of(override))]


def _is_sweep_wide(key: str) -> bool:
    return key in _SWEEP_WIDE or (key.startswith(("hydra.", "hydra/")) and not key.startswith(_PARAMS))


def _with_params_spelled_out(overrides: Sequence[str]) -> Iterator[str]:
    """`hydra.sweeper.params.seed='0,1'` is `seed=0,1`. Hydra itself takes these keys only from a file."""
    for override in overrides:
        if not key_of(override).startswith(_PARAMS):
            yield override
            continue
        axis, key = parsed(override), key_of(override).removeprefix(_PARAMS).lstrip(".")
        value = axis.get_value_string() if axis.is_sweep_override() else axis.value()
        params = {key: value} if key else typed(value, dict[str, Any], _PARAMS)
        yield from (f"{name}={values}" for name, values in params.items())


def _configured_axes(
    composer: Composer, base: DictConfig, changed: dict[str, Any]
) -> list[dict[str, list[str]]]:
    """The grids that the config files ask for, one for each entry of `runs`."""
    prefix = "sweeper.params."
    params = [
        f"{key.removeprefix(prefix)}={value}" for key, value in changed.items() if key.startswith(prefix)
    ]
    if composer.command != "benchmark":
        return [axes_of(composer, params)]
    sweep = typed(_plain(base.sweep), list[str], "sweep")
    if sweep == composer.packaged["sweep"]:
        # The default sweep gives way to a choice that the user's own config makes.
        chosen = base.hydra.runtime.choices
        sweep = [axis for axis in sweep if chosen[key_of(axis)] == composer.groups[key_of(axis)]]
    entries = typed(_plain(base.runs), list[list[str]], "runs")
    return [axes_of(composer, [*sweep, *params, *entry]) for entry in entries]


def _folder_keys(changed: dict[str, Any], is_sweep: bool) -> list[str]:
    """The keys of Hydra's that make up `out`. Where both folders are set, the one for this mode counts."""
    folders = [key for key in ("run.dir", "sweep.dir") if key in changed]
    keys = [f"hydra.{folders[-1 if is_sweep else 0]}"] if folders else []
    if "sweep.subdir" in changed and is_sweep:
        return [*(keys or ["hydra.sweep.dir"]), "hydra.sweep.subdir"]
    return keys


def _drop_settings_of_other_choices(configs: Sequence[DictConfig], jobs: Sequence[list[str]]) -> None:
    """Take from each job the settings that are meant for another model, and refuse one that none has."""
    for group in _UNEVEN_GROUPS:
        given, used, known = set[str](), set[str](), set[str]()
        for config, job in zip(configs, jobs, strict=True):
            if (signature := section_signature(config, group)) is None:
                continue
            names = {key_of(o).split(".")[1] for o in job if key_of(o).startswith(f"{group}.")}
            own = {"_target_", config.hydra.runtime.choices.get(group), *signature.names}
            given, known = given | names, known | set(signature.names)
            used |= names if signature.takes_any else names & own
            OmegaConf.set_struct(config[group], False)
            for name in () if signature.takes_any else (names - own) & set(config[group]):
                del config[group][name]
        if unused := given - used:
            raise InputError(
                f"No {group} of this sweep has the setting {min(unused)!r}, or is called that. "
                f"Their settings: {', '.join(sorted(known)) or 'none'}."
            )


@contextmanager
def current_job(config: DictConfig, number: int) -> Iterator[None]:
    """Let `${hydra:...}` refer to this job."""
    config.hydra.job.num, config.hydra.job.id = number, str(number)
    # `set_config` would copy the whole `hydra` node.
    HydraConfig.instance().cfg = config  # type: ignore[assignment]
    try:
        yield
    finally:
        HydraConfig.instance().cfg = None


def _plain(value: Any) -> Any:
    is_container = OmegaConf.is_config(value)
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_container else value


def _keep_outputs_apart(settings: Sequence[Settings], jobs: Sequence[list[str]]) -> None:
    """Jobs with the same `out` each get a folder in it, named after the values that set them apart."""
    for key in _OUTPUT_FILES:
        names = [one[key] for one in settings if one.get(key) is not None]
        if len(set(map(str, names))) < len(names):
            raise InputError(
                f"Several jobs of this sweep would write {key}={names[0]}. Put what is swept in the name, "
                f"as in '{key}=${{schema.template}}-${{time}}{Path(str(names[0])).suffix}'."
            )
    if len({str(one["out"]) for one in settings}) == len(settings):
        return
    common = set(jobs[0]).intersection(*jobs)
    names = ["_".join(re.sub(r"[^\w.]+", "-", o).strip("-") for o in job if o not in common) for job in jobs]
    for number, (one, name) in enumerate(zip(settings, names, strict=True)):
        one["out"] = str(Path(str(one["out"]), name if names.count(name) == 1 else f"{name}_{number}"))
