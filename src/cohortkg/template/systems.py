"""Code systems: the URI that names each, and the IRIs of its codes."""

from collections.abc import Mapping
from urllib.parse import quote

import pyoxigraph
from pydantic import BaseModel, ConfigDict, field_validator

from cohortkg.cohort.features import SYSTEM_URIS, Code

__all__ = ["CodeSystem", "CodeSystems", "code_iri", "system_name", "system_uri"]


class CodeSystem(BaseModel):
    """An entry of a manifest's `code_systems`. What it leaves out keeps its default.

    Attributes:
        base: What comes before a code in its IRI.
        uri: What names the system itself, as in a FHIR `Coding`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    base: str | None = None
    uri: str | None = None

    @field_validator("base", "uri")
    @classmethod
    def _is_iri(cls, given: str | None) -> str | None:
        if given is not None:
            pyoxigraph.NamedNode(given)
        return given


# By `system_name`.
CodeSystems = Mapping[str, CodeSystem]


def system_name(system: str) -> str:
    """A system's name as a pattern's tag spells it.

    >>> system_name("icd-10-gm")
    'ICD10GM'
    """
    return "".join(filter(str.isalnum, system)).upper()


def code_iri(code: Code, systems: CodeSystems) -> str:
    own = systems.get(system_name(code.system)) if systems else None
    return own.base + quote(code.value, safe="") if own and own.base else code.iri


def system_uri(code: Code, systems: CodeSystems) -> str:
    """Failing a URI of its own, a system is named by the base of its codes' IRIs."""
    own = systems.get(system_name(code.system))
    if uri := (own and own.uri) or SYSTEM_URIS.get(code.system):
        return uri
    return code_iri(Code(code.system, ""), systems).rstrip("/#")
