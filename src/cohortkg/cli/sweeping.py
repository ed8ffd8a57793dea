"""Expand a benchmark's overrides into runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from cohortkg.arguments import typed, typed_arguments
from cohortkg.checks import Checks
from cohortkg.cli.config import Invocation, chosen_template, create, plain
from cohortkg.cli.quoting import parsed
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.models import GraphModel, TableModel
from cohortkg.storage import digest
from cohortkg.sweep.naming import spelled
from cohortkg.sweep.runs import Run
from cohortkg.tasks import Folds
from cohortkg.template import Template

__all__ = ["MAX_RUNS", "expand", "runs_of"]

MAX_RUNS = 5000
Settings = dict[str, Any]
# Groups whose choices have different settings, so that `model.layers=4` is for the models that have layers.
_UNEVEN_GROUPS = ("model", "ontology")
_WHOLE_SWEEP = ("out", "threads", "experiment", "sweep", "runs")


def expand(invocation: Invocation) -> list[Settings]:
    """The settings of each run. Call it inside `invocation.hydra()`.

    A key on the command line replaces the same key in an entry of `runs`, and that replaces it in `sweep`.
    """
    given = _axes([o for o in invocation.overrides if not _key(o).startswith("hydra")])
    if swept := [key for key in _WHOLE_SWEEP if len(given.get(key, ())) > 1]:
        raise InputError(
            f"{swept[0]}= takes one value for the whole sweep. Write a comma as \"{swept[0]}='a,b'\"."
        )
    base = invocation.compose([given[key][0] for key in _WHOLE_SWEEP if key in given])
    sweep = _axes(typed(OmegaConf.to_object(base.sweep), list[str], "sweep"))
    entries = typed(OmegaConf.to_object(base.runs), list[list[str]], "runs")
    grids = [sweep | _axes(entry) | given for entry in entries]
    if not 1 <= (count := sum(prod(map(len, grid.values())) for grid in grids)) <= MAX_RUNS:
        raise InputError(
            f"This sweep has {count:,} runs. Give 1 to {MAX_RUNS:,}; several sweeps may share an out=."
        )

    unused, settings = {key for key in given if _is_uneven(key)}, []
    for overrides in (overrides for grid in grids for overrides in product(*grid.values())):
        optional = [o for o in overrides if _is_uneven(_key(o)) and _key(o) in given and o[0] not in "+~"]
        config = invocation.compose([o for o in overrides if o not in optional])
        # `in` alone would overlook a required setting that has no value yet.
        fitting = [o for o in optional if _key(o).split(".")[1] in set(config[_key(o).split(".")[0]])]
        if fitting:
            config = invocation.compose([o for o in overrides if o in fitting or o not in optional])
        unused -= {_key(o) for o in overrides if o in fitting or o not in optional}
        settings.append(plain(config))
    if unused:
        group, _, name = min(unused).partition(".")
        known = sorted({key for one in settings for key in one[group]} - {"_target_"})
        raise InputError(
            f"No {group} of this sweep has the setting {name!r}. They have: {', '.join(known) or 'none'}."
        )
    return settings


def runs_of(settings: Sequence[Settings]) -> list[tuple[Dataset, Run]]:
    """Every run is put together before any cohort is read, so a typo costs no wait."""
    templates: dict[str, Template] = {}
    runs = []
    for one in settings:
        if digest(one["schema"]) not in templates:
            templates[digest(one["schema"])] = chosen_template(one)
        runs.append(_run(one, templates[digest(one["schema"])]))
    cohorts = {digest(one["cohort"]): one for one in settings}
    datasets = dict(zip(cohorts, _named_apart(list(cohorts.values())), strict=True))
    return [(datasets[digest(one["cohort"])], run) for one, run in zip(settings, runs, strict=True)]


def _run(settings: Settings, template: Template) -> Run:
    model = create(settings, "model")
    if not isinstance(model, TableModel | GraphModel):
        raise InputError(f"{settings['model']['_target_']} should be a subclass of TableModel or GraphModel.")
    simple = {key: settings[key] for key in ("time", "seed", "features", "faults", "importance", "label")}
    simple |= {key: [simple[key]] for key in ("features", "faults") if isinstance(simple[key], str)}
    return Run(
        model=model,
        schema=template,
        ontology=create(settings, "ontology"),
        folds=Folds(**typed_arguments(Folds, settings["folds"], "folds.")),
        checks=Checks(**typed_arguments(Checks, settings["checks"], "checks.")),
        **typed_arguments(Run, simple),
    )


def _named_apart(settings: Sequence[Settings]) -> Iterator[Dataset]:
    """Cohorts of one name get the settings in which they differ, as in `mimic (landmark=48)`."""
    datasets = [create(one, "cohort") for one in settings]
    counts = Counter(dataset.name for dataset in datasets)
    for one, dataset in zip(settings, datasets, strict=True):
        peers = [
            s["cohort"] for s, other in zip(settings, datasets, strict=True) if other.name == dataset.name
        ]
        differing = [
            f"{key}={Path(spelled(value)).name}"
            for key, value in one["cohort"].items()
            if any(peer.get(key) != value for peer in peers)
        ]
        yield (
            dataset
            if counts[dataset.name] == 1
            else replace(dataset, name=f"{dataset.name} ({', '.join(differing)})")
        )


def _axes(overrides: Sequence[str]) -> dict[str, list[str]]:
    """For each key, one override per value."""
    axes = {}
    for override in overrides:
        axis = parsed(override)
        if axis.is_interval_sweep() or (axis.is_sweep_override() and not axis.is_discrete_sweep()):
            raise InputError(f"{override} is not a list of values. Write key=a,b or key=range(0,3).")
        if not axis.is_sweep_override():
            axes[_key(override)] = [override]
            continue
        values = list(islice(axis.sweep_string_iterator(), MAX_RUNS + 1))
        axes[_key(override)] = [f"{override.partition('=')[0]}={value}" for value in values]
    return axes


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _is_uneven(key: str) -> bool:
    return "." in key and key.split(".")[0] in _UNEVEN_GROUPS
