"""Infer what a column is from its name and its cells. Faults are left for the reading to name."""

import numpy as np

from cohortkg.cohort.features import CODE_SYSTEMS, Code, Group
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.missing import missing_levels, missing_numbers
from cohortkg.cohort.table.units import known_unit, split_unit
from cohortkg.files.cells import words
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import dates_in

__all__ = [
    "IDENTIFIER",
    "MAX_LEVELS",
    "code_in",
    "infer",
    "is_patient_id",
    "names_a_code",
    "names_an_identifier",
    "special_group",
]

IDENTIFIER = "it looks like an identifier"
MAX_LEVELS = 1000
# Below this many distinct texts, a column is a category however few rows it has.
_FEW_LEVELS = 20

_PATIENT = ("patient", "pat", "pt", "subject", "subj", "person", "participant")
_NUMBERING = ("", "id", "no", "nr", "num", "nbr", "number", "#")
_PATIENT_IDS = {"id", "pid", "mrn", "usubjid", "recordid"} | {a + b for a in _PATIENT for b in _NUMBERING} - {
    "pt",
    "pat",
}
_ID_WORDS = {"id", "identifier", "mrn", "ssn", "uuid", "phone"}
_REGISTERS = {"hospital", "nhs", "record", "chart", "case", "study", "insurance", "security", "chi"}
_CODE_WORDS = {"code", "icd", "icd9", "icd10", "dx", "diagnosis", "drg", "cpt", "zip", "postcode", "id"}
_AGES = {
    "age",
    "ageyears",
    "ageyrs",
    "ageinyears",
    "ageatadmission",
    "admissionage",
    "patientage",
    "anchorage",
}
_SEXES = {"sex", "gender", "patientsex", "administrativesex", "sexatbirth"}


def is_patient_id(name: str) -> bool:
    return "".join(words(name)) in _PATIENT_IDS


def names_an_identifier(name: str) -> bool:
    """Such as `study_id` and `nhs_number`, but not `visit_number`, which counts."""
    *stem, last = words(name) or ("",)
    return last in _ID_WORDS or (last in _NUMBERING[1:] and bool(_REGISTERS & set(stem)))


def names_a_code(name: str) -> bool:
    """Such as `icd9` and `site_code`, but not `age at diagnosis`."""
    parts = words(name)
    return bool(parts) and parts[-1] in _CODE_WORDS and not {"at", "to", "since", "from"} & set(parts)


def special_group(name: str) -> Group | None:
    plain = "".join(words(split_unit(name)[0]))
    return "age" if plain in _AGES else "sex" if plain in _SEXES else None


def code_in(name: str) -> str | None:
    """A feature named like `LOINC:2160-0` carries that code."""
    system, _, value = name.partition(":")
    if system.strip() and value.strip() and (code := Code.parse(name)).system in CODE_SYSTEMS:
        return str(code)
    return None


def infer(column: Column, name: str, spec: ColumnSpec) -> ColumnSpec:
    """The spec with a type, and with the unit and code that the name gives."""
    if spec.type is None or (spec.why == IDENTIFIER and spec.identifier is False):
        kind, why = _type(column, name, spec)
        spec = spec.model_copy(update={"type": kind, "why": why})
    if spec.type == "ignore":
        return spec
    unit = split_unit(name)[1] if spec.type == "quantity" else None
    return spec.model_copy(
        update={"why": None, "unit": spec.unit or unit, "code": spec.code or code_in(name)}
    )


def _type(column: Column, name: str, spec: ColumnSpec) -> tuple[str, str | None]:
    if spec.levels or spec.codes:
        return "category", None
    if spec.unit or spec.plausible or spec.convert:
        return "quantity", None
    present = ~missing_numbers(column, spec)
    if not present.any():
        is_empty = missing_levels(column, spec, outcome=True).all()
        return ("ignore", "it has no values") if is_empty else ("category", None)
    if spec.identifier is None and _is_identifier(column, name, present):
        return "ignore", IDENTIFIER
    if _is_numeric(column, present) and not _numbers_are_codes(column, name, present):
        return "quantity", None
    if 2 * column.count(present & dates_in(column)) > column.count(present):
        return "ignore", "it holds dates"
    levels = ~missing_levels(column, spec)
    distinct, filled = int(levels.sum()), column.count(levels)
    if distinct > MAX_LEVELS or (distinct > _FEW_LEVELS and 2 * distinct > filled) or distinct == filled > 10:
        return "ignore", "it has too many different texts for a category"
    return "category", None


def _is_identifier(column: Column, name: str, present: Mask) -> bool:
    distinct, filled = int(present.sum()), column.count(present)
    if is_patient_id(name) or _ID_WORDS & set(words(name)[-1:]):
        return 2 * distinct > filled
    if distinct < max(filled, _FEW_LEVELS) or not column.texts[present].str.isdecimal().all():
        return False
    lengths, values = column.texts[present].str.len(), column.numbers.point[present]
    is_row_number = values.min() in (0, 1) and np.ptp(values) == distinct - 1
    return bool(is_row_number or lengths.min() == lengths.max() >= 7)


def _is_numeric(column: Column, present: Mask) -> bool:
    """Mostly numbers. The rest are then stray words, to be refused and not to become levels."""
    numbers = column.numbers
    if not (present & numbers.readable).any():
        return False
    is_unit = np.array([suffix == "" or known_unit(suffix) is not None for suffix in numbers.suffixes])
    numeric = present & numbers.readable & is_unit[numbers.suffix]
    exact = numeric & ~numbers.bounded
    # Bands such as "<30", "30-50", ">50" have no exact number.
    return bool(exact.any()) and (
        2 * column.count(numeric) >= column.count(present) or exact.sum() >= max(5, present.sum() / 2)
    )


def _numbers_are_codes(column: Column, name: str, present: Mask) -> bool:
    if special_group(name) == "age":
        return False
    numbers = column.numbers
    bare = present & numbers.bare
    binary = bare[present].all() and np.isin(np.fmax(numbers.point, numbers.comma)[bare], (0, 1)).all()
    named = names_a_code(name)
    numbered = any(word.startswith(("icd", "dx")) for word in words(name)[:1])
    banded = (
        present.sum() <= 8 and (present & numbers.bounded).any() and column.matching(r"\D*\d+")[present].all()
    )
    leading_zero = (present & column.matching(r"0\d[\d.]*")).any()
    return bool(binary or named or numbered or banded or leading_zero or special_group(name) == "sex")
