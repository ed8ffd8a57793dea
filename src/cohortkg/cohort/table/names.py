"""What a column's name suggests. These are hints: `infer` weighs them against the column's values."""

import re

from cohortkg.cohort.features import CODE_SYSTEMS, Code, Group
from cohortkg.cohort.table.units import split_unit
from cohortkg.files.cells import words

__all__ = [
    "code_in",
    "group_of_code",
    "is_patient_id",
    "names_a_birth_date",
    "names_a_code",
    "names_a_date",
    "names_a_place",
    "names_an_identifier",
    "special_group",
    "starts_like_a_code",
]

_PERSONS = ("patient", "subject", "subj", "person", "participant")
_NUMBERING = ("id", "no", "nr", "num", "nbr", "number", "#")
_PATIENT_IDS = {"id", "pid", "mrn", "usubjid", "recordid", *_PERSONS}
_PATIENT_IDS |= {person + ending for person in (*_PERSONS, "pat", "pt") for ending in _NUMBERING}
_ID_WORDS = {"id", "identifier", "mrn", "ssn", "uuid", "phone"}
_REGISTERS = {"hospital", "nhs", "record", "chart", "case", "study", "insurance", "security", "chi"}
_PLACES = {"site", "centre", "center", "hospital", "ward", "clinic", "unit", "practice", "provider", "trial"}
_TERMINOLOGY = re.compile(r"(?:icd|dx|diag|diagnosis|drg|cpt)\d*")
_MEASURES = {"age", "count", "n", "num", "number", "total", "score", "time", "duration", "cost"}
_MEASURES |= {"year", "years", "months", "weeks", "days", "hours", "at", "to", "since", "from"}
_DATE_WORDS = {"date", "dob", "dod", "dt", "datetime", "timestamp", "birthdate", "datum"}
_BIRTH_DATES = {"dob", "birthdate", "dateofbirth", "birthyear", "yearofbirth"}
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
_GROUPS_OF_SYSTEMS = {"ATC": "drug", "RXNORM": "drug", "ICD10CM": "diagnosis", "ICD10PCS": "procedure"}


def is_patient_id(name: str) -> bool:
    return "".join(words(name)) in _PATIENT_IDS


def names_an_identifier(name: str) -> bool:
    """Such as `study_id` and `nhs_number`, but not `visit_number`, which counts."""
    *stem, last = words(name) or ("",)
    return last in _ID_WORDS or (last in _NUMBERING and bool(_REGISTERS & set(stem)))


def names_a_code(name: str) -> bool:
    """Such as `icd9`, `diag_1` and `site_code`, but not `age at diagnosis`."""
    *stem, last = [word for word in words(name) if not word.isdecimal()] or [""]
    if last in ("code", "zip", "postcode", "id"):
        return True
    return bool(_TERMINOLOGY.fullmatch(last)) and not _MEASURES & set(stem)


def starts_like_a_code(name: str) -> bool:
    """Such as `dx_primary`, but not `dx_age` or `icd_count`."""
    first, *rest = words(name) or ("",)
    return first.startswith(("icd", "dx")) and not _MEASURES & set(rest)


def names_a_place(name: str) -> bool:
    """Such as `ward` and `hospital_id`, but not `hospital_number`, which is a patient's."""
    return any(word in _PLACES for word in [word for word in words(name) if word != "id"][-1:])


def names_a_date(name: str) -> bool:
    """Such as `discharge_date`, but not `days_since_index_date`."""
    return bool(_DATE_WORDS & set(words(name))) and not (_MEASURES - {"time"}) & set(words(name))


def names_a_birth_date(name: str) -> bool:
    return "".join(words(name)) in _BIRTH_DATES


def special_group(name: str) -> Group | None:
    plain = "".join(words(split_unit(name)[0]))
    return "age" if plain in _AGES else "sex" if plain in _SEXES else None


def group_of_code(name: str) -> str | None:
    """A feature named like `ATC:C08CA06` is a drug."""
    return _GROUPS_OF_SYSTEMS.get((code_in(name) or "").partition(":")[0])


def code_in(name: str) -> str | None:
    """A feature named like `LOINC:2160-0` carries that code."""
    system, _, value = name.partition(":")
    if system.strip() and value.strip() and (code := Code.parse(name)).system in CODE_SYSTEMS:
        return str(code)
    return None
