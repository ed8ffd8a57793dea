"""The main job from Python, with plain values in place of Hydra's."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from cohortkg.cohort import Dataset
from cohortkg.cohort.table import cohort_file_text
from cohortkg.errors import CheckFailed, CohortKGError
from cohortkg.evaluation.results import Results, load_results
from cohortkg.evaluation.runs import Run
from cohortkg.evaluation.sweep import Launch, in_turn, run_sweep
from cohortkg.models import Model
from cohortkg.models.catalogue import default_model
from cohortkg.report.benchmark import write_report
from cohortkg.storage import OutputFolder, write_text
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
    **settings: Any,
) -> Results:
    """Run every combination on shared folds, and write the report.

    Args:
        schemas: Names of shipped templates, or template folders.
        models: Names, or models with settings of their own.
        settings: Further fields of `Run`, such as `folds` and `checks`.

    Raises:
        CheckFailed: If a check refused a run. The other runs are stored and reported first.
        CohortKGError: Likewise, if a run failed.
    """
    templates: list[Template | None] = [load_template(schema) for schema in _listed(schemas)]
    chosen = [default_model(model) if isinstance(model, str) else model for model in _listed(models)]
    runs = [
        (dataset, Run(model=model, schema=template, time=time, seed=seed, **settings))
        for model, template, time, seed in product(
            chosen, templates or [None], _listed(times), _listed(seeds)
        )
    ]
    results = benchmark_runs(runs, out)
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
    folder = OutputFolder.open(out)
    index = run_sweep(runs, folder, launch=launch, threads=threads)
    if text := cohort_file_text(runs[0][0]):
        write_text(folder.private / "cohort.yaml", text)
    results = load_results(out, index)
    write_report(results)
    return results


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple | range) else [values]
