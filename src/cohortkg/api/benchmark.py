"""The main job from Python, with plain values in place of Hydra's."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.cohort.table import cohort_file_text
from cohortkg.errors import CheckFailed, CohortKGError, InputError
from cohortkg.models import Model
from cohortkg.models.catalogue import default_model
from cohortkg.report.benchmark import write_report
from cohortkg.storage import OutputFolder, protecting, write_editable
from cohortkg.sweep.results import Results, load_results
from cohortkg.sweep.runner import Launch, in_turn, run_sweep
from cohortkg.sweep.runs import Run
from cohortkg.template import Template, TimeSetting, load_template

__all__ = ["benchmark", "benchmark_runs"]


def benchmark(
    dataset: Dataset,
    *,
    schemas: Sequence[str | Path] = ("sphn", "caresm"),
    models: Sequence[str | Model] = ("rgcn", "xgboost", "logreg"),
    times: Sequence[TimeSetting] = ("timestamps",),
    seeds: Sequence[int] = (0,),
    out: str | Path = "results/benchmark",
    threads: int | None = None,
    **settings: Any,
) -> Results:
    """Run every combination on shared folds, and write the report.

    Args:
        schemas: Names of shipped templates, or template folders.
        models: Names, or models with settings of their own.
        threads: Folds to train at once; by default one per core.
        settings: Further fields of `Run`, such as `folds` and `checks`.

    Raises:
        CheckFailed: If a check refused a run. The other runs are stored and reported first.
        CohortKGError: Likewise, if a run failed.
    """
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"A {type(dataset).__name__} is not a Dataset. Make one with from_frame(frame, outcome=...) "
            "or load_table(path, outcome=...)."
        )
    templates: list[Template | None] = [load_template(schema) for schema in listed(schemas)]
    lists = {key: listed(settings[key]) for key in ("features", "faults") if settings.get(key) is not None}
    variants = [
        typed_arguments(Run, {"time": time, "seed": seed, **settings, **lists})
        for time, seed in product(listed(times), listed(seeds))
    ]
    runs = [
        (dataset, Run(model=model, schema=template, **variant))
        for model, template, variant in product(map(_model, listed(models)), templates or [None], variants)
    ]
    results = benchmark_runs(runs, out, threads=typed(threads, PositiveInt | None, "threads"))
    if failures := results.failures:
        error = CheckFailed if all(failure.refused for failure in failures) else CohortKGError
        raise error("\n".join(failure.reason for failure in failures))
    return results


def benchmark_runs(
    runs: Sequence[tuple[Dataset, Run]],
    out: str | Path,
    *,
    launch: Launch = in_turn,
    threads: int | None = None,
) -> Results:
    """Run any list of runs and write the report. What was refused or failed is in `Results.failures`."""
    if not runs:
        raise InputError("There is nothing to run. Give at least one model, time and seed.")
    folder = OutputFolder.open(out, "benchmark")
    index = run_sweep(runs, folder, launch=launch, threads=threads)
    if text := cohort_file_text(runs[0][0]):
        with protecting(path for dataset, _ in runs for path in getattr(dataset, "files", ())):
            write_editable(folder.private / "cohort.yaml", text)
    results = load_results(out, index)
    write_report(results)
    return results


def _model(model: str | Model) -> Model:
    if isinstance(model, str):
        return default_model(model)
    if not isinstance(model, Model):
        raise InputError(
            f"{model!r} is not a model. Give a name such as 'rgcn', or an instance such as RGCN()."
        )
    # A dataclass takes any value, and a misspelt choice would pass for another.
    typed_arguments(
        type(model), {f.name: getattr(model, f.name) for f in fields(model) if f.init}, f"{model.name}."
    )
    return model
