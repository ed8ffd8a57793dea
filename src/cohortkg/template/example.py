"""The invented patient whom every template's worked example lays out, and features that try each pattern."""

import pandas as pd

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.cohort.features import CODE_SYSTEMS, GROUPS, KINDS
from cohortkg.template.layout import has_pattern, layout_of
from cohortkg.template.loading import Template

__all__ = ["describe_example", "example_cohort", "probe_cohort"]

_FEMALE = {"female": Code("SNOMED", "248152002")}
# Each feature with its value or level, and its hour.
_PATIENT: dict[Feature, tuple[float | str | None, float | None]] = {
    Feature("age", "quantity", "age", "Age", "a", Code("LOINC", "30525-0")): (54, None),
    Feature("drain", "event", "procedure", "Drain", code=Code("ICD10PCS", "009630Z")): (None, 5.5),
    Feature("morphine", "event", "drug", "Morphine", code=Code("ATC", "N02AA01")): (None, 8),
    Feature("nimodipine", "event", "drug", "Nimodipine", code=Code("ATC", "C08CA06")): (None, 2),
    Feature("pulse", "quantity", "vital", "Heart rate", "/min", Code("LOINC", "8867-4")): (82, 0.25),
    Feature("sex", "category", "sex", "Sex", level_codes=_FEMALE): ("female", None),
    Feature("smoking", "category", label="Smoking"): ("former", None),
    Feature("sodium", "quantity", "lab", "Sodium", "mmol/L", Code("LOINC", "2951-2")): (131.5, 1),
}
# For a template that holds encounters: what each groups, its start and its end.
_ENCOUNTERS = {("nimodipine", "pulse", "sodium"): (0, 3), ("drain", "morphine"): (3, None)}


def example_cohort(template: Template | None = None) -> Cohort:
    """One patient, `p1`, with eight observations, less those that a template cannot write."""
    rows = [
        {"feature": feature.name, "hours": hours, "category" if isinstance(found, str) else "value": found}
        for feature, (found, hours) in _PATIENT.items()
    ]
    for number, (names, (start, end)) in enumerate(_ENCOUNTERS.items()):
        for row in rows:
            if template and template.holds_encounters and row["feature"] in names:
                row |= {"encounter": number, "encounter_start": start, "encounter_end": end}
    cohort = Cohort.create(["p1"], _PATIENT, pd.DataFrame(rows).assign(patient="p1"))
    if template is None:
        return cohort
    return cohort.select_features([f.name for f, (found, _) in _PATIENT.items() if _fits(template, f, found)])


def _fits(template: Template, feature: Feature, found: float | str | None) -> bool:
    if not has_pattern(template, feature, found if isinstance(found, str) else None):
        return False
    triples = layout_of(template, feature, "none").triples if isinstance(found, float) else ()
    return not any(t.object.has_datatype("integer") and t.object.placeholders for t in triples)


def describe_example(cohort: Cohort) -> list[str]:
    """The example patient's observations in words.

    >>> describe_example(example_cohort())[-1]
    'Sodium 131.5 mmol/L at hour 1'
    """
    words = (
        (feature.label, found, feature.unit, None if hours is None else f"at hour {hours}")
        for feature, (found, hours) in _PATIENT.items()
        if feature in cohort.features
    )
    encounters = [
        f"An encounter from hour {start}{f' to {end}' if end else ', still open'}: {', '.join(names)}"
        for names, (start, end) in _ENCOUNTERS.items()
        if cohort.has_encounters
    ]
    return [" ".join(str(word) for word in line if word is not None) for line in words] + encounters


def probe_cohort(template: Template) -> Cohort:
    """Features that between them choose every pattern, each with and without a time and an encounter.

    A feature is named after the pattern that it was made for. Each has a twin with the same code, as the
    summaries of one measurement have, which the template must tell from it.
    """
    features: dict[str, Feature] = {}
    for name in sorted(template.patterns.keys() - {"patient", "encounter", "order"}):
        stem, *tags = name.split(".")
        kinds = [kind for kind in KINDS if kind in (stem, *tags)]
        for kind in kinds or [kind for kind in KINDS if kind in template.patterns]:
            group = next(
                group for group in (*template.manifest.feature_groups, *GROUPS) if group in (*tags, "other")
            )
            unit = next((tag.partition("-")[2] for tag in tags if tag.startswith("UCUM-")), "g")
            code, own = _code(tags, template), ".".join([kind, *(tag for tag in tags if tag != kind)])
            for twin in [own] if group in ("age", "sex") else [own, f"{own} (twin)"]:
                features[twin] = Feature(
                    twin,
                    kind,
                    group,
                    unit=unit if kind == "quantity" else None,
                    code=code,
                    level_codes={"level": code} if code and kind == "category" else {},
                )
    patients = ["timed", "untimed", *["in encounters"] * template.holds_encounters]
    rows = [
        {
            "patient": patient,
            "feature": feature.name,
            "hours": position % 3 if patient != "untimed" else None,
            "value": position + 1 if feature.kind == "quantity" else None,
            "category": "level" if feature.kind == "category" else None,
            "encounter": position % 2 if patient == "in encounters" else None,
            "encounter_start": 0,
            "encounter_end": 3 if position % 2 else None,
        }
        for position, feature in enumerate(features.values())
        for patient in patients
    ]
    columns = ["patient", "feature", "hours", "value", "category", *ENCOUNTER_COLUMNS]
    return Cohort.create(patients, features.values(), pd.DataFrame(rows, columns=columns))


def _code(tags: list[str], template: Template) -> Code | None:
    for system, _, value in (tag.partition("-") for tag in sorted(tags, key=len, reverse=True)):
        if system in (*CODE_SYSTEMS, *template.manifest.code_systems):
            return Code(system, value.replace("_", ".") or "0")
    return Code("local", "0") if "coded" in tags else None
