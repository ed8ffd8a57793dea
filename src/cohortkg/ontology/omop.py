"""Ancestors from an export of the OMOP vocabularies, which is scanned and never held in memory."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from pydantic import PositiveInt

from cohortkg.cohort import Code
from cohortkg.errors import InputError, some_of
from cohortkg.ontology.ancestors import Ancestors
from cohortkg.ontology.codes import plain_system

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["OmopAncestors"]

log = logging.getLogger(__name__)

_MEMORY_GB = 1
_LONGEST_HEADER = 10_000
_COLUMNS = {
    "concept": ("concept_id", "vocabulary_id", "standard_concept", "concept_code"),
    "concept_ancestor": ("ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"),
    "concept_relationship": ("concept_id_1", "concept_id_2", "relationship_id", "invalid_reason"),
}
# In each join the file comes first, so the few wanted rows are what is held.
_FIND = """
SELECT position, concept_id::BIGINT AS id, coalesce(standard_concept, '') = '' AS needs_mapping
FROM file JOIN wanted ON concept_code = value
WHERE upper(regexp_replace(vocabulary_id, '[^A-Za-z0-9]', '', 'g')) = system
"""
_MAP = """
SELECT DISTINCT position, concept_id_2::BIGINT AS id
FROM file JOIN wanted ON concept_id_1::BIGINT = id
WHERE relationship_id = 'Maps to' AND coalesce(invalid_reason, '') = ''
"""
_CLIMB = """
SELECT DISTINCT position, ancestor_concept_id::BIGINT AS id, min_levels_of_separation::BIGINT AS levels
FROM file JOIN wanted ON descendant_concept_id::BIGINT = id
WHERE ancestor_concept_id::BIGINT <> descendant_concept_id::BIGINT
"""
_NAME = "SELECT id, vocabulary_id, concept_code FROM file JOIN wanted ON concept_id::BIGINT = id"


@dataclass(frozen=True, kw_only=True)
class OmopAncestors(Ancestors):
    """A code that is not standard in OMOP, as no ICD-10-CM code is, falls under the concepts that it maps to.

    Attributes:
        path: The folder with CONCEPT.csv, CONCEPT_ANCESTOR.csv and, for such codes, CONCEPT_RELATIONSHIP.csv.
        levels: How far up to go; by default to the top.
    """

    name = "omop"

    path: Path
    levels: PositiveInt | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).expanduser())
        self._files()

    def lookup(self, codes: tuple[Code, ...]) -> dict[Code, list[Code]]:
        files = self._files()
        stamps = tuple((file.absolute(), file.stat().st_ctime_ns) for file in files)
        return _lookup(stamps, codes, self.levels) if codes else {}

    def source(self) -> str:
        return "in the OMOP vocabularies"

    def _files(self) -> list[Path]:
        if not self.path.is_dir():
            raise InputError(
                f"ontology.path={self.path} is no folder. Unpack the Athena download, and name that."
            )
        files = {file.name.lower(): file for file in sorted(self.path.iterdir())}
        for table in ("concept", "concept_ancestor"):
            if f"{table}.csv" not in files:
                raise InputError(
                    f"{self.path} has no {table.upper()}.csv. Name the folder of an Athena download."
                )
        return [files[f"{table}.csv"] for table in _COLUMNS if f"{table}.csv" in files]


@lru_cache(maxsize=8)
def _lookup(
    stamps: tuple[tuple[Path, int], ...], codes: tuple[Code, ...], levels: int | None
) -> dict[Code, list[Code]]:
    from cohortkg.cohort.scan import scanner

    concepts, ancestry, *relationships = (file for file, _ in stamps)
    wanted = pd.DataFrame(
        [(position, plain_system(code.system), code.value) for position, code in enumerate(codes)],
        columns=["position", "system", "value"],
    )
    with scanner(_MEMORY_GB) as database:
        own = _scan(database, concepts, _FIND, wanted)
        unmapped, mapped = own[own["needs_mapping"]], own[["position", "id"]].iloc[:0]
        if len(unmapped) and relationships:
            mapped = _scan(database, relationships[0], _MAP, unmapped)
        elif len(unmapped):
            names = some_of(codes[position] for position in unmapped["position"])
            log.warning(f"{concepts.parent} has no CONCEPT_RELATIONSHIP.csv, which {names} would need.")
        above = _scan(database, ancestry, _CLIMB, pd.concat([own[["position", "id"]], mapped]))
        # Distance 0 also joins different concepts, such as an ATC code and its RxNorm ingredient.
        above = above[above["levels"] <= (levels or float("inf"))]
        links = pd.concat([mapped, above[["position", "id"]]])
        named = _scan(database, concepts, _NAME, links[["id"]].drop_duplicates())

    known = {
        number: Code.parse(f"{vocabulary}:{value}")
        for number, vocabulary, value in named.dropna().itertuples(index=False)
    }
    found = defaultdict(set)
    for position, number in links.itertuples(index=False):
        # An export of some vocabularies names ancestors in others. They still join what lies below them.
        found[codes[position]].add(known.get(number, Code("OMOP", str(number))))
    return {code: sorted(ancestors - {code}) for code, ancestors in found.items()}


def _scan(database: "DuckDBPyConnection", file: Path, query: str, wanted: pd.DataFrame) -> pd.DataFrame:
    """Run a query that joins the `file` with the `wanted` rows."""
    from cohortkg.cohort.scan import literal_path, reading

    with file.open("rb") as content:
        header = content.readline(_LONGEST_HEADER).decode("utf-8-sig", "replace")
    # Athena separates by tabs and quotes nothing, so a quotation mark in a name is only text.
    separator, quote = ("\t", "") if "\t" in header else (",", '"')
    names = [name.strip().strip('"').lower() for name in header.split(separator)]
    if lacking := [name for name in _COLUMNS[file.stem.lower()] if name not in names]:
        raise InputError(
            f"{file} has no column {some_of(lacking)} in its first row. Use it as Athena wrote it."
        )
    database.register("wanted", wanted)
    source = """
        WITH file AS (
            FROM read_csv($path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
                header = true, auto_detect = false, hive_partitioning = false)
        )
    """
    settings = {"path": literal_path(file), "separator": separator, "quote": quote}
    with reading(file):
        return database.execute(source + query, settings | {"columns": dict.fromkeys(names, "VARCHAR")}).df()
