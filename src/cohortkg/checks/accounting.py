"""Accounting: the cohort, the triples and the model's input hold the same observations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cohortkg.checks.findings import Finding
from cohortkg.cohort import Cohort
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS, ENCOUNTER_TIMES
from cohortkg.cohort.model import sorting_order
from cohortkg.graph import Graph
from cohortkg.graph.order import ordered_pairs
from cohortkg.template import Template, TimeSetting
from cohortkg.template.layout import has_relations, has_timestamps

__all__ = ["accounting_findings", "expected_observations", "ledger", "order_findings"]


def expected_observations(cohort: Cohort, template: Template, time: TimeSetting) -> pd.DataFrame:
    """The observations, less what the time setting and the template's manifest say is left out."""
    rows, omits = cohort.observations, template.manifest.omits
    times = [column for column in ("hours", *ENCOUNTER_TIMES) if column in rows]
    if "time_of_day" in omits:
        rows = rows.assign(**{column: rows[column] // 24 * 24 for column in times})
    blank = [*omits, *ENCOUNTER_COLUMNS * (not template.holds_encounters)]
    blank += times * (not has_timestamps(time) or "time" in omits)
    rows = rows.assign(**{column: np.nan for column in blank if column in rows})
    if "repeats" in template.manifest.omits:
        rows = rows.drop_duplicates()
    return rows.take(sorting_order(rows)).reset_index(drop=True)


def ledger(
    cohort: Cohort, expected: pd.DataFrame, found: pd.DataFrame, reached: pd.DataFrame
) -> pd.DataFrame:
    """Per feature, the observations in the `cohort`, in the `graph` and in the `model`'s input."""
    columns = {"cohort": expected["feature"], "graph": found["feature"], "model": reached["feature"]}
    return pd.DataFrame(
        {name: np.bincount(features, minlength=len(cohort.features)) for name, features in columns.items()},
        index=[feature.name for feature in cohort.features],
    )


def accounting_findings(
    cohort: Cohort, template: Template, expected: pd.DataFrame, found: pd.DataFrame
) -> Iterator[Finding]:
    """Compare the expected observations with those found in the graph, row by row."""

    def finding(rows: pd.DataFrame, problem: str, remedy: str) -> Finding:
        features = tuple(cohort.features[i].name for i in np.unique(rows["feature"]))
        patients = tuple(cohort.patients[i] for i in np.unique(rows["patient"]))
        return Finding("accounting", f"under {template.name}, {problem}", remedy, features, patients)

    explained: set[int] = set()
    checks = {
        ("patient", "feature", "category"): (
            "the graph does not give back each observation once, with its feature and level",
            f"In {template.source}, name what was observed with var:concept, "
            "and give each observation a blank node.",
        ),
        ("patient", "feature", "value"): (
            "values are missing from the graph or differ, so they never reach the model",
            f"In {template.source}, give the quantity pattern var:value.",
        ),
        ("patient", "feature", "hours", "value", "category"): (
            "times are missing from the graph or differ",
            f"Use var:time in {template.source}, declare `omits: [time]` in its manifest, or set time=none. "
            "For dates alone, declare `omits: [time_of_day]`.",
        ),
    }
    if "encounter" in expected:
        checks[tuple(expected.columns)] = (
            "encounters or their times are missing from the graph or differ",
            f"Use var:encounter_start and var:encounter_end in {template.source}, or list them under "
            "`omits` in its manifest.",
        )
    for columns, (problem, remedy) in ({} if expected.equals(found) else checks).items():
        differing = _differing(expected[list(columns)], found[list(columns)])
        differing = differing[~differing["feature"].isin(explained)]
        if len(differing):
            explained.update(differing["feature"])
            yield finding(differing, problem, remedy)


def order_findings(cohort: Cohort, graph: Graph, template: Template, time: TimeSetting) -> Iterator[Finding]:
    if not has_relations(time) or "time" in template.manifest.omits:
        return
    expected = len(ordered_pairs(cohort, within_groups=template.manifest.order_within == "group")[0])
    pattern = template.patterns.get("order", ())
    stated = graph.has_predicate([triple.predicate.text for triple in pattern]).sum()
    if stated != expected * max(len(pattern), 1):
        yield Finding(
            "accounting",
            f"under {template.name}, the graph does not hold the order of events",
            f"Give {template.source} a pattern:order with a predicate of its own, or set time=timestamps.",
        )


def _differing(expected: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The rows that one table has more often than the other."""
    both = pd.concat([expected.assign(surplus=1), found.assign(surplus=-1)])
    balance = both.groupby(list(expected), dropna=False, observed=True)["surplus"].sum().reset_index()
    return balance[balance["surplus"] != 0]
