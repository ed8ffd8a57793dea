"""Which triples an observation gets: its patterns put together, less those with an unbound hole."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Feature
from cohortkg.errors import InputError
from cohortkg.template.loading import Template
from cohortkg.template.placeholders import ADMISSION, Concept, concepts_of
from cohortkg.template.terms import Term, Triple

__all__ = [
    "Layout",
    "Placement",
    "TimeSetting",
    "assign_layouts",
    "covering_patients",
    "has_relations",
    "has_timestamps",
    "layout_of",
]

TimeSetting = Literal["none", "timestamps", "relations", "both"]


def has_timestamps(time: TimeSetting) -> bool:
    return time in ("timestamps", "both")


def has_relations(time: TimeSetting) -> bool:
    return time in ("relations", "both")


@dataclass(frozen=True)
class Layout:
    """The triples of one observation.

    Attributes:
        pattern: The name of its main pattern.
        scaffold: The patient's own triples, which it may hang from.
        order: The triples between it and each later event.
    """

    pattern: str
    patient: Term
    scaffold: tuple[Triple, ...]
    triples: tuple[Triple, ...]
    order: tuple[Triple, ...]

    def holds(self, hole: str) -> bool:
        return any(hole in triple.holes for triple in self.triples)


@dataclass(frozen=True, eq=False)
class Placement:
    """The observations that share a layout.

    Attributes:
        rows: Positions in the cohort's observations.
        concepts: Those that occur among them.
        concept_of_row: Positions in `concepts`; shape (rows,).
    """

    layout: Layout
    rows: NDArray[np.int64]
    concepts: list[Concept]
    concept_of_row: NDArray[np.int64]


def assign_layouts(cohort: Cohort, template: Template, time: TimeSetting) -> list[Placement]:
    """Group a cohort's observations by their layout."""
    rows = cohort.observations
    levels = [*rows["category"].cat.categories, None]
    level = rows["category"].cat.codes.to_numpy(np.int64) % len(levels)
    timed = rows["hours"].notna().to_numpy()
    case_of_row, cases = pd.factorize(
        (rows["feature"].to_numpy(np.int64) * len(levels) + level) * 2 + timed, sort=True
    )
    pairs = [
        (int(feature), levels[at]) for feature, at in zip(*np.divmod(cases // 2, len(levels)), strict=True)
    ]
    concepts = concepts_of(cohort.features, pairs)

    known: dict[object, Layout] = {}
    members: dict[Layout, list[int]] = defaultdict(list)
    for case, concept in enumerate(concepts):
        feature, is_timed = concept.feature, bool(cases[case] % 2)
        alike = (_choose(template, feature), feature.unit is None, is_timed)
        if alike not in known:
            known[alike] = layout_of(template, feature, time, timed=is_timed)
        members[known[alike]].append(case)

    placements = []
    for layout, own in members.items():
        placed = np.flatnonzero(np.isin(case_of_row, own))
        own_concepts = [concepts[case] for case in own]
        placements.append(Placement(layout, placed, own_concepts, np.searchsorted(own, case_of_row[placed])))
    return placements


def covering_patients(cohort: Cohort) -> Cohort:
    """A few patients who between them have every concept, with and without a time.

    Their graph has every class, code and predicate that the whole cohort's has.
    """
    rows = cohort.observations
    cases = rows[["patient", "feature", "category"]].assign(timed=rows["hours"].notna())
    first = cases.drop_duplicates(["feature", "category", "timed"])["patient"]
    timed_events = rows[rows["hours"].notna() & rows["value"].isna() & rows["category"].isna()]
    most_ordered = timed_events.groupby("patient")["hours"].nunique().nlargest(1).index
    return cohort.select_patients(np.r_[np.arange(min(len(cohort), 1)), first, most_ordered].astype(int))


def layout_of(template: Template, feature: Feature, time: TimeSetting, *, timed: bool) -> Layout:
    """The layout of a feature's observations, with or without a time."""
    common, main, with_time = _choose(template, feature)
    if main is None:
        raise InputError(
            f"{template.source} has no pattern for {feature.name!r}. Add pattern:{feature.kind} {{ ... }}."
        )
    stamped = timed and has_timestamps(time)
    ordered = timed and has_relations(time) and feature.kind == "event"
    binds = {
        "unit": feature.unit is not None,
        "time": stamped,
        "value": feature.kind == "quantity",
        "category": feature.kind == "category",
    }
    names = [common, main, with_time if stamped or ordered else None]
    instant = "$(time)" if stamped else f"{np.datetime_as_string(ADMISSION, 's')}Z"
    triples = tuple(
        dict.fromkeys(
            triple.renamed("time_or_admission", instant)
            for name in names
            for triple in template.patterns.get(name or "", ())
            if all(binds.get(hole, True) for hole in triple.holes)
        )
    )
    order = template.patterns.get("order", ()) if ordered else ()
    layout = Layout(main, template.patient, template.patterns.get("patient", ()), triples, order)
    _refuse_loose_ends(layout, template)
    return layout


def _choose(template: Template, feature: Feature) -> tuple[str | None, str | None, str | None]:
    """The most specific `observation`, main and `timed` patterns: a code beats a group, a group a system."""
    weights = {feature.kind: 1, feature.group: 8}
    if code := feature.code:
        weights |= {"coded": 2, code.system: 4, f"{code.system}-{code.value}": 16}

    def best(stem: str) -> str | None:
        tagged = {name: name.split(".")[1:] for name in template.patterns if name.split(".")[0] == stem}
        fitting = {name: tags for name, tags in tagged.items() if weights.keys() >= set(tags)}
        return max(fitting, key=lambda name: sum(weights[tag] for tag in fitting[name]), default=None)

    return best("observation"), best(feature.kind), best("timed")


def _refuse_loose_ends(layout: Layout, template: Template) -> None:
    connected = _connected(layout.patient, [*layout.scaffold, *layout.triples])
    for triple in [*layout.triples, *layout.order]:
        loose = [term for term in (triple.object, triple.subject) if not term.is_shared]
        loose = [term for term in loose if term.renamed("later", "$(observation)") not in connected]
        if loose and not triple.subject.is_private and not triple.object.is_private:
            raise InputError(
                f"{template.source}, pattern {layout.pattern}: {loose[0].text} hangs on {triple.subject.text}, "
                "which all patients share. Hang it on a blank node that is linked to var:patient."
            )
        if loose:
            raise InputError(
                f"{template.source}, pattern {layout.pattern}: {loose[0].text} is not connected to the "
                f"patient, so no model would see it. Link {triple.subject.text} to var:patient."
            )


def _connected(patient: Term, triples: Iterable[Triple]) -> set[Term]:
    neighbours = defaultdict(set)
    for triple in triples:
        neighbours[triple.subject].add(triple.object)
        neighbours[triple.object].add(triple.subject)
    found, frontier = {patient}, [patient]
    while frontier:
        fresh = neighbours[frontier.pop()] - found
        found |= fresh
        frontier.extend(term for term in fresh if term.is_private)
    return found
