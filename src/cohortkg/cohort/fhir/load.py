"""From a FHIR export to a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cohortkg.arguments import listed
from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.fhir.stream import FhirStream
from cohortkg.cohort.hierarchy import load_hierarchy
from cohortkg.cohort.scan import reading, scanner
from cohortkg.cohort.streams import CohortDefinition, extract, select

__all__ = ["load_fhir"]


def load_fhir(
    path: str | Path, *, hierarchy: Sequence[str | Path] = (), memory_gb: float = 2, **settings: Any
) -> Dataset:
    """Define a cohort in FHIR R4 bundles or a bulk export.

    A code is written like `SNOMED:74474003` or `http://snomed.info/sct|74474003`. It includes the descendants
    that ICD and ATC codes spell out, and those that `hierarchy` gives.

    Args:
        path: A JSON or NDJSON file, perhaps gzipped, or a folder or archive of them.
        hierarchy: OBO, OWL or SKOS files.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
        settings: Those of `cohortkg.cohort.streams.CohortDefinition.create`: `index`, `outcome`, `landmark`,
            `lookback`, `horizon`, `exclude`, `min_patients`, `repeated` and `encounters`.
    """
    definition = CohortDefinition.create(**settings)
    path, above = Path(path).expanduser(), load_hierarchy(listed(hierarchy))
    with scanner(memory_gb) as database, reading(path):
        stream = FhirStream(path, above, database)
        stream.check(definition)
        extracted = extract(stream, definition, select(stream, definition))
    return extracted.dataset()
