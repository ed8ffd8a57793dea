"""A user's own table, one row per patient, with an optional long file of timed observations."""

from cohortkg.cohort.table.cohort_file import CohortFile, ColumnSpec
from cohortkg.cohort.table.source import (
    TableDataset,
    TableSource,
    cohort_file_text,
    from_frame,
    load_table,
    open_table,
)

__all__ = [
    "CohortFile",
    "ColumnSpec",
    "TableDataset",
    "TableSource",
    "cohort_file_text",
    "from_frame",
    "load_table",
    "open_table",
]
