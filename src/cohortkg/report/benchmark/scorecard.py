"""What each schema costs and scores, side by side, for someone who has to choose one."""

from collections.abc import Iterator

import pandas as pd

from cohortkg.report.benchmark.answer import marked
from cohortkg.report.benchmark.precision import Precision
from cohortkg.sweep.run_result import RunResult

__all__ = ["scorecard"]

_PARTS = {"value": "values", "concept": "codes", "time": "times"}


def scorecard(shown: Precision) -> pd.DataFrame:
    """A column per graph, and a row per property. Empty if no run read a schema."""
    graphs: dict[str | None, list[RunResult]] = {}
    for run in shown.study.runs:
        if run.graph and "schema" in run.record.settings:
            graphs.setdefault(run.record.graph, []).append(run)
    schemas = [runs[0].record.settings["schema"] for runs in graphs.values()]
    columns = {
        # Several graphs of one schema differ in a setting, which their runs' names show.
        schema if schemas.count(schema) == 1 else marked(runs[0]): dict(_properties(shown, runs))
        for schema, runs in zip(schemas, graphs.values(), strict=True)
    }
    rows = list(dict.fromkeys(row for column in columns.values() for row in column))
    return pd.DataFrame(columns, index=rows).fillna("").reset_index(names="Schema")


def _properties(shown: Precision, runs: list[RunResult]) -> Iterator[tuple[str, str]]:
    graph, study = runs[0].graph, shown.study
    assert graph is not None
    # The exact ratio and the number of triples would give the number of patients.
    digits = 1 if shown.hides_sizes else 2
    yield "Triples per patient", f"about {float(f'{graph.triples / len(study.labels):.{digits}g}'):,.0f}"
    for part, name in _PARTS.items():
        hops = sorted({row["hops"] for row in graph.hops if row["part"] == part})
        yield f"Hops to {name}", " to ".join(map(str, dict.fromkeys(hops[:1] + hops[-1:]))) or "none"
    yield "Layers", str(graph.layers)
    if graph.seconds is not None and graph.peak_bytes is not None:
        depth = graph.binding_depth
        yield (
            "Layers until a value meets its name",
            "no values" if depth is None else f"{depth}{', out of reach' * (depth > graph.layers)}",
        )
        yield "Relations", str(graph.relations)
        yield "Seconds to build and check", f"{graph.seconds:.0f}"
        yield "Peak GB while building", f"{graph.peak_bytes / 1e9:.1f}"
    models = [run.record.settings["model"] for run in runs]
    for model, run in zip(models, runs, strict=True):
        name = (
            model + marked(run).removeprefix(run.name.removeprefix(run.prefix))
            if models.count(model) == 1
            else marked(run)
        )
        yield f"{study.task.primary.label} of {name}", shown.text(study.score(run), run)
        yield f"Seconds to train {name}", f"{sum(fold.train_seconds for fold in run.folds.values()):.0f}"
        if peak := max(fold.peak_bytes or 0 for fold in run.folds.values()):
            yield f"Peak GB while training {name}", f"{peak / 1e9:.1f}"
