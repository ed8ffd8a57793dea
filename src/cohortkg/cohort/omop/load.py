"""From an OMOP database to a dataset."""

from pathlib import Path
from typing import Any

from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.omop.stream import OmopStream
from cohortkg.cohort.scan import reading, scanner
from cohortkg.cohort.streams import CohortDefinition, extract, select

__all__ = ["load_omop"]


def load_omop(path: str | Path, *, memory_gb: float = 2, **settings: Any) -> Dataset:
    """Define a cohort in an OMOP database, CDM 5.3 or 5.4.

    A code is a concept id, or is written like `SNOMED:74474003`. It includes its descendants.

    Args:
        path: A folder with the tables as CSV or Parquet files, or a DuckDB file.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
        settings: Those of `cohortkg.cohort.streams.CohortDefinition.create`: `index`, `outcome`, `landmark`,
            `lookback`, `horizon`, `exclude`, `min_patients`, `repeated` and `encounters`.
    """
    path, definition = Path(path).expanduser(), CohortDefinition.create(**settings)
    with scanner(memory_gb) as database, reading(path):
        stream = OmopStream(path, database)
        stream.check(definition)
        extracted = extract(stream, definition, select(stream, definition))
    return extracted.dataset()
