"""Show a command's settings instead of running it: `--help`, `--cfg`, `--info` and tab completion."""

import logging
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from cohortkg.cli.composing import ROOT
from cohortkg.cli.config import Invocation
from cohortkg.cli.keys import DECLARED_IN_CODE, job_keys, section_signature
from cohortkg.cli.sweeping import axes_of, compose_jobs, current_job
from cohortkg.errors import InputError
from cohortkg.sweep.grid import expand_grid

__all__ = ["completions", "config_text", "help_text", "run_hydra"]

_KEY = re.compile(r"( *)'?(\w+)'?:(?: .*?)??(  # .*)?")
_WIDTH = 100


def help_text(invocation: Invocation) -> str:
    """The settings as commented YAML, followed by the choices in each of their groups."""
    composer = invocation.composer
    with composer.hydra():
        config = next(_configs(invocation))
    chosen = {"": composer.name, **config.hydra.runtime.choices}
    paths = {group: composer.files(group).get(choice) for group, choice in chosen.items()}
    comments = dict(found for group, path in paths.items() if path for found in _comments(path, group))
    for name in DECLARED_IN_CODE:
        if signature := section_signature(config, name):
            for setting, text in signature.descriptions.items():
                comments[f"{name}.{setting}"] = [f"# {line}" for line in textwrap.wrap(text, _WIDTH)], ""
            for setting in set(signature.names) - set(config[name]):
                OmegaConf.update(config[name], setting, "(set in the code)", force_add=True)
    lines = []
    for line, key, _ in _keyed(OmegaConf.to_yaml(_part(config, "job"))):
        above, beside = comments.get(key, ([], ""))
        lines += [*(line.removesuffix(line.lstrip()) + comment for comment in above), line + beside]
    groups = [f"  {group}: {', '.join(composer.files(group))}" for group in sorted(composer.groups)]
    return "".join(f"  {line}\n" for line in lines) + ("\nchoices:\n" + "\n".join(groups) if groups else "")


def config_text(invocation: Invocation, part: str, package: str | None, *, resolve: bool) -> str:
    """What Hydra's `--cfg` prints, with the defaults that the code declares; a document for each job."""
    documents = []
    with invocation.composer.hydra():
        compose_jobs(invocation.composer, invocation.overrides)  # It refuses what the command would.
        for number, config in enumerate(_configs(invocation)):
            with current_job(config, number):
                shown = _part(config, part)
                if package not in (None, "_global_"):
                    shown = OmegaConf.select(shown, package, default=...)
                if shown is ...:
                    raise InputError(f"--package {package} is not in the config.")
                is_value = not OmegaConf.is_config(shown)
                documents.append(f"{shown}\n" if is_value else OmegaConf.to_yaml(shown, resolve=resolve))
    jobs = _jobs(invocation)
    headings = [f"# {' '.join(' '.join(job).split())}\n" * (len(jobs) > 1) for job in jobs]
    return "---\n".join(heading + text for heading, text in zip(headings, documents, strict=True))


def run_hydra(invocation: Invocation, flags: Sequence[str]) -> None:
    """Leave a flag that runs no job, such as `--info`, to Hydra's own entry point."""
    (composer := invocation.composer).register()
    first = [values[0] for values in axes_of(composer, invocation.overrides).values()]
    # Hydra's entry point reads its arguments from nowhere else.
    arguments, sys.argv = sys.argv, ["cohortkg", *composer.hydra_overrides(first), *flags]
    level, handlers = logging.root.level, list(logging.root.handlers)
    try:
        hydra.main(str(composer.folder), ROOT, version_base="1.3")(lambda config: None)()
    finally:
        sys.argv, logging.root.handlers = arguments, handlers
        logging.root.setLevel(level)


def completions(invocation: Invocation, word: str) -> list[str]:
    """The choices or keys that start as `word` does, up to their next dot."""
    composer = invocation.composer
    key, equals, _ = word.partition("=")
    if equals:
        start = word[: max(word.rfind(","), word.find("=")) + 1]
        found = {start + choice for choice in composer.files(key)}
    else:
        with composer.hydra():
            keys = {*job_keys(next(_configs(invocation))), *composer.groups}
        sections = {key.rpartition(".")[0] for key in keys}
        found = {f"{key}." for key in sections - {""}} | {
            f"{key}=" for key in keys - (sections - {*composer.groups})
        }
        found = {text for text in found if text[:-1].count(".") == word.count(".") and "_target_" not in text}
    return sorted(text for text in found if text.startswith(word))


def _jobs(invocation: Invocation) -> list[tuple[str, ...]]:
    return [tuple(job.values()) for job in expand_grid(axes_of(invocation.composer, invocation.overrides))]


def _configs(invocation: Invocation) -> Iterator[DictConfig]:
    return map(invocation.composer.compose, _jobs(invocation))


def _part(config: DictConfig, part: str) -> Any:
    keys = [str(key) for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
    return OmegaConf.masked_copy(config, keys)


def _comments(file: Path, group: str) -> Iterator[tuple[str, tuple[list[str], str]]]:
    """Each dotted key of a config file, with the comment lines above it and the comment beside it."""
    above: list[str] = []
    for line, key, beside in _keyed(file.read_text(encoding="utf-8")):
        if key and (above or beside):
            yield f"{group}.{key}".lstrip("."), (above, beside)
        above = [*above, line.strip()] if line.lstrip().startswith("# ") else []


def _keyed(text: str) -> Iterator[tuple[str, str, str]]:
    """Each line, the dotted key that it sets and the comment beside that; "" for what it lacks."""
    parents: dict[int, str] = {}
    for line in text.splitlines():
        if match := _KEY.fullmatch(line):
            depth = len(match[1])
            parents = {at: name for at, name in parents.items() if at < depth} | {depth: match[2]}
            yield line, ".".join(parents.values()), match[3] or ""
        else:
            yield line, "", ""
