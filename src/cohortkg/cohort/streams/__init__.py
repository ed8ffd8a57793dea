"""One cohort definition for every source that is a stream of timed, coded records: OMOP, FHIR and MEDS."""

from cohortkg.cohort.streams.definition import Codes, CohortDefinition
from cohortkg.cohort.streams.extraction import Extract, extract
from cohortkg.cohort.streams.selection import Selection, select
from cohortkg.cohort.streams.stream import Description, EventStream, Match

__all__ = [
    "Codes",
    "CohortDefinition",
    "Description",
    "EventStream",
    "Extract",
    "Match",
    "Selection",
    "extract",
    "select",
]
