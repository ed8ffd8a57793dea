"""From a FHIR export to a dataset."""

from collections.abc import Sequence
from pathlib import Path

from cohortkg.arguments import listed
from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.fhir.stream import FhirStream
from cohortkg.cohort.hierarchy import load_hierarchy
from cohortkg.cohort.landmark import Duration
from cohortkg.cohort.scan import reading, scanner
from cohortkg.cohort.streams import Codes, CohortDefinition, extract, select
from cohortkg.cohort.summaries import Repeated

__all__ = ["load_fhir"]


def load_fhir(
    path: str | Path,
    *,
    index: Codes = "first_visit",
    outcome: Codes | None = None,
    landmark: Duration = 24,
    lookback: Duration | None = None,
    horizon: Duration | None = None,
    exclude: Codes = (),
    hierarchy: Sequence[str | Path] = (),
    min_patients: int = 11,
    repeated: Repeated = "summaries",
    memory_gb: float = 2,
) -> Dataset:
    """Define a cohort in FHIR R4 bundles or a bulk export.

    A code is written like `SNOMED:74474003` or `http://snomed.info/sct|74474003`. It includes the descendants
    that ICD and ATC codes spell out, and those that `hierarchy` gives.

    Args:
        path: A JSON or NDJSON file, perhaps gzipped, or a folder or archive of them.
        index: `first_visit`, or codes. Hour 0 is a patient's first such record.
        outcome: `death`, or codes, or both in a list.
        landmark: How long after hour 0 the prediction is made.
        lookback: How long before hour 0 records count; None for the whole history.
        horizon: How long after the landmark the outcome counts; None for as long as a patient is observed.
        exclude: Codes that never become features.
        hierarchy: OBO, OWL or SKOS files.
        min_patients: Codes that fewer patients have are left out.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
    """
    definition = CohortDefinition.create(
        index=index,
        outcome=outcome,
        landmark=landmark,
        lookback=lookback,
        horizon=horizon,
        exclude=exclude,
        min_patients=min_patients,
        repeated=repeated,
    )
    path, above = Path(path).expanduser(), load_hierarchy(listed(hierarchy))
    with scanner(memory_gb) as database, reading(path):
        stream = FhirStream(path, above, database)
        stream.check(definition)
        extracted = extract(stream, definition, select(stream, definition))
    return extracted.dataset()
