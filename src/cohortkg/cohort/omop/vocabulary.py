"""Look up concepts in the OMOP vocabularies, which are scanned and never held in memory."""

from collections.abc import Iterable, Sequence

import duckdb
import pandas as pd

from cohortkg.cohort.codes import plain_system
from cohortkg.cohort.features import Code
from cohortkg.cohort.omop.tables import OmopTables
from cohortkg.cohort.scan import reading

__all__ = ["BY_NUMBER", "Vocabulary"]

# The system of a concept that is known only by its `concept_id`.
BY_NUMBER = "OMOP"

_COLUMNS = {
    "concept": {
        "concept_id": "BIGINT",
        **dict.fromkeys(["concept_name", "vocabulary_id", "standard_concept", "concept_code"], "VARCHAR"),
    },
    "concept_ancestor": dict.fromkeys(
        ["ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"], "BIGINT"
    ),
    "concept_relationship": {
        **dict.fromkeys(["concept_id_1", "concept_id_2"], "BIGINT"),
        **dict.fromkeys(["relationship_id", "invalid_reason"], "VARCHAR"),
    },
}
# In each join the file comes first, so the few wanted rows are what is held.
_FIND = """
SELECT position, concept_id AS id, coalesce(standard_concept, '') NOT IN ('S', 'C') AS needs_mapping
FROM concept JOIN wanted ON concept_code = value
WHERE upper(regexp_replace(vocabulary_id, '[^A-Za-z0-9]', '', 'g')) = system
"""
_MAP = """
SELECT DISTINCT position, concept_id_2 AS id FROM concept_relationship JOIN wanted ON concept_id_1 = id
WHERE relationship_id = 'Maps to' AND coalesce(invalid_reason, '') NOT IN ('D', 'U')
"""
_RELATED = """
SELECT DISTINCT position, {other}_concept_id AS id, min_levels_of_separation AS levels
FROM concept_ancestor JOIN wanted ON {own}_concept_id = id WHERE ancestor_concept_id <> descendant_concept_id
"""
_NAME = """
SELECT id, concept_name, vocabulary_id, concept_code FROM concept JOIN wanted ON concept_id = id
WHERE vocabulary_id IS NOT NULL AND concept_code IS NOT NULL
"""
_OF_SYSTEMS = """
SELECT concept_id AS id, vocabulary_id, concept_code FROM concept
JOIN wanted ON upper(regexp_replace(vocabulary_id, '[^A-Za-z0-9]', '', 'g')) = system
WHERE concept_code IS NOT NULL
"""


class Vocabulary:
    """Look-ups take and give frames of concepts' `id`s, each with the `position` of the code that was asked.

    A table that the export lacks reads as empty.
    """

    def __init__(self, tables: OmopTables, database: duckdb.DuckDBPyConnection) -> None:
        self._tables, self._database = tables, database
        for table, columns in _COLUMNS.items():
            if table in tables:
                tables.open(table, columns, optional=["concept_name"])
            else:
                empty = ", ".join(f"NULL::{kind} AS {name}" for name, kind in columns.items())
                database.execute(f"CREATE VIEW {table} AS SELECT {empty} LIMIT 0")

    def find(self, codes: Sequence[Code]) -> pd.DataFrame:
        """The concepts of these codes, and whether each `needs_mapping` to standard concepts."""
        rows = [(position, plain_system(code.system), code.value) for position, code in enumerate(codes)]
        found = self._scan("concept", _FIND, pd.DataFrame(rows, columns=["position", "system", "value"]))
        numbered = [
            (position, int(value), False)
            for position, system, value in rows
            if system == BY_NUMBER and value.isdecimal() and int(value) < 2**63
        ]
        return pd.concat([found, pd.DataFrame(numbered, columns=found.columns).astype(found.dtypes)])

    def mapped(self, concepts: pd.DataFrame) -> pd.DataFrame:
        """The standard concepts to which these map."""
        return self._scan("concept_relationship", _MAP, concepts)

    def ancestors(self, concepts: pd.DataFrame) -> pd.DataFrame:
        """With the least number of `levels` up to each."""
        return self._scan("concept_ancestor", _RELATED.format(own="descendant", other="ancestor"), concepts)

    def descendants(self, concepts: pd.DataFrame) -> pd.DataFrame:
        return self._scan("concept_ancestor", _RELATED.format(own="ancestor", other="descendant"), concepts)

    def named(self, ids: Iterable[int]) -> dict[int, tuple[str, Code]]:
        """The label and code of each concept that the export has."""
        rows = self._scan("concept", _NAME, pd.DataFrame({"id": sorted(set(ids))}, dtype="int64"))
        return {
            number: (label, Code.parse(f"{system}:{value}"))
            for number, label, system, value in rows.fillna("").itertuples(index=False)
        }

    def codes_in(self, systems: Iterable[str]) -> dict[int, Code]:
        """Every concept of some small systems, such as ICD-10-CM."""
        wanted = pd.DataFrame({"system": sorted(set(map(plain_system, systems)))}, dtype="string")
        rows = self._scan("concept", _OF_SYSTEMS, wanted).itertuples(index=False)
        return {number: Code.parse(f"{system}:{value}") for number, system, value in rows}

    def _scan(self, table: str, query: str, wanted: pd.DataFrame) -> pd.DataFrame:
        self._database.register("wanted", wanted)
        with reading(self._tables.origin(table) if table in self._tables else self._tables.path):
            return self._database.execute(query + ("" if len(wanted) else " LIMIT 0")).df()
