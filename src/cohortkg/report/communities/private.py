"""What the communities say of each patient: tables, and a page that draws each split."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.communities import Analysis, Community, Network
from cohortkg.communities.associations import Associations
from cohortkg.report.communities.text import eigenvalue, findings, warnings
from cohortkg.report.page import write_page
from cohortkg.storage import remove, write_csv

__all__ = ["PRIVATE_FILES", "memberships", "write_explorer", "write_tables"]

PRIVATE_FILES = (
    "memberships.csv", "associations.csv", "diseases.csv", "communities.csv", "characteristic.csv",
    "explorer.html",
)  # fmt: skip
# More than this is neither legible nor quick to lay out.
MAX_DRAWN_PATIENTS, MAX_DRAWN_DISEASES = 250, 250
MAX_DRAWN_COMMUNITIES = 300
_CURVE_POINTS = 200


def memberships(analysis: Analysis) -> pd.DataFrame:
    """A row per patient, with those who have no edge, and so no community, last."""
    nodes = analysis.nodes().astype({"community": "Int64"})
    patients = nodes[nodes["kind"] == "patient"].drop(columns=["kind", "name"])
    names = {int(community.number): community.name for community in analysis.communities}
    patients["community_name"] = patients["community"].map(names)
    unlinked = pd.DataFrame({"id": pd.Series(analysis.network.unlinked, dtype=str), "degree": 0})
    everyone = pd.concat([patients, unlinked], ignore_index=True)
    columns = ["patient", "community", "side", "fiedler", "diseases", "community_name"]
    return everyone.rename(columns={"id": "patient", "degree": "diseases"})[columns]


def write_tables(analysis: Analysis, folder: Path, associations: Associations | None = None) -> None:
    """Write the tables of patients, diseases, communities, characteristic diseases and associations."""
    write_csv(folder / "memberships.csv", memberships(analysis))
    if associations:
        write_csv(folder / "associations.csv", associations.tests)
    else:
        remove(folder / "associations.csv")
    nodes = analysis.nodes()
    diseases = nodes[nodes["kind"] == "disease"].rename(columns={"id": "disease", "degree": "patients"})
    diseases = diseases.sort_values("patients", ascending=False, kind="stable")
    write_csv(
        folder / "diseases.csv", diseases[["disease", "name", "patients", "community", "side", "fiedler"]]
    )
    write_csv(folder / "communities.csv", pd.DataFrame(map(_measures, analysis.walk())))
    characteristic = [
        {"community": community.number, **asdict(each)}
        for community in analysis.walk()
        for each in community.characteristic
    ]
    columns = ["community", "disease", "patients", "share", "share_elsewhere"]
    write_csv(folder / "characteristic.csv", pd.DataFrame(characteristic, columns=columns))


def _measures(community: Community) -> dict[str, Any]:
    measures = {
        "community": community.number,
        "patients": community.patients,
        "diseases": community.diseases,
        "edges": community.edges,
        "conductance": community.conductance,
    }
    for column, prefix, spectrum in (
        ("algebraic_connectivity", "", community.plain),
        ("normalised_connectivity", "normalised_", community.normalised),
    ):
        if spectrum:
            measures |= {
                column: spectrum.value,
                f"{prefix}state": spectrum.state,
                f"{prefix}residual": spectrum.residual,
            }
    return measures | {"name": community.name}


def write_explorer(analysis: Analysis, path: Path) -> None:
    """One self-contained page that draws each community, and each side that was split again."""
    examined = [community for community in analysis.walk() if community.plain]
    largest = set(sorted(examined, key=lambda community: -community.patients)[:MAX_DRAWN_COMMUNITIES])
    communities = [_drawing(analysis, community) for community in examined if community in largest]
    write_page(
        path,
        "explorer.html",
        communities=communities,
        left_out=len(examined) - len(communities),
        headline=findings(analysis, exact=True)[0],
        warnings=warnings(analysis),
    )


def _drawing(analysis: Analysis, community: Community) -> dict[str, Any]:
    network = analysis.network
    values = np.zeros(len(community.nodes)) if community.vector is None else community.vector
    drawn = _sample(network, community, values)
    nodes = community.nodes[drawn]
    links = network.adjacency[nodes][:, nodes].tocoo()
    spectrum = community.plain if analysis.laplacian == "plain" else community.normalised
    return {
        "number": community.number,
        "name": community.name,
        "patients": community.patients,
        "diseases": community.diseases,
        "conductance": "undefined" if math.isnan(community.conductance) else f"{community.conductance:.2f}",
        "plain": eigenvalue(community.plain),
        "normalised": eigenvalue(community.normalised),
        "state": spectrum and spectrum.state,
        "groups": [_group(group) for group in (community, *community.sides)],
        "nodes": [
            {
                "label": network.patients[node]
                if node < len(network.patients)
                else network.names[node - len(network.patients)],
                "patient": node < len(network.patients),
                "value": float(f"{value:.4g}"),
            }
            for node, value in zip(nodes.tolist(), values[drawn], strict=True)
        ],
        "links": np.column_stack(links.coords)[links.coords[0] < links.coords[1]].tolist(),
        "curve": [float(f"{value:.4g}") for value in np.sort(values)[_spread(len(values), _CURVE_POINTS)]],
    }


def _group(community: Community) -> dict[str, Any]:
    characteristic = [
        [
            each.disease,
            each.patients,
            *("" if math.isnan(x) else f"{x:.0%}" for x in (each.share, each.share_elsewhere)),
        ]
        for each in community.characteristic
    ]
    return {
        "number": community.number,
        "name": community.name,
        "patients": community.patients,
        "diseases": community.diseases,
        "characteristic": characteristic,
    }


def _sample(network: Network, community: Community, values: NDArray[np.float64]) -> NDArray[np.intp]:
    """Positions of the nodes to draw: patients along the Fiedler vector, and their commonest diseases."""
    order = np.argsort(values[: community.patients], kind="stable")
    patients = np.sort(order[_spread(community.patients, MAX_DRAWN_PATIENTS)])
    held = network.adjacency[community.nodes[patients]][:, community.nodes[community.patients :]].sum(axis=0)
    diseases = np.argsort(-held, kind="stable")[:MAX_DRAWN_DISEASES]
    if len(patients) < community.patients:
        diseases = diseases[held[diseases] > 0]
    return np.concatenate([patients, community.patients + np.sort(diseases)])


def _spread(length: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)
