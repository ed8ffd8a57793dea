"""What each kind of clinical resource says: its codes, times and results, and whether it happened."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cohortkg.cohort.features import Code
from cohortkg.cohort.fhir.datatypes import Json, Moment, code_in, moment_of

__all__ = ["CLINICAL", "Codings", "Fact", "facts_of", "fault_of", "times_of"]


class ResourceType(NamedTuple):
    """The elements of a type of resource.

    Attributes:
        times: When it happened; the first that is present is used.
        recorded: When it was entered, which may be much later.
        subject, encounter: Its references to the Patient and to an Encounter.
    """

    kind: str
    code: str
    times: tuple[str, ...]
    recorded: str | None = None
    subject: str = "subject"
    encounter: str = "encounter"


_ONSET = ("onsetDateTime", "onsetPeriod")
_EFFECTIVE = ("effectiveDateTime", "effectiveInstant", "effectivePeriod")
_MEDICATION = "medicationCodeableConcept"
CLINICAL = {
    "Encounter": ResourceType("visit", "type", ("period",)),
    "Condition": ResourceType("diagnosis", "code", _ONSET, "recordedDate"),
    "AllergyIntolerance": ResourceType("allergy", "code", _ONSET, "recordedDate", "patient"),
    "Observation": ResourceType("other", "code", _EFFECTIVE, "issued"),
    "Procedure": ResourceType("procedure", "code", ("performedDateTime", "performedPeriod")),
    "Immunization": ResourceType("drug", "vaccineCode", ("occurrenceDateTime",), "recorded", "patient"),
    "MedicationRequest": ResourceType("drug", _MEDICATION, ("authoredOn",)),
    "MedicationAdministration": ResourceType("drug", _MEDICATION, _EFFECTIVE, encounter="context"),
    "MedicationDispense": ResourceType("drug", _MEDICATION, ("whenHandedOver",), encounter="context"),
    "MedicationStatement": ResourceType("drug", _MEDICATION, _EFFECTIVE, "dateAsserted", encounter="context"),
}
_IN_ERROR, _NOT_DONE = "records entered in error", "records of what was not done, or only planned"
_FAULTS = {
    "entered-in-error": _IN_ERROR,
    "refuted": "refuted records",
    "differential": "differential diagnoses",
    **dict.fromkeys(["not-done", "not-taken", "cancelled", "declined"], _NOT_DONE),
    **dict.fromkeys(["planned", "preparation", "draft", "intended", "registered"], _NOT_DONE),
}
_CATEGORIES = {"laboratory": "lab", "vital-signs": "vital", "survey": "assessment"}
_UNUSED_VALUES = frozenset(
    f"value{kind}" for kind in ("String", "Range", "Ratio", "SampledData", "Time", "DateTime", "Period")
)


class Fact(NamedTuple):
    """The columns of `records` in which the parts of one resource differ."""

    kind: str
    code: str | None
    alias: str | None = None
    value: float | None = None
    unit: str | None = None
    answer: str | None = None
    note: str | None = None


class Codings:
    """The codes met so far, each under its key. Only codings are read, never a concept's free text."""

    def __init__(self) -> None:
        self.codes: dict[str, Code] = {}
        self.labels: dict[str, str] = {}
        self._keys: dict[tuple[str, str, str], tuple[bool, str]] = {}

    def keys(self, concept: Json | None) -> list[str]:
        """Those of a `CodeableConcept`, well-known systems first, whatever their order in the resource."""
        if not concept:
            return []
        found = []
        for coding in concept.get("coding") or ():
            if value := coding.get("code"):
                given = coding.get("system") or "local", value, coding.get("display") or ""
                found.append(self._keys.get(given) or self._add(*given))
        return [found[0][1]] if len(found) == 1 else [key for _, key in sorted(found)]

    def allergy_to(self, key: str) -> str:
        """A code of its own, or an allergy to a drug would count as taking it."""
        label = self.labels.get(key, key)
        return self._add("Allergy", key, label if "allerg" in label.lower() else f"Allergy to {label}")[1]

    def yes_or_no(self, answer: bool) -> str:
        return self._add("boolean", str(answer).lower(), "yes" if answer else "no")[1]

    def _add(self, system: str, value: str, label: str) -> tuple[bool, str]:
        is_known, code = code_in(system, value)
        key = str(code)
        self.codes[key] = code
        if label:
            self.labels[key] = min(label, self.labels.get(key, label))
        self._keys[system, value, label] = found = (not is_known, key)
        return found


def fault_of(resource: Json) -> str | None:
    """Why a resource is no fact about its patient, if it is none."""
    if "modifierExtension" in resource:
        return "records with a modifier extension, which may reverse their meaning"
    if "focus" in resource:
        return "observations of someone or something other than the patient"
    if resource.get("doNotPerform") or resource.get("intent") in ("proposal", "plan", "option"):
        return _NOT_DONE
    if verification := resource.get("verificationStatus"):
        for coding in verification.get("coding") or ():
            if coding.get("code") in _FAULTS:
                return _FAULTS[coding["code"]]
    return _FAULTS.get(resource.get("status", ""))


def times_of(resource: Json, elements: ResourceType) -> tuple[Moment | None, Moment | None]:
    """When it began; and when it was recorded or, for a visit, when it ended."""
    began = ended = None
    for element in elements.times:
        if given := resource.get(element):
            began, ended = (given, None) if isinstance(given, str) else (given.get("start"), given.get("end"))
            break
    # A result over a period exists only at its end. A drug or procedure is a fact from its start.
    waits = ended if elements.kind in ("visit", "other") else None
    recorded = resource.get(elements.recorded) if elements.recorded else None
    later = moment_of(recorded or waits) if recorded or waits else None
    if recorded and waits:
        later = max(moment_of(recorded), moment_of(waits), key=lambda moment: moment.until)
    return moment_of(began or ended) if began or ended else later, later


def facts_of(resource: Json, elements: ResourceType, codings: Codings) -> Iterator[Fact]:
    """At least one fact, whose code is None if the resource has no coding."""
    kind = elements.kind
    if kind == "visit":
        setting = resource.get("class") or {}
        # Exports often give the class by its code alone, such as AMB.
        setting = {"display": f"Visit of class {setting.get('code')}", **setting}
        concepts = [{"coding": [setting]}, *(resource.get("type") or ())]
        coded = [keys for keys in map(codings.keys, concepts) if keys]
        # A visit starts the clock even if nothing says what kind it was.
        for keys in coded or [codings.keys({"coding": [{"system": "visit", "code": "unspecified"}]})]:
            yield Fact(kind, keys[0], _joined(keys[1:]))
        return
    keys = codings.keys(resource.get(elements.code))
    if kind == "allergy":
        yield Fact("other", codings.allergy_to(keys[0]) if keys else None)
    elif kind != "other":
        yield Fact(kind, keys[0] if keys else None, _joined(keys[1:]))
    else:
        for category in resource.get("category") or ():
            for coding in category.get("coding") or ():
                kind = _CATEGORIES.get(coding.get("code"), kind)
        whole, components = _result(resource, kind, keys, codings), resource.get("component") or ()
        if not components or whole.value is not None or whole.answer:
            yield whole
        for component in components:
            own = codings.keys(component.get("code"))
            # The panel's code is an alias, so that it can be excluded whole.
            yield _result(component, kind, own and own + keys, codings)


def _result(element: Json, kind: str, keys: list[str], codings: Codings) -> Fact:
    quantity: Mapping = element.get("valueQuantity") or {}
    value, unit, answer, note = quantity.get("value", element.get("valueInteger")), None, None, None
    if value is not None:
        value, unit = float(value), quantity.get("code") or quantity.get("unit")
        note = "values given as a limit, such as <5: read as the limit" if "comparator" in quantity else None
    elif "valueBoolean" in element:
        answer = codings.yes_or_no(element["valueBoolean"])
    elif answers := codings.keys(element.get("valueCodeableConcept")):
        answer = answers[0]
    elif "valueCodeableConcept" in element or not _UNUSED_VALUES.isdisjoint(element):
        note = "results given as text, a range, a ratio, a time or a series: the result is not used"
    return Fact(kind, keys[0] if keys else None, _joined(keys[1:]), value, unit, answer, note)


def _joined(keys: list[str]) -> str | None:
    return "\n".join(keys) or None
