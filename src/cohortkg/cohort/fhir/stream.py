"""A FHIR export as one stream of records, with its references resolved."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
import pandas as pd

from cohortkg.cohort.codes import usual_spelling
from cohortkg.cohort.features import Code
from cohortkg.cohort.fhir.datatypes import code_in
from cohortkg.cohort.fhir.export import Export
from cohortkg.cohort.hierarchy import Hierarchy
from cohortkg.cohort.scan import literal_path, stage, staging_file
from cohortkg.cohort.streams import Description, EventStream, Match
from cohortkg.errors import InputError

__all__ = ["FhirStream"]

_COMMONEST_OFFSET = """
SELECT began_offset FROM parsed WHERE began_offset IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 1
"""
_PEOPLE = """
CREATE TABLE people AS SELECT * REPLACE (
    make_timestamp(birth) AS birth, make_timestamp(birth_until) AS birth_until,
    make_timestamp(death) AS death, make_timestamp(death_until) AS death_until
) FROM patients
"""
# Bundles may each number their resources from 1, so versions of one resource also share their patient or,
# for a Medication, their fullUrl.
_SUPERSEDED = """
CREATE TABLE superseded AS
WITH versions AS (
    SELECT DISTINCT serial, updated, name, person, if(kind = 'medication', url, NULL) AS url
    FROM parsed LEFT JOIN subjects USING (subject) SEMI JOIN (
        SELECT name FROM parsed GROUP BY name HAVING min(serial) < max(serial)
    ) USING (name)
)
SELECT serial FROM versions
QUALIFY row_number() OVER (PARTITION BY name, person, url ORDER BY updated DESC, serial DESC) > 1
"""
_TIMED = """
CREATE VIEW timed AS
SELECT * EXCLUDE (began_time, began_until, began_offset, later_time, later_until, later_offset),
    serial IN (FROM superseded) AS is_superseded,
    make_timestamp(began_time - if(began_offset IS NULL, {offset}, 0)) AS time,
    make_timestamp(began_until - if(began_offset IS NULL, {offset}, 0)) AS until,
    make_timestamp(later_until - if(later_offset IS NULL, {offset}, 0)) AS later
FROM parsed LEFT JOIN subjects USING (subject)
"""
# Only the resources that something refers to are kept, each under every name by which it may be meant.
_TARGETS = """
CREATE TABLE targets AS
WITH links AS (SELECT visit AS link FROM parsed UNION SELECT medication FROM parsed),
named AS (
    SELECT unnest(list_distinct([name, url])) AS target,
        name, url, kind, person, code, alias, fault, time, until, later
    FROM timed WHERE kind IN ('medication', 'visit') AND NOT is_superseded
),
exact AS (SELECT link, named.* FROM named JOIN links ON target = link)
FROM exact UNION ALL
SELECT link, named.* FROM named JOIN (FROM links ANTI JOIN exact USING (link))
    ON target = regexp_extract(link, '[^/]*/[^/]*$') WHERE NOT coalesce(starts_with(url, 'http'), false)
"""
# A record without a date may be from any time in its encounter, and a diagnosis that does not say when it was
# recorded may have been coded at its end.
_RECORDS = """
WITH medications AS (
    SELECT DISTINCT link, true AS is_found, code, alias, fault FROM targets WHERE kind = 'medication'
), visits AS (
    SELECT link, person, min(name) AS name, min(time) AS time, min(until) AS until, max(later) AS ended
    FROM targets WHERE kind = 'visit' GROUP BY ALL
)
SELECT r.person, r.kind, r.value, r.unit, r.answer, r.origin, r.place,
    coalesce(m.code, r.code) AS code, coalesce(m.alias, r.alias) AS alias,
    coalesce(r.time, v.time) AS time, coalesce(r.until, v.until) AS until,
    if(r.kind = 'visit', r.later, NULL) AS ended,
    if(r.kind = 'visit', r.name, coalesce(v.name, r.visit)) AS encounter,
    CASE
        WHEN r.kind = 'visit' THEN r.until
        WHEN r.time IS NULL THEN if(v.ended IS NULL, NULL, greatest(v.until, v.ended))
        ELSE greatest(r.until, coalesce(r.later, if(r.kind = 'diagnosis', v.ended, NULL)))
    END AS known,
    coalesce(r.note, if(r.time IS NULL, 'records without a date: dated by their encounter', NULL)) AS note,
    CASE
        WHEN is_superseded THEN 'repeats or earlier versions of a resource'
        WHEN coalesce(r.fault, m.fault) IS NOT NULL THEN coalesce(r.fault, m.fault)
        WHEN r.medication IS NOT NULL AND is_found IS NULL
            THEN 'records that refer to a Medication that the export lacks'
        WHEN coalesce(m.code, r.code) IS NULL THEN 'records without a code'
    END AS fault
FROM timed r LEFT JOIN medications m ON r.medication = m.link
    LEFT JOIN visits v ON r.visit = v.link AND r.person = v.person
WHERE r.kind <> 'medication'
"""


class FhirStream(EventStream):
    """A record's `code` is one coding of its concept, and its `alias` the others, a line each."""

    name = "fhir"

    def __init__(self, path: Path, hierarchy: Hierarchy, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(database)
        file = staging_file(database, "parsed")
        export = Export(path, file)
        self._hierarchy, self._codings = hierarchy, export.codings
        self.cleaning.update({f"resources of type {kind}: not read": n for kind, n in export.unread.items()})
        database.read_parquet(literal_path(file), hive_partitioning=False).create_view("parsed")

        # A date has no zone. It is read in the one that the export's times most often have.
        ((offset,),) = database.execute(_COMMONEST_OFFSET).fetchall() or [(0,)]
        people = export.patients.frame(offset)
        if people.empty:
            raise InputError(f"{path} holds no Patient. Name the whole export, with its Patient resources.")
        for step, count in export.patients.cleaning.items():
            self.report(step, count, export.patients.first[step])
        database.register("patients", people)
        database.execute(_PEOPLE)

        subjects = database.execute("SELECT DISTINCT subject FROM parsed WHERE subject IS NOT NULL").df()
        ids = pd.Index([export.patients.resolve(subject) for subject in subjects["subject"]], dtype="string")
        subjects = subjects.astype("string").assign(person=pd.Index(people["id"]).get_indexer(ids))
        database.from_df(subjects[subjects["person"] >= 0]).create("subjects")
        for statement in (_SUPERSEDED, _TIMED.format(offset=offset), _TARGETS):
            database.execute(statement)
        stage(database, "records", _RECORDS)

    def matching(self, codes: Sequence[str]) -> dict[str, Match]:
        """Any coding of a record may match. A code may also be written as in a FHIR search: `URI|code`."""
        wanted = {
            text: code_in(*text.split("|", 1))[1] if "|" in text else usual_spelling(Code.parse(text))
            for text in codes
        }
        known = self._codings.codes
        above = self._hierarchy.ancestors({*known.values(), *wanted.values()})
        aliases = self.database.execute(
            "SELECT DISTINCT alias FROM events WHERE alias IS NOT NULL"
        ).fetchall()
        matches = {}
        for text, code in wanted.items():
            below = {key for key, own in known.items() if key == str(code) or code in above[own]}
            among = {alias for (alias,) in aliases if not below.isdisjoint(alias.split("\n"))}
            matches[text] = Match(self._codings.labels.get(str(code), text), below | among)
        return matches

    def describe(self, codes: pd.DataFrame) -> dict[str, Description]:
        known, labels = self._codings.codes, self._codings.labels
        return {key: Description(key, labels.get(key, key), known[key]) for key in codes["code"]}
