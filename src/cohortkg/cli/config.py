"""Compose a command's settings from the packaged configs, the user's own and the overrides."""

import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from hydra.utils import get_object
from omegaconf import DictConfig, MissingMandatoryValue, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cohortkg.arguments import typed_arguments
from cohortkg.cli.comments import commented
from cohortkg.cli.quoting import parseable, parsed, quoted
from cohortkg.errors import InputError, some_of
from cohortkg.resources import data_folder

if TYPE_CHECKING:
    from cohortkg.template import Template

__all__ = ["Invocation", "chosen_template", "create", "explained", "plain"]


@dataclass(frozen=True)
class Invocation:
    """A command as typed. Its settings start from `conf/COMMAND.yaml`."""

    command: str
    overrides: tuple[str, ...] = ()
    config_dir: Path | None = None

    def config(self) -> dict[str, Any]:
        """The settings as plain values, for a command that does not sweep."""
        with explained():
            swept = [override for override in self.overrides if parsed(override).is_sweep_override()]
        if swept:
            raise InputError(
                f"{swept[0]} gives several values, and only `benchmark` sweeps. "
                "Write a list as 'key=[a,b]', and text with a comma as \"key='a,b'\"."
            )
        with self.hydra():
            return plain(self.compose(self.overrides))

    def inputs(self) -> Iterator[str]:
        """Every value that could name a file to read."""
        for key, _, value in (override.partition("=") for override in self.overrides):
            if key not in ("output", "outcomes", "diagram"):
                yield from (part.strip("'\" ") for part in (value, *re.split(r"[\[\],]", value)))

    def describe(self) -> str:
        """The settings as commented YAML, followed by the choices in each of their groups."""
        with self.hydra():
            config = self.compose(self.overrides, with_hydra=True)
        sources = {"": self._packaged}
        for group, choice in config.hydra.runtime.choices.items():
            if path := self._files(group).get(choice):
                sources[group] = path
        shown = OmegaConf.to_yaml(
            OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        )
        lines = commented(shown, {group: path.read_text(encoding="utf-8") for group, path in sources.items()})
        groups = [
            f"  {group}: {', '.join(self.choices(group))}"
            for group in sorted(path.name for path in data_folder("conf").iterdir() if path.is_dir())
            if group in config
        ]
        settings = "".join(f"  {line}\n" for line in lines)
        return settings + ("\nchoices:\n" + "\n".join(groups) if groups else "")

    def choices(self, group: str) -> list[str]:
        return sorted(self._files(group))

    @contextmanager
    def hydra(self) -> Iterator[None]:
        """The context in which `compose` works."""
        self._refuse_clashes()
        with explained(), initialize_config_dir(str(data_folder("conf")), version_base="1.3"):
            yield

    def compose(self, overrides: Sequence[str], *, with_hydra: bool = False) -> DictConfig:
        try:
            config = compose(self.command, self.hydra_overrides(overrides), return_hydra_config=with_hydra)
        except HydraException as error:
            if setting := re.match(r"Could not override '([^']+)'", str(error)):
                raise self._unknown_setting(setting[1], overrides) from error
            choice = re.match(rf"In '{self.command}': Could not find '([^/]+)/(.+)'", str(error))
            if choice and self.choices(choice[1]):
                raise self._unknown_choice(choice[1], choice[2]) from error
            raise
        self._refuse_flattened(config)
        self._anchor_template(config)
        return config

    def hydra_overrides(self, overrides: Sequence[str]) -> list[str]:
        """The overrides as Hydra needs them: odd paths quoted, a template folder as a schema."""
        spelled = [part for override in overrides for part in self._respell(override)]
        if self.config_dir:
            spelled.append(f"hydra.searchpath=[{quoted(f'file://{self.config_dir.absolute()}')}]")
        return spelled

    @property
    def _packaged(self) -> Path:
        return data_folder("conf") / f"{self.command}.yaml"

    def _files(self, group: str) -> dict[str, Path]:
        folders = [data_folder("conf"), *([self.config_dir] if self.config_dir else [])]
        return {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}

    def _respell(self, override: str) -> list[str]:
        if override.startswith("schema=") and not (schema := parsed(override)).is_sweep_override():
            name = schema.value()
            if name is not None and name not in self.choices("schema"):
                if not Path(str(name)).expanduser().is_dir():
                    raise InputError(
                        f"schema={name} is neither a template folder nor one of "
                        f"{', '.join(self.choices('schema'))}."
                    )
                return ["schema=sphn", f"schema.template={quoted(str(name))}"]
        return [parseable(override)]

    def _unknown_setting(self, key: str, overrides: Sequence[str]) -> InputError:
        group, _, name = key.partition(".")
        owners = [choice for choice, path in self._files(group).items() if name in set(OmegaConf.load(path))]
        if owners:
            # A table is what most people have.
            owners.sort(key=lambda choice: choice != "table")
            wanted = " or ".join(f"{group}={choice}" for choice in owners)
            return InputError(f"{key} is not a setting of this {group}. Add {wanted}.")
        groups = [override for override in overrides if self.choices(override.partition("=")[0])]
        known = _keys(self.compose([override for override in groups if not override.startswith(f"{key}=")]))
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(key, list(known), 1, 0.65))
        return InputError(f"There is no setting {key}.{near} --help lists them; +KEY= adds a new one.")

    def _unknown_choice(self, group: str, name: str) -> InputError:
        own = " For your own table, write cohort=table cohort.path=FILE." if group == "cohort" else ""
        return InputError(f"{group}={name} is not one of {', '.join(self.choices(group))}.{own}")

    def _refuse_clashes(self) -> None:
        if self.config_dir is None:
            return
        if not self.config_dir.is_dir():
            raise InputError(f"--config-dir {self.config_dir} is not a folder.")
        own = sorted(path.relative_to(self.config_dir) for path in self.config_dir.rglob("*.yaml"))
        if clashes := [self.config_dir / path for path in own if (data_folder("conf") / path).exists()]:
            raise InputError(
                f"{some_of(clashes)} has the name of a packaged config, and Hydra would use the packaged "
                "one without a word. Rename your file."
            )

    def _refuse_flattened(self, config: DictConfig) -> None:
        """Hydra lets `folds=5` take the place of all the settings under `folds`."""
        for key, section in yaml.safe_load(self._packaged.read_bytes()).items():
            if isinstance(section, dict) and section and not OmegaConf.is_dict(config.get(key)):
                raise InputError(
                    f"{key} is a group of settings. Give {some_of(f'{key}.{name}=' for name in section)}."
                )

    def _anchor_template(self, config: DictConfig) -> None:
        """A relative template path in a user's schema config starts at that file, not at the shell."""
        template = OmegaConf.select(config, "schema.template", default=None)
        if self.config_dir is None or template is None:
            return
        for path in sorted((self.config_dir / "schema").glob("*.yaml")):
            declared = OmegaConf.select(OmegaConf.load(path), "template", default=None)
            if declared == template and (path.parent / template).is_dir():
                config.schema.template = str((path.parent / template).resolve())


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's complaints into messages about the user's settings."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is required. Add {error.full_key}=... to the command.") from error
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).split("Config search path")[0].split("To append to your config")[0].strip()
        raise InputError(f"{message} (--help lists the settings.)") from error


def plain(config: DictConfig) -> dict[str, Any]:
    with explained():
        resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(resolved, dict)
    return {str(key): value for key, value in resolved.items()}


def create(settings: dict[str, Any], group: str, **given: Any) -> Any:
    """Call the `_target_` of a config group, with its other keys checked against the annotations."""
    options = dict(settings[group])
    try:
        target = get_object(options.pop("_target_"))
    except (ImportError, KeyError) as error:
        raise InputError(f"The {group} config needs a `_target_` that can be imported: {error}") from error
    accepted = inspect.signature(target).parameters
    wanted = {name: value for name, value in given.items() if name in accepted}
    return target(**{**typed_arguments(target, options, prefix=f"{group}."), **wanted})


def chosen_template(settings: dict[str, Any]) -> "Template":
    from cohortkg.template import load_template

    return load_template(**typed_arguments(load_template, settings["schema"], "schema."))


def _keys(config: DictConfig, prefix: str = "") -> Iterator[str]:
    for name, value in config.items_ex(resolve=False):
        yield f"{prefix}{name!s}"
        if isinstance(value, DictConfig):
            yield from _keys(value, f"{prefix}{name!s}.")
