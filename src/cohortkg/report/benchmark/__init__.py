"""Write a benchmark's `report/`, which holds aggregates only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohortkg.comparison.statistics import MARGIN
from cohortkg.report.benchmark import plots, text
from cohortkg.report.benchmark.checks import checks_table, hops_table
from cohortkg.report.benchmark.single_features import (
    alone_plot,
    one_feature_sentences,
    range_sentences,
    range_table,
)
from cohortkg.report.cohort_tables import cleaning_table, flow_table, table_one
from cohortkg.report.disclosure import is_small, shown_count
from cohortkg.report.page import versions, write_page
from cohortkg.storage import OutputFolder, locked, write_csv
from cohortkg.sweep.results import Results
from cohortkg.sweep.single_features import MAX_COLUMNS, Diagnosis
from cohortkg.sweep.study import Study

__all__ = ["write_report"]

_PACKAGES = ("numpy", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "pyshacl", "pyoxigraph")
_SIZE_STEP = 50


def write_report(results: Results) -> None:
    folder, scores = OutputFolder.open(results.folder.root, "benchmark"), results.scores
    sections = [_section(study, results.studies, results.diagnoses[study]) for study in results.studies]
    # Two sweeps that end together must not mix their files.
    with locked(folder.private / "report"):
        write_csv(folder.private / "scores.csv", scores)
        write_csv(folder.report / "folds.csv", pd.concat(map(_public_scores, results.studies)).round(6))
        write_csv(folder.report / "comparisons.csv", results.comparisons)
        write_page(
            folder.report / "index.html",
            "benchmark.html",
            studies=sections,
            margin=MARGIN,
            versions=versions(*_PACKAGES),
        )


def _public_scores(study: Study) -> pd.DataFrame:
    """Accuracy and F1 are ratios of small counts where folds are small, so they stay private there."""
    scores = study.scores.drop(columns=study.scores.filter(like="f1_").columns)
    if "accuracy" in scores:
        sizes = np.array([len(study.splits[fold].test) for fold in scores["fold"]])
        right = np.rint(scores["accuracy"] * sizes)
        scores["accuracy"] = scores["accuracy"].mask(
            [is_small(r) or is_small(n - r) for r, n in zip(right, sizes, strict=True)]
        )
    return scores


def _section(study: Study, studies: Sequence[Study], diagnosis: Diagnosis) -> dict[str, Any]:
    cohort, outcome = study.dataset.cohort, study.outcome
    overlapping = [
        s
        for s in studies
        if s is not study and not set(cohort.patients).isdisjoint(s.dataset.cohort.patients)
    ]
    # Tables of overlapping cohorts could be subtracted from each other, so only the first has any.
    is_described = all(studies.index(other) > studies.index(study) for other in overlapping)
    size = (
        shown_count(len(cohort))
        if is_described
        else f"about {max(round(len(cohort) / _SIZE_STEP), 1) * _SIZE_STEP:,}"
    )
    section: dict[str, Any] = {
        "name": study.name,
        "size": size,
        "outcome": outcome.name,
        "landmark": cohort.landmark,
        "folds": study.folds,
        "answer": [*text.answer(study), *one_feature_sentences(study, diagnosis)],
        "cautions": [*text.cautions(study), *range_sentences(diagnosis)],
        "has_runs": bool(study.runs),
        "is_described": is_described,
        "alone_plot": alone_plot(study, diagnosis),
        "most_columns": None if diagnosis.is_complete else MAX_COLUMNS,
        "has_ranges": any(feature.plausible for feature in cohort.features),
    }
    if is_described:
        section |= {
            "ranges": range_table(diagnosis),
            "flow": flow_table(study.dataset),
            "cleaning": cleaning_table(study.dataset),
            "table_one": table_one(cohort, outcome.labels, outcome.classes),
        }
    if study.runs:
        section |= {
            "runs": text.run_table(study),
            "comparisons": text.comparison_table(study),
            "settings": text.settings_table(study),
            "checks": checks_table(study),
            "hops": hops_table(study),
            "forest_plot": plots.forest_plot(study),
            "folds_plot": plots.folds_plot(study),
            "curves_plot": plots.curves_plot(study),
            "importance_plot": plots.importance_plot(study),
            "hops_plot": plots.hops_plot(study),
        }
    return section
