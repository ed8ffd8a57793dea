"""Ancestors from the OMOP vocabularies: an Athena download, or those inside a database."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pandas as pd
from pydantic import PositiveInt

from cohortkg.cohort import Code
from cohortkg.errors import InputError, some_of
from cohortkg.ontology.ancestors import Ancestors

__all__ = ["OmopAncestors"]

log = logging.getLogger(__name__)

_MEMORY_GB = 1


@dataclass(frozen=True, kw_only=True)
class OmopAncestors(Ancestors):
    """A code that is not standard in OMOP, as no ICD-10-CM code is, falls under the concepts that it maps to.

    Attributes:
        path: The folder or DuckDB file with CONCEPT, CONCEPT_ANCESTOR and, for such codes,
            CONCEPT_RELATIONSHIP. On the command line it defaults to `cohort.path`.
        levels: How far up to go; by default to the top.
    """

    name = "omop"

    path: Path
    levels: PositiveInt | None = None

    def __post_init__(self) -> None:
        from cohortkg.cohort.omop.tables import OmopTables
        from cohortkg.cohort.scan import scanner

        object.__setattr__(self, "path", Path(self.path).expanduser())
        with scanner(_MEMORY_GB) as database:
            try:
                tables = OmopTables(self.path, database)
                for table in ("concept", "concept_ancestor"):
                    tables.origin(table)
            except InputError as error:
                raise InputError(
                    f"{error} For ontology=omop, give an unpacked Athena download as ontology.path."
                ) from error

    def lookup(self, codes: tuple[Code, ...]) -> dict[Code, list[Code]]:
        files = sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path]
        stamps = tuple(
            file.stat().st_ctime_ns for file in files if "concept" in str(file).lower() or file == self.path
        )
        return _lookup(self.path.absolute(), stamps, codes, self.levels) if codes else {}

    def source(self) -> str:
        return "in the OMOP vocabularies"


@lru_cache(maxsize=8)
def _lookup(
    path: Path, stamps: tuple[int, ...], codes: tuple[Code, ...], levels: int | None
) -> dict[Code, list[Code]]:
    """`stamps` are the files' times of change, so that the cache is not used after an edit."""
    from cohortkg.cohort.omop.tables import OmopTables
    from cohortkg.cohort.omop.vocabulary import BY_NUMBER, Vocabulary
    from cohortkg.cohort.scan import scanner

    with scanner(_MEMORY_GB) as database:
        tables = OmopTables(path, database)
        vocabulary = Vocabulary(tables, database)
        own = vocabulary.find(codes)
        unmapped = own[own["needs_mapping"]]
        if len(unmapped) and "concept_relationship" not in tables:
            names = some_of(codes[position] for position in unmapped["position"])
            log.warning(f"{path} has no CONCEPT_RELATIONSHIP.csv, which {names} would need.")
        mapped = vocabulary.mapped(unmapped)
        above = vocabulary.ancestors(pd.concat([own[["position", "id"]], mapped]))
        # Distance 0 also joins different concepts, such as an ATC code and its RxNorm ingredient.
        above = above[above["levels"] <= (levels or float("inf"))]
        links = pd.concat([mapped, above[["position", "id"]]])
        named = vocabulary.named(links["id"])

    found = defaultdict(set)
    for position, number in links.itertuples(index=False):
        # An export of some vocabularies names ancestors in others. They still join what lies below them.
        found[codes[position]].add(named[number][1] if number in named else Code(BY_NUMBER, str(number)))
    return {code: sorted(ancestors - {code}) for code, ancestors in found.items()}
