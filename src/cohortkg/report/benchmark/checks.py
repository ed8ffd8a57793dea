"""What was checked before a benchmark's runs were trained. Nothing here counts patients."""

import pandas as pd

from cohortkg.checks.findings import CHECK_NAMES
from cohortkg.cohort.rarity import rare_features
from cohortkg.errors import some_of
from cohortkg.sweep.graphs import GraphChecks
from cohortkg.sweep.study import RunResult, Study

__all__ = ["checks_table", "hops_table"]


def checks_table(study: Study) -> pd.DataFrame:
    """A row per graph, and one for the models of the table."""
    groups: dict[object, list[RunResult]] = {}
    for run in study.runs:
        groups.setdefault((run.record.graph, tuple(run.allowed)), []).append(run)
    rows = []
    for runs in groups.values():
        graph, allowed = runs[0].graph, runs[0].allowed
        applies = ["leakage", "proxies", *(["reach", "accounting", "shapes"] if runs[0].is_graph else [])]
        states = [_state(check, allowed) if check in applies else "" for check in CHECK_NAMES]
        if graph and states[-1] == "passed":
            states[-1] = _structure(graph)
        size = f"{_rounded(graph.triples)}, {graph.layers} layers" if graph else ""
        rows.append((some_of((run.name for run in runs), 4), size, *states))
    return pd.DataFrame(rows, columns=["Runs", "Triples", *(check.capitalize() for check in CHECK_NAMES)])


def hops_table(study: Study) -> pd.DataFrame:
    """Per graph and feature that may be named, the hops of its farthest part."""
    runs = {run.record.graph: run for run in study.runs if run.graph}.values()
    columns = {
        f"{run.name} (depth {run.graph.layers})": pd.DataFrame(run.graph.hops)
        .groupby("feature")["hops"]
        .max()
        for run in runs
        if run.graph
    }
    table = pd.DataFrame(columns).drop(index=list(rare_features(study.dataset.cohort)), errors="ignore")
    return table.astype("Int64").astype("string").fillna("").reset_index(names="Feature")


def _state(check: str, allowed: list[str]) -> str:
    overridden = [name.removeprefix(check).strip(" ()") for name in allowed if name.split(" ")[0] == check]
    return f"failed, allowed {some_of(filter(None, overridden))}".strip() if overridden else "passed"


def _structure(graph: GraphChecks) -> str:
    own = [shape for shape in graph.shapes if shape.check not in ("leakage", "reach")]
    if not own:
        return "none given"
    return "passed on a sample" if all(shape.sampled for shape in own) else "passed"


def _rounded(count: int) -> str:
    """Exact counts under two time settings would differ by the number of timed events."""
    return f"about {int(float(f'{count:.2g}')):,}"
