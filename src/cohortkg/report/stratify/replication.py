"""Write what a second cohort says of saved clusters, under disclosure control."""

from typing import Any

import numpy as np
import pandas as pd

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


def replication_findings(result: Replication) -> list[str]:
    count, found = result.cluster_count, [str(at + 1) for at in np.flatnonzero(result.replicated)]
    if not result.predictive:
        reason = "Clustered on their own, these patients show no subgroups at all."
    else:
        which = f"all {count}" if len(found) == count else f"{len(found) or 'none'} of the {count}"
        named = f" (cluster{'s' * (len(found) > 1)} {some_of(found, count)})" * (0 < len(found) < count)
        reason = f"When these patients are clustered on their own, {which} are found again{named}."
    headline = f"The clusters are {result.verdict} in {result.dataset.name}."
    return [headline, reason, *outcomes.outcome_findings(result)]


def replication_table(result: Replication) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Cluster": np.arange(result.cluster_count) + 1,
            "Patients assigned": shown_partition(_sizes(result)),
            "Found again": np.where(result.replicated, "yes", "no"),
            "Overlap": [
                HIDDEN if overlap is None else f"{overlap:.1f} to {overlap + 0.1:.1f}"
                for overlap in _overlaps(result)
            ],
        }
    )


def write_replication(result: Replication, first_cohort: str, folder: OutputFolder) -> None:
    remove(folder.report / "index.html")
    names = [f"Cluster {at + 1}" for at in range(result.cluster_count)]
    described = table_one(result.dataset.cohort, result.clustering.labels, names)
    rates, log_rank = (
        outcomes.rate_table(result),
        result.survival and outcomes.shareable_log_rank(result.survival),
    )
    tables = {
        folder.report / "table_one.csv": described,
        folder.report / "outcome.csv": rates,
        folder.report / "survival.csv": outcomes.shareable_curves(result),
        folder.private / "survival.csv": result.survival.curves if result.survival else pd.DataFrame(),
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
        "log_rank": log_rank,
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
        outcome=result.dataset.outcome,
        rates=rates,
        survival=result.survival,
        survival_plot=outcomes.survival_plot(result),
        survival_table=outcomes.survival_table(result),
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
