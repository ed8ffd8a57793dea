"""The main job from Python, with plain values in place of Hydra's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.cohort.table import cohort_file_text
from cohortkg.errors import CheckFailed, CohortKGError, InputError
from cohortkg.models import as_model
from cohortkg.ontology import Ontology
from cohortkg.rdf import load_schema
from cohortkg.report.benchmark import update_report
from cohortkg.storage import OutputFolder, protecting, write_editable
from cohortkg.sweep.grid import expand_grid
from cohortkg.sweep.results import Results, load_results
from cohortkg.sweep.runner import Launch, in_turn, run_sweep
from cohortkg.sweep.runs import LISTS, Run
from cohortkg.tasks import Folds, Splitter
from cohortkg.template import TimeSetting

__all__ = ["benchmark", "benchmark_runs"]


def benchmark(
    dataset: Dataset,
    *,
    schemas: Sequence[str | Path] = ("sphn", "caresm"),
    models: Sequence[object] = ("rgcn", "bag", "xgboost", "logreg"),
    times: Sequence[TimeSetting] = ("timestamps",),
    seeds: Sequence[int] = (0,),
    out: str | Path = "results/benchmark",
    threads: int | None = None,
    **settings: Any,
) -> Results:
    """Run every combination on shared folds, and write the report.

    Args:
        schemas: Names of shipped templates, template folders, or "as_is" for the triples of `load_rdf`.
        models: Names, models with settings of their own, or scikit-learn estimators.
        threads: Folds to train at once; by default one per core.
        settings: Further fields of `Run`, such as `task`, `folds` and `checks`. `ontology` and `folds`
            may be lists.

    Raises:
        CheckFailed: If a check refused a run. The other runs are stored and reported first.
        CohortKGError: Likewise, if a run failed.
    """
    require_dataset(dataset)
    lists = {key: listed(settings[key]) for key in LISTS if settings.get(key) is not None}
    axes: dict[str, list[Any]] = {
        "model": [as_model(model) for model in (models if isinstance(models, list | tuple) else [models])],
        "schema": [load_schema(schema) for schema in listed(schemas)] or [None],
        "ontology": listed(settings.pop("ontology", None)) or [Ontology()],
        "time": listed(times),
        "seed": listed(seeds),
        "folds": listed(settings.pop("folds", None)) or [Folds()],
    }
    if wrong := [folds for folds in axes["folds"] if not isinstance(folds, Folds | Splitter)]:
        raise InputError(f"folds={wrong[0]!r} should be Folds(n=...) or a scikit-learn splitter.")
    runs = []
    for point in expand_grid(axes):
        # These are objects already, which validation would copy.
        objects = {key: point.pop(key) for key in ("model", "schema", "folds")}
        runs.append((dataset, Run(**objects, **typed_arguments(Run, point | settings | lists))))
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
    return update_report(load_results(out, index))
