"""Fit one model on a whole cohort, as `cohortkg fit` does."""

from pathlib import Path
from typing import Any

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.models import as_model
from cohortkg.saved.description import Source
from cohortkg.saved.model import FittedModel
from cohortkg.saved.training import fit_model
from cohortkg.sweep.runs import Run
from cohortkg.template import Template, load_template

__all__ = ["SETTINGS", "fit"]

# The fields of `Run` that mean something without test patients.
SETTINGS = ("time", "ontology", "features", "task", "horizon", "event", "checks", "seed")


def fit(
    dataset: Dataset,
    *,
    model: object = "logreg",
    schema: str | Path | Template = "sphn",
    source: Source | None = None,
    **settings: Any,
) -> FittedModel:
    """Check a cohort as a benchmark does, and train one model on all its patients.

    The result's `save(folder)` writes all that `predict` needs. To learn how well it does, use `benchmark`.

    Args:
        model: A shipped model's name, that model with settings of its own, or a scikit-learn estimator.
        schema: For a graph model: a shipped template's name, or a template folder.
        source: How a dataset that is no table was read, so that `predict` can take a path to another export.
        settings: `time`, `ontology`, `features`, `task`, `horizon`, `event`, `checks` or `seed` of a `Run`.

    Raises:
        CheckFailed: If a check refuses the cohort or its graph.
    """
    require_dataset(dataset)
    if unknown := sorted(set(settings) - set(SETTINGS)):
        raise InputError(f"{unknown[0]} is not a setting of `fit`. Choose from: {', '.join(SETTINGS)}.")
    settings |= {key: listed(settings[key]) for key in ("features", "event") if settings.get(key) is not None}
    template = load_template(schema)
    return fit_model(
        dataset, Run(model=as_model(model), schema=template, **typed_arguments(Run, settings)), source
    )
