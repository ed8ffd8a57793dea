"""From phenopackets to a dataset whose outcome is the diagnosis."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PositiveInt
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cohortkg.arguments import typed
from cohortkg.cohort.clinical import AGE, SEX, apply_exclusions
from cohortkg.cohort.codes import EXCLUDED
from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.phenopackets.schema import OntologyClass, Phenopacket, Value, read_phenopackets
from cohortkg.errors import InputError

__all__ = ["load_phenopackets"]

log = logging.getLogger(__name__)

Target = Literal["disease", "gene"]
Grouping = Literal["publication", "family"]
_SEXES = {"FEMALE": "female", 1: "female", "MALE": "male", 2: "male"}


class _Case(NamedTuple):
    """What is kept of a phenopacket.

    Attributes:
        facts: Each a feature's name, a value and a level.
        classes: Labels by id, of its diagnoses or genes.
    """

    place: str
    family: str | None
    publications: set[str]
    classes: dict[str, str]
    facts: list[tuple[str, float | None, str | None]]
    cleaning: Counter[str]


def load_phenopackets(
    path: str | Path,
    *,
    outcome: Target | None = "disease",
    group: Grouping | None = "publication",
    min_cases: int = 1,
    min_publications: int = 0,
    excluded_findings: bool = False,
) -> Dataset:
    """Findings, measurements, sex and age at the last encounter. No diagnosis or gene becomes a feature.

    An excluded finding is a feature of its own, with a code that no hierarchy knows: that a patient has no
    focal seizures does not say that they have no seizures.

    Args:
        path: A JSON or JSON lines file, perhaps gzipped, or a folder or archive of them.
        outcome: `disease` or `gene`. Cases with none, or with several, are left out.
        group: Cases that share a `publication` or a family never straddle a split; with `family`, only those.
        min_cases, min_publications: Diseases or genes with fewer are left out.
        excluded_findings: Whether to read them where there is an outcome. Curators list what they looked
            for because of the diagnosis, so the list gives it away.
    """
    outcome = typed(outcome, Target | None, "cohort.outcome")
    group = typed(group, Grouping | None, "cohort.group")
    with_excluded = typed(excluded_findings, bool, "cohort.excluded_findings") or outcome is None
    least = typed(min_cases, PositiveInt, "cohort.min_cases")
    if outcome is None and (least > 1 or min_publications):
        raise InputError("cohort.min_cases and cohort.min_publications need cohort.outcome=disease or gene.")
    features = {feature.name: feature for feature in (AGE, SEX)}
    cases, cleaning = dict[str, _Case](), Counter[str]()
    for packet, place, family in read_phenopackets(Path(path).expanduser()):
        classes, steps = packet.genes() if outcome == "gene" else packet.diagnoses(), Counter[str]()
        own = [*_facts(packet, with_excluded, features, steps)]
        case = _Case(place, family, packet.publications, classes, own, steps)
        earlier = cases.setdefault(packet.id, case)
        if earlier[2:] != case[2:]:
            raise InputError(
                f"Two different phenopackets have the id {packet.id!r}: {earlier.place} and {place}. "
                "Give each its own, or remove one."
            )
        cleaning["repeated phenopackets: read once"] += earlier is not case

    rows = pd.DataFrame(list(cases.values()), list(cases), _Case._fields).sort_index()
    rows["class"] = [next(iter(own)) if len(own) == 1 else None for own in rows["classes"]]
    steps_out = _exclusions(rows, outcome, least, min_publications) if outcome else {}
    rows, flow = apply_exclusions(
        rows, steps_out, "cohort.outcome, cohort.min_cases and cohort.min_publications"
    )

    facts = [(name, *fact) for name, own in rows["facts"].items() for fact in own]
    observations = pd.DataFrame(facts, columns=["patient", "feature", "value", "category"])
    for steps in rows["cleaning"]:
        cleaning.update(steps)
    _count_other_units(observations, features, rows["place"], cleaning)
    cohort = Cohort.create(rows.index, map(features.__getitem__, set(observations["feature"])), observations)
    return Dataset(
        "phenopackets",
        cohort,
        Outcome.create(outcome, cohort, _class_names(rows)) if outcome else None,
        flow,
        {step: count for step, count in sorted(cleaning.items()) if count},
        _groups(rows, group) if group else None,
        group_name="families" if group == "family" else "publications",
    )


def _facts(
    packet: Phenopacket, with_excluded: bool, features: dict[str, Feature], cleaning: Counter[str]
) -> Iterator[tuple[str, float | None, str | None]]:
    """A case's observations. Their features are added to `features`."""
    if sex := _SEXES.get(packet.subject.sex):
        yield SEX.name, None, sex
    if (encounter := packet.subject.time_at_last_encounter) and encounter.age:
        yield AGE.name, encounter.age.years, None
    cleaning["times of the last encounter that are no age: not used"] = bool(encounter and not encounter.age)
    cleaning["biosamples and medical actions: not read"] = len([*packet.biosamples, *packet.medical_actions])

    diagnoses = {*packet.diagnoses(), *(disease.term.id for disease in packet.diseases)}
    stated = set()
    for finding in packet.phenotypic_features:
        term, is_excluded = finding.type, finding.excluded
        if is_excluded and not with_excluded:
            cleaning["excluded findings, which may be chosen by the diagnosis: left out"] += 1
            continue
        if finding.onset or finding.resolution or finding.severity or finding.modifiers:
            cleaning["findings with an onset, severity or modifier: read without it"] += 1
        if term.id in diagnoses:
            cleaning["findings that are the diagnosis itself: left out"] += 1
        elif (term.id, is_excluded) in stated:
            cleaning["repeated findings: read once"] += 1
        else:
            cleaning["findings both present and excluded: both kept"] += (term.id, not is_excluded) in stated
            stated.add((term.id, is_excluded))
            name = f"{term.id} excluded" if is_excluded else term.id
            label = f"{term.label or term.id}, excluded" if is_excluded else term.label or term.id
            # Labels change between releases, so the choice among them must not depend on the cases' order.
            if name not in features or label < features[name].label:
                code = Code(EXCLUDED, term.id) if is_excluded else Code.parse(term.id)
                group = "other" if is_excluded else "diagnosis"
                features[name] = Feature(name, "event", group, label, code=code, baseline=True)
            yield name, None, None

    for measurement in packet.measurements:
        parts = measurement.complex_value.typed_quantities if measurement.complex_value else []
        results = [(part.type, Value(quantity=part.quantity)) for part in parts]
        for assay, result in results or [(measurement.assay, measurement.value)]:
            if fact := _measured(assay, result, features):
                yield fact
            else:
                cleaning["measurements without a result: left out"] += 1


def _measured(
    assay: OntologyClass, result: Value, features: dict[str, Feature]
) -> tuple[str, float | None, str | None] | None:
    described = Feature(assay.id, "quantity", "lab", assay.label, code=Code.parse(assay.id), baseline=True)
    if quantity := result.quantity:
        unit = quantity.unit.id.removeprefix("UCUM:") if quantity.unit else ""
        name = f"{assay.id} [{unit}]"
        is_ucum = quantity.unit and quantity.unit.id.startswith("UCUM:")
        features.setdefault(name, replace(described, name=name, unit=unit if is_ucum else None))
        return name, quantity.value, None
    if answer := result.ontology_class:
        name = f"{assay.id} (answer)"
        levels = {
            answer.id: Code.parse(answer.id),
            **(features[name].level_codes if name in features else {}),
        }
        features[name] = replace(described, name=name, kind="category", group="other", level_codes=levels)
        return name, None, answer.id
    return None


def _count_other_units(
    observations: pd.DataFrame, features: Mapping[str, Feature], places: pd.Series, cleaning: Counter[str]
) -> None:
    measured = observations.dropna(subset="value")
    counts = measured["feature"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    further = counts[pd.Index([features[name].code for name in counts.index], dtype=object).duplicated()]
    if len(further):
        cleaning["measurements in another unit than their code's commonest: kept apart"] = int(further.sum())
        place = places[measured["patient"][measured["feature"] == further.index[0]].iloc[0]]
        log.warning(
            f"{further.sum():,} measurements are kept apart for their unit, as {further.index[0]} at {place}."
        )


def _exclusions(
    rows: pd.DataFrame, outcome: str, min_cases: int, min_publications: int
) -> dict[str, pd.Series]:
    by_class, count = rows.groupby("class")["publications"], rows["classes"].map(len)
    steps = {f"no {outcome}": count == 0, f"more than one {outcome}": count > 1}
    if min_cases > 1:
        steps[f"a {outcome} with too few cases"] = rows["class"].map(by_class.size()) < min_cases
    if min_publications:
        publications = by_class.apply(lambda own: len(set().union(*own)))
        steps[f"a {outcome} with too few publications"] = rows["class"].map(publications) < min_publications
    return steps


def _class_names(rows: pd.DataFrame) -> dict[str, str]:
    """Each case's class by its label, to which the id is added where two classes share one."""
    ids = rows["class"]
    given = pd.Series([own[name] or None for own, name in zip(rows["classes"], ids, strict=True)], ids)
    labels = given.dropna().groupby(level=0).min()
    labels = labels.mask(labels.duplicated(keep=False), labels + " (" + labels.index + ")")
    return {case: labels.get(name, name) for case, name in ids.items()}


def _groups(rows: pd.DataFrame, group: Grouping) -> NDArray[np.int64] | None:
    """Cases are joined through whatever they share, so one case in two papers joins those papers."""
    shared: Sequence[Collection[str]] = [
        {*(publications if group == "publication" else ()), *([family] if pd.notna(family) else ())}
        for publications, family in zip(rows["publications"], rows["family"], strict=True)
    ]
    case = np.repeat(np.arange(len(rows)), [len(own) for own in shared])
    link, names = pd.factorize(np.array([name for own in shared for name in own], dtype=object))
    size = len(rows) + len(names)
    edges = sparse.coo_array((np.ones(len(case)), (case, len(rows) + link)), (size, size))
    groups = connected_components(edges, directed=False)[1][: len(rows)].astype(np.int64)
    return groups if len(set(groups)) < len(rows) else None
