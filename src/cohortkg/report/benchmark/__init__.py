"""Write a benchmark's `report/`, which holds aggregates only, and its tables in `private/`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cohortkg.cohort.plausibility import implausible
from cohortkg.report.benchmark import plots, tables
from cohortkg.report.benchmark.answer import answer
from cohortkg.report.benchmark.cautions import cautions
from cohortkg.report.benchmark.checks import checks_table, hops_table
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.ranges import range_sentences, range_table
from cohortkg.report.benchmark.scorecard import scorecard
from cohortkg.report.benchmark.single_features import one_feature_sentences, single_features_plot
from cohortkg.report.cohort_tables import cleaning_table, flow_table, table_one
from cohortkg.report.disclosure import shown_count
from cohortkg.report.page import versions, write_page
from cohortkg.storage import OutputFolder, locked, write_csv
from cohortkg.sweep.results import Results, load_results
from cohortkg.sweep.single_features import SingleFeature

__all__ = ["write_report"]

_PACKAGES = ("numpy", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "pyshacl", "pyoxigraph")
_SIZE_STEP = 50


def write_report(results: Results | str | Path) -> Results:
    """Write the report of some results, or of those stored in a folder. It trains nothing."""
    results = results if isinstance(results, Results) else load_results(results)
    folder = OutputFolder.open(results.folder.root, "benchmark")
    shown = [Precision.of_report(study, results.studies) for study in results.studies]
    sections = [_section(own, results.single_features[own.study]) for own in shown]
    shared = {
        "folds": tables.shared_scores,
        "comparisons": tables.shared_comparisons,
        "importance": tables.shared_importance,
    }
    # Two sweeps that end together must not mix their files.
    with locked(folder.private / "report"):
        write_csv(folder.private / "scores.csv", results.scores)
        write_csv(folder.private / "predictions.csv", results.predictions)
        for name, table_of in shared.items():
            write_csv(folder.report / f"{name}.csv", pd.concat(map(table_of, shown)))
        write_page(
            folder.report / "index.html", "benchmark.html", studies=sections, versions=versions(*_PACKAGES)
        )
    return results


def _section(shown: Precision, alone: Sequence[SingleFeature]) -> dict[str, Any]:
    study = shown.study
    people, outcome = study.people.cohort, study.people.require_outcome()
    is_grouped, out_of_range = study.dataset.groups is not None, implausible(people)
    section: dict[str, Any] = {
        "name": study.name,
        "size": shown_count(len(people)) if shown.is_described else _about(len(people)),
        "rows": _about(len(study.dataset.cohort)) if is_grouped else None,
        "outcome": outcome.name,
        "landmark": people.landmark,
        "design": study.splits.design,
        "folds": study.runs[0].record.folds if study.runs else None,
        "metric": study.task.primary.label,
        "margin": study.task.margin,
        "answer": [*answer(shown), *one_feature_sentences(shown, alone)],
        "cautions": [*cautions(shown, alone), *range_sentences(out_of_range if shown.is_described else [])],
        "has_runs": bool(study.runs),
        "is_described": shown.is_described,
        "is_coarse": shown.is_coarse(*study.runs),
        "has_ranges": any(feature.plausible for feature in people.features),
        "earlier": tables.earlier_table(shown),
    }
    if shown.is_described:
        section |= {
            "ranges": range_table(out_of_range),
            # Its steps count rows, and so say nothing certain of people.
            "flow": None if is_grouped else flow_table(study.dataset),
            "exclusions": [step.reason for step in study.dataset.exclusions],
            "cleaning": cleaning_table(study.dataset),
            "table_one": table_one(people, outcome.labels, outcome.classes),
        }
    if study.runs:
        section |= {
            "runs": tables.run_table(shown),
            "comparisons": tables.comparison_table(shown),
            "settings": tables.settings_table(study),
            "scorecard": scorecard(shown),
            "checks": checks_table(study),
            "hops": hops_table(study),
            "forest_plot": plots.forest_plot(shown),
            "folds_plot": plots.folds_plot(shown),
            "curves_plot": plots.curves_plot(shown),
            "importance_plot": plots.importance_plot(shown),
            "single_features_plot": single_features_plot(shown, alone),
            "hops_plot": plots.hops_plot(study),
        }
    return section


def _about(count: int) -> str:
    return f"about {max(round(count / _SIZE_STEP), 1) * _SIZE_STEP:,}"
