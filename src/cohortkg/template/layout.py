"""Which triples an observation gets: its patterns put together, less those with an unbound placeholder."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.errors import InputError
from cohortkg.template.loading import Template
from cohortkg.template.placeholders import ADMISSION, Concept, concepts_of, unit_name
from cohortkg.template.search import shortest_paths
from cohortkg.template.terms import Term, Triple

__all__ = [
    "Layout",
    "Placement",
    "TimeSetting",
    "assign_layouts",
    "covering_patients",
    "has_pattern",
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

    def holds(self, placeholder: str) -> bool:
        return any(placeholder in triple.placeholders for triple in self.triples)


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
        is_timed = bool(cases[case] % 2)
        alike = (_choose(template, concept.feature, concept.code), concept.feature.unit is None, is_timed)
        if alike not in known:
            known[alike] = layout_of(
                template, concept.feature, time, timed=is_timed, category=concept.category
            )
        members[known[alike]].append(case)

    placements = []
    for layout, own in members.items():
        placed = np.flatnonzero(np.isin(case_of_row, own))
        # A concept's timed and untimed observations share a layout when that holds no time.
        _, first, choice = np.unique(cases[own] // 2, return_index=True, return_inverse=True)
        own_concepts = [concepts[own[case]] for case in first]
        concept_of_row = choice[np.searchsorted(own, case_of_row[placed])]
        placements.append(Placement(layout, placed, own_concepts, concept_of_row))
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


def has_pattern(template: Template, feature: Feature, category: str | None = None) -> bool:
    return _choose(template, feature, Concept(0, feature, feature.label, category).code).main is not None


def layout_of(
    template: Template, feature: Feature, time: TimeSetting, *, timed: bool, category: str | None = None
) -> Layout:
    """The layout of a feature's observations, or those of one of its levels, with or without a time."""
    chosen = _choose(template, feature, Concept(0, feature, feature.label, category).code)
    if chosen.main is None:
        raise InputError(
            f"{template.source} has no pattern for {feature.name!r}. Add pattern:{feature.kind} {{ ... }}."
        )
    stamped = timed and has_timestamps(time)
    ordered = timed and has_relations(time) and feature.kind == "event"
    binds = {
        "unit": feature.unit is not None,
        "time": stamped,
        "untimed": not stamped,
        "value": feature.kind == "quantity",
        "category": feature.kind == "category",
    }
    names = [chosen.observation, chosen.main, chosen.concept]
    names += [chosen.timed] * (stamped or ordered) + [chosen.ordered] * ordered
    instant = "$(time)" if stamped else f"{np.datetime_as_string(ADMISSION, 's')}Z"
    pattern_of = {
        triple.renamed("time_or_admission", instant): name
        for name in filter(None, names)
        for triple in template.patterns[name]
    }
    order = template.patterns.get("order", ()) if ordered else ()
    scaffold = template.patterns.get("patient", ())
    unbound = {t for t in pattern_of if not all(binds.get(name, True) for name in t.placeholders)}
    kept = _without_dangling_nodes(pattern_of, unbound, order)
    pattern_of = {triple.renamed("untimed", "true"): pattern_of[triple] for triple in kept}
    layout = Layout(chosen.main, template.patient, scaffold, tuple(pattern_of), order)
    _refuse_loose_ends(layout, template, pattern_of)
    return layout


def _without_dangling_nodes(
    pattern_of: dict[Triple, str], unbound: set[Triple], order: Iterable[Triple]
) -> list[Triple]:
    """The triples that are not `unbound`, less the nested nodes that were there only to hold those.

    A node goes if nothing is left to say of it. A unit's node goes even if fixed terms are left, as in
    `[ a ex:Unit ; ex:code var:unit ]`, unless another pattern links it, as a scaffold like CARE-SM's does.
    """
    kept = [triple for triple in pattern_of if triple not in unbound]
    ordered = {term.renamed("later", "$(observation)") for triple in order for term in triple.terms}
    # A pattern for one code may say what was observed by fixed terms alone, which then have to stay.
    is_named = any(t.subject.is_private and any(term.identifies for term in t.terms) for t in kept)
    emptied = [(t.subject, t) for t in pattern_of if t in unbound and (is_named or "unit" in t.placeholders)]
    while emptied:
        node, cause = emptied.pop()
        links = [triple for triple in kept if triple.object == node]
        said = [triple for triple in kept if triple.subject == node]
        if "observation" not in node.placeholders or node in ordered or len(links) != 1:
            continue
        is_unit = "unit" in cause.placeholders and pattern_of[links[0]] == pattern_of[cause]
        terms = [links[0].predicate, *(term for triple in said for term in triple[1:3])]
        if (is_unit or not said) and not any(term.placeholders for term in terms):
            kept = [triple for triple in kept if triple not in (*links, *said)]
            emptied.append((links[0].subject, cause))
    return kept


class _Choice(NamedTuple):
    main: str | None
    observation: str | None
    concept: str | None
    timed: str | None
    ordered: str | None


def _choose(template: Template, feature: Feature, code: Code | None) -> _Choice:
    """The most specific pattern of each sort: a code beats a group, a group a system, a system a unit."""
    weights = {feature.kind: 1, f"UCUM-{unit_name(feature.unit)}": 2, feature.group: 16}
    if code:
        weights |= {"coded": 4, code.system: 8, f"{code.system}-{code.value.replace('.', '_')}": 32}
    best: dict[str, tuple[int, str]] = {}
    for name in template.patterns:
        stem, *tags = name.split(".")
        if weights.keys() >= set(tags):
            best[stem] = max(best.get(stem, (-1, "")), (sum(weights[tag] for tag in tags), name))
    return _Choice(
        *(best[stem][1] if stem in best else None for stem in (feature.kind, *_Choice._fields[1:]))
    )


def _refuse_loose_ends(layout: Layout, template: Template, pattern_of: dict[Triple, str]) -> None:
    connected = shortest_paths(layout.patient, [*layout.scaffold, *layout.triples])
    # Values and times first: their loss matters most to the user.
    for triple in sorted(
        [*layout.triples, *layout.order], key=lambda t: not t.placeholders & {"value", "time"}
    ):
        # A literal is connected only through its own subject, however often it occurs elsewhere.
        nodes = [term for term in (triple.subject, triple.object) if term.is_private]
        loose = [node for node in nodes if node.renamed("later", "$(observation)") not in connected]
        place = f"{template.source}, pattern {pattern_of.get(triple, 'order')}"
        subject, target = template.spell(triple.subject), template.spell(triple.object)
        if not nodes and not triple.object.is_shared:
            raise InputError(
                f"{place}: {target} hangs on {subject}, which all patients share. "
                "Hang it on a blank node that is linked to var:patient."
            )
        if loose and triple not in pattern_of:
            node = template.spell(loose[0].renamed("later", "$(observation)"))
            raise InputError(f"{place}: an event under pattern:{layout.pattern} has no {node}. Give it one.")
        if loose:
            raise InputError(
                f"{place}: {subject if triple.object.is_shared else target} is not connected to the patient "
                f"under pattern:{layout.pattern}, so no model would see it. "
                f"Link {template.spell(loose[0])} to var:patient."
            )
