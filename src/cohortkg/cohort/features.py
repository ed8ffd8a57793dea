"""What a feature is, and the codes that it may carry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args
from urllib.parse import quote

from cohortkg.errors import InputError

__all__ = [
    "CODE_SYSTEMS",
    "GROUPS",
    "KINDS",
    "SYSTEM_URIS",
    "Code",
    "Feature",
    "Group",
    "Kind",
    "check_group",
]

Kind = Literal["quantity", "category", "event"]
Group = Literal["age", "sex", "vital", "lab", "assessment", "drug", "procedure", "diagnosis", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)
GROUPS: tuple[Group, ...] = get_args(Group)

# SPHN's IRI bases where it names one, otherwise OBO's or BioPortal's.
CODE_SYSTEMS = {
    "ATC": "https://www.whocc.no/atc_ddd_index/?code=",
    "HP": "http://purl.obolibrary.org/obo/HP_",
    "ICD10CM": "http://purl.bioontology.org/ontology/ICD10CM/",
    "ICD10PCS": "http://purl.bioontology.org/ontology/ICD10PCS/",
    "ICD9CM": "http://purl.bioontology.org/ontology/ICD9CM/",
    "LOINC": "https://loinc.org/rdf/",
    "RXNORM": "http://purl.bioontology.org/ontology/RXNORM/",
    "SNOMED": "http://snomed.info/id/",
}
# The URIs by which FHIR names code systems.
SYSTEM_URIS = {
    "ATC": "http://www.whocc.no/atc",
    "ActCode": "http://terminology.hl7.org/CodeSystem/v3-ActCode",
    "CPT4": "http://www.ama-assn.org/go/cpt",
    "CVX": "http://hl7.org/fhir/sid/cvx",
    "HP": "http://human-phenotype-ontology.org",
    "ICD10": "http://hl7.org/fhir/sid/icd-10",
    "ICD10CM": "http://hl7.org/fhir/sid/icd-10-cm",
    "ICD10GM": "http://fhir.de/CodeSystem/bfarm/icd-10-gm",
    "ICD10PCS": "http://www.cms.gov/Medicare/Coding/ICD10",
    "ICD9CM": "http://hl7.org/fhir/sid/icd-9-cm",
    "LOINC": "http://loinc.org",
    "NDC": "http://hl7.org/fhir/sid/ndc",
    "RXNORM": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "SNOMED": "http://snomed.info/sct",
}


def check_group(name: str) -> str:
    """A group's name also serves as a tag of patterns, so it may not be spelled like any other tag."""
    if not re.fullmatch("[a-z][a-z0-9_]*", str(name)) or name in (*KINDS, "coded", "encounter"):
        raise ValueError(
            f"group {name!r} should be one of {', '.join(GROUPS)}, or another word in lower case "
            f"than {', '.join(KINDS)}, coded and encounter"
        )
    return name


@dataclass(frozen=True, order=True)
class Code:
    """A code in a terminology. A system that is not in `CODE_SYSTEMS` counts as a local one."""

    system: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Code":
        """Read `SYSTEM:code`, however the system's name is cased or hyphenated.

        >>> Code.parse("ICD-10-PCS:009630Z")
        Code(system='ICD10PCS', value='009630Z')
        """
        system, _, value = (part.strip() for part in text.partition(":"))
        if not system or not value:
            raise InputError(f"The code {text!r} should be written SYSTEM:code, such as LOINC:2160-0.")
        plain = "".join(filter(str.isalnum, system)).upper()
        plain = {"SNOMEDCT": "SNOMED"}.get(plain, plain)
        return cls(plain if plain in CODE_SYSTEMS else system, value)

    @property
    def iri(self) -> str:
        local = f"https://cohortkg.example/code/{quote(self.system, safe='')}/"
        return CODE_SYSTEMS.get(self.system, local) + quote(self.value, safe="")

    def __str__(self) -> str:
        return f"{self.system}:{self.value}"


@dataclass(frozen=True)
class Feature:
    """One thing that can be observed of a patient.

    Attributes:
        name: Unique within a cohort.
        kind: A quantity has a number, a category a level, and an event only its presence.
        group: The clinical class, by which a template may choose a special pattern: one of `GROUPS`, or
            the user's own. At most one feature of a cohort is its `age`, and one its `sex`.
        label: For people and label embeddings; the name if empty.
        unit: A UCUM expression.
        level_codes: Codes of a category's levels.
        plausible: The lowest and highest plausible value. Values outside it are kept and reported.
        baseline: Whether an observation without a time is known when the prediction is made: it
            dates from admission, or sums up observations from before the landmark. Under a
            landmark, the leakage check refuses any other untimed observation.
    """

    name: str
    kind: Kind
    group: str = "other"
    label: str = ""
    unit: str | None = None
    code: Code | None = None
    level_codes: Mapping[str, Code] = field(default_factory=dict, hash=False)
    plausible: tuple[float, float] | None = None
    baseline: bool = False

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError("A feature needs a name.")
        if self.kind not in KINDS:
            raise InputError(f"Feature {self.name!r}: kind {self.kind!r} is not one of {', '.join(KINDS)}.")
        try:
            check_group(self.group)
        except ValueError as error:
            raise InputError(f"Feature {self.name!r}: {error}.") from error
        if not self.label:
            object.__setattr__(self, "label", self.name)
