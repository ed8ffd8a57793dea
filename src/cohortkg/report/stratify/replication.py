"""Write what a second cohort says of saved clusters, under disclosure control."""

from typing import Any

import numpy as np
import pandas as pd

from cohortkg.cohort.rarity import patients_per_feature
from cohortkg.errors import some_of
from cohortkg.report.cohort_tables import flow_table, table_one
from cohortkg.report.disclosure import HIDDEN, describable, shown_partition
from cohortkg.report.page import versions, write_page
from cohortkg.report.stratify import outcomes
from cohortkg.storage import OutputFolder, remove, write_csv, write_json
from cohortkg.stratify.replication import Replication
from cohortkg.stratify.stability import STABLE

__all__ = ["replication_findings", "replication_table", "write_replication"]

SUMMARY_FORMAT = 1


def replication_findings(result: Replication, *, exact: bool = False) -> list[str]:
    """`exact` is for the terminal, which also gives what rests on a few patients."""
    count, found = result.cluster_count, [str(at + 1) for at in np.flatnonzero(result.replicated)]
    if not result.predictive:
        reason = "Clustered on their own, these patients show no subgroups at all."
    else:
        which = f"all {count}" if len(found) == count else f"{len(found) or 'none'} of the {count}"
        named = f" (cluster{'s' * (len(found) > 1)} {some_of(found, count)})" * (0 < len(found) < count)
        reason = f"When these patients are clustered on their own, {which} are found again{named}."
    headline = f"The clusters are {result.verdict} in {result.dataset.name}."
    lines, cohort = [headline, reason, *outcomes.outcome_findings(result, exact=exact)], result.dataset.cohort
    counts = zip(cohort.features, patients_per_feature(cohort), strict=True)
    if absent := [feature.name for feature, n in counts if not n and feature.kind != "event"]:
        # The first cohort's rare features are among them, and a report names none of those.
        named = f" ({some_of(absent, 10)})" if exact else ""
        lines.append(
            f"These patients have no usable value of {len(absent)} of the {len(cohort.features)} features "
            f"that made the clusters{named}, which weakens the comparison."
        )
    return lines


def replication_table(result: Replication, *, exact: bool = False) -> pd.DataFrame:
    bands = [HIDDEN if low is None else f"{low:.1f} to {low + 0.1:.1f}" for low in _overlaps(result)]
    return pd.DataFrame(
        {
            "Cluster": np.arange(result.cluster_count) + 1,
            "Patients assigned": _sizes(result) if exact else shown_partition(_sizes(result)),
            "Found again": np.where(result.replicated, "yes", "no"),
            "Overlap": result.jaccard.round(2) if exact else bands,
        }
    )


def write_replication(result: Replication, first_cohort: str, folder: OutputFolder) -> None:
    report_files = ("index.html", "summary.json", "table_one.csv", "outcome.csv", "survival.csv")
    folder.refuse_replacing(report=report_files, private=["survival.csv", "replication.csv"])
    remove(folder.report / "index.html")
    names = [f"Cluster {at + 1}" for at in range(result.cluster_count)]
    described = table_one(result.dataset.cohort, result.clustering.labels, names)
    tables = {
        folder.report / "table_one.csv": described,
        folder.report / "outcome.csv": outcomes.rate_table(result),
        folder.report / "survival.csv": outcomes.shareable_curves(result),
        folder.private / "survival.csv": outcomes.exact_curves(result),
        folder.private / "replication.csv": replication_table(result, exact=True),
    }
    for path, table in tables.items():
        if table.empty:
            remove(path)
        else:
            write_csv(path, table)
    summary: dict[str, Any] = {
        "format": SUMMARY_FORMAT,
        "cohort": result.dataset.name,
        "first_cohort": first_cohort,
        "verdict": result.verdict,
        "replicated": result.replicated.tolist(),
        "jaccard": _overlaps(result),
        "ari": round(result.agreement, 1),
        "gain": round(result.gain, 3),
        "log_rank": result.survival and outcomes.shareable_log_rank(result.survival),
    }
    write_json(folder.report / "summary.json", summary)
    write_page(
        folder.report / "index.html",
        "replication.html",
        summary=summary,
        synthetic=result.dataset.synthetic,
        findings=replication_findings(result),
        clusters=replication_table(result),
        threshold=STABLE,
        gain_error=result.gain_error,
        outcomes=outcomes.outcome_section(result),
        table_one=described,
        flow=flow_table(result.dataset),
        versions=versions("numpy", "scipy", "scikit-learn"),
    )


def _sizes(result: Replication) -> np.ndarray:
    return np.bincount(result.clustering.labels, minlength=result.cluster_count)


def _overlaps(result: Replication) -> list[float | None]:
    """To one decimal, rounded down: an overlap is a ratio of counts, which more digits would give away."""
    shown = describable(_sizes(result))
    return [
        float(np.floor(10 * j) / 10) if ok else None
        for j, ok in zip(result.jaccard.clip(max=0.99), shown, strict=True)
    ]
