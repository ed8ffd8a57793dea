"""What was checked before a benchmark's runs were trained. Nothing here counts patients."""

from typing import NamedTuple

import pandas as pd

from cohortkg.checks.findings import CHECK_NAMES
from cohortkg.cohort.summaries import measurement_of
from cohortkg.errors import counted, some_of
from cohortkg.sweep.graphs import GraphChecks
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import seen_cohort
from cohortkg.sweep.study import Study

__all__ = ["Timing", "checks_table", "hops_table", "timing_of"]


class Timing(NamedTuple):
    """Whether any time was checked against a landmark, and the features for which none was."""

    is_checked: bool
    unverified: set[str]


def timing_of(study: Study) -> Timing:
    """Under a landmark a summary counts as checked, as it is refused if made of a late measurement."""
    cohort = seen_cohort(study)
    rows, names = cohort.observations, [feature.name for feature in cohort.features]
    untimed = {names[position] for position in rows["feature"][rows["hours"].isna()].unique()}
    if cohort.landmark is None:
        return Timing(False, set(map(measurement_of, names)))
    declared = {name for name in untimed if measurement_of(name) == name}
    return Timing(len(declared) < len(names) or bool(rows["hours"].notna().any()), declared)


def checks_table(study: Study) -> pd.DataFrame:
    """A row per graph, and one for the models of the table."""
    groups: dict[object, list[RunResult]] = {}
    for run in study.runs:
        groups.setdefault((run.record.graph, tuple(run.allowed)), []).append(run)
    rows, timing = [], timing_of(study)
    for runs in groups.values():
        graph, allowed = runs[0].graph, runs[0].allowed
        applies = ["leakage", "proxies", *(["reach", "accounting", "shapes"] if runs[0].is_graph else [])]
        states = [_state(check, allowed) if check in applies else "" for check in CHECK_NAMES]
        if states[0] == "passed" and timing.unverified:
            states[0] = "passed; untimed features not verified" if timing.is_checked else "not verified"
        if graph and states[-1] == "passed":
            states[-1] = _structure(graph)
        size = f"{_rounded(graph.triples)}, {counted(graph.layers, 'layer')}" if graph else ""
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
    table = pd.DataFrame(columns).drop(index=list(study.rare_features), errors="ignore")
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
