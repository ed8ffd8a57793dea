"""Fit one model on all of a cohort's patients, behind the checks of a benchmark."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from cohortkg.checks import check_cohort_leakage
from cohortkg.checks.proxies.outcomes import check_dataset_proxies
from cohortkg.checks.reach import reach_of
from cohortkg.cohort import Dataset
from cohortkg.errors import CohortKGError, InputError
from cohortkg.models import Flattening, GraphModel, Model, Training
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.models.estimators import Estimator
from cohortkg.saved.description import CohortDescription, Source, observed_features, refuse_own_graph
from cohortkg.saved.graphs import CheckedGraph, GraphSettings
from cohortkg.saved.model import FittedModel
from cohortkg.sweep.runs import Run, select_features
from cohortkg.tasks import Split, Task, prepare_outcome, task_of
from cohortkg.tasks.designs import without_reserved
from cohortkg.tasks.follow_up import spelled_event, spelled_time
from cohortkg.template import load_shipped

__all__ = ["fit_model", "refuse_unsavable"]


def refuse_unsavable(model: Model) -> None:
    if isinstance(model, GraphModel) and model.transductive:
        raise InputError(
            f"model={model.name} is transductive with these settings: what it knows of a patient depends on "
            "the other patients in its graph, so it cannot score new ones. Use a table model, or a network "
            "such as rgcn with model.direction=toward."
        )
    is_shipped = model.name in shipped_models() and type(model) is type(default_model(model.name))
    if not is_shipped and type(model) is not Estimator:
        raise InputError(
            f"{type(model).__name__} cannot be saved, as loading it would have to run code that the folder "
            f"names. Fit a scikit-learn estimator, or one of {', '.join(shipped_models())}."
        )


def fit_model(dataset: Dataset, run: Run, source: Source | None = None) -> FittedModel:
    """As in a benchmark's fold, a ninth of the patients validate. There is no test set."""
    refuse_unsavable(run.model)
    refuse_own_graph(dataset)
    if dataset.is_test is not None:
        raise InputError("`fit` trains on every patient. Remove cohort.test_path, or use `benchmark`.")
    studied, horizon = prepare_outcome(without_reserved(dataset), run.task, run.horizon, run.event)
    outcome = studied.require_outcome()
    task = task_of(outcome, name=run.task, horizon=horizon)
    run.checks.refuse_unknown_names(studied.cohort)
    cohort = observed_features(select_features(studied.cohort, run.features))
    if not cohort.features:
        raise InputError(
            f"The cohort {dataset.name!r} has no observations to learn from. Keep some features."
        )
    split = Split.without_test(studied, task)
    proxies = check_dataset_proxies(replace(studied, cohort=cohort), run.task)
    allowed = run.checks.gate([*check_cohort_leakage(cohort, [outcome.name]), *proxies])

    model, template = run.model, run.template or load_shipped("sphn")
    run.ontology.coverage(cohort, template, run.time)
    inputs: Flattening | GraphSettings
    with threadpool_limits(1):
        if isinstance(model, GraphModel):
            layers = model.layers or reach_of(cohort, template, run.time, "toward").layers_needed
            settings = GraphSettings(template, run.time, layers, run.ontology)
            inputs = settings.self_contained(cohort)
            graph = CheckedGraph(settings, cohort, outcome.name, run.checks)
            allowed += run.checks.gate(graph.findings)
            data = model.prepare(graph, run.seed)
        else:
            meanings = run.ontology.meanings(cohort, template, run.time, run.seed)
            inputs, data = Flattening.fit(cohort, run.time, meanings)
        training = Training.create(data, task.labels(studied), split, task, run.seed)
        fitted = model.fit(data[split.development], training)
        if not np.isfinite(fitted.predict(training.validation)).all():
            raise CohortKGError("Training diverged. Lower the learning rate.")

    described = {"horizon": run.horizon, "predicts": _target(studied, task, horizon)}
    return FittedModel(
        model.name,
        {**run.settings(), **described, "seed": run.seed, "chosen": fitted.chosen},
        training.task,
        CohortDescription.create(studied, cohort, source),
        run.checks,
        tuple(dict.fromkeys(allowed)),
        inputs,
        fitted.predict,
        getattr(dataset, "files", ()),
    )


def _target(dataset: Dataset, task: Task, horizon: float | None) -> str:
    """What a prediction means, for whoever is given the folder."""
    outcome, follow_up = dataset.require_outcome(), dataset.follow_up
    if task.name == "regression":
        return f"the value of {outcome.name}"
    if horizon is None or follow_up is None:
        return f"the probability of each class of {outcome.name}"
    start = dataset.start if dataset.cohort.landmark is None else "the landmark"
    return f"the risk of {spelled_event(outcome)} within {spelled_time(horizon, follow_up)} of {start}"
