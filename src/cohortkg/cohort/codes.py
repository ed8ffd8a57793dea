"""The ancestors that an ATC or ICD code spells out."""

import re
from bisect import bisect_right

from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.model import Cohort

__all__ = [
    "EXCLUDED",
    "ICD9_PROCEDURES",
    "ancestors_in_code",
    "code_of",
    "codes_of",
    "plain_system",
    "spells_ancestors",
    "usual_spelling",
]

# ICD-9-CM numbers its procedures apart from its diagnoses: 39.50 is no form of 395.0.
ICD9_PROCEDURES = "ICD9Proc"
# The system of findings that were ruled out. That says nothing of their ancestors, so they have none.
EXCLUDED = "Excluded"

_ATC = re.compile(r"[A-Z](\d\d([A-Z]([A-Z](\d\d)?)?)?)?")
_PCS = re.compile(r"[0-9A-HJ-NP-Z]{1,7}")
_ICD10 = re.compile(r"([A-Z]\d[0-9A-Z])\.?([0-9A-Z]{0,4})")
_CATEGORY_AND_REST = {
    "ICD9CM": re.compile(r"(\d{3}|V\d\d|E\d{3})\.?(\d{0,2})"),
    "ICD9PROC": re.compile(r"(\d\d)\.?(\d{0,2})"),
    **dict.fromkeys(["ICD10", "ICD10AM", "ICD10CA", "ICD10CM", "ICD10GM"], _ICD10),
}
# Of ICD-10-CM. They do not follow the first letter: D and H are split, and S and T are one.
_CHAPTERS = (
    "A00-B99", "C00-D49", "D50-D89", "E00-E89", "F01-F99", "G00-G99", "H00-H59", "H60-H95", "I00-I99",
    "J00-J99", "K00-K95", "L00-L99", "M00-M99", "N00-N99", "O00-O9A", "P00-P96", "Q00-Q99", "R00-R99",
    "S00-T88", "U00-U85", "V00-Y99", "Z00-Z99",
)  # fmt: skip


def plain_system(system: str) -> str:
    return "".join(filter(str.isalnum, system)).upper()


def code_of(feature: Feature, category: str | None = None) -> Code | None:
    """The code of a feature or of one of its levels, in its usual spelling."""
    code = feature.code if category is None else feature.level_codes.get(category)
    if code is None:
        return None
    system = ICD9_PROCEDURES if (code.system, feature.group) == ("ICD9CM", "procedure") else code.system
    return usual_spelling(Code(system, code.value))


def spells_ancestors(code: Code) -> bool:
    """Whether it belongs to ATC or ICD."""
    return code.system in ("ATC", "ICD10PCS") or plain_system(code.system) in _CATEGORY_AND_REST


def usual_spelling(code: Code) -> Code:
    """ATC and ICD codes are put in capitals, and ICD codes get their dot."""
    system = code.system
    value, pattern = code.value.upper(), _CATEGORY_AND_REST.get(plain_system(system))
    if pattern and (parts := pattern.fullmatch(value)):
        return Code(system, ".".join(filter(None, parts.groups())))
    return Code(system, value if system in ("ATC", "ICD10PCS") else code.value)


def codes_of(cohort: Cohort) -> tuple[Code, ...]:
    """Those of its features, and so the same for every batch of its patients."""
    codes = {
        code_of(feature, level)
        for feature in cohort.features
        for level in (feature.level_codes if feature.kind == "category" else [None])
    }
    return tuple(sorted(code for code in codes if code))


def ancestors_in_code(code: Code) -> list[Code]:
    """Nearest first. A code of another system, or one that is not well formed, has none.

    >>> [ancestor.value for ancestor in ancestors_in_code(Code("ATC", "C08CA06"))]
    ['C08CA', 'C08C', 'C08', 'C']
    >>> [ancestor.value for ancestor in ancestors_in_code(Code("ICD10CM", "I60.31"))]
    ['I60.3', 'I60', 'I00-I99']
    """
    value, pattern = code.value, _CATEGORY_AND_REST.get(plain_system(code.system))
    values = []
    if code.system == "ATC" and _ATC.fullmatch(value):
        values = [value[:length] for length in (1, 3, 4, 5) if length < len(value)]
    elif code.system == "ICD10PCS" and _PCS.fullmatch(value):
        values = [value[:length] for length in range(1, len(value))]
    elif pattern and (parts := pattern.fullmatch(value)):
        category, rest = parts.groups()
        if code.system == "ICD10CM":
            values = [_CHAPTERS[bisect_right(_CHAPTERS, category, key=lambda chapter: chapter[:3]) - 1]]
        values += [f"{category}.{rest[:length]}".rstrip(".") for length in range(len(rest))]
    return [Code(code.system, value) for value in reversed(values)]
