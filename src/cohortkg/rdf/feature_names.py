"""Gather the rows of a flattened graph into features, and name those after the graph's own words."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cohortkg.cohort import Code, Feature, Kind
from cohortkg.cohort.table.names import special_group
from cohortkg.graph import PatientGraph
from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.property_paths import steps_of
from cohortkg.rdf.extraction import Origin
from cohortkg.rdf.facts import Facts
from cohortkg.rdf.identities import Identities
from cohortkg.rdf.wording import Role, codes_of_terms, group_of, last_name, step_name, term_texts

__all__ = ["Flattened", "name_features"]

_KINDS: dict[int, Kind] = {Origin.NUMBER: "quantity", Origin.ATTRIBUTE: "category"}


@dataclass(frozen=True, eq=False)
class Flattened:
    """A graph's features, for all its patients.

    Attributes:
        paths: Where each feature lies in the graph, by name.
        rows: One per observation: the position of its `patient` and `feature`, its `value`, `category` and
            `hours`, and the `observation` and `triple` of the graph that it comes from.
    """

    features: list[Feature]
    paths: dict[str, str]
    rows: pd.DataFrame


@dataclass
class _Identity:
    """What is stated alike of all the observations of one identity."""

    path: str
    codes: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    unit: str | None = None
    code: Code | None = None
    name: str = ""


def name_features(graph: PatientGraph, facts: Facts, identities: Identities, rows: pd.DataFrame) -> Flattened:
    """Names depend on the triples, and not on their order in the file."""
    identity = identities.of_observation[rows["observation"]]
    origin, path, term = (rows[column].to_numpy() for column in ("origin", "path", "term"))
    patient = facts.observations["patient"].to_numpy()[rows["observation"]]
    is_onward = origin == Origin.ONWARD
    keys = group_ids(origin, np.where(is_onward, 0, identity), path + 1, np.where(is_onward, term, 0))
    firsts = first_of_each(keys)[0]
    described = _describe(graph, facts, identities)
    texts = term_texts(graph, np.unique(term[term >= 0]).tolist()) | {-1: "recorded"}
    events = np.flatnonzero(origin == Origin.PRESENCE)
    levels = _levels(described, identity[events], patient[events])
    quantities = Counter(identity[firsts][origin[firsts] == Origin.NUMBER].tolist())

    drafts: dict[tuple[object, ...], tuple[Feature, str]] = {}
    chosen, level_codes = [], defaultdict[object, dict[str, Code]](dict)
    for row in firsts.tolist():
        key: tuple[object, ...]
        own, key = described[identity[row]], (origin[row], identity[row], path[row])
        place = facts.paths[path[row]] if path[row] >= 0 else own.path
        feature = _feature(own, Origin(origin[row]), place, is_only=quantities[identity[row]] == 1)
        if is_onward[row]:
            key = (origin[row], path[row], term[row])
            feature = Feature(f"{step_name(place) or own.name}: {texts[term[row]]}", "event")
        elif origin[row] == Origin.PRESENCE and identity[row] in levels:
            label, level = levels[identity[row]]
            key, feature = (label, own.path), Feature(label, "category", feature.group)
            level_codes[key] |= {level: own.code} if own.code else {}
        drafts.setdefault(key, (feature, place))
        chosen.append(key)

    features = _distinct([(replace(f, level_codes=level_codes[key]), at) for key, (f, at) in drafts.items()])
    position = {key: number for number, key in enumerate(drafts)}
    category = np.full(len(rows), None, dtype=object)
    is_attribute = origin == Origin.ATTRIBUTE
    category[is_attribute] = _level_names(graph, keys[is_attribute], term[is_attribute], texts)
    category[events] = pd.Series(identity[events]).map({key: level for key, (_, level) in levels.items()})
    flat = rows[["observation", "triple", "value", "hours"]].assign(
        patient=patient,
        feature=np.array([position[key] for key in chosen], dtype=np.int32)[keys],
        category=pd.Categorical(category),
    )
    paths = {feature.name: place for feature, (_, place) in zip(features, drafts.values(), strict=True)}
    return Flattened(features, paths, flat)


def _describe(graph: PatientGraph, facts: Facts, identities: Identities) -> list[_Identity]:
    identity, roots = identities.of_observation, facts.observations["path"]
    examples = first_of_each(identity)[0]
    described = [_Identity(facts.paths[root]) for root in roots.groupby(identity).min()]
    terms = identities.terms.query("(is_naming or is_implied) and term >= 0")
    terms = terms[np.isin(terms["observation"], examples)]
    distinct = terms["term"].unique()
    texts = term_texts(graph, distinct.tolist()) | identities.stems
    codes = codes_of_terms(graph, distinct)
    # The rarer a term is among the identities, the more it says of one.
    terms = terms.assign(uses=terms["term"].map(terms["term"].value_counts()), text=terms["term"].map(texts))
    for row in (
        terms.assign(is_other=terms["role"] != Role.LABEL)
        .sort_values(["uses", "is_other", "path", "text"])
        .itertuples()
    ):
        own = described[identity[row.observation]]
        if row.role == Role.UNIT:
            own.unit = own.unit or row.text.rpartition("Unit-")[2]
            continue
        if row.role == Role.CLASS:
            own.classes.append(row.text)
        if row.is_code and not (row.role == Role.CLASS and own.codes):
            own.codes.append(row.text)
        elif row.role in (Role.LABEL, Role.CODE):
            own.labels.append(row.text)
        if row.uses == 1:
            own.code = own.code or codes.get(row.term)

    labels = Counter(label for own in described for label in set(own.labels))
    for own in described:
        unique = [label for label in own.labels if labels[label] == 1]
        own.name = next(filter(None, [*unique, " + ".join(own.codes), *own.classes, last_name(own.path)]))
    parents = facts.observations["parent"].to_numpy()[examples]
    for own, example, parent in zip(described, examples, parents, strict=True):
        if identities.has_code[example] and not own.codes:
            hub = described[identity[parent]]
            own.name, own.codes, own.code = hub.name, hub.codes, hub.code
    return described


def _feature(own: _Identity, origin: Origin, path: str, *, is_only: bool) -> Feature:
    """`is_only` says that its observation holds no other number."""
    detail = step_name(path, own.path)
    is_the_value = origin == Origin.NUMBER and (not detail or (is_only and bool(own.codes)))
    is_the_value |= origin == Origin.ATTRIBUTE and not detail
    if origin == Origin.PRESENCE or path == own.path or is_the_value:
        name = own.name
    elif own.codes or origin == Origin.TIME:
        name = f"{own.name}: {detail or last_name(steps_of(path)[-1])}"
    else:
        name = detail or own.name
    is_main = origin in (Origin.NUMBER, Origin.PRESENCE) and name == own.name
    return Feature(
        name,
        _KINDS.get(origin, "event"),
        group_of([own.path, *own.classes]) if is_main else "other",
        unit=own.unit if origin == Origin.NUMBER and is_only else None,
        code=own.code if is_main else None,
    )


def _levels(
    described: list[_Identity], identity: np.ndarray, patient: np.ndarray
) -> dict[int, tuple[str, str]]:
    """The events that are levels of one category, as they share a label and nobody has two of them."""
    groups = defaultdict(list)
    for number in np.unique(identity).tolist():
        if (own := described[number]).codes and own.labels:
            groups[own.labels[0], own.path].append(number)
    group = np.full(len(described), len(groups))
    for position, members in enumerate(groups.values()):
        group[members] = position
    pairs = first_of_each(identity, patient)[0]
    holders = np.bincount(group[identity[first_of_each(group[identity], patient)[0]]], minlength=len(groups))
    is_exclusive = holders == np.bincount(group[identity[pairs]], minlength=len(groups))
    levels: dict[int, tuple[str, str]] = {}
    for ((label, _), members), fits in zip(groups.items(), is_exclusive, strict=False):
        names = [" + ".join(described[number].codes) for number in members]
        if fits and len(set(names)) == len(names) > 1:
            levels |= {n: (label, name) for n, name in zip(members, _without_prefix(names), strict=True)}
    return levels


def _level_names(
    graph: PatientGraph, keys: np.ndarray, terms: np.ndarray, texts: dict[int, str]
) -> np.ndarray:
    """The level of each row. Terms that would be called alike, as `a:high` and `b:high`, stay whole."""
    pairs = group_ids(keys, terms + 1)
    firsts = first_of_each(pairs)[0]
    levels = np.empty(len(firsts), dtype=object)
    for own in pd.Series(firsts).groupby(keys[firsts]).indices.values():
        numbers = terms[firsts[own]]
        names = [texts[number] for number in numbers]
        is_clear = len(set(names)) == len(names) or (numbers < 0).any()
        levels[own] = _without_prefix(names) if is_clear else graph.texts(numbers)
    return levels[pairs]


def _without_prefix(names: list[str]) -> list[str]:
    """`fever/no` and `fever/yes` as `no` and `yes`."""
    prefixes = (names[0][: end.end()] for end in re.finditer(r"[/_]|: ", names[0]))
    fitting = [len(p) for p in prefixes if all(name.startswith(p) and name != p for name in names)]
    return [name[max(fitting, default=0) * (len(names) > 1) :] for name in names]


def _distinct(drafts: list[tuple[Feature, str]]) -> list[Feature]:
    """Features of one name are told apart by their unit, then their path, and at last by a number."""
    features, paths = [feature for feature, _ in drafts], [path for _, path in drafts]
    names = pd.Series([feature.name for feature in features], dtype=object)
    for details in (
        [feature.unit or "" for feature in features],
        [str(feature.code or "") for feature in features],
        [step_name(path) for path in paths],
        paths,
    ):
        detail = pd.Series(details, dtype=object)
        differs = (detail.groupby(names).transform("nunique") > 1) & (detail != "") & (detail != names)
        names = names.mask(differs, names + " (" + detail + ")")
    while (again := names.duplicated()).any():
        names = names.mask(again, names + " #" + (names.groupby(names).cumcount() + 1).astype(str))
    special: dict[object, int] = {}
    for position in np.argsort(names.to_numpy()):
        group = special_group(names[position])
        if features[position].kind == {"age": "quantity", "sex": "category", None: None}.get(group):
            special.setdefault(group, position)
    groups = {position: group for group, position in special.items()}
    return [
        replace(feature, name=name, label=name, group=groups.get(position, feature.group))  # type: ignore[arg-type]
        for position, (feature, name) in enumerate(zip(features, names, strict=True))
    ]
