"""Each feature's paths under a template, for people to read."""

from collections import defaultdict

import pandas as pd

from cohortkg.cohort import Cohort
from cohortkg.template.layout import TimeSetting, assign_layouts
from cohortkg.template.loading import Template
from cohortkg.template.routes import Direction, routes_of

__all__ = ["feature_paths"]

_PARTS = ("value", "concept", "time", "order", "encounter")


def feature_paths(
    cohort: Cohort, template: Template, time: TimeSetting = "timestamps", direction: Direction = "toward"
) -> pd.DataFrame:
    """One row per `part` and `path` from the patient, with its `hops` and the `features` that take it.

    A path is written as in SPARQL, with `^` for a step against a triple's direction. It is `passable`
    if messages can travel it.
    """
    takers: dict[tuple[str, int, str, bool], set[str]] = defaultdict(set)
    for placement in assign_layouts(cohort, template, time):
        for route in routes_of(placement.layout, direction):
            path = " / ".join("^" * (not s.forward) + template.spell(s.predicate) for s in route.steps)
            names = (concept.feature.name for concept in placement.concepts)
            takers[route.part, route.hops, path, route.passable].update(names)
    rows = [(*key, tuple(sorted(names))) for key, names in takers.items()]
    rows.sort(key=lambda row: (_PARTS.index(row[0]), *row[1:]))
    return pd.DataFrame(rows, columns=["part", "hops", "path", "passable", "features"])
