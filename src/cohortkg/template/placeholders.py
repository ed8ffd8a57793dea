"""What a pattern may leave open, and what fills it.

Every term of a pattern becomes N-Triples text with placeholders, written `$(name)`. A `var:` term is short
for such a text. What fills one is percent-encoded inside an IRI, and escaped inside a literal.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

import numpy as np
import pyoxigraph

from cohortkg.cohort import Code, Feature
from cohortkg.template.systems import CodeSystems, code_iri, system_uri

__all__ = [
    "ADMISSION",
    "BASE",
    "CONCEPT_PLACEHOLDERS",
    "FEATURE_BASE",
    "IDENTIFYING_PLACEHOLDERS",
    "OWN_PREFIXES",
    "PLACEHOLDERS",
    "TIME_COLUMNS",
    "VARIABLES",
    "XSD",
    "Concept",
    "concepts_of",
    "escape",
    "unit_name",
]

BASE = "https://cohortkg.example/"
FEATURE_BASE = f"{BASE}feature/"
XSD = "http://www.w3.org/2001/XMLSchema#"
OWN_PREFIXES = {"feature": FEATURE_BASE, "ckg": f"{BASE}terms#", "xsd": XSD}
# Every stay starts at this instant, so a graph holds no real date and a time is hours since admission.
ADMISSION = np.datetime64("2000-01-01T00:00:00", "ms")

IDENTIFYING_PLACEHOLDERS = frozenset(
    {"feature", "label", "concept", "concept_label", "category"}
    | {"code", "code_iri", "feature_code", "feature_code_iri"}
)
CONCEPT_PLACEHOLDERS = (
    IDENTIFYING_PLACEHOLDERS
    | {"group", "unit", "unit_name"}
    | {"system", "system_uri", "feature_system", "feature_system_uri"}
)
# The column of a cohort's observations that fills each.
TIME_COLUMNS = {"time": "hours", "encounter_start": "encounter_start", "encounter_end": "encounter_end"}
PLACEHOLDERS = CONCEPT_PLACEHOLDERS | {
    "patient",
    "encounter",
    "observation",
    "value",
    *TIME_COLUMNS,
    "time_or_admission",
    "untimed",
}

VARIABLES = {
    "feature": f"<{FEATURE_BASE}$(feature)>",
    "concept": f"<{FEATURE_BASE}$(concept)>",
    "code": "<$(code_iri)>",
    "feature_code": "<$(feature_code_iri)>",
    "system": "<$(system_uri)>",
    "feature_system": "<$(feature_system_uri)>",
    "unit": f"<{BASE}unit/$(unit)>",
    "label": '"$(label)"',
    "concept_label": '"$(concept_label)"',
    "category": '"$(category)"',
    "value": f'"$(value)"^^<{XSD}double>',
    **{name: f'"$({name})"^^<{XSD}dateTime>' for name in (*TIME_COLUMNS, "time_or_admission")},
    "untimed": f'"$(untimed)"^^<{XSD}boolean>',
}

_SPELLED_OUT = str.maketrans(
    {"/": "per", ".": "dot", "*": "exp", "%": "percent", "#": "nb", "'": "apo"}
    | {"[": "sbl", "]": "sbr", "{": "cbl", "}": "cbr", "(": "rbl", ")": "rbr"}
)


def escape(text: str, *, in_iri: bool) -> str:
    """Text as it is written inside an IRI or a literal. Different texts stay different.

    >>> escape('0.9% "NaCl"', in_iri=True)
    '0.9%25%20%22NaCl%22'
    """
    if not in_iri:
        return str(pyoxigraph.Literal(text))[1:-1]
    # Parsers resolve "." and ".." away, and rdflib reads no prefixed name that ends in a dot.
    return quote(text[:-1], safe="") + "%2E" if text.endswith(".") else quote(text, safe="")


def unit_name(unit: str | None) -> str:
    """A UCUM expression with its signs spelled out, as SPHN names units. No unit is UCUM's `1`.

    >>> unit_name("10*3/uL"), unit_name("mm[Hg]"), unit_name(None)
    ('10exp3peruL', 'mmsblHgsbr', '1')
    """
    return (unit or "1").translate(_SPELLED_OUT)


@dataclass(frozen=True)
class Concept:
    """What an observation is of: a feature or, for a category, one level of it.

    Attributes:
        position: Of the feature in its cohort.
        label: The feature's label, made unique within the cohort.
        systems: The code systems that the template adds or changes.
    """

    position: int
    feature: Feature
    label: str
    category: str | None = None
    systems: CodeSystems = field(default_factory=dict, compare=False)

    @property
    def iri(self) -> str:
        return f"{FEATURE_BASE}{self.fill('concept', in_iri=True)}"

    @property
    def code(self) -> Code | None:
        """The level's code for a category, and the feature's for anything else."""
        return self.feature.code if self.category is None else self.feature.level_codes.get(self.category)

    @property
    def full_label(self) -> str:
        return self.label if self.category is None else f"{self.label}: {self.category}"

    def fill(self, placeholder: str, *, in_iri: bool) -> str | None:
        """The escaped text of a placeholder, or None where it is unbound."""
        feature, code = self.feature, self.code
        if placeholder.startswith("feature_"):
            question = Concept(self.position, feature, self.label, None, self.systems)
            return question.fill(placeholder.removeprefix("feature_"), in_iri=in_iri)
        if placeholder == "code_iri":
            return code_iri(code, self.systems) if code else self.iri
        if placeholder == "system_uri":
            return system_uri(code, self.systems) if code else FEATURE_BASE.rstrip("/")
        if placeholder == "concept" or (placeholder == "code" and code is None):
            parts = [feature.name] if self.category is None else [feature.name, self.category]
            return "/".join(escape(part, in_iri=True) for part in parts)
        text = {
            "feature": feature.name,
            "label": self.label,
            "concept_label": self.full_label,
            "category": self.category,
            "code": code.value if code else None,
            "system": code.system if code else "local",
            "group": feature.group,
            "unit": feature.unit,
            "unit_name": unit_name(feature.unit),
        }[placeholder]
        return None if text is None else escape(text, in_iri=in_iri)


def concepts_of(
    features: Sequence[Feature], pairs: Sequence[tuple[int, str | None]], systems: CodeSystems | None = None
) -> list[Concept]:
    """Concepts for (feature position, category) pairs."""
    uses = Counter(feature.label for feature in features)
    labels = [f.label if uses[f.label] == 1 else f"{f.label} [{f.name}]" for f in features]
    return [Concept(at, features[at], labels[at], level, systems or {}) for at, level in pairs]
