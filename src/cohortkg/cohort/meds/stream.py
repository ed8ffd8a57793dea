"""A MEDS dataset as a stream of records."""

from collections.abc import Sequence

import duckdb
import pandas as pd

from cohortkg.cohort.codes import usual_spelling
from cohortkg.cohort.features import Code
from cohortkg.cohort.hierarchy import Hierarchy
from cohortkg.cohort.meds.codes import describe_codes, is_not_done, parse_code
from cohortkg.cohort.meds.folder import MedsFolder
from cohortkg.cohort.scan import literal_path, sql_name, sql_text
from cohortkg.cohort.streams import Description, EventStream, Match
from cohortkg.errors import InputError, some_of

__all__ = ["MedsStream"]

# A time at midnight is taken as it stands, as the standard has no dates. Going through text gives 37.1 for
# the 32-bit float that is nearest to it, not 37.099998.
_ROWS = """
CREATE VIEW meds AS SELECT subject_id::BIGINT AS person, time::TIMESTAMP AS time, code::VARCHAR AS alias,
    concat_ws('//', {parts}) AS name, starts_with(alias, {birth}) AS is_birth,
    starts_with(alias, {death}) AS is_death,
    CASE
        WHEN regexp_full_match(alias, '(GENDER|SEX)/+F(EMALE)?', 'i') THEN 'female'
        WHEN regexp_full_match(alias, '(GENDER|SEX)/+M(ALE)?', 'i') THEN 'male'
    END AS sex,
    if(isnan({numeric}::FLOAT), NULL, {numeric}::FLOAT::VARCHAR::DOUBLE) AS value,
    {text} IS NOT NULL AS has_text, {encounter} AS encounter, try_cast({end} AS TIMESTAMP) AS finish
FROM shards
"""
_PEOPLE = """
CREATE TABLE people AS SELECT person, person::VARCHAR AS id,
    arg_min(sex, (coalesce(time, '-infinity'), sex)) FILTER (sex IS NOT NULL) AS sex,
    min(time) FILTER (is_birth) AS birth, birth AS birth_until,
    min(time) FILTER (is_death) AS death, death AS death_until, coalesce(bool_or(is_death), false) AS is_dead,
    bool_or(person IS NULL OR alias IS NULL) AS is_malformed,
    bool_or(is_death AND time IS NULL) AS has_untimed_death
FROM meds GROUP BY person
"""
# The standard has no visits. These are the codes of its usual converters.
_VISIT = "^((HOSPITAL_|ICU_)?ADMISSION|ED_REGISTRATION|VISIT|ENCOUNTER)(/|$)"
_VISIT_COLUMNS = ("encounter_id", "visit_id", "visit_occurrence_id", "hadm_id")
_ADMISSION, _DISCHARGE = (f"^(HOSPITAL_)?{name}(/|$)" for name in ("ADMISSION", "DISCHARGE"))
_DIAGNOSIS = "^(DIAGNOSIS|DRG|ICD(9|10)(CM)?|SNOMED)/"
# Billed diagnoses are coded at discharge, but some converters give them the time or date of admission. A date
# becomes its first or last second. A stay without an `end` lasts until the next discharge or admission.
_STAY_STARTS = """
CREATE TABLE stay_starts AS WITH stays AS (
    SELECT person, time, regexp_matches(alias, {admission} || '|' || {discharge}, 'i') AS is_hospital,
        lead(time) OVER (PARTITION BY person, is_hospital ORDER BY time) AS next_move, max(finish) AS own_end
    FROM meds WHERE is_hospital OR (finish IS NOT NULL AND regexp_matches(alias, {visit}, 'i'))
    GROUP BY person, time, is_hospital QUALIFY NOT bool_or(regexp_matches(alias, {discharge}, 'i'))
)
SELECT person, stamp AS time, max(coalesce(own_end, next_move, 'infinity')) AS discharged
FROM stays, unnest([time, time::DATE::TIMESTAMP, time::DATE + TIME '23:59:59']) AS stamps(stamp) GROUP BY ALL
"""
_RECORDS = """
CREATE VIEW records AS SELECT person, name AS code, alias, time, time AS until, value,
    if(regexp_matches(alias, {visit}, 'i'), 'visit', 'other') AS kind,
    CASE
        WHEN discharged > time AND value IS NULL AND regexp_matches(alias, {diagnosis}, 'i') THEN discharged
        ELSE coalesce(time, '-infinity')
    END AS known,
    NULL::TIMESTAMP AS ended, NULL::VARCHAR AS unit, NULL::VARCHAR AS answer, NULL::VARCHAR AS fault,
    if(has_text AND value IS NULL, 'results given as text: the text is not used', NULL) AS note,
    {origin} AS origin, person AS place, encounter
FROM meds LEFT JOIN stay_starts USING (person, time) WHERE NOT is_birth AND sex IS NULL
"""


class MedsStream(EventStream):
    """A record's `code` includes its modifiers, such as a unit, and its `alias` does not."""

    name = "meds"

    def __init__(self, folder: MedsFolder, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(database)
        self._metadata = folder.codes()
        columns, modifiers = folder.columns(), folder.code_modifiers()
        if lacking := [column for column in modifiers if column not in columns]:
            raise InputError(
                f"{folder.data} lacks the code modifiers that its metadata names: {some_of(lacking)}."
            )
        shards = [literal_path(shard) for shard in folder.shards]
        database.read_parquet(shards, union_by_name=True, hive_partitioning=False).create_view("shards")
        numeric, text, end = (
            sql_name(name) if name in columns else "NULL" for name in ("numeric_value", "text_value", "end")
        )
        rows = _ROWS.format(
            encounter=next((name for name in _VISIT_COLUMNS if name in columns), "NULL::BIGINT"),
            parts=", ".join(map(sql_name, ["code", *modifiers])),
            birth=sql_text(folder.meds.birth_code),
            death=sql_text(folder.meds.death_code),
            numeric=numeric,
            text=text,
            end=end,
        )
        codes = {"visit": _VISIT, "admission": _ADMISSION, "discharge": _DISCHARGE, "diagnosis": _DIAGNOSIS}
        patterns = {name: sql_text(pattern) for name, pattern in codes.items()}
        records = _RECORDS.format(origin=sql_text(f"{folder.data}, subject"), **patterns)
        for statement in (rows, _PEOPLE, _STAY_STARTS.format(**patterns), records):
            database.execute(statement)
        faults = {
            "is_malformed": "has events without a subject_id or a code, for subjects",
            "has_untimed_death": "has deaths without a time, which would pass as baseline, for",
        }
        for column, fault in faults.items():
            if ids := database.execute(f"SELECT person FROM people WHERE {column} ORDER BY 1").fetchall():
                raise InputError(f"{folder.data} {fault} {some_of(row[0] for row in ids)}. Correct them.")

    def matching(self, codes: Sequence[str]) -> dict[str, Match]:
        """By the start of a code; or, if written like `ICD10CM:I60`, by the code itself or its parents."""
        recorded = self.database.execute("SELECT DISTINCT code, alias FROM events").fetchall()
        meant = {
            name: {
                usual_spelling(code)
                for code in map(parse_code, (base, *self._metadata.get(base, (None, []))[1]))
                if code and not is_not_done(name)
            }
            for name, base in recorded
        }
        above = Hierarchy().ancestors({code for own in meant.values() for code in own})
        matches = {}
        for text in codes:
            wanted = usual_spelling(Code.parse(text)) if ":" in text.strip(": ") else None
            keys = {
                name
                for name, own in meant.items()
                if name.startswith(text) or any(wanted == code or wanted in above[code] for code in own)
            }
            matches[text] = Match(text, keys)
        return matches

    def describe(self, codes: pd.DataFrame) -> dict[str, Description]:
        return describe_codes(codes, self._metadata)
