"""Write a benchmark's `report/`, which holds aggregates only, and its tables in `private/`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortkg.cohort.plausibility import implausible
from cohortkg.cohort.rarity import first_rows
from cohortkg.report.benchmark import breakdowns, plots, tables
from cohortkg.report.benchmark.answer import answer
from cohortkg.report.benchmark.cautions import cautions
from cohortkg.report.benchmark.checks import checks_table, hops_table
from cohortkg.report.benchmark.files import write_exhibits
from cohortkg.report.benchmark.methods import glossary, methods, population, tripod_table
from cohortkg.report.benchmark.outcomes import OutcomeView, view_of
from cohortkg.report.benchmark.precision import Precision
from cohortkg.report.benchmark.ranges import range_sentences, range_table
from cohortkg.report.benchmark.scorecard import scorecard
from cohortkg.report.benchmark.single_features import one_feature_sentences, single_features_plot
from cohortkg.report.cohort_tables import cleaning_table, counts_table, flow_table, table_one
from cohortkg.report.disclosure import shown_count
from cohortkg.report.exact_table import exact_table_one
from cohortkg.report.page import versions, write_page
from cohortkg.storage import OutputFolder, file_digest, locked, write_csv, write_text
from cohortkg.sweep.keys import key_of, package_key
from cohortkg.sweep.results import Results, load_results
from cohortkg.sweep.single_features import SingleFeature

__all__ = ["update_report", "write_report"]

_PACKAGES = ("numpy", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "pyshacl", "pyoxigraph")
_KEY_FILE = ".report-key"
_SIZE_STEP = 50


def write_report(results: Results | str | Path) -> Results:
    """Write the report of some results, or of those stored in a folder. It trains nothing."""
    results = results if isinstance(results, Results) else load_results(results)
    folder = OutputFolder.open(results.folder.root, "benchmark")
    # Two sweeps that end together must not mix their files.
    with locked(folder.private / "report"):
        _write(results, folder)
        write_text(folder.private / _KEY_FILE, _key(results), overwrite=True)
    return results


def update_report(results: Results) -> Results:
    """Write the report, unless the folder has it whole, as this code drew it from these results."""
    record = results.folder.private / _KEY_FILE
    with locked(results.folder.private / "report"):
        is_current = record.exists() and record.read_bytes() == _key(results).encode()
    return results if is_current else write_report(results)


def _key(results: Results) -> str:
    """Of all that a report is drawn from, and of its files as they are now."""
    files = sorted([*results.folder.report.glob("*"), *results.folder.private.glob("*.csv")])
    written = [(path.name, file_digest(path)) for path in files if path.is_file()]
    return key_of(results.studies, package_key(), versions(*_PACKAGES, "jinja2", "matplotlib"), written)


def _write(results: Results, folder: OutputFolder) -> None:
    used = versions(*_PACKAGES)
    shown = [Precision.of_report(study, results.studies) for study in results.studies]
    views = list(map(view_of, shown))
    sections = [_section(view, results.single_features[view.study], used) for view in views]
    learning_curves = breakdowns.learning_curves(shown)
    exhibits = dict(_exhibits(sections)) | (
        {"figure-learning-curves.svg": learning_curves} if learning_curves else {}
    )
    shared = {
        "folds": tables.shared_scores,
        "comparisons": tables.shared_comparisons,
        "importance": tables.shared_importance,
    }
    private = {name: getattr(results, name) for name in ("scores", "predictions", "metrics", "subgroups")}
    private["table-1"] = pd.concat(
        exact_table_one(view.study.people.cohort, *view.columns()).assign(Cohort=view.study.name)
        for view in views
    )
    for name, table in private.items():
        write_csv(folder.private / f"{name}.csv", table)
    for name, table_of in shared.items():
        write_csv(folder.report / f"{name}.csv", pd.concat(map(table_of, shown)))
    write_exhibits(folder.report, exhibits)
    write_page(
        folder.report / "index.html",
        "benchmark.html",
        studies=sections,
        learning_curves=learning_curves,
        versions=used,
    )


def _section(view: OutcomeView, alone: Sequence[SingleFeature], used: Mapping[str, str]) -> dict[str, Any]:
    """What the page shows of one study. Its `tables` and `figures` are also written as files."""
    study, shown = view.study, view.shown
    people, out_of_range = study.people.cohort, implausible(study.people.cohort) if shown.is_described else []
    size = shown_count(len(people)) if shown.is_described else _about(len(people))
    studied = population(study.dataset, size, _about(len(study.dataset.cohort)))
    own_tables = _cohort_tables(view) if shown.is_described else {}
    own_tables["earlier-runs"] = tables.earlier_table(shown)
    figures, curves = {}, []
    if study.runs:
        own_tables |= {
            "models": glossary(view),
            "scores": tables.run_table(shown),
            "metrics": breakdowns.metric_table(shown),
            "calibration": breakdowns.calibration_table(shown),
            "subgroups": breakdowns.subgroup_table(shown),
            "differences": tables.comparison_table(shown),
            "schemas": scorecard(shown),
            "ranges": range_table(out_of_range),
            "checks": checks_table(study),
            "hops": hops_table(study),
            "settings": tables.settings_table(study),
        }
        curves = [figure for figure in view.figures() if figure.plot] if shown.shows_curves else []
        figures = {
            "differences": plots.forest_plot(shown),
            "folds": plots.folds_plot(shown),
            "subgroups": breakdowns.subgroup_plot(shown),
            "importance": plots.importance_plot(shown),
            "single-features": single_features_plot(shown, alone),
            "hops": plots.hops_plot(study),
            **{figure.name: figure.plot for figure in curves},
        }
    own_tables = {name: table for name, table in own_tables.items() if not table.empty}
    if study.runs:
        own_tables["tripod-ai"] = tripod_table(study, list(own_tables))
    folds = study.runs[0].record.folds if study.runs else None
    return {
        "name": study.name,
        "population": studied,
        "start": study.dataset.start,
        "group_name": study.dataset.group_name,
        "outcome": view,
        "counts": view.counts() if shown.is_described else "",
        "landmark": study.landmark,
        "design": study.splits.design,
        "interval_method": study.intervals.method,
        "folds": folds and {"seed": folds.seed} | {k: v for k, v in folds.given.items() if k != "test"},
        "metric": study.task.primary.label,
        "margin": study.task.margin,
        "answer": [*answer(shown), *one_feature_sentences(shown, alone)],
        "cautions": [*cautions(shown, alone), *range_sentences(out_of_range)],
        "exclusions": [step.reason for step in study.dataset.exclusions],
        "has_runs": bool(study.runs),
        "has_ranges": any(feature.plausible for feature in people.features),
        "has_subgroups": not study.subgroups.empty,
        "is_by_site": len(study.splits.names) > 1,
        "is_described": shown.is_described,
        "is_coarse": shown.is_coarse(*study.runs),
        "methods": methods(view, studied, used) if study.runs else [],
        "tables": own_tables,
        "figures": {name: plot for name, plot in figures.items() if plot},
        "curves": curves,
    }


def _cohort_tables(view: OutcomeView) -> dict[str, pd.DataFrame]:
    study, dataset = view.study, view.study.dataset
    found = {"cleaning": cleaning_table(dataset), "1": table_one(study.people.cohort, *view.columns())}
    # Its steps count rows, and so say nothing certain of people.
    if dataset.groups is None:
        found["flow"] = flow_table(dataset)
    if study.splits.names:
        sets = study.splits.test_sets[first_rows(dataset)]
        found["test-sets"] = counts_table(
            "Test set", np.where(sets == "", "development", sets), *view.groups()
        )
    return found


def _exhibits(sections: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each file's name and content. With several studies, the names end in the study's number."""
    for number, section in enumerate(sections, 1):
        ending = f"-study{number}" * (len(sections) > 1)
        yield from ((f"table-{name}{ending}.csv", table) for name, table in section["tables"].items())
        yield from ((f"figure-{name}{ending}.svg", plot) for name, plot in section["figures"].items())
        if section["methods"]:
            yield f"methods{ending}.txt", "\n\n".join(section["methods"])


def _about(count: int) -> str:
    return f"about {max(round(count / _SIZE_STEP), 1) * _SIZE_STEP:,}"
