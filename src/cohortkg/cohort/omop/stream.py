"""The clinical tables of an OMOP database as one stream of records."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd

from cohortkg.cohort.codes import ancestors_in_code, spells_ancestors, usual_spelling
from cohortkg.cohort.features import Code
from cohortkg.cohort.omop.tables import OmopTables
from cohortkg.cohort.omop.vocabulary import BY_NUMBER, Vocabulary
from cohortkg.cohort.scan import reading, sql_text, stage
from cohortkg.cohort.streams import Description, EventStream, Match
from cohortkg.errors import InputError, some_of

__all__ = ["OmopStream"]

log = logging.getLogger(__name__)


class _Domain(NamedTuple):
    """A clinical table. Its columns are named like `PREFIX_concept_id` and `DATED_datetime`."""

    prefix: str
    dated: str
    kind: str
    further: dict[str, str]


_RESULTS = {
    "value_as_number": "DOUBLE",
    "unit_source_value": "VARCHAR",
    **dict.fromkeys(["value_as_concept_id", "unit_concept_id", "operator_concept_id"], "BIGINT"),
    **dict.fromkeys(["value_as_string", "value_source_value"], "VARCHAR"),
}
_VISIT_END = dict.fromkeys(["visit_end_date", "visit_end_datetime"], "TIMESTAMP")
_STATUS = {"condition_status_concept_id": "BIGINT"}
# The visits come first, as the other tables are joined to them.
_DOMAINS = {
    "visit_occurrence": _Domain("visit", "visit_start", "visit", _VISIT_END),
    "condition_occurrence": _Domain("condition", "condition_start", "diagnosis", _STATUS),
    "drug_exposure": _Domain("drug", "drug_exposure_start", "drug", {}),
    "procedure_occurrence": _Domain("procedure", "procedure", "procedure", {}),
    "measurement": _Domain("measurement", "measurement", "lab", _RESULTS),
    "observation": _Domain("observation", "observation", "other", _RESULTS),
}
_OPTIONAL = (*_DOMAINS, "death", "observation_period", "concept", "concept_ancestor")

# By the CDM's convention midnight means that the time is unknown. A datetime far from its date is a filler.
_MACROS = """
CREATE MACRO is_timed(day, moment) AS
    moment <> date_trunc('day', moment) AND (day IS NULL OR abs(date_diff('day', day, moment)) <= 1);
CREATE MACRO earliest(day, moment) AS
    if(is_timed(day, moment), moment, date_trunc('day', coalesce(day, moment))::TIMESTAMP);
CREATE MACRO latest(day, moment) AS if(
    is_timed(day, moment), moment,
    date_trunc('day', coalesce(day, moment))::TIMESTAMP + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND
);
"""
# The columns of `records` that only some tables fill.
_EMPTY = {
    "ended": "NULL::TIMESTAMP",
    "value": "NULL::DOUBLE",
    **dict.fromkeys(["unit", "answer", "note"], "NULL::VARCHAR"),
}
# The four operators are <=, >=, < and >.
_OF_RESULTS = {
    "value": "if(isfinite(value_as_number), value_as_number, NULL)",
    "unit": "coalesce(units.unit, unit_source_value, 'OMOP:' || nullif(unit_concept_id, 0))",
    "answer": "nullif(value_as_concept_id, 0)::VARCHAR",
    "note": """CASE
        WHEN isinf(value_as_number) THEN 'infinite values: read as no result'
        WHEN value_as_number IS NOT NULL AND operator_concept_id IN (4171754, 4171755, 4171756, 4172704)
            THEN 'values given as a limit, such as <5: read as the limit'
        WHEN value_as_number IS NULL AND coalesce(value_as_concept_id, 0) = 0
            AND coalesce(value_as_string, value_source_value) IS NOT NULL
            THEN 'results given as text: the text is not used'
    END""",
}
_CONCEPTS = """
CREATE TABLE concepts AS SELECT concept_id, vocabulary_id = 'UCUM' AS is_unit, concept_code FROM concept
WHERE regexp_full_match(vocabulary_id, 'UCUM|ICD9CM|ICD10(CM|GM|CN)?|CIM10|KCD7');
CREATE TABLE units AS SELECT concept_id AS unit_concept_id, min(concept_code) AS unit FROM concepts
WHERE is_unit GROUP BY concept_id
"""
_STAYS = """
CREATE TABLE stays AS SELECT place AS stay, person AS guest, min(time) AS admitted, max(ended) AS discharged
FROM staged_visit_occurrence WHERE ended::DATE > time::DATE GROUP BY ALL
"""
_DURING_STAY = " LEFT JOIN stays ON visit_occurrence_id = stay AND person_id = guest"
# Billed diagnoses are often dated at admission, though coded at discharge.
_KNOWN_AT_DISCHARGE = "if(time::DATE <= admitted::DATE AND {is_billed}, greatest(until, discharged), until)"
# The three statuses are those of an admission diagnosis.
_IS_BILLED_CONDITION = "coalesce(condition_status_concept_id, 0) NOT IN (32890, 32901, 32907)"
# The CDM files a code by its domain, so a diagnosis such as Z66, "do not resuscitate", is an observation.
_HAS_ICD_SOURCE = "{source} IN (SELECT concept_id FROM concepts WHERE NOT is_unit)"
_PEOPLE = """
CREATE TABLE people AS
SELECT person_id AS person, person_id::VARCHAR AS id,
    CASE gender_concept_id WHEN 8532 THEN 'female' WHEN 8507 THEN 'male' END AS sex,
    coalesce(birth_datetime, try(make_date(year_of_birth, month_of_birth, day_of_birth))) AS birthday,
    try(make_date(year_of_birth, month_of_birth, 1)) AS month,
    coalesce(birthday, month, try(make_date(year_of_birth, 1, 1)))::TIMESTAMP AS birth,
    coalesce(birthday, month + INTERVAL 1 MONTH, birth + INTERVAL 1 YEAR)::TIMESTAMP AS birth_until,
    deaths.person_id IS NOT NULL AS is_dead, death, death_until
FROM person LEFT JOIN deaths USING (person_id)
"""
_DEATHS = """
CREATE TABLE deaths AS SELECT person_id, count(*) AS records,
    min(earliest(death_date, death_datetime)) AS death, min(latest(death_date, death_datetime)) AS death_until
FROM death GROUP BY person_id
"""
_NO_DEATHS = """
CREATE TABLE deaths (person_id BIGINT, records BIGINT, death TIMESTAMP, death_until TIMESTAMP)
"""
_PERIODS = """
CREATE TABLE periods AS SELECT person_id AS person,
    earliest(observation_period_start_date, NULL::TIMESTAMP) AS time,
    latest(observation_period_end_date, NULL::TIMESTAMP) AS until
FROM observation_period
"""


class OmopStream(EventStream):
    """A record's `code` is its concept, else its source concept, else its source value.

    Each table is read once, and the columns that are needed go to a temporary file for the later passes.
    """

    name = "omop"

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(database)
        self._tables = tables = OmopTables(path, database)
        database.execute(_MACROS)
        self._read_people()
        if lacking := [table for table in _OPTIONAL if table not in tables]:
            log.warning(f"{path} has no table {some_of(lacking, len(lacking))}. Each is read as empty.")
            self.left_out |= {f"the table {table}": "not in the database" for table in lacking}
        self._vocabulary = Vocabulary(tables, database)
        with reading(tables.origin("concept") if "concept" in tables else path):
            database.execute(_CONCEPTS)
        if not (present := [table for table in _DOMAINS if table in tables]):
            raise InputError(f"{path} has none of the tables {some_of(_DOMAINS, 6)}. Export at least one.")
        selects = [self._read_domain(table) for table in present]
        database.execute(f"CREATE VIEW records AS {' UNION ALL BY NAME '.join(selects)}")

    def matching(self, codes: Sequence[str]) -> dict[str, Match]:
        """Descendants come from CONCEPT_ANCESTOR. It has none for ICD, whose codes spell out their own.

        A code that is not standard is matched as a source concept, if any record has it so. Otherwise it
        stands for the standard concepts that it maps to, which may be broader. Unmapped rows are matched
        by their source value.
        """
        vocabulary = self._vocabulary
        parsed = [
            Code(BY_NUMBER, code) if code.isdecimal() else usual_spelling(Code.parse(code)) for code in codes
        ]
        pairs = self.database.execute("SELECT DISTINCT code, alias FROM events").df()
        recorded = set(pairs["code"]) | set(pairs["alias"].dropna())

        own, position_of = vocabulary.find(parsed), {code: at for at, code in enumerate(parsed)}
        spelled = [
            (position_of[ancestor], number, True)
            for number, code in vocabulary.codes_in(c.system for c in parsed if spells_ancestors(c)).items()
            for ancestor in ancestors_in_code(code)
            if ancestor in position_of
        ]
        labels = vocabulary.named(own["id"])
        label_of = {
            at: labels[number][0] for at, number, _ in own.itertuples(index=False) if number in labels
        }
        own = pd.concat([own, pd.DataFrame(spelled, columns=own.columns).astype(own.dtypes)])
        is_recorded = own["position"].isin(own["position"][own["id"].astype(str).isin(recorded)])
        mapped = vocabulary.mapped(own[own["needs_mapping"] & ~is_recorded])
        roots = pd.concat([own, mapped])[["position", "id"]]
        found = pd.concat([roots, vocabulary.descendants(roots)]).groupby("position")["id"].agg(set)
        source_values = {key: key.partition(":")[2] for key in recorded if ":" in key}
        matches = {}
        for text, code in zip(codes, parsed, strict=True):
            keys = {str(code), *map(str, found.get(position_of[code], ()))} & recorded
            if code.system != BY_NUMBER:
                as_codes = ((key, usual_spelling(Code(code.system, v))) for key, v in source_values.items())
                keys |= {key for key, own in as_codes if code == own or code in ancestors_in_code(own)}
            matches[text] = Match(label_of.get(position_of[code]) or text, keys)
        return matches

    def describe(self, codes: pd.DataFrame) -> dict[str, Description]:
        numbers = [int(key) for key in codes["code"] if key.removeprefix("-").isdecimal()]
        named = {str(number): found for number, found in self._vocabulary.named(numbers).items()}
        self.cleaning["concepts that CONCEPT lacks: named by their number"] = len(numbers) - len(named)
        described, taken = {}, set()
        for key in codes["code"]:
            own = Code.parse(key) if ":" in key else Code(BY_NUMBER, key)
            label, code = named.get(key, (own.value if ":" in key else "", own))
            # A few concepts share their vocabulary and code.
            name = str(own if code in taken else code)
            taken.add(code)
            described[key] = Description(name, label or name, code)
        return described

    def _read_people(self) -> None:
        tables, database = self._tables, self.database
        birth = {"month_of_birth": "BIGINT", "day_of_birth": "BIGINT", "birth_datetime": "TIMESTAMP"}
        numbers = dict.fromkeys(["person_id", "gender_concept_id", "year_of_birth"], "BIGINT")
        tables.open("person", numbers | birth, optional=birth)
        if "death" in tables:
            dates = dict.fromkeys(["death_date", "death_datetime"], "TIMESTAMP")
            tables.open("death", {"person_id": "BIGINT", **dates}, optional=["death_datetime"])
            self._execute("death", _DEATHS)
        else:
            database.execute(_NO_DEATHS)
        self._execute("person", _PEOPLE)
        repeated = "SELECT person FROM people GROUP BY ALL HAVING count(*) > 1 OR person IS NULL ORDER BY ALL"
        if ids := ["(empty)" if row[0] is None else row[0] for row in database.execute(repeated).fetchall()]:
            raise InputError(
                f"{tables.origin('person')} has person_id {some_of(ids)} empty or twice. "
                "Keep one row for each person."
            )
        if "observation_period" in tables:
            dates = dict.fromkeys([f"observation_period_{end}_date" for end in ("start", "end")], "TIMESTAMP")
            tables.open("observation_period", {"person_id": "BIGINT", **dates})
            self._execute("observation_period", _PERIODS)
            self.has_periods = len(database.table("periods")) > 0

        irregular = {
            "deaths of an unknown patient: left out": (
                "death",
                "person_id FROM deaths ANTI JOIN people ON person_id = person",
            ),
            "patients with several deaths: the first is used": (
                "death",
                "person_id FROM deaths WHERE records > 1",
            ),
            "observation periods of an unknown patient: left out": (
                "observation_period",
                "person FROM periods ANTI JOIN people USING (person)",
            ),
            "sex neither female nor male: read as missing": (
                "person",
                "person FROM people WHERE sex IS NULL",
            ),
            "births without a valid year: age is missing": (
                "person",
                "person FROM people WHERE birth IS NULL",
            ),
        }
        for step, (table, query) in irregular.items():
            if table in tables:
                ((count, first),) = database.execute(
                    f"SELECT count(*), min(#1) FROM (SELECT {query})"
                ).fetchall()
                self.report(step, count, f"{tables.origin(table)}, person_id {first}")

    def _read_domain(self, table: str) -> str:
        """Stage a clinical table, and give the query for its part of `records`."""
        prefix, dated, kind, further = _DOMAINS[table]
        required = {"person_id": "BIGINT", f"{prefix}_concept_id": "BIGINT", f"{dated}_date": "TIMESTAMP"}
        optional = further | {
            f"{table}_id": "BIGINT",
            "visit_occurrence_id": "BIGINT",
            f"{dated}_datetime": "TIMESTAMP",
            f"{prefix}_source_concept_id": "BIGINT",
            f"{prefix}_source_value": "VARCHAR",
        }
        self._tables.open(table, required | optional, optional)
        concept, source = f"nullif({prefix}_concept_id, 0)", f"nullif({prefix}_source_concept_id, 0)"
        local = f"'{prefix}:' || {prefix}_source_value"
        columns = {
            "person": "person_id",
            "place": f"{table}_id",
            "code": f"coalesce(coalesce({concept}, {source})::VARCHAR, {local})",
            "alias": f"{source}::VARCHAR",
            "time": f"earliest({dated}_date, {dated}_datetime)",
            "until": f"latest({dated}_date, {dated}_datetime)",
            "encounter": "visit_occurrence_id" if "visit_occurrence" in self._tables else "NULL::BIGINT",
            "is_unmapped": f"{concept} IS NULL",
        }
        join, later = "", {**_EMPTY, "known": "until"}
        if further is _RESULTS:
            join, columns = "LEFT JOIN units USING (unit_concept_id)", columns | _OF_RESULTS
        if further is _VISIT_END:
            # A visit starts the clock even if nothing says what kind it was.
            columns["code"] = f"coalesce({columns['code']}, 'visit:unspecified')"
            columns["ended"] = "latest(visit_end_date, visit_end_datetime)"
        elif "visit_occurrence" in self._tables:
            is_billed = _IS_BILLED_CONDITION if further is _STATUS else _HAS_ICD_SOURCE.format(source=source)
            join, columns["known"] = join + _DURING_STAY, _KNOWN_AT_DISCHARGE.format(is_billed=is_billed)
        query = f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in columns.items())} FROM {table} {join}"
        with reading(self._tables.origin(table)):
            stage(self.database, f"staged_{table}", query)
        if further is _VISIT_END:
            self.database.execute(_STAYS)

        unmapped = f"SELECT count(*), min(place) FROM staged_{table} WHERE is_unmapped AND code IS NOT NULL"
        ((count, first),) = self.database.execute(unmapped).fetchall()
        origin = f"{self._tables.origin(table)}, {table}_id"
        self.report(
            f"unmapped rows of {table}: read by their source concept or value", count, f"{origin} {first}"
        )
        rest = ", ".join(f"{sql} AS {name}" for name, sql in later.items() if name not in columns)
        return f"""
            SELECT * EXCLUDE (is_unmapped), {rest}, '{kind}' AS kind, {sql_text(origin)} AS origin,
                if(code IS NULL, 'records without a concept or source value', NULL) AS fault
            FROM staged_{table}"""

    def _execute(self, table: str, query: str) -> None:
        with reading(self._tables.origin(table)):
            self.database.execute(query)
