"""Which triples an observation gets: its patterns put together, less those with an unbound placeholder."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntFlag
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.errors import InputError
from cohortkg.template.branches import without_dangling_nodes, without_unmet_branches
from cohortkg.template.loading import Template
from cohortkg.template.placeholders import ADMISSION, Concept, concepts_of, unit_name
from cohortkg.template.search import shortest_paths
from cohortkg.template.systems import system_name
from cohortkg.template.terms import NEEDS, Term, Triple

__all__ = [
    "Layout",
    "Placement",
    "Recorded",
    "TimeSetting",
    "assign_layouts",
    "covering_patients",
    "has_pattern",
    "has_relations",
    "has_timestamps",
    "layout_of",
    "recorded_of",
]

TimeSetting = Literal["none", "timestamps", "relations", "both"]


def has_timestamps(time: TimeSetting) -> bool:
    return time in ("timestamps", "both")


def has_relations(time: TimeSetting) -> bool:
    return time in ("relations", "both")


@dataclass(frozen=True)
class Layout:
    """The triples of one observation, with those of its encounter.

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


class Recorded(IntFlag):
    """What is known of an observation, besides its concept and value."""

    NOTHING = 0
    TIME = 1
    ENCOUNTER = 2
    ENCOUNTER_START = 4
    ENCOUNTER_END = 8


_STATES = 16


def recorded_of(observations: pd.DataFrame) -> NDArray[np.int64]:
    """Each observation's `Recorded`, as a number. With its concept, that decides its layout."""
    flags = np.zeros(len(observations), dtype=np.int64)
    for flag, column in zip(Recorded, ("hours", *ENCOUNTER_COLUMNS), strict=True):
        if column in observations:
            flags += flag.value * ~np.isnan(observations[column].to_numpy())
    return flags


def assign_layouts(cohort: Cohort, template: Template, time: TimeSetting) -> list[Placement]:
    """Group a cohort's observations by their layout."""
    rows = cohort.observations
    levels = [*rows["category"].cat.categories, None]
    level = np.arange(len(levels))[rows["category"].cat.codes.to_numpy(np.int64)]
    recorded = recorded_of(rows) & (_STATES - 1 if template.holds_encounters else Recorded.TIME.value)
    case_of_row, cases = pd.factorize(
        (rows["feature"].to_numpy(np.int64) * len(levels) + level) * _STATES + recorded,
        sort=True,
        size_hint=1024,
    )
    keys, states = np.divmod(cases, _STATES)
    pairs = [(int(feature), levels[at]) for feature, at in zip(*np.divmod(keys, len(levels)), strict=True)]
    concepts = concepts_of(cohort.features, pairs, template.manifest.code_systems)

    known: dict[_Case, list[int]] = {}
    members: dict[Layout, list[int]] = defaultdict(list)
    for number, (concept, state) in enumerate(zip(concepts, states.tolist(), strict=True)):
        case = _case(template, concept.feature, concept.code, state)
        if case not in known:
            known[case] = members[_layout(template, case, time)]
        known[case].append(number)

    placements = []
    for layout, own in members.items():
        # A concept's timed and untimed observations share a layout when that holds no time.
        _, first, choice = np.unique(keys[own], return_index=True, return_inverse=True)
        own_concepts = [concepts[own[case]] for case in first]
        concept_of_case = np.full(len(cases), -1)
        concept_of_case[own] = choice
        placed = np.flatnonzero((concept_of_case >= 0)[case_of_row])
        placements.append(Placement(layout, placed, own_concepts, concept_of_case[case_of_row[placed]]))
    return placements


def covering_patients(cohort: Cohort) -> Cohort:
    """A few patients who between them have every concept, with and without a time and an encounter.

    Their graph has every class, code and predicate that the whole cohort's has.
    """
    rows = cohort.observations
    cases = rows[["patient", "feature", "category"]].assign(recorded=recorded_of(rows))
    first = cases.drop_duplicates(["feature", "category", "recorded"])["patient"]
    timed_events = rows[rows["hours"].notna() & rows["value"].isna() & rows["category"].isna()]
    most_ordered = timed_events.groupby("patient")["hours"].nunique().nlargest(1).index
    return cohort.select_patients(np.r_[np.arange(min(len(cohort), 1)), first, most_ordered].astype(int))


def has_pattern(template: Template, feature: Feature, category: str | None = None) -> bool:
    code = Concept(0, feature, feature.label, category).code
    return _choose(template, feature, code, grouped=False).main is not None


def layout_of(
    template: Template,
    feature: Feature,
    time: TimeSetting,
    recorded: Recorded = Recorded.NOTHING,
    category: str | None = None,
) -> Layout:
    """The layout of a feature's observations, or those of one of its levels."""
    code = Concept(0, feature, feature.label, category).code
    return _layout(template, _case(template, feature, code, recorded), time)


class _Choice(NamedTuple):
    main: str | None
    observation: str | None
    concept: str | None
    timed: str | None
    ordered: str | None


class _Case(NamedTuple):
    """All about an observation that its layout depends on."""

    chosen: _Choice
    kind: str
    recorded: int
    has_unit: bool
    has_code: bool
    has_feature_code: bool


def _case(template: Template, feature: Feature, code: Code | None, recorded: int) -> _Case:
    chosen = _choose(template, feature, code, grouped=bool(recorded & Recorded.ENCOUNTER.value))
    if chosen.main is None:
        raise InputError(
            f"{template.source} has no pattern for {feature.name!r}. Add pattern:{feature.kind} {{ ... }}."
        )
    return _Case(chosen, feature.kind, recorded, feature.unit is not None, bool(code), bool(feature.code))


# Every batch of a cohort asks for the same few layouts.
@lru_cache(maxsize=1024)
def _layout(template: Template, case: _Case, time: TimeSetting) -> Layout:
    chosen, recorded = case.chosen, Recorded(case.recorded)
    assert chosen.main is not None
    stamped = Recorded.TIME in recorded and has_timestamps(time)
    ordered = Recorded.TIME in recorded and has_relations(time) and case.kind == "event"
    grouped = Recorded.ENCOUNTER in recorded and template.holds_encounters
    binds = {
        "unit": case.has_unit,
        "time": stamped,
        "untimed": not stamped,
        "value": case.kind == "quantity",
        "category": case.kind == "category",
        "encounter": grouped,
        "encounter_start": grouped and Recorded.ENCOUNTER_START in recorded and has_timestamps(time),
        "encounter_end": grouped and Recorded.ENCOUNTER_END in recorded and has_timestamps(time),
    }
    names = [chosen.observation, chosen.main, chosen.concept]
    names += [chosen.timed] * (stamped or ordered) + [chosen.ordered] * ordered + ["encounter"] * grouped
    pattern_of = {
        Triple(*(_with_required_time(term, stamped) for term in triple.terms)): name
        for name in filter(None, names)
        for triple in template.patterns[name]
    }
    order = template.patterns.get("order", ()) if ordered else ()
    scaffold = template.patterns.get("patient", ())
    unknown = {name for name, is_bound in binds.items() if not is_bound}
    # These two always fill, if only with the feature's own IRI, but a branch may need a real code.
    codes = {"code_iri": case.has_code, "feature_code_iri": case.has_feature_code}
    uncoded = {name for name, is_coded in codes.items() if not is_coded}
    met = without_unmet_branches(pattern_of, unknown | uncoded, template.patient, scaffold)
    unbound = {triple for triple in met if triple.placeholders & unknown}
    cut = {t for t in pattern_of.keys() - met if t.predicate != NEEDS}
    pattern_of = {triple: name for triple, name in pattern_of.items() if triple.predicate != NEEDS}
    kept = without_dangling_nodes(pattern_of, unbound | cut, order)
    if grouped and not any({t.subject.scope, t.object.scope} == {"observation", "encounter"} for t in kept):
        raise InputError(
            f"{template.source}: an observation under pattern:{chosen.main} is linked to no node of "
            "pattern:encounter, so the graph would not say which one it belongs to. Link the two."
        )
    pattern_of = {triple.renamed("untimed", "true"): pattern_of[triple] for triple in kept}
    layout = Layout(chosen.main, template.patient, scaffold, tuple(pattern_of), order)
    _refuse_loose_ends(layout, template, pattern_of)
    return layout


def _with_required_time(term: Term, stamped: bool) -> Term:
    admission = np.datetime_as_string(ADMISSION, "D" if term.has_datatype("date") else "s")
    return term.renamed("time_or_admission", "$(time)" if stamped else f"{admission}Z")


def _choose(template: Template, feature: Feature, code: Code | None, *, grouped: bool) -> _Choice:
    """The most specific pattern of each sort: a code beats a group, a group a system, a system a unit."""
    weights = {feature.kind: 2, f"UCUM-{unit_name(feature.unit)}": 4, feature.group: 32}
    if grouped and template.holds_encounters:
        weights["encounter"] = 1
    if code:
        system = system_name(code.system)
        weights |= {"coded": 8, system: 16, f"{system}-{code.value.replace('.', '_')}": 64}
    return _heaviest(template, feature.kind, tuple(tag for tag in weights.items() if tag[0] in template.tags))


@lru_cache(maxsize=1024)
def _heaviest(template: Template, kind: str, weighted_tags: tuple[tuple[str, int], ...]) -> _Choice:
    weights, best = dict(weighted_tags), dict[str, tuple[int, str]]()
    for name in template.patterns:
        stem, *tags = name.split(".")
        if weights.keys() >= set(tags):
            best[stem] = max(best.get(stem, (-1, "")), (sum(weights[tag] for tag in tags), name))
    return _Choice(*(best[stem][1] if stem in best else None for stem in (kind, *_Choice._fields[1:])))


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
