"""From clinical notes to patient-disease edges: find mentions, read their context, merge their variants."""

from cohortkg.notes.extraction import Extraction, extract
from cohortkg.notes.files import Layout
from cohortkg.notes.mentions import Finder, Mention
from cohortkg.notes.merging import merge_variants, read_merges, write_merges
from cohortkg.notes.model import DEFAULT_MODEL, TokenClassifier
from cohortkg.notes.records import Notes, read_notes
from cohortkg.notes.terms import TermList, read_terms

__all__ = [
    "DEFAULT_MODEL",
    "Extraction",
    "Finder",
    "Layout",
    "Mention",
    "Notes",
    "TermList",
    "TokenClassifier",
    "extract",
    "merge_variants",
    "read_merges",
    "read_notes",
    "read_terms",
    "write_merges",
]
