"""The patients of an export, and every name by which a resource may refer to one."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from cohortkg.cohort.fhir.datatypes import Json, Moment, moment_of, reference_of, relative
from cohortkg.errors import InputError

__all__ = ["Patients"]


class _Patient(NamedTuple):
    updated: int
    place: str
    url: str | None
    sex: str | None
    birth: Moment | None
    is_dead: bool
    death: Moment | None
    successor: str | None


class Patients:
    """Only the id, gender, birth, death and links are kept. Identifiers serve only to resolve references.

    Attributes:
        cleaning: How many were treated in each way, and `first` where.
    """

    def __init__(self) -> None:
        self.cleaning, self.first = Counter[str](), dict[str, str]()
        self._by_id: dict[str, _Patient] = {}
        self._names: dict[str, str | None] = {}

    def add(self, resource: Json, url: str | None, base: str, place: str) -> None:
        if not (name := resource.get("id") or (url and url.replace("/", ":").rpartition(":")[2])):
            raise InputError(f"{place}: a Patient has neither an id nor a fullUrl. Export it with one.")
        updated, born, died = (
            moment_of(text) if text else None
            for text in (
                (resource.get("meta") or {}).get("lastUpdated"),
                resource.get("birthDate"),
                resource.get("deceasedDateTime"),
            )
        )
        links = (link["other"] for link in resource.get("link") or () if link.get("type") == "replaced-by")
        patient = _Patient(
            updated.time if updated else 0,
            place,
            url,
            resource["gender"] if resource.get("gender") in ("female", "male") else None,
            born,
            bool(died or resource.get("deceasedBoolean")),
            died,
            reference_of(next(links, None), "Patient", base),
        )
        if earlier := self._by_id.get(name):
            is_torn = earlier.updated == patient.updated and earlier[3:] != patient[3:]
            if is_torn or (url and earlier.url and url != earlier.url):
                raise InputError(
                    f"Two different patients have the id {name!r}: at {earlier.place} and at {place}. "
                    "Give each its own id, or load one export at a time."
                )
            self._count("repeated patients: the latest version is used", place)
            patient = max(earlier, patient, key=lambda version: version.updated)._replace(
                url=url or earlier.url
            )
        self._by_id[name] = patient
        identifiers = (
            reference_of({"identifier": one}, "Patient", "") for one in resource.get("identifier") or ()
        )
        for alias in filter(None, (f"Patient/{name}", url, *identifiers)):
            # An identifier that two patients share names neither.
            self._names[alias] = name if self._names.get(alias, name) == name else None

    def resolve(self, reference: str) -> str | None:
        """The id of the patient meant, or of the record into which theirs was merged."""
        name, seen = self._named(reference), set()
        while name and (successor := self._by_id[name].successor) and (later := self._named(successor)):
            if name in seen:
                raise InputError(f"{self._by_id[name].place}: the patient's replaced-by links form a circle.")
            seen.add(name)
            name = later
        return name

    def frame(self, offset: int) -> pd.DataFrame:
        """The table `people`, with times in microseconds. Those without a zone are `offset` ahead of UTC."""
        rows: list[tuple[object, ...]] = []
        deaths: dict[str | None, Any] = {}
        for name, patient in self._by_id.items():
            # A death may be noted in the record that was merged away.
            owner = self.resolve(f"Patient/{name}")
            if patient.is_dead and not deaths.get(owner):
                deaths[owner] = patient.death
        for name, patient in sorted(self._by_id.items()):
            if self.resolve(f"Patient/{name}") != name:
                self._count("patients replaced by another record: merged into it", patient.place)
                continue
            if patient.sex is None:
                self._count("sex neither female nor male: read as missing", patient.place)
            birth, death = (_in_utc(moment, offset) for moment in (patient.birth, deaths.get(name)))
            rows.append((len(rows), name, patient.sex, name in deaths, *birth, *death))
        times = dict.fromkeys(["birth", "birth_until", "death", "death_until"], "Int64")
        columns = ["person", "id", "sex", "is_dead", *times]
        return pd.DataFrame(rows, columns=columns, dtype=object).astype(
            {"person": "int64", "id": "string", "sex": "string", "is_dead": "bool", **times}
        )

    def _named(self, reference: str) -> str | None:
        if reference in self._names:
            return self._names[reference]
        # A bulk export does not say its server, so an absolute reference is taken to be to it.
        name = self._names.get(relative(reference))
        return None if name is None or (self._by_id[name].url or "").startswith("http") else name

    def _count(self, step: str, place: str) -> None:
        self.cleaning[step] += 1
        self.first.setdefault(step, place)


def _in_utc(moment: Moment | None, offset: int) -> tuple[int | None, int | None]:
    if moment is None:
        return None, None
    shift = offset if moment.offset is None else 0
    return moment.time - shift, moment.until - shift
