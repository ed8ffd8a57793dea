"""The invented patient whom every template's worked example lays out, and features that try each pattern."""

import pandas as pd

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.features import CODE_SYSTEMS, GROUPS, KINDS
from cohortkg.template.layout import has_pattern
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


def example_cohort(template: Template | None = None) -> Cohort:
    """One patient, `p1`, with eight observations, less those for which a template has no pattern."""
    rows = [
        {"feature": feature.name, "hours": hours, "category" if isinstance(found, str) else "value": found}
        for feature, (found, hours) in _PATIENT.items()
    ]
    cohort = Cohort.create(["p1"], _PATIENT, pd.DataFrame(rows).assign(patient="p1"))
    if template is None:
        return cohort
    levels = {feature: found if isinstance(found, str) else None for feature, (found, _) in _PATIENT.items()}
    return cohort.select_features([f.name for f, level in levels.items() if has_pattern(template, f, level)])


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
    return [" ".join(str(word) for word in line if word is not None) for line in words]


def probe_cohort(template: Template) -> Cohort:
    """Features that between them choose every pattern, each observed with and without a time.

    A feature is named after the pattern that it was made for. Each has a twin with the same code, as the
    summaries of one measurement have, which the template must tell from it.
    """
    features: dict[str, Feature] = {}
    for name in sorted(template.patterns.keys() - {"patient", "order"}):
        stem, *tags = name.split(".")
        kinds = [kind for kind in KINDS if kind in (stem, *tags)]
        for kind in kinds or [kind for kind in KINDS if kind in template.patterns]:
            group = next(group for group in GROUPS if group in (*tags, "other"))
            unit = next((tag.partition("-")[2] for tag in tags if tag.startswith("UCUM-")), "g")
            code, own = _code(tags), ".".join([kind, *(tag for tag in tags if tag != kind)])
            for twin in [own] if group in ("age", "sex") else [own, f"{own} (twin)"]:
                features[twin] = Feature(
                    twin,
                    kind,
                    group,
                    unit=unit if kind == "quantity" else None,
                    code=code,
                    level_codes={"level": code} if code and kind == "category" else {},
                )
    rows = [
        {
            "patient": patient,
            "feature": feature.name,
            "hours": position % 3 if patient == "timed" else None,
            "value": position + 0.5 if feature.kind == "quantity" else None,
            "category": "level" if feature.kind == "category" else None,
        }
        for position, feature in enumerate(features.values())
        for patient in ("timed", "untimed")
    ]
    columns = ["patient", "feature", "hours", "value", "category"]
    return Cohort.create(["timed", "untimed"], features.values(), pd.DataFrame(rows, columns=columns))


def _code(tags: list[str]) -> Code | None:
    for system, _, value in (tag.partition("-") for tag in sorted(tags, key=len, reverse=True)):
        if system in CODE_SYSTEMS:
            return Code(system, value.replace("_", ".") or "0")
    return Code("local", "0") if "coded" in tags else None
