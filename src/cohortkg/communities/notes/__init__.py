"""From clinical notes to patient-disease edges: find mentions, read their context, merge their variants."""

from cohortkg.communities.notes.extraction import Extraction, extract
from cohortkg.communities.notes.files import Layout
from cohortkg.communities.notes.mentions import Finder, Mention
from cohortkg.communities.notes.merging import merge_variants, read_merges, write_merges
from cohortkg.communities.notes.model import DEFAULT_MODEL, TokenClassifier
from cohortkg.communities.notes.records import Notes, read_notes
from cohortkg.communities.notes.terms import TermList, read_terms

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
