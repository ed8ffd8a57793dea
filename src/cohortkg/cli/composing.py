"""Compose a command's config from the packaged files, the user's own and the overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, MissingMandatoryValue, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cohortkg.cli.hydra_node import QUIET, TUNES_ON_TEST_FOLDS
from cohortkg.cli.keys import DECLARED_IN_CODE, fill_defaults, job_keys
from cohortkg.cli.quoting import as_override, key_of, parseable, parsed, quoted
from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.resources import data_folder

__all__ = ["ROOT", "Composer"]

# Hydra's primary config. It includes the command's, which may thus be in either folder.
ROOT = "cohortkg"
_PACKAGED = data_folder("conf")


@dataclass(frozen=True)
class Composer:
    """The config files of one command: `conf/COMMAND.yaml`, its groups, and the user's own.

    Attributes:
        config_dir: The user's folder of configs, which is searched first.
        config_name: A file in it that takes the place of `COMMAND.yaml`.
    """

    command: str
    config_dir: Path | None = None
    config_name: str | None = None
    _files: dict[str, dict[str, Path]] = field(default_factory=dict, init=False, compare=False)
    _composed: dict[object, DictConfig] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def _packaged_file(self) -> dict[str, Any]:
        return yaml.safe_load((_PACKAGED / f"{self.command}.yaml").read_bytes())

    @property
    def packaged(self) -> dict[str, Any]:
        """The settings of the packaged `COMMAND.yaml`, without its groups."""
        return {key: value for key, value in self._packaged_file.items() if key != "defaults"}

    @property
    def groups(self) -> dict[str, str | None]:
        """The command's config groups, with the packaged choice in each."""
        entries = [entry for entry in self._packaged_file.get("defaults", ()) if isinstance(entry, dict)]
        return {group: choice for entry in entries for group, choice in entry.items()}

    @property
    def name(self) -> str:
        return (self.config_name or self.command).removesuffix(".yaml")

    @cached_property
    def folder(self) -> Path:
        return self.config_dir.expanduser().absolute() if self.config_dir else _PACKAGED

    def files(self, group: str) -> dict[str, Path]:
        """The file of each choice in a group."""
        if group not in self._files:
            paths = (path for folder in (_PACKAGED, self.folder) for path in (folder / group).glob("*.yaml"))
            self._files[group] = dict(sorted({path.stem: path for path in paths}.items()))
        return self._files[group]

    def replacements(self) -> list[Path]:
        """The user's files that take the place of packaged choices."""
        names = (Path(group, path.name) for group in self.groups for path in self.files(group).values())
        paths = (self.folder / name for name in names if (_PACKAGED / name).exists())
        return [path for path in paths if path.exists() and self.folder != _PACKAGED]

    def register(self) -> None:
        """Store the config `ROOT`, with which Hydra searches the user's folder and then the package."""
        if not self.folder.is_dir():
            raise InputError(f"--config-dir {self.config_dir} is not a folder.")
        if not any((folder / f"{self.name}.yaml").exists() for folder in (self.folder, _PACKAGED)):
            raise InputError(
                f"There is no {self.name}.yaml. Give the folder that has it as --config-dir DIR."
            )
        clashes = [path for path in self.replacements() if path.stem == self.groups[path.parent.name]]
        if clashes and not (self.folder / f"{self.name}.yaml").exists():
            raise InputError(
                f"{some_of(clashes)} has the name of a packaged config that is a default, so it would "
                "change commands that do not name it. Rename your file."
            )
        defaults = [f"{self.name}@_global_", "_self_", *QUIET]
        ConfigStore.instance().store(ROOT, {"defaults": defaults, "hydra": {"searchpath": [str(_PACKAGED)]}})

    @contextmanager
    def hydra(self) -> Iterator[None]:
        """The context in which `compose` works, and Hydra's errors become messages about settings."""
        self.register()
        try:
            with initialize_config_dir(str(self.folder), self.command, version_base="1.3"):
                yield
        except MissingMandatoryValue as error:
            raise InputError(
                f"{error.full_key} is required. Add {error.full_key}=... to the command."
            ) from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            message = str(error).split("Config search path")[0].split("To append to your config")[0].strip()
            raise InputError(f"{message} (--help lists the settings.)") from error

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """The config of one job, with the `hydra` node and every default, and not yet resolved."""
        try:
            config = self._compose(self.hydra_overrides(overrides))
        except (HydraException, AssertionError) as error:
            self._explain(error, overrides)
            raise
        if lacking := [group for group, choice in self.groups.items() if choice and group not in set(config)]:
            raise InputError(
                f"{self.name}.yaml gives no {lacking[0]}. Start it with `defaults: [{self.command}, _self_]`."
            )
        fill_defaults(config, self.packaged, self.files)
        # A relative template path in a user's schema config starts at that file, not at the shell.
        path = self.files("schema").get(config.hydra.runtime.choices.get("schema"))
        if path and not path.is_relative_to(_PACKAGED) and "schema.template" not in map(key_of, overrides):
            folder = path.parent / str(OmegaConf.select(config, "schema.template"))
            if folder.is_dir():
                config.schema.template = str(folder.resolve())
        return config

    def hydra_overrides(self, overrides: Sequence[str]) -> list[str]:
        """The overrides as Hydra needs them: odd names quoted, a template folder as a schema."""
        return [part for override in overrides for part in self._respell(override)]

    def unknown_setting(self, key: str, overrides: Sequence[str]) -> InputError:
        group, _, name = key.partition(".")
        files = self.files(group) if group in self.groups and group not in DECLARED_IN_CODE else {}
        if owners := [choice for choice, path in files.items() if name in set(OmegaConf.load(path))]:
            # A table is what most people have.
            wanted = " or ".join(f"{group}={choice}" for choice in sorted(owners, key="table".__ne__))
            return InputError(f"{key} is not a setting of this {group}. Add {wanted}.")
        config = self.compose([o for o in overrides if key_of(o) in self.groups and key_of(o) != key])
        known = {*job_keys(config), *self.groups} - {key}
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(key, known, 1, 0.65))
        return InputError(f"There is no setting {key}.{near} `cohortkg {self.command} --help` lists them.")

    def _compose(self, lines: list[str]) -> DictConfig:
        """As Hydra's `compose`, which takes a tenth of a second. Jobs that differ only in values share it."""
        overrides = list(map(as_override, lines))
        # A deletion or a dictionary may undo an earlier value, so such a job is Hydra's alone.
        is_plain = not any(one.is_delete() or isinstance(one.value(), dict) for one in overrides)
        of_task = [one for one in overrides if not one.is_hydra_override()]
        values = [one for one in of_task if is_plain and not self.files(one.key_or_group)]
        form = tuple(
            (one.type, one.get_key_element(), type(one.value())) if one in values else one.input_line
            for one in overrides
        )
        if form not in self._composed:
            self._composed[form] = compose(ROOT, lines, return_hydra_config=True)
        config = deepcopy(self._composed[form])
        for one in values:
            OmegaConf.update(config, one.key_or_group, one.value())
        config.hydra.overrides.task = [one.input_line for one in of_task]
        rule = config.hydra.job.config.override_dirname
        named = sorted(str(one.input_line) for one in of_task if one.key_or_group not in rule.exclude_keys)
        config.hydra.job.override_dirname = rule.item_sep.join(named).replace("=", rule.kv_sep)
        return config

    def _respell(self, override: str) -> list[str]:
        key, is_deletion = key_of(override), override.startswith("~")
        if key == "hydra.searchpath":
            raise InputError("Give your folder of configs as --config-dir DIR, not as hydra.searchpath.")
        if key in self.groups and is_deletion:
            return [f"{key}={self.groups[key] or 'null'}"]
        if key == "schema" and (name := parsed(override).value()) not in [None, *self.files(key)]:
            if not Path(str(name)).expanduser().is_dir():
                raise InputError(
                    f"schema={name} is neither a template folder nor one of {', '.join(self.files(key))}."
                )
            return ["schema=sphn", f"schema.template={quoted(str(name))}"]
        # Keys that the code declares are in no file, so Hydra takes them for new. We check them later.
        force = "++" if "." in key and key.split(".")[0] in DECLARED_IN_CODE else ""
        if is_deletion:
            # Hydra cannot delete a key whose value is null.
            return [override] if "=" in override or key.startswith("hydra") else [f"{force}{key}=0", override]
        return [force + parseable(override.lstrip("+") if force or key in self.groups else override)]

    def _explain(self, error: Exception, overrides: Sequence[str]) -> None:
        """Raise a message with a remedy, where Hydra's has none or one that would mislead."""
        if setting := re.match(r"Could not (?:override|delete from config\.) '([^']+)'", str(error)):
            raise self.unknown_setting(setting[1], overrides) from error
        added = [key_of(override) for override in overrides if override[0] == "+" and "." in key_of(override)]
        if isinstance(error, AssertionError) and added:
            # This is how OmegaConf refuses `+a.b=1` where `a` is null.
            raise self.unknown_setting(added[0], overrides) from error
        group, _, choice = "".join(re.findall(r"^In .*: Could not find '(.+)'", str(error))).partition("/")
        if plugin := re.match("launcher/(joblib|submitit)", choice):
            import_extra(f"hydra_plugins.hydra_{plugin[1]}_launcher", "sweeps")
        if group == "hydra" and choice.startswith("sweeper/"):
            raise InputError(TUNES_ON_TEST_FOLDS) from error
        if group in self.groups:
            hint = " For your own table, write cohort=table cohort.path=FILE." if group == "cohort" else ""
            raise InputError(
                f"{group}={choice} is not one of {', '.join(self.files(group))}.{hint}"
            ) from error
