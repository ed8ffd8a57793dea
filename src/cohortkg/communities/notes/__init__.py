"""From clinical notes to patient-disease edges: find mentions, read their context, merge their variants."""

from cohortkg.communities.notes.context import Cue
from cohortkg.communities.notes.corpus import Notes, Sections, read_notes
from cohortkg.communities.notes.corrections import read_corrections, read_cues, read_merges
from cohortkg.communities.notes.extraction import Extraction, extract
from cohortkg.communities.notes.generation import Generation
from cohortkg.communities.notes.mentions import Mention, MentionFinder
from cohortkg.communities.notes.merging import merge_variants
from cohortkg.communities.notes.table_file import TableFile, TableLike
from cohortkg.communities.notes.tagger import DEFAULT_MODEL, Tagger, TaggerSettings
from cohortkg.communities.notes.term_files import read_terms
from cohortkg.communities.notes.terms import TermList

__all__ = [
    "DEFAULT_MODEL",
    "Cue",
    "Extraction",
    "Generation",
    "Mention",
    "MentionFinder",
    "Notes",
    "Sections",
    "TableFile",
    "TableLike",
    "Tagger",
    "TaggerSettings",
    "TermList",
    "extract",
    "merge_variants",
    "read_corrections",
    "read_cues",
    "read_merges",
    "read_notes",
    "read_terms",
]
