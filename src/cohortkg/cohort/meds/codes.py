"""Turn the codes of a MEDS dataset into features."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import AGE, SEX
from cohortkg.cohort.features import CODE_SYSTEMS, Code, Feature, Group
from cohortkg.cohort.meds.folder import MedsFolder

__all__ = ["SEX_CODE", "features_of"]

SEX_CODE = re.compile(r"(?:GENDER|SEX)/+(?:(?P<female>F|FEMALE)|(?P<male>M|MALE))", re.IGNORECASE)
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


def features_of(
    codes: pd.DataFrame, rows: pd.DataFrame, folder: MedsFolder
) -> tuple[list[Feature], pd.DataFrame]:
    """The features, and the rows with their names. The codes for sex become one category."""
    metadata = folder.codes()
    descriptions = Counter(metadata.get(base, (None,))[0] for base in codes["base"])
    features = [AGE, SEX]
    position, level = [], []
    for code in codes.itertuples():
        sex = None if code.is_quantity else SEX_CODE.fullmatch(code.name)
        position.append(1 if sex else len(features))
        level.append(sex.lastgroup if sex else None)
        if sex:
            continue
        description, parents = metadata.get(code.base, (None, []))
        group = _group(code.base, code.is_quantity)
        not_done = group in ("drug", "procedure") and _NOT_DONE.search(code.name)
        if description and (descriptions[description] > 1 or not_done):
            description = f"{description} ({code.name})"
        features.append(
            Feature(
                f"{code.name} (code)" if code.name in (AGE.name, SEX.name) else code.name,
                "quantity" if code.is_quantity else "event",
                "other" if not_done else group,
                description or "",
                # With the drug's own code, a withheld dose would fall under the ancestors of a given one.
                code=(None if not_done else _terminology_code(code.base, parents)) or Code("MEDS", code.name),
                baseline=bool(code.is_static),
            )
        )
    which = np.searchsorted(codes["feature"], rows["feature"])
    names = pd.Index([feature.name for feature in features])
    rows["feature"] = pd.Categorical.from_codes(np.array(position, dtype=np.int32)[which], names)
    rows["category"] = pd.Categorical(level).take(which)
    return features, rows


def _group(code: str, is_quantity: bool) -> Group:
    """The standard has no classes, but its usual converters start each code with one."""
    group = _GROUPS.get(code.split("/")[0].upper(), "other")
    return group if (group == "lab") == is_quantity else "other"


def _terminology_code(own: str, parents: list[str]) -> Code | None:
    """The code itself or a parent, written as in OMOP: `LOINC/2160-0`. A system with an IRI is preferred."""
    itself, *above = (
        Code.parse(f"{found[1]}:{found[2]}")
        if (found := _VOCABULARY_AND_CODE.fullmatch(text or ""))
        else None
        for text in (own, *parents)
    )
    standard = [code for code in (itself, *above) if code and code.system in CODE_SYSTEMS]
    return next(filter(None, [*standard, *above]), None)
