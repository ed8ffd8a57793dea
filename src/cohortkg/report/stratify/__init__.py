"""Write a stratification: aggregates to `report/`, and all that is patient-level to `private/`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortkg.errors import some_of
from cohortkg.graph import write_graph
from cohortkg.report.cohort_tables import cleaning_table, flow_table, table_one
from cohortkg.report.disclosure import SMALLEST_COUNT
from cohortkg.report.group_tests import differing_features, group_test_table
from cohortkg.report.page import versions, write_page
from cohortkg.report.stratify import outcomes, text
from cohortkg.report.stratify.patient_map import write_map
from cohortkg.report.stratify.plots import biomarker_plot, floor_plot, k_plot
from cohortkg.report.stratify.profiles import class_map, heat_map
from cohortkg.saved.clusters import FittedClusters
from cohortkg.saved.description import Source
from cohortkg.saved.folder import check_destination
from cohortkg.storage import OutputFolder, protecting, remove, write_csv, write_json
from cohortkg.stratify import METHODS, Stratification
from cohortkg.stratify.levels import number_text
from cohortkg.stratify.methods import DESCRIPTIONS
from cohortkg.stratify.missingness import paired_differences

__all__ = ["open_folder", "write_stratification"]

SUMMARY_FORMAT = 1
_SCORES = {
    "nmi": "NMI with the label",
    "ari": "ARI with the label",
    "self_nmi": "NMI with the clusters before masking",
    "self_ari": "ARI with the clusters before masking",
}
_PACKAGES = ("numpy", "scipy", "scikit-learn")
_METHOD_PACKAGES = {"transe": ("pykeen", "torch"), "impute_umap": ("umap-learn",)}
_REPORT_FILES = (
    "index.html", "summary.json", "table_one.csv", "biomarkers.csv", "outcome.csv", "survival.csv",
    "missingness.csv", "missingness_differences.csv",
)  # fmt: skip
_PRIVATE_FILES = (
    "clusters.csv", "unclustered.csv", "profiles.csv", "classes.csv", "giveaways.csv", "held_out.csv",
    "survival.csv", "graph.nt", "map.html",
)  # fmt: skip


def open_folder(out: str | Path) -> OutputFolder:
    """Refuse a folder in which a file of the user's would be replaced, before anything in it changes."""
    folder = OutputFolder.open(out, "stratify")
    folder.refuse_replacing(report=_REPORT_FILES, private=_PRIVATE_FILES)
    check_destination(folder.private / "model")
    return folder


def write_stratification(
    result: Stratification, out: OutputFolder | str | Path, source: Source | None = None
) -> OutputFolder:
    """`source` says how a dataset that is no table was read, for the saved clusters."""
    with protecting(getattr(result.dataset, "files", ())):
        folder = open_folder(out.root if isinstance(out, OutputFolder) else out)
        _write(result, folder, source)
    return folder


def _write(result: Stratification, folder: OutputFolder, source: Source | None) -> None:
    # If this run is cut short, an earlier run's page must not stand beside its clusters.
    remove(folder.report / "index.html")
    write_csv(folder.private / "clusters.csv", result.clusters)
    FittedClusters.create(result, source).save(folder.private / "model")
    write_csv(folder.private / "unclustered.csv", pd.DataFrame({"patient": result.unclustered}))
    profiles = result.profiles.assign(cluster=result.profiles["cluster"] + 1).round(2)
    write_csv(folder.private / "profiles.csv", profiles)
    classes = result.class_counts.rename_axis(columns="class").stack().rename("patients").reset_index()
    write_csv(folder.private / "classes.csv", classes)
    write_csv(folder.private / "giveaways.csv", result.giveaways.round(3))
    write_csv(folder.private / "held_out.csv", result.biomarkers)
    if result.survival:
        write_csv(folder.private / "survival.csv", outcomes.exact_curves(result))
    else:
        remove(folder.private / "survival.csv")
    # The checks have passed this graph, or the user has allowed what they found.
    write_graph(result.prepared.graph, folder.private / "graph.nt", allow=["leakage"])
    write_map(result, folder.private / "map.html")

    described = table_one(result.dataset.cohort, result.clustering.labels, text.cluster_names(result))
    for name, table in _tables(result, described).items():
        if table is None or table.empty:
            remove(folder.report / name)
        else:
            write_csv(folder.report / name, table)
    write_json(folder.report / "summary.json", _summary(result))
    write_page(folder.report / "index.html", "stratify.html", **_context(result, described))


def _tables(result: Stratification, described: pd.DataFrame) -> dict[str, pd.DataFrame | None]:
    """Statistics are rounded, as their last digits could be solved for a hidden count."""
    runs = differences = None
    if study := result.missingness:
        runs = _shareable_runs(result, study.runs).round(3).round({"hidden": 2})
        differences = pd.concat(
            paired_differences(study.runs, score, result.settings.method).assign(score=score).round(3)
            for score in _scores(result)
        )
    return {
        "table_one.csv": described,
        "biomarkers.csv": text.shareable_biomarkers(result),
        "outcome.csv": outcomes.rate_table(result),
        "survival.csv": outcomes.shareable_curves(result),
        "missingness.csv": runs,
        "missingness_differences.csv": differences,
    }


def _shareable_runs(result: Stratification, runs: pd.DataFrame) -> pd.DataFrame:
    """A run that a mask did not change may give the reported clusters, so it is rounded as they are."""
    coarse = runs.round(dict.fromkeys(["nmi", "ari"], text.label_decimals(result)))
    return runs.mask(runs["self_ari"] == 1, coarse, axis=0)


def _summary(result: Stratification) -> dict[str, Any]:
    def rounded(value: float, decimals: int = 3) -> float | None:
        return None if np.isnan(value) else round(float(value), decimals)

    stability, (nmi, ari) = result.stability, result.agreement
    return {
        "format": SUMMARY_FORMAT,
        "cohort": result.dataset.name,
        "method": result.settings.method,
        "k": result.k,
        "verdict": stability.verdict,
        "jaccard": [rounded(value) for value in stability.jaccard],
        "seed_ari": rounded(stability.seed_agreement.mean()),
        "resample_ari": rounded(stability.resample_agreement.mean()),
        "gain": rounded(stability.gain),
        "label": result.label and result.label.name,
        "nmi": rounded(nmi, text.label_decimals(result)),
        "ari": rounded(ari, text.label_decimals(result)),
        "log_rank": result.survival and outcomes.shareable_log_rank(result.survival),
        "share_from_testing": round(result.share_from_testing, 2),
        "kept_out": result.prepared.kept_out,
        "biomarkers": differing_features(text.shareable_biomarkers(result)),
        "giveaways": result.giveaways["feature"].unique().tolist(),
        "let_through": result.prepared.let_through,
        "settings": {key: value for key, value in asdict(result.settings).items() if key != "checks"},
    }


def _context(result: Stratification, described: pd.DataFrame) -> dict[str, Any]:
    settings, levels = result.settings, result.prepared.levels
    packages = [name for method in settings.compared for name in _METHOD_PACKAGES.get(method, ())]
    section, outcome = outcomes.outcome_section(result), result.dataset.outcome
    # Bands beside the rates or curves could be solved for a hidden one.
    label = (
        None if section and result.label and outcome and result.label.name == outcome.name else result.label
    )
    return {
        "name": result.dataset.name,
        "synthetic": result.dataset.synthetic,
        "table_one": described,
        "description": DESCRIPTIONS[settings.method],
        "settings": settings,
        "findings": text.findings(result),
        "warnings": text.warnings(result),
        "clusters": text.cluster_table(result),
        "heat_map": heat_map(result, described),
        "technical_findings": text.technical_findings(result),
        "outcomes": section,
        "share_from_testing": result.share_from_testing,
        "stability": _stability_table(result),
        "k_plot": None if result.k_scores is None else k_plot(result.k_scores, result.k),
        "biomarkers": group_test_table(text.shareable_biomarkers(result)),
        "biomarker_plot": biomarker_plot(result),
        "label": label,
        "class_map": label and class_map(result),
        "giveaways": text.giveaway_table(result),
        "study": _study(result),
        "concepts": len(result.edges.levels),
        "kept_out": result.prepared.kept_out,
        "repeated": some_of(levels.repeated, 20),
        "flow": flow_table(result.dataset),
        "cutoffs": _cutoff_table(result),
        "cleaning": cleaning_table(result.dataset),
        "versions": versions(*_PACKAGES, *packages, *(["statsmodels"] if result.survival else [])),
    }


def _stability_table(result: Stratification) -> pd.DataFrame:
    stability = result.stability
    rows = [
        (check, f"ARI {found.mean():z.2f}, lowest {found.min():z.2f}")
        for check, found in (
            (f"Other seeds ({len(stability.seed_agreement)})", stability.seed_agreement),
            (f"Resamples ({len(stability.resample_agreement)})", stability.resample_agreement),
        )
    ]
    gain = f"gain {stability.gain:z.2f} nats per patient, standard error {stability.gain_error:.2f}"
    overlaps = ", ".join(f"{number}: {value:.2f}" for number, value in enumerate(stability.jaccard, start=1))
    return pd.DataFrame(
        [("Jaccard, by cluster", overlaps), *rows, ("Hidden features", gain)], columns=["Check", "Result"]
    )


def _cutoff_table(result: Stratification) -> pd.DataFrame:
    """The quantiles of a rarely measured quantity are single patients' values, and are not listed."""
    edges, cutoffs, stated = result.edges, result.prepared.levels.cutoffs, result.settings.cutoffs
    fewest = pd.Series(edges.totals).groupby(edges.feature_of).min()
    rows = []
    for position, count in fewest.items():
        if (feature := edges.features[position]).name in cutoffs:
            is_stated = feature.name in stated
            cuts = ", ".join(number_text(cutoff) for cutoff in cutoffs[feature.name])
            shown = cuts if is_stated or count >= SMALLEST_COUNT else "hidden"
            rows.append((feature.label, shown, "stated" if is_stated else "quantiles"))
    return pd.DataFrame(rows, columns=["Quantity", "Cut-offs", "From"])


def _scores(result: Stratification) -> list[str]:
    return list(_SCORES)[list(_SCORES).index(text.study_score(result)) :]


def _study(result: Stratification) -> dict[str, Any] | None:
    if (study := result.missingness) is None:
        return None
    runs, scores, hardest = _shareable_runs(result, study.runs), _scores(result), study.runs["rate"].max()
    sections = [
        {
            "title": _SCORES[score],
            "floors": text.floor_table(runs, score),
            "differences": text.difference_table(runs, score, result.settings.method),
        }
        for score in scores
    ]
    return {
        "driver": study.driver,
        "rate": hardest,
        "hidden": runs.loc[runs["rate"] == hardest, "hidden"].mean(),
        "sampled": study.patients if study.patients < len(result.edges) else None,
        "plot": floor_plot(runs, scores[0], _SCORES[scores[0]]),
        "sections": sections,
        "methods": METHODS,
        "left_out": [method for method in METHODS if method not in result.settings.compared],
    }
