"""Turn the settings of a benchmark's jobs into datasets and runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

from cohortkg.arguments import typed_arguments
from cohortkg.checks import Checks
from cohortkg.cli.config import chosen_schema, create
from cohortkg.cli.sweeping import Settings
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.models import as_model
from cohortkg.models.tuning import tuned, tuning_group
from cohortkg.rdf import AsIs
from cohortkg.storage import digest
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.naming import spelled
from cohortkg.sweep.runs import LISTS, Run
from cohortkg.template import Template

__all__ = ["runs_of", "tuned_runs"]


def runs_of(settings: Sequence[Settings]) -> list[tuple[Dataset, Run]]:
    """Every run is put together before any cohort is read, so a typo costs no wait."""
    templates: dict[str, Template | AsIs] = {}
    runs = []
    for one in settings:
        if digest(one["schema"]) not in templates:
            templates[digest(one["schema"])] = chosen_schema(one)
        runs.append(_run(one, templates[digest(one["schema"])]))
    cohorts = {digest(one["cohort"]): one for one in settings}
    datasets = dict(zip(cohorts, _named_apart(list(cohorts.values())), strict=True))
    return [(datasets[digest(one["cohort"])], run) for one, run in zip(settings, runs, strict=True)]


def tuned_runs(runs: Sequence[tuple[Dataset, Run]]) -> list[tuple[Dataset, Run]]:
    """One run for all those that differ only in the settings of their model."""
    groups: dict[object, dict[str, tuple[Dataset, Run]]] = {}
    for dataset, run in runs:
        rest = [getattr(run, field.name) for field in fields(run) if field.name not in ("model", "schema")]
        schema = run.recipe and (run.recipe.template.name, run.recipe.template.key)
        alike = (dataset, tuning_group(run.model), schema, key_of(rest))
        groups.setdefault(alike, {}).setdefault(key_of(run.model), (dataset, run))
    if all(len(group) == 1 for group in groups.values()):
        raise InputError(
            "tune=true found nothing to pick among. Sweep a setting, as in model.width=16,32. "
            "`layers` and `direction` decide the graph that is checked, so they stay separate runs."
        )
    members = [list(group.values()) for group in groups.values()]
    return [(own[0][0], replace(own[0][1], model=tuned([run.model for _, run in own]))) for own in members]


def _run(settings: Settings, template: Template | AsIs) -> Run:
    objects = {
        "model": as_model(create(settings, "model")),
        "schema": template,
        "ontology": create(settings, "ontology"),
        "folds": create(settings, "folds"),
        "checks": Checks(**typed_arguments(Checks, settings["checks"], "checks.")),
    }
    names = [field.name for field in fields(Run) if field.name not in objects]
    values = {name: settings[name] for name in names if name in settings}
    values |= {name: [values[name]] for name in LISTS if isinstance(values[name], str | int)}
    return Run(**objects, **typed_arguments(Run, values))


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
