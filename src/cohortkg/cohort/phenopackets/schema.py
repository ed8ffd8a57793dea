"""The parts of the Phenopacket Schema, version 2, that are read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from cohortkg.errors import InputError
from cohortkg.files.json_files import json_documents

__all__ = ["OntologyClass", "Phenopacket", "Value", "read_phenopackets"]

_NUMBER = r"(\d+(?:\.\d+)?)"
_DURATION = re.compile(
    rf"P(?=.)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?[\d.MS]*)?"
)
_DAYS = (365.25, 365.25 / 12, 7, 1, 1 / 24)


class Message(BaseModel):
    """Protocol buffers' JSON spells a field in camel or snake case, and an enum by name or number."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


class OntologyClass(Message):
    id: Annotated[str, Field(pattern=r"^[^:\s]+:\S+$")]
    label: str = ""


class Age(Message):
    iso8601duration: Annotated[str, Field(alias="iso8601duration")]

    @field_validator("iso8601duration")
    @classmethod
    def _is_duration(cls, text: str) -> str:
        if not _DURATION.fullmatch(text):
            raise ValueError("it should be a duration such as P3Y2M")
        return text

    @property
    def years(self) -> float:
        parts = _DURATION.findall(self.iso8601duration)[0]
        return round(
            sum(float(part or 0) * days for part, days in zip(parts, _DAYS, strict=True)) / _DAYS[0], 3
        )


class TimeElement(Message):
    age: Age | None = None


class Individual(Message):
    sex: str | int = ""
    time_at_last_encounter: TimeElement | None = None


class PhenotypicFeature(Message):
    type: OntologyClass
    # Version 1 says `negated`, and ignoring that would turn an absent finding into a present one.
    excluded: Annotated[bool, Field(validation_alias=AliasChoices("excluded", "negated"))] = False
    onset: Any = None
    resolution: Any = None
    severity: Any = None
    modifiers: Any = None


class Quantity(Message):
    unit: OntologyClass | None = None
    # Protocol buffers leave out a field that has its default, so no value means zero.
    value: FiniteFloat = 0


class Value(Message):
    quantity: Quantity | None = None
    ontology_class: OntologyClass | None = None


class TypedQuantity(Message):
    type: OntologyClass
    quantity: Quantity


class ComplexValue(Message):
    typed_quantities: list[TypedQuantity] = []


class Measurement(Message):
    assay: OntologyClass
    value: Value = Value.model_construct()
    complex_value: ComplexValue | None = None


class Disease(Message):
    term: OntologyClass
    excluded: bool = False


class Gene(Message):
    value_id: str = ""
    symbol: str = ""


class VariationDescriptor(Message):
    gene_context: Gene | None = None


class VariantInterpretation(Message):
    variation_descriptor: VariationDescriptor | None = None


class GenomicInterpretation(Message):
    interpretation_status: str | int = ""
    gene: Gene | None = None
    variant_interpretation: VariantInterpretation | None = None


class Diagnosis(Message):
    disease: OntologyClass | None = None
    genomic_interpretations: list[GenomicInterpretation] = []


class Interpretation(Message):
    progress_status: str | int = ""
    diagnosis: Diagnosis | None = None


class ExternalReference(Message):
    id: str = ""
    reference: str = ""


class MetaData(Message):
    external_references: list[ExternalReference] = []


class Phenopacket(Message):
    id: Annotated[str, Field(min_length=1)]
    subject: Individual = Individual.model_construct()
    phenotypic_features: list[PhenotypicFeature] = []
    measurements: list[Measurement] = []
    diseases: list[Disease] = []
    interpretations: list[Interpretation] = []
    biosamples: list[Any] = []
    medical_actions: list[Any] = []
    meta_data: MetaData = MetaData.model_construct()

    @property
    def publications(self) -> set[str]:
        return {one.id or one.reference for one in self.meta_data.external_references} - {""}

    def diagnoses(self) -> dict[str, str]:
        """Labels by id: of the solved interpretations or, without any, of the diseases not excluded."""
        solved = [one.disease for one in self._solved() if one.disease]
        return {term.id: term.label for term in solved or [d.term for d in self.diseases if not d.excluded]}

    def genes(self) -> dict[str, str]:
        """Symbols by id, of the genes that a solved interpretation calls causative or contributory."""
        genes = {}
        for finding in (one for diagnosis in self._solved() for one in diagnosis.genomic_interpretations):
            variant = finding.variant_interpretation and finding.variant_interpretation.variation_descriptor
            gene = finding.gene or (variant.gene_context if variant else None)
            if gene and finding.interpretation_status in ("CONTRIBUTORY", 3, "CAUSATIVE", 4):
                genes[gene.value_id or gene.symbol] = gene.symbol
        return genes

    def _solved(self) -> list[Diagnosis]:
        done = (one for one in self.interpretations if one.progress_status in ("COMPLETED", 2, "SOLVED", 3))
        return [one.diagnosis for one in done if one.diagnosis]


def read_phenopackets(path: Path) -> Iterator[tuple[Phenopacket, str, str | None]]:
    """Each phenopacket, its place, and that of any family that it is in. A `Cohort` gives its members."""
    for document in json_documents(path):
        for content, within, family in _unwrapped(document.content, "", None):
            place = document.place + within
            try:
                yield (
                    Phenopacket.model_validate(content),
                    place,
                    None if family is None else document.place + family,
                )
            except ValidationError as error:
                problem = error.errors()[0]
                field = ".".join(map(str, problem["loc"])) or "the document"
                raise InputError(
                    f"{place} is not a valid phenopacket. At {field}: {problem['msg']}. Correct or remove it."
                ) from error


def _unwrapped(content: Any, within: str, family: str | None) -> Iterator[tuple[Any, str, str | None]]:
    if isinstance(content, dict) and "proband" in content:
        yield content["proband"], f"{within}, proband", within
        yield from _unwrapped(content.get("relatives", []), f"{within}, relatives", within)
    elif isinstance(content, dict) and "members" in content:
        yield from _unwrapped(content["members"], f"{within}, members", family)
    elif isinstance(content, list):
        for number, item in enumerate(content, 1):
            yield from _unwrapped(item, f"{within}, item {number}", family)
    else:
        yield content, within, family
