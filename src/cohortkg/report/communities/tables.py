"""The tables of the report on communities. Every cell is text that may leave a secure environment."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortkg.communities import Analysis, Community
from cohortkg.communities.analysis import DISEASES_IN_NAME
from cohortkg.communities.associations import Associations
from cohortkg.report.cohort_tables import table_one
from cohortkg.report.communities.text import eigenvalue
from cohortkg.report.disclosure import (
    HIDDEN,
    SMALLEST_COUNT,
    describable,
    is_small,
    shown_count,
    shown_partition,
)

__all__ = [
    "commonest_diseases",
    "community_table",
    "network_table",
    "patient_profile",
]

MAX_COMMONEST = 15
MAX_CHARACTERISTIC = 6
MAX_PROFILED = 15


class ShownCommunity(NamedTuple):
    """A community or side that may be described, with the size and the diseases that may be shown."""

    community: Community
    patients: str
    diseases: list[str]

    @property
    def name(self) -> str:
        return "; ".join(self.diseases[:DISEASES_IN_NAME])


def shown_communities(
    siblings: Sequence[Community], *, sides: bool = False, total_known: bool = True
) -> Iterator[ShownCommunity]:
    """Those of some communities, or of the two sides of one, that may be described.

    Diseases are only named, as counts could be subtracted. For the same reason a disease is rare by its
    count in the whole network: "at least 11 here" could be subtracted from the community's size.
    """
    sizes = [community.patients for community in siblings]
    total = sum(sizes)
    for community, size in compress(zip(siblings, shown_partition(sizes), strict=True), describable(sizes)):
        shown = size if total_known else HIDDEN
        # To say what sets a group apart from a few others is to describe those few.
        characteristic = () if is_small(total - community.patients) else community.characteristic
        yield ShownCommunity(community, shown, [each.disease for each in characteristic if not each.is_rare])
        if sides and community.sides:
            yield from shown_communities(community.sides, sides=True, total_known=shown != HIDDEN)


def community_table(analysis: Analysis, *, sides: bool = False) -> pd.DataFrame:
    rows = [
        (
            shown.community.number,
            shown.patients,
            f"{shown.community.diseases:,}",
            "" if math.isnan(shown.community.conductance) else f"{shown.community.conductance:.2f}",
            eigenvalue(shown.community.plain),
            eigenvalue(shown.community.normalised),
            "; ".join(shown.diseases[:MAX_CHARACTERISTIC]),
            shown.name,
        )
        for shown in shown_communities(analysis.communities, sides=sides)
    ]
    measures = ["diseases", "conductance", "algebraic connectivity", "normalised"]
    columns = ["community", "patients", *measures, "characteristic diseases", "name"]
    return pd.DataFrame(rows, columns=columns, dtype=str)


def patient_profile(analysis: Analysis, associations: Associations) -> pd.DataFrame:
    """The patient table's columns, described for each of the largest communities in a row of its own.

    Communities of hidden size are pooled with the smaller ones, so no new size follows from this table.
    """
    profiled = [each for each in shown_communities(analysis.communities) if each.patients != HIDDEN][
        :MAX_PROFILED
    ]
    numbers = pd.Index([int(each.community.number) for each in profiled])
    names = [f"{each.community.number}: {''.join(each.diseases[:1])}".removesuffix(": ") for each in profiled]
    groups = numbers.get_indexer(associations.community)
    if (groups < 0).any():
        groups[groups < 0] = len(names)
        names.append("Other communities")
    table = table_one(associations.cohort, groups, names)
    headings = table["Feature"].replace("", None).ffill() + ": " + table["Measure"]
    profile = table.iloc[:, 2:].set_axis(["Patients", *headings[1:]]).T
    # A column that is hidden for every community, or that pools everyone, says nothing about them.
    says_nothing = (profile[1:] == HIDDEN).all() | profile.iloc[0].str.endswith("(100.0%)")
    profile = profile.loc[:, ~says_nothing | (profile.columns == "Patients")]
    return profile.rename_axis("Community").reset_index()


def network_table(analysis: Analysis) -> pd.DataFrame:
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
    return pd.DataFrame(shape.items(), columns=["Measure", "Value"])


def commonest_diseases(analysis: Analysis) -> pd.DataFrame:
    """In bands of ten, as a category's levels add up to the patients and could give a rare one away."""
    network = analysis.network
    total, counts = len(network.patients), network.degrees[len(network.patients) :]
    rows = []
    for i in np.argsort(-counts, kind="stable")[:MAX_COMMONEST]:
        count = int(counts[i])
        if count >= SMALLEST_COUNT:
            low, high = max(count // 10 * 10, SMALLEST_COUNT), count // 10 * 10 + 9
            # Near the total, a narrow band would bound those who lack the disease.
            rows.append(
                (network.names[i], f"{low:,} to {high:,}" if high <= total - SMALLEST_COUNT else None)
            )
    floor = max((total - SMALLEST_COUNT + 1) // 10 * 10, SMALLEST_COUNT)
    return pd.DataFrame(rows, columns=["Disease", "Patients"]).fillna(f"{floor:,} or more")
