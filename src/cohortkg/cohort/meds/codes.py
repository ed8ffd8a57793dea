"""What the codes of a MEDS dataset mean."""

import re
from collections import Counter

import pandas as pd

from cohortkg.cohort.features import CODE_SYSTEMS, Code, Group
from cohortkg.cohort.meds.folder import Metadata
from cohortkg.cohort.streams import Description

__all__ = ["describe_codes", "is_not_done", "parse_code"]

# Says that a drug or procedure was withheld or ended, as in `MEDICATION//X//Not Given`.
_NOT_DONE = re.compile(
    r"//\s*(?:(?:END|STOP|(?:DELAYED )?STOPPED\b[^/]*|NOT [^/]+|[^/]* NOT DONE|HOLD\b[^/]*|HELD"
    r"|REMOVED|DELAYED|REFUSED|CANCELL?ED|DISCONTINUED)\s*(?://|$))",
    re.IGNORECASE,
)
_VOCABULARY_AND_CODE = re.compile(r"(\w[\w -]*)/+([^/\s]+)")
_GROUPS: dict[str, Group] = {
    "LAB": "lab",
    "MEDICATION": "drug",
    "PROCEDURE": "procedure",
    "DIAGNOSIS": "diagnosis",
}


def describe_codes(codes: pd.DataFrame, metadata: Metadata) -> dict[str, Description]:
    """`codes` has each `code` with its modifiers, and as `alias` without them."""
    descriptions = Counter(metadata.get(base, (None,))[0] for base in codes["alias"])
    described = {}
    for name, base in zip(codes["code"], codes["alias"], strict=True):
        description, parents = metadata.get(base, (None, []))
        # The standard has no classes, but its usual converters start each code with one.
        group = _GROUPS.get(base.split("/")[0].upper(), "other")
        not_done = is_not_done(name)
        if description and (descriptions[description] > 1 or not_done):
            description = f"{description} ({name})"
        # With the drug's own code, a withheld dose would fall under the ancestors of a given one.
        code = (None if not_done else _terminology_code(base, parents)) or Code("MEDS", name)
        described[name] = Description(name, description or "", code, "other" if not_done else group)
    return described


def is_not_done(name: str) -> bool:
    return name.upper().startswith(("MEDICATION/", "PROCEDURE/")) and bool(_NOT_DONE.search(name))


def parse_code(text: str | None) -> Code | None:
    """A code that is written as in OMOP: `LOINC/2160-0`."""
    found = _VOCABULARY_AND_CODE.fullmatch(text or "")
    return Code.parse(f"{found[1]}:{found[2]}") if found else None


def _terminology_code(own: str, parents: list[str]) -> Code | None:
    """The code itself or a parent. A system with an IRI is preferred."""
    itself, *above = map(parse_code, (own, *parents))
    standard = [code for code in (itself, *above) if code and code.system in CODE_SYSTEMS]
    return next(filter(None, [*standard, *above]), None)
