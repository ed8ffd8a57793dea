"""What the communities say of each patient: tables, and a page that draws each split."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.communities import Analysis, Network, Part
from cohortkg.report.communities import eigenvalue
from cohortkg.report.page import write_page
from cohortkg.storage import write_csv

__all__ = ["write_explorer", "write_tables"]

# More than this is neither legible nor quick to lay out.
MAX_DRAWN_PATIENTS, MAX_DRAWN_DISEASES = 250, 250
MAX_DRAWN_PARTS = 300
_CURVE_POINTS = 200


def write_tables(analysis: Analysis, folder: Path) -> None:
    """Write `memberships.csv`, `diseases.csv`, `communities.csv` and `characteristic.csv`."""
    nodes = analysis.nodes().astype({"community": "Int64"})
    patients = nodes[nodes["kind"] == "patient"].drop(columns=["kind", "name"])
    unlinked = pd.DataFrame({"id": pd.Series(analysis.network.unlinked, dtype=str), "degree": 0})
    everyone = pd.concat([patients, unlinked]).rename(columns={"id": "patient", "degree": "diseases"})
    write_csv(folder / "memberships.csv", everyone[["patient", "community", "side", "fiedler", "diseases"]])
    diseases = nodes[nodes["kind"] == "disease"].rename(columns={"id": "disease", "degree": "patients"})
    diseases = diseases.sort_values("patients", ascending=False, kind="stable")
    write_csv(
        folder / "diseases.csv", diseases[["disease", "name", "patients", "community", "side", "fiedler"]]
    )
    write_csv(folder / "communities.csv", pd.DataFrame(map(_facts, analysis.parts())))
    traits = [{"community": part.name, **asdict(trait)} for part in analysis.parts() for trait in part.traits]
    columns = ["community", "disease", "patients", "share", "share_elsewhere"]
    write_csv(folder / "characteristic.csv", pd.DataFrame(traits, columns=columns))


def _facts(part: Part) -> dict[str, Any]:
    facts = {
        "community": part.name,
        "patients": part.patients,
        "diseases": part.diseases,
        "edges": part.edges,
        "conductance": part.conductance,
    }
    for column, prefix, spectrum in (
        ("algebraic_connectivity", "", part.plain),
        ("normalised_connectivity", "normalised_", part.normalised),
    ):
        if spectrum:
            facts |= {
                column: spectrum.value,
                f"{prefix}state": spectrum.state,
                f"{prefix}residual": spectrum.residual,
            }
    return facts


def write_explorer(analysis: Analysis, path: Path) -> None:
    """One self-contained page that draws each community, and each side that was split again."""
    examined = [part for part in analysis.parts() if part.plain]
    largest = set(sorted(examined, key=lambda part: -part.patients)[:MAX_DRAWN_PARTS])
    parts = [_drawing(analysis, part) for part in examined if part in largest]
    write_page(path, "explorer.html", parts=parts, left_out=len(examined) - len(parts))


def _drawing(analysis: Analysis, part: Part) -> dict[str, Any]:
    network = analysis.network
    values = np.zeros(len(part.nodes)) if part.vector is None else part.vector
    drawn = _sample(network, part, values)
    nodes = part.nodes[drawn]
    links = network.adjacency[nodes][:, nodes].tocoo()
    spectrum = part.plain if analysis.laplacian == "plain" else part.normalised
    return {
        "name": part.name,
        "patients": part.patients,
        "diseases": part.diseases,
        "conductance": "undefined" if math.isnan(part.conductance) else f"{part.conductance:.2f}",
        "plain": eigenvalue(part.plain),
        "normalised": eigenvalue(part.normalised),
        "state": spectrum and spectrum.state,
        "groups": [_group(group) for group in (part, *part.sides)],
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


def _group(part: Part) -> dict[str, Any]:
    traits = [
        [
            trait.disease,
            trait.patients,
            *("" if math.isnan(x) else f"{x:.0%}" for x in (trait.share, trait.share_elsewhere)),
        ]
        for trait in part.traits
    ]
    return {"name": part.name, "patients": part.patients, "diseases": part.diseases, "traits": traits}


def _sample(network: Network, part: Part, values: NDArray[np.float64]) -> NDArray[np.intp]:
    """Positions in the part: patients from all along the Fiedler vector, and their commonest diseases."""
    order = np.argsort(values[: part.patients], kind="stable")
    patients = np.sort(order[_spread(part.patients, MAX_DRAWN_PATIENTS)])
    held = network.adjacency[part.nodes[patients]][:, part.nodes[part.patients :]].sum(axis=0)
    diseases = np.argsort(-held, kind="stable")[:MAX_DRAWN_DISEASES]
    if len(patients) < part.patients:
        diseases = diseases[held[diseases] > 0]
    return np.concatenate([patients, part.patients + np.sort(diseases)])


def _spread(length: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)
