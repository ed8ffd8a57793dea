"""What a command is given, and how it turns settings into the library's objects."""

import inspect
import logging
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed_arguments
from cohortkg.cli.composing import Composer
from cohortkg.cli.quoting import key_of
from cohortkg.cli.signatures import import_target
from cohortkg.cli.sweeping import Settings, expand
from cohortkg.errors import InputError

if TYPE_CHECKING:
    from cohortkg.rdf import AsIs
    from cohortkg.saved.description import Source
    from cohortkg.template import Template

__all__ = ["Invocation", "chosen_schema", "chosen_source", "chosen_template", "create", "input_files"]

log = logging.getLogger(__name__)

_WRITTEN = ("output", "outcomes", "diagram")


@dataclass(frozen=True)
class Invocation:
    """A command as typed, or one job of its sweep.

    Attributes:
        multirun: Whether `-m` was given. A list of values sweeps without it.
        settings: The job's own, once the sweep is expanded.
    """

    command: str
    overrides: tuple[str, ...] = ()
    config_dir: Path | None = None
    config_name: str | None = None
    multirun: bool = False
    settings: Settings | None = field(default=None, repr=False)

    @cached_property
    def composer(self) -> Composer:
        return Composer(self.command, self.config_dir, self.config_name)

    @property
    def sections_given(self) -> set[str]:
        """The top-level keys that the command line sets, or sets a part of."""
        return {key_of(override).partition(".")[0] for override in self.overrides}

    def jobs(self) -> list[Settings]:
        """The settings of each job, as plain values."""
        with self.composer.hydra():
            for path in self.composer.replacements():
                log.warning(f"{path} takes the place of the packaged config of that name.")
            return expand(self.composer, self.overrides, multirun=self.multirun)

    def config(self) -> Settings:
        """The settings of this one job, as plain values."""
        (settings,) = self.jobs() if self.settings is None else [deepcopy(self.settings)]
        return settings


def input_files(settings: Any) -> Iterator[str]:
    """Every text among the settings that could name a file to read."""
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, dict):
        yield from input_files([value for key, value in settings.items() if key not in _WRITTEN])
    elif isinstance(settings, list):
        for value in settings:
            yield from input_files(value)


def create(settings: Settings, group: str, **given: Any) -> Any:
    """Call the `_target_` of a section, with its other keys checked against the annotations."""
    options = dict(settings[group] or {})
    if (name := options.pop("_target_", None)) is None:
        raise InputError(f"The {group} config needs a `_target_`: the class or function that it configures.")
    target = import_target(name)
    for key, value in options.items():
        if isinstance(value, dict) and "_target_" in value:
            options[key] = create({f"{group}.{key}": value}, f"{group}.{key}")
    accepted = inspect.signature(target).parameters
    wanted = {key: value for key, value in given.items() if key in accepted or key in options}
    created = target(**{**typed_arguments(target, options, prefix=f"{group}."), **wanted})
    # `query` says so beside its results.
    if group == "cohort" and getattr(created, "synthetic", False) and "sparql" not in settings:
        log.info("The patients are synthetic. For your own, give cohort=table cohort.path=FILE.")
    return created


def chosen_schema(settings: Settings) -> "Template | AsIs":
    """For the commands that also take `schema=as_is`."""
    from cohortkg.rdf import AsIs

    return AsIs() if (settings["schema"] or {}).get("template") == AsIs.name else chosen_template(settings)


def chosen_source(settings: Settings) -> "Source | None":
    """What a saved model records of `cohort`. None for a table, and for a user's own source."""
    from cohortkg.saved.description import Source
    from cohortkg.saved.reading import shipped_sources

    target = settings["cohort"]["_target_"]
    names = [name for name, own in shipped_sources().items() if own["_target_"] == target]
    return Source(names[0], settings["cohort"]) if names and names != ["table"] else None


def chosen_template(settings: Settings) -> "Template":
    from cohortkg.template import load_template

    if (settings["schema"] or {}).get("template") == "as_is":
        raise InputError("schema=as_is is for `benchmark` and `validate`. Choose a template, such as sphn.")
    return load_template(**typed_arguments(load_template, settings["schema"] or {}, "schema."))
