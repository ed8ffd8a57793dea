"""Find the values that lie outside their feature's plausible range."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cohortkg.cohort.model import Cohort
from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.cohort.summaries import measurement_of

__all__ = ["Implausible", "implausible"]


@dataclass(frozen=True)
class Implausible:
    """A feature with values outside its plausible range. The counts and extremes are not for reports.

    Attributes:
        patients, recorded: How many patients have such a value, and how many have any.
        extremes: The lowest and the highest value.
        reached: How far down and how far up `SMALLEST_COUNT` patients go; None where that is in range.
    """

    name: str
    plausible: tuple[float, float]
    patients: int
    recorded: int
    extremes: tuple[float, float]
    reached: tuple[float | None, float | None]


def implausible(cohort: Cohort) -> list[Implausible]:
    """A measurement's summaries count as that measurement."""
    families = defaultdict(list)
    for position, feature in enumerate(cohort.features):
        if feature.kind == "quantity" and feature.plausible:
            families[measurement_of(feature.name), feature.plausible].append(position)
    rows = cohort.observations
    places = rows.groupby("feature").indices
    found = []
    for (name, (low, high)), members in families.items():
        own = rows.iloc[np.concatenate([places.get(member, np.empty(0, int)) for member in members])]
        if own["value"].between(low, high).all():
            continue
        values = own.groupby("patient")["value"]
        lowest, highest = values.min(), values.max()
        below, above = np.sort(lowest[lowest < low]), np.sort(highest[highest > high])[::-1]
        down, up = (
            float(s[SMALLEST_COUNT - 1]) if len(s) >= SMALLEST_COUNT else None for s in (below, above)
        )
        count, extremes = int(((lowest < low) | (highest > high)).sum()), (lowest.min(), highest.max())
        found.append(Implausible(name, (low, high), count, len(lowest), extremes, (down, up)))
    return sorted(found, key=lambda one: -one.patients)
