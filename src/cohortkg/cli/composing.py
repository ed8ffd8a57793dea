"""Compose a command's config from the packaged files, the user's own and the overrides."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, MissingMandatoryValue, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cohortkg.cli.hydra_node import TUNES_ON_TEST_FOLDS
from cohortkg.cli.keys import DECLARED_IN_CODE, all_keys, fill_defaults, section_signature
from cohortkg.cli.quoting import key_of, parseable, parsed, quoted
from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.resources import data_folder

__all__ = ["Composer", "explained"]


@dataclass(frozen=True)
class Composer:
    """The config files of one command: `conf/COMMAND.yaml`, its groups, and the user's own.

    Attributes:
        config_dir: The user's folder of configs.
        config_name: A file in it that takes the place of `COMMAND.yaml`.
    """

    command: str
    config_dir: Path | None = None
    config_name: str | None = None

    @cached_property
    def packaged(self) -> dict[str, Any]:
        """The settings of the packaged `COMMAND.yaml`, without its groups."""
        return {key: value for key, value in self._packaged_file.items() if key != "defaults"}

    @cached_property
    def groups(self) -> dict[str, str | None]:
        """The command's config groups, with the packaged choice in each."""
        entries = [entry for entry in self._packaged_file.get("defaults", ()) if isinstance(entry, dict)]
        return {group: choice for entry in entries for group, choice in entry.items()}

    @property
    def primary(self) -> str:
        return (self.config_name or self.command).removesuffix(".yaml")

    @cached_property
    def folders(self) -> list[Path]:
        """The search path. It starts with the folder that holds the primary config."""
        packaged = data_folder("conf")
        if self.config_dir is None:
            return [packaged]
        if not (own := self.config_dir.expanduser().absolute()).is_dir():
            raise InputError(f"--config-dir {self.config_dir} is not a folder.")
        if (own / f"{self.primary}.yaml").exists():
            return [own, packaged]
        defaults = {self.config_dir / group / f"{choice}.yaml" for group, choice in self.groups.items()}
        if clashes := sorted(defaults.intersection(self.replacements)):
            raise InputError(
                f"{some_of(clashes)} has the name of a packaged config that is a default, so it would "
                "change commands that do not name it. Rename your file."
            )
        if not self.replacements:
            return [packaged, own]
        return [Path(_folder_of_only(packaged / f"{self.command}.yaml").name), own, packaged]

    @cached_property
    def replacements(self) -> list[Path]:
        """The user's choices in this command's groups that take the place of packaged ones."""
        own = self.config_dir
        if own is None:
            return []
        files = (path for group in self.groups for path in sorted((own.expanduser() / group).glob("*.yaml")))
        names = (path.relative_to(own.expanduser()) for path in files)
        return [own / name for name in names if (data_folder("conf") / name).exists()]

    def files(self, group: str) -> dict[str, Path]:
        """The file of each choice in a group."""
        paths = (path for folder in reversed(self.folders) for path in (folder / group).glob("*.yaml"))
        return dict(sorted({path.stem: path for path in paths}.items()))

    @contextmanager
    def hydra(self) -> Iterator[None]:
        """The context in which `compose` works. It may be entered again from within."""
        with explained():
            if GlobalHydra.instance().is_initialized():
                yield
            else:
                with initialize_config_dir(str(self.folders[0]), self.command, version_base="1.3"):
                    yield

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """The config of one job, with the `hydra` node and every default, and not yet resolved."""
        try:
            config = compose(self.primary, self.hydra_overrides(overrides), return_hydra_config=True)
        except HydraException as error:
            if setting := re.match(r"Could not (?:override|delete from config\.) '([^']+)'", str(error)):
                raise self.unknown_setting(setting[1], overrides) from error
            if plugin := re.search("Could not find 'hydra/launcher/(joblib|submitit)", str(error)):
                import_extra(f"hydra_plugins.hydra_{plugin[1]}_launcher", "sweeps")
            if "Could not find 'hydra/sweeper/" in str(error):
                raise InputError(TUNES_ON_TEST_FOLDS) from error
            choice = re.match(r"In '.*': Could not find '([^/]+)/(.+)'", str(error))
            if choice and choice[1] in self.groups:
                raise self._unknown_choice(choice[1], choice[2]) from error
            raise
        except AssertionError as error:
            # How OmegaConf refuses `+a.b=1` where `a` is null.
            added = [
                key_of(override) for override in overrides if override[0] == "+" and "." in key_of(override)
            ]
            if not added:
                raise
            raise self.unknown_setting(added[0], overrides) from error
        if lacking := [group for group, choice in self.groups.items() if choice and group not in set(config)]:
            raise InputError(
                f"{self.primary}.yaml gives no {lacking[0]}. "
                f"Start it with `defaults: [{self.command}, _self_]`."
            )
        for group in DECLARED_IN_CODE:
            self._apply_addressed(config, group)
        fill_defaults(config, self.packaged)
        self._anchor_template(config)
        return config

    def hydra_overrides(self, overrides: Sequence[str]) -> list[str]:
        """The overrides as Hydra needs them: odd paths quoted, a template folder as a schema."""
        search = ",".join(quoted(f"file://{folder}") for folder in self.folders[1:])
        respelled = [part for override in overrides for part in self._respell(override)]
        return [*respelled, f"hydra.searchpath=[{search}]"] if search else respelled

    def unknown_setting(self, key: str, overrides: Sequence[str]) -> InputError:
        group, _, name = key.partition(".")
        files = self.files(group) if group in self.groups and group not in DECLARED_IN_CODE else {}
        # A table is what most people have.
        owners = [
            c for c in sorted(files, key=lambda c: c != "table") if name in set(OmegaConf.load(files[c]))
        ]
        if owners:
            wanted = " or ".join(f"{group}={choice}" for choice in owners)
            return InputError(f"{key} is not a setting of this {group}. Add {wanted}.")
        config = self.compose([o for o in overrides if key_of(o) in self.groups and key_of(o) != key])
        known = {*all_keys(config), *self.groups} - {key}
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(key, known, 1, 0.65))
        return InputError(f"There is no setting {key}.{near} `cohortkg {self.command} --help` lists them.")

    @cached_property
    def _packaged_file(self) -> dict[str, Any]:
        return yaml.safe_load((data_folder("conf") / f"{self.command}.yaml").read_bytes())

    def _respell(self, override: str) -> list[str]:
        key, value = key_of(override), override.partition("=")[2]
        if key == "hydra.searchpath":
            raise InputError("Give your folder of configs as --config-dir DIR, not as hydra.searchpath.")
        if key == "sparql" and value:
            # Hydra would read a query's commas, quotes and `${` as its own syntax.
            return [f"sparql={quoted('as typed')}"]
        if key in self.groups and override.startswith("~"):
            return [f"{key}={self.groups[key] or 'null'}"]
        if key in self.groups:
            override = override.lstrip("+")
        if key == "schema" and (name := parsed(override).value()) not in [None, *self.files("schema")]:
            if not Path(str(name)).expanduser().is_dir():
                raise InputError(
                    f"schema={name} is neither a template folder nor one of {', '.join(self.files(key))}."
                )
            return ["schema=sphn", f"schema.template={quoted(str(name))}"]
        # Keys that the code declares are in no file, so Hydra takes them for new. We check them later.
        force = "++" if "." in key and key.split(".")[0] in DECLARED_IN_CODE else ""
        if override == f"~{key}" and not key.startswith("hydra"):
            # Hydra cannot delete a key whose value is null.
            return [f"{force}{key}=0", override]
        return [
            force + parseable(override.lstrip("+")) if force and override[0] != "~" else parseable(override)
        ]

    def _apply_addressed(self, config: DictConfig, group: str) -> None:
        """`model.rgcn.patience=7` is for `model=rgcn` alone."""
        if section_signature(config, group) is None:
            return
        section = config[group]
        for choice in self.files(group).keys() & set(section):
            if isinstance(addressed := section.get(choice), DictConfig):
                OmegaConf.set_struct(section, False)
                del section[choice]
                if choice == config.hydra.runtime.choices[group]:
                    section.merge_with(addressed)

    def _unknown_choice(self, group: str, name: str) -> InputError:
        own = " For your own table, write cohort=table cohort.path=FILE." if group == "cohort" else ""
        return InputError(f"{group}={name} is not one of {', '.join(self.files(group))}.{own}")

    def _anchor_template(self, config: DictConfig) -> None:
        """A relative template path in a user's schema config starts at that file, not at the shell."""
        path = self.files("schema").get(config.hydra.runtime.choices.get("schema"))
        if path and not path.is_relative_to(data_folder("conf")):
            template = OmegaConf.select(config, "schema.template", default="")
            if (
                template == OmegaConf.select(OmegaConf.load(path), "template")
                and (path.parent / template).is_dir()
            ):
                config.schema.template = str((path.parent / template).resolve())


@cache
def _folder_of_only(config: Path) -> TemporaryDirectory[str]:
    """Hydra searches the primary config's folder first, so the user's can only come before a copy's."""
    folder = TemporaryDirectory(prefix="cohortkg-")
    shutil.copy(config, folder.name)
    return folder


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's complaints into messages about the user's settings."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is required. Add {error.full_key}=... to the command.") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        message = str(error).split("Config search path")[0].split("To append to your config")[0].strip()
        raise InputError(f"{message} (--help lists the settings.)") from error
