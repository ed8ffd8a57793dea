"""The report on communities. It holds aggregates only; `communities_private` has the rest."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from cohortkg.communities import Analysis, Part
from cohortkg.communities.detection import STABLE_ARI
from cohortkg.communities.profiles import Trait
from cohortkg.communities.spectral import Spectrum
from cohortkg.report.disclosure import (
    HIDDEN,
    SMALLEST_COUNT,
    describable,
    histogram,
    is_small,
    shown_count,
    shown_partition,
)
from cohortkg.report.page import MUTED, colour, plotting, svg, versions, write_page
from cohortkg.storage import OutputFolder, write_csv, write_json

__all__ = ["community_table", "eigenvalue", "findings", "summary", "warnings", "write_report"]

SUMMARY_FORMAT = 1
_COMMONEST = 15
_TRAITS = 4
_PLOTTED = 25
_METHODS = {"leiden": "Leiden", "louvain": "Louvain", "label_propagation": "Label propagation"}


def write_report(
    analysis: Analysis,
    folder: OutputFolder,
    *,
    method: Mapping[str, str] | None = None,
    invented: bool = False,
) -> None:
    """Write `index.html`, `summary.json` and `communities.csv`.

    Args:
        method: Lines that say how the edges came about. They name no file, as a path may name a patient.
        invented: Whether the page should say that the patients are not real.
    """
    parts = community_table(analysis, sides=True)
    write_json(folder.report / "summary.json", summary(analysis))
    write_csv(folder.report / "communities.csv", parts.rename(columns=lambda name: name.replace(" ", "_")))
    parts = parts.rename(columns=str.capitalize)
    is_side = ~parts["Community"].str.isdigit()
    says_more = (parts["Patients"] != HIDDEN) | (parts["Characteristic diseases"] != "")
    sides = parts[is_side & says_more].rename(columns={"Community": "Side"})
    cleaning = [(what, shown_count(count)) for what, count in analysis.network.cleaning.items()]
    write_page(
        folder.report / "index.html",
        "communities.html",
        invented=invented,
        findings=findings(analysis),
        warnings=warnings(analysis),
        communities=parts[~is_side],
        unlisted=len(analysis.communities) > (~is_side).sum(),
        sides=sides.loc[:, (sides != "").any()],
        laplacian=analysis.laplacian,
        structure_plot=_structure_plot(analysis),
        shape=pd.DataFrame(_shape(analysis).items(), columns=["Measure", "Value"]),
        degree_plot=_degree_plot(analysis),
        commonest=_commonest(analysis),
        cleaning=pd.DataFrame(cleaning, columns=["What", "Count"]),
        method=pd.DataFrame({**(method or {}), **_method(analysis)}.items(), columns=["Step", "How"]),
        versions=versions("igraph", "scipy"),
    )


def summary(analysis: Analysis) -> dict[str, Any]:
    network, partition = analysis.network, analysis.partition
    patients, edges = (
        shown_count(n) if is_small(n) else n for n in (len(network.patients), len(network.edges))
    )
    values = {
        "format": SUMMARY_FORMAT,
        "patients": patients,
        "diseases": len(network.diseases),
        "edges": edges,
        "components": analysis.components,
        "diameter": analysis.diameter.at_least,
        "diameter_at_most": analysis.diameter.at_most,
        "modularity": partition.modularity,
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


def findings(analysis: Analysis) -> list[str]:
    network, partition = analysis.network, analysis.partition
    count = len(analysis.communities)
    communities = "one community" if count == 1 else f"{count:,} communities"
    diseases = "one disease" if len(network.diseases) == 1 else f"{len(network.diseases):,} diseases"
    lines = [
        f"{shown_count(len(network.patients))} patients and {diseases} form "
        f"{communities}, with modularity {partition.modularity:.3f}."
    ]
    if partition.stable and count > 1:
        lines.append(
            f"They are stable: {len(partition.modularities)} seeds agree with a mean adjusted Rand index of "
            f"{partition.stability:.2f}."
        )
    return lines


def warnings(analysis: Analysis) -> list[str]:
    partition, lines = analysis.partition, []
    if len(analysis.communities) == 1:
        remedy = "method=leiden" if partition.method == "label_propagation" else "A higher resolution"
        lines.append(f"The network did not divide. {remedy} may find smaller communities.")
    elif partition.stable is None:
        lines.append("One seed was run, so stability is unknown.")
    elif not partition.stable:
        lines.append(
            f"The communities are unstable: seeds agree with a mean adjusted Rand index of only "
            f"{partition.stability:.2f} (stable is {STABLE_ARI} or more). Even a random network has "
            "communities of some modularity; do not read these as clinical groups."
        )
    if analysis.components > 1:
        lines.append(
            f"The network is disconnected: it has {analysis.components:,} components, so its algebraic "
            "connectivity is 0. The diameter is the longest within a component."
        )
    if analysis.diameter.at_least < analysis.diameter.at_most:
        lines.append(f"The diameter is {analysis.diameter}; settling it would take too long.")
    spectra = [analysis.plain, analysis.normalised]
    spectra += [s for part in analysis.parts() for s in (part.plain, part.normalised) if s]
    if any(spectrum.state == "unconverged" for spectrum in spectra):
        lines.append("Some eigenvalues did not converge. They are marked, and nothing was split by them.")
    return lines


def eigenvalue(spectrum: Spectrum | None) -> str:
    if spectrum is None:
        return ""
    if math.isnan(spectrum.value):
        return spectrum.state
    return f"{spectrum.value:#.4g}" + ("" if spectrum.state == "simple" else f" ({spectrum.state})")


def community_table(analysis: Analysis, *, sides: bool = False) -> pd.DataFrame:
    """The communities that may be shown, formatted. Diseases are only named: counts could be subtracted."""
    network = analysis.network
    # Counted in the whole network, as "at least 11 here" could be subtracted from a community's size.
    common = set(compress(network.names, network.degrees[len(network.patients) :] >= SMALLEST_COUNT))
    rows = [
        (
            part.name,
            patients,
            f"{part.diseases:,}",
            "" if math.isnan(part.conductance) else f"{part.conductance:.2f}",
            eigenvalue(part.plain),
            eigenvalue(part.normalised),
            "; ".join([trait.disease for trait in traits if trait.disease in common][:_TRAITS]),
        )
        for part, patients, traits in _listed(analysis.communities, sides=sides)
    ]
    columns = (
        "community,patients,diseases,conductance,algebraic connectivity,normalised,characteristic diseases"
    )
    return pd.DataFrame(rows, columns=columns.split(","), dtype=str)


def _listed(
    parts: Sequence[Part], *, sides: bool, total_known: bool = True
) -> Iterator[tuple[Part, str, Sequence[Trait]]]:
    """The parts of a whole that may be described, each with the size and traits to show."""
    sizes = [part.patients for part in parts]
    total = sum(sizes)
    for part, size in compress(zip(parts, shown_partition(sizes), strict=True), describable(sizes)):
        shown = size if total_known else HIDDEN
        # To say what sets a part apart from a few others is to describe those few.
        yield part, shown, () if is_small(total - part.patients) else part.traits
        if sides and part.sides:
            yield from _listed(part.sides, sides=True, total_known=shown != HIDDEN)


def _shape(analysis: Analysis) -> dict[str, str]:
    network = analysis.network
    degrees = network.degrees[: len(network.patients)]
    rare = int((network.degrees[len(network.patients) :] < SMALLEST_COUNT).sum())
    of = "" if analysis.components == 1 else " of the largest component"
    shape = {
        "Patients": shown_count(len(network.patients)),
        "Diseases": f"{len(network.diseases):,}",
        f"Diseases of fewer than {SMALLEST_COUNT} patients": f"{rare:,}",
        "Edges": shown_count(len(network.edges)),
        "Components": f"{analysis.components:,}",
        "Diameter": str(analysis.diameter),
        f"Algebraic connectivity{of}": eigenvalue(analysis.plain),
        "The same, normalised": eigenvalue(analysis.normalised),
    }
    if len(degrees) >= SMALLEST_COUNT:
        shape["Diseases per patient"] = f"mean {degrees.mean():.1f}, median {np.median(degrees):g}"
        shape["Patients per disease"] = f"mean {len(network.edges) / len(network.diseases):.1f}"
    return shape


def _commonest(analysis: Analysis) -> pd.DataFrame:
    """In bands of ten, as a category's levels add up to the patients and could give a rare one away."""
    network = analysis.network
    total, counts = len(network.patients), network.degrees[len(network.patients) :]
    rows = []
    for i in np.argsort(-counts, kind="stable")[:_COMMONEST]:
        count = int(counts[i])
        if count >= SMALLEST_COUNT:
            low, high = max(count // 10 * 10, SMALLEST_COUNT), count // 10 * 10 + 9
            # Near the total, a narrow band would bound those who lack the disease.
            rows.append(
                (network.names[i], f"{low:,} to {high:,}" if high <= total - SMALLEST_COUNT else None)
            )
    floor = max((total - SMALLEST_COUNT + 1) // 10 * 10, SMALLEST_COUNT)
    return pd.DataFrame(rows, columns=["Disease", "Patients"]).fillna(f"{floor:,} or more")


def _method(analysis: Analysis) -> dict[str, str]:
    partition = analysis.partition
    resolution = "" if partition.method == "label_propagation" else f" at resolution {partition.resolution:g}"
    return {
        "Communities": (
            f"{_METHODS[partition.method]}{resolution}, the best of {len(partition.counts)} seeds. "
            f"They found {min(partition.counts):,} to {max(partition.counts):,} communities, with "
            f"modularity {min(partition.modularities):.3f} to {max(partition.modularities):.3f}."
        ),
        "Splits": f"By the sign of the Fiedler vector of each community's {analysis.laplacian} Laplacian.",
        "Characteristic diseases": (
            "Commoner there than elsewhere, ranked by log-likelihood ratio. They describe a group, and do "
            f"not test it. Diseases of fewer than {SMALLEST_COUNT} patients are not named."
        ),
    }


def _structure_plot(analysis: Analysis) -> Markup | None:
    parts = [part for part, *_ in _listed(analysis.communities, sides=False)][:_PLOTTED]
    if not parts:
        return None
    panels = {
        "Conductance": [part.conductance for part in parts],
        "Algebraic connectivity": [part.plain.value if part.plain else np.nan for part in parts],
        "Normalised": [part.normalised.value if part.normalised else np.nan for part in parts],
    }
    with plotting(8.5, 0.8 + 0.22 * len(parts)) as figure:
        axes = figure.subplots(1, 3, sharey=True)
        for i, (axis, (title, values)) in enumerate(zip(axes, panels.items(), strict=True)):
            axis.barh([part.name for part in parts], np.nan_to_num(values), color=colour(i), height=0.6)
            axis.set(title=title, xlim=(0, None))
        axes[0].set_ylabel("Community")
        axes[0].invert_yaxis()
        return svg(figure, "Conductance and algebraic connectivity of each community")


def _degree_plot(analysis: Analysis) -> Markup | None:
    edges, counts = histogram(analysis.network.degrees[: len(analysis.network.patients)])
    # Degrees are whole, so a bin holds the whole numbers from its left edge up to its right.
    edges = np.ceil(edges.round(6))
    widths = np.maximum(np.diff(edges), 1)
    if len(counts) < 2:
        return None
    with plotting(5, 2.3) as figure:
        axis = figure.subplots()
        axis.bar(edges[:-1] - 0.5, counts / widths, widths, align="edge", color=MUTED, edgecolor="white")
        axis.set(xlabel="Diseases per patient", ylabel="Patients")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        return svg(figure, "How many diseases patients have")
