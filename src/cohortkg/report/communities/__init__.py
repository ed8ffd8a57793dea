"""The report on communities. It holds aggregates only; the module `private` writes the rest."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from cohortkg.communities import Analysis
from cohortkg.communities.associations import Associations
from cohortkg.report.communities import plots, tables, text
from cohortkg.report.disclosure import HIDDEN, is_small, shown_count
from cohortkg.report.group_tests import group_test_table
from cohortkg.report.page import versions, write_page
from cohortkg.storage import OutputFolder, remove, write_csv, write_json

__all__ = ["REPORT_FILES", "summary", "write_report"]

SUMMARY_FORMAT = 1
REPORT_FILES = ("index.html", "summary.json", "communities.csv", "associations.csv")


def write_report(
    analysis: Analysis,
    folder: OutputFolder,
    *,
    associations: Associations | None = None,
    method: Mapping[str, str] | None = None,
    invented: bool = False,
) -> None:
    """Write the `REPORT_FILES`, of which `associations.csv` needs a patient table.

    Args:
        method: Lines that say how the edges came about. They name no file, as a path may name a patient.
        invented: Whether the page should say that the patients are not real.
    """
    listed = tables.community_table(analysis, sides=True)
    write_json(folder.report / "summary.json", summary(analysis))
    write_csv(folder.report / "communities.csv", listed.rename(columns=lambda name: name.replace(" ", "_")))
    tests = None
    if associations:
        shareable = text.shareable_associations(associations)
        write_csv(folder.report / "associations.csv", shareable)
        tests = group_test_table(shareable)
    else:
        remove(folder.report / "associations.csv")

    listed["also characteristic"] = [
        diseases.removeprefix(name).removeprefix("; ")
        for name, diseases in zip(listed["name"], listed["characteristic diseases"], strict=True)
    ]
    listed = listed.rename(columns=str.capitalize)
    is_side = ~listed["Community"].str.isdigit()
    sides = listed[is_side & ((listed["Patients"] != HIDDEN) | (listed["Name"] != ""))]
    measures = ["Community", "Name", "Diseases", "Conductance", "Algebraic connectivity", "Normalised"]
    cleaning = [(what, shown_count(count)) for what, count in analysis.network.cleaning.items()]
    write_page(
        folder.report / "index.html",
        "communities.html",
        invented=invented,
        findings=text.findings(analysis, associations),
        warnings=text.warnings(analysis),
        remarks=text.technical_remarks(analysis),
        communities=listed.loc[~is_side, ["Community", "Name", "Patients", "Also characteristic"]],
        unlisted=len(analysis.communities) > (~is_side).sum(),
        sides=sides[["Community", "Name", "Patients"]].set_axis(["Side", "Set apart by", "Patients"], axis=1),
        tests=tests,
        profile=tables.patient_profile(analysis, associations) if associations else None,
        shuffle_plot=plots.shuffle_plot(analysis),
        measures=listed.loc[~is_side, measures],
        laplacian=analysis.laplacian,
        shape=tables.network_table(analysis),
        degree_plot=plots.degree_plot(analysis),
        commonest=tables.commonest_diseases(analysis),
        cleaning=pd.DataFrame(cleaning, columns=["What", "Count"]),
        method=pd.DataFrame({**(method or {}), **text.method(analysis)}.items(), columns=["Step", "How"]),
        versions=versions("igraph", "pyamg", "scipy"),
    )


def summary(analysis: Analysis) -> dict[str, Any]:
    network, partition, test = analysis.network, analysis.partition, analysis.shuffle_test
    patients, unlinked, edges = (
        shown_count(n) if is_small(n) else n
        for n in map(len, (network.patients, network.unlinked, network.edges))
    )
    values = {
        "format": SUMMARY_FORMAT,
        "patients": patients,
        "patients_without_edge": unlinked,
        "diseases": len(network.diseases),
        "edges": edges,
        "components": analysis.components,
        "diameter": analysis.diameter.at_least,
        "diameter_at_most": analysis.diameter.at_most,
        "modularity": partition.modularity,
        "modularity_shuffled": test and test.modularity,
        "modularity_excess": test and test.excess,
        "shuffles": len(test.modularities) if test else 0,
        "structure": test and test.structure,
        "algebraic_connectivity": analysis.algebraic_connectivity,
        "largest_component_connectivity": analysis.plain.value,
        "largest_component_normalised_connectivity": analysis.normalised.value,
        "communities": len(analysis.communities),
        "method": partition.method,
        "resolution": partition.resolution,
        "seeds": len(partition.modularities),
        "stability": partition.stability,
        "stable": partition.stable,
    }
    return {key: None if isinstance(x, float) and math.isnan(x) else x for key, x in values.items()}
