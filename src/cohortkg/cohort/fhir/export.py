"""Read an export once, a document at a time, into a file of flat rows."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cohortkg.cohort.fhir.datatypes import Json, Moment, moment_of, reference_of
from cohortkg.cohort.fhir.patients import Patients
from cohortkg.cohort.fhir.resources import CLINICAL, Codings, Fact, facts_of, fault_of, times_of
from cohortkg.errors import InputError
from cohortkg.files.json_files import json_documents

__all__ = ["Export"]

_BATCH_ROWS = 50_000
_TEXT, _NUMBER = pa.string(), pa.int64()
_COLUMNS = {
    # `serial` numbers the resources, and `subject`, `visit` and `medication` are references.
    **dict.fromkeys(["serial", "updated", "place"], _NUMBER),
    **dict.fromkeys(["origin", "name", "url", "subject", "visit", "medication", "fault"], _TEXT),
    **{f"{moment}_{bound}": _NUMBER for moment in ("began", "later") for bound in Moment._fields},
    **{name: pa.float64() if name == "value" else _TEXT for name in Fact._fields},
}
_NO_MOMENT = (None, None, None)


class Export:
    """The rows go to `file`. Only patients and distinct codes are held in memory.

    Attributes:
        unread: The resources of other types than those read, counted by type.
    """

    def __init__(self, path: Path, file: Path) -> None:
        self.patients, self.codings, self.unread = Patients(), Codings(), Counter[str]()
        self._rows: list[tuple[Any, ...]] = []
        self._serial = 0
        with pq.ParquetWriter(file, pa.schema(_COLUMNS), write_statistics=False) as writer:
            for content, name, line, _ in json_documents(path):
                origin, place = (f"{name}, entry", 1) if line is None else (f"{name}, line", line)
                try:
                    for entry, (resource, url) in enumerate(self._resources(content, None), 1):
                        place = line or entry
                        self._add(resource, url, origin, place)
                except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
                    reason = (
                        error
                        if isinstance(error, ValueError)
                        else "an element has the wrong type or is missing"
                    )
                    raise InputError(
                        f"{origin} {place} is not valid FHIR R4: {reason}. Check it with a FHIR validator."
                    ) from error
                if len(self._rows) >= _BATCH_ROWS:
                    self._write(writer)
            self._write(writer)

    def _resources(self, content: Any, url: str | None) -> Iterator[tuple[Json, str | None]]:
        """Each resource with its entry's `fullUrl`. Bundles may nest."""
        if isinstance(content, list):
            for item in content:
                yield from self._resources(item, None)
        elif isinstance(content, dict) and content.get("resourceType") == "Bundle":
            for entry in content.get("entry") or ():
                yield from self._resources(entry.get("resource"), entry.get("fullUrl"))
        else:
            yield content if isinstance(content, dict) else {}, url

    def _add(self, resource: Json, url: str | None, origin: str, place: int) -> None:
        kind = resource.get("resourceType")
        base = url.rsplit("/", 2)[0] + "/" if url and url.startswith("http") else ""
        if kind == "Patient":
            self.patients.add(resource, url, base, f"{origin} {place}")
            return
        if kind == "OperationOutcome" and {one["severity"] for one in resource["issue"]} & {"error", "fatal"}:
            raise InputError(
                f"{origin} {place} is a server's report of an error, so the export may be incomplete. "
                "Export it again, or remove the report if the error does not matter."
            )
        subject = visit = medication = began = later = None
        if kind == "Medication":
            fault, facts = fault_of(resource), self._medication(resource, "medication")
        elif elements := CLINICAL.get(kind or ""):
            fault, facts = fault_of(resource), list(facts_of(resource, elements, self.codings))
            subject = reference_of(resource.get(elements.subject), "Patient", base)
            began, later = times_of(resource, elements)
            visit = reference_of(resource.get(elements.encounter), "Encounter", base)
            medication = reference_of(resource.get("medicationReference"), "Medication", base)
            for contained in resource.get("contained") or ():
                if medication == f"#{contained.get('id')}":
                    fault, facts = fault or fault_of(contained), self._medication(contained, "drug")
                    medication = None
        else:
            # Reports show the type, so it is not taken from a file unless it looks like one.
            self.unread[kind if kind and kind.isalpha() else "unknown"] += 1
            return
        self._serial += 1
        updated = (resource.get("meta") or {}).get("lastUpdated")
        name = f"{kind}/{resource['id']}" if "id" in resource else url
        shared = (
            *(self._serial, moment_of(updated).time if updated else 0, place, origin),
            *(name, url, subject, visit, medication, fault),
            *(began or _NO_MOMENT),
            *(later or _NO_MOMENT),
        )
        for fact in facts:
            self._rows.append(shared + fact)

    def _medication(self, resource: Json, kind: str) -> list[Fact]:
        """Its code or, without one, its active ingredients."""
        ingredients = (one for one in resource.get("ingredient") or () if one.get("isActive", True))
        keys = self.codings.keys(resource.get("code"))
        coded = [keys] if keys else [self.codings.keys(one.get("itemCodeableConcept")) for one in ingredients]
        return [Fact(kind, own[0], "\n".join(own[1:]) or None) for own in coded if own] or [Fact(kind, None)]

    def _write(self, writer: pq.ParquetWriter) -> None:
        if not self._rows:
            return
        arrays = []
        for (name, kind), column in zip(_COLUMNS.items(), zip(*self._rows, strict=True), strict=True):
            try:
                arrays.append(pa.array(column, kind))
            except pa.ArrowTypeError as error:
                row = next(
                    r for r, cell in zip(self._rows, column, strict=True) if not isinstance(cell, str | None)
                )
                raise InputError(
                    f"{row[3]} {row[2]} is not valid FHIR R4: its {name} should be text."
                ) from error
        writer.write_table(pa.table(arrays, names=list(_COLUMNS)))
        self._rows = []
