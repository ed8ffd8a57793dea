"""From an OMOP database to a dataset."""

from pathlib import Path

from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.landmark import Duration
from cohortkg.cohort.omop.stream import OmopStream
from cohortkg.cohort.scan import reading, scanner
from cohortkg.cohort.streams import Codes, CohortDefinition, extract, select
from cohortkg.cohort.summaries import Repeated

__all__ = ["load_omop"]


def load_omop(
    path: str | Path,
    *,
    index: Codes = "first_visit",
    outcome: Codes | None = None,
    landmark: Duration = 24,
    lookback: Duration | None = None,
    horizon: Duration | None = None,
    exclude: Codes = (),
    min_patients: int = 11,
    repeated: Repeated = "summaries",
    memory_gb: float = 2,
) -> Dataset:
    """Define a cohort in an OMOP database, CDM 5.3 or 5.4.

    A code is a concept id, or is written like `SNOMED:74474003`. It includes its descendants.

    Args:
        path: A folder with the tables as CSV or Parquet files, or a DuckDB file.
        index: `first_visit`, or codes. Hour 0 is a patient's first such record.
        outcome: `death`, or codes, or both in a list.
        landmark: How long after hour 0 the prediction is made.
        lookback: How long before hour 0 records count; None for the whole history.
        horizon: How long after the landmark the outcome counts; None for as long as a patient is observed.
        exclude: Codes that never become features.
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
    path = Path(path).expanduser()
    with scanner(memory_gb) as database, reading(path):
        stream = OmopStream(path, database)
        stream.check(definition)
        extracted = extract(stream, definition, select(stream, definition))
    return extracted.dataset()
