"""Make the network from edges, a cohort or notes, and remember how."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

import pandas as pd

from cohortkg.cohort import Dataset
from cohortkg.cohort.rarity import one_per_person
from cohortkg.communities.edge_files import read_edges, read_names
from cohortkg.communities.network import Network
from cohortkg.communities.notes import (
    Extraction,
    Generation,
    MentionFinder,
    Sections,
    TableFile,
    TableLike,
    Tagger,
    TaggerSettings,
    TermList,
    extract,
    read_corrections,
    read_cues,
    read_merges,
    read_notes,
    read_terms,
)
from cohortkg.communities.notes.synthetic import SYNTHETIC_TERMS
from cohortkg.errors import InputError
from cohortkg.storage import OutputFolder, is_replaceable

__all__ = ["NetworkSource", "NoteSettings", "from_cohort", "from_edges", "from_notes"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkSource:
    """A network, and how it came about.

    Attributes:
        method: Lines for the report. They name no file, as a path may name a patient.
        extraction: What was found in the notes, if there were any.
        generated: The invented notes, if they were invented. One that an endpoint failed to write is blank.
        synthetic: Whether the patients are not real.
    """

    network: Network
    method: Mapping[str, str]
    extraction: Extraction | None = None
    generated: pd.DataFrame | None = None
    synthetic: bool = False


@dataclass(frozen=True, eq=False)
class NoteSettings:
    """How notes become edges.

    Attributes:
        terms: A term list to use in place of a model; see `read_terms` for the kinds of file.
        term_roots: The branches of an ontology, or the starts of the ICD codes, to take terms from.
        context: Whether negated, hypothetical and family mentions make no edge.
        cues: A table of the user's own cues: `cue`, `status` and perhaps `direction`.
        threshold: The least RapidFuzz ratio at which a misspelt word is corrected; 100 corrects none.
        merges: A corrected table of merges.
        mentions: A table of mentions with its column `correction` filled in.
    """

    terms: TableLike | TermList | None = None
    term_roots: tuple[str, ...] = ()
    ner: TaggerSettings = field(default_factory=TaggerSettings)
    context: bool = True
    cues: TableLike | None = None
    sections: Sections = field(default_factory=Sections)
    threshold: float = 85
    merges: TableLike | None = None
    mentions: TableLike | None = None

    def __post_init__(self) -> None:
        if self.terms is not None and self.ner != TaggerSettings():
            raise InputError("terms= and the settings of ner do not go together. Leave one out.")
        if self.term_roots and (self.terms is None or isinstance(self.terms, TermList)):
            raise InputError("term_roots chooses from the file of terms=. Give that too.")
        if self.cues is not None and not self.context:
            raise InputError("cues= and context=false do not go together. Leave one out.")

    def changed(self) -> list[str]:
        """The settings that are not at their defaults."""
        pairs = (
            (each.name, getattr(self, each.name), getattr(NoteSettings(), each.name)) for each in fields(self)
        )
        return [
            name
            for name, value, default in pairs
            if (value is not None if default is None else value != default)
        ]

    def review_file(self, name: str, folder: Path) -> Path:
        """Where to write the table of "merges" or "mentions". The user's corrected one stays as it is."""
        path, setting = folder / f"{name}.csv", getattr(self, name)
        given = None if setting is None else TableFile.of(setting).path
        if given and given.exists() and path.exists() and given.samefile(path):
            path = folder / f"{name}-applied.csv"
        if not is_replaceable(path):
            raise InputError(
                f"{path} has been edited, and this run would overwrite it. "
                f"Move it elsewhere and give it as {name}=FILE, or delete it to discard the corrections."
            )
        return path


def from_cohort(dataset: Dataset) -> NetworkSource:
    """Where rows are grouped, each person's first row stands for them, so that counts are of people."""
    edges = "A cohort's events, and the levels of its categories."
    if dataset.groups is not None:
        edges += " Each person in cohort.group counts once, by the row with the first identifier."
        log.info(edges)
    network = Network.from_cohort(one_per_person(dataset).cohort)
    return NetworkSource(network, {"Edges": edges}, synthetic=dataset.synthetic)


def from_edges(edges: TableLike, names: TableLike | None, *, ignore_case: bool | None) -> NetworkSource:
    network = read_edges(edges, ignore_case=ignore_case)
    if names is not None:
        by_identifier = read_names(names)
        if by_identifier.keys().isdisjoint(network.diseases):
            raise InputError(
                f"{TableFile.of(names)} names none of the diseases, such as {network.diseases[0]!r}. "
                "Choose its columns with 'names_layout.columns=[IDENTIFIER,NAME]'."
            )
        network = network.named(by_identifier)
    return NetworkSource(network, {"Edges": "Read from a table."})


def from_notes(
    source: TableLike | Generation, settings: NoteSettings, folder: OutputFolder | None = None
) -> NetworkSource:
    """Read or invent notes, and extract their edges. `folder` caches the work of any model."""
    # Whatever can be refused is read first, before a model runs or a note is paid for.
    cues = [] if settings.cues is None else read_cues(settings.cues)
    merges = None if settings.merges is None else read_merges(settings.merges)
    corrections = None if settings.mentions is None else read_corrections(settings.mentions)
    generated = None
    if isinstance(source, Generation):
        if settings.sections.column:
            raise InputError("Invented notes have no sections. Give your own with notes=FILE.")
        finder, found_by = _finder(settings, folder, is_built_in=source.endpoint is None)
        generated = source.notes(folder)
        notes = read_notes(generated[["patient", "note"]])
        origin = (
            "Invented by a language model." if source.endpoint else "Invented, with six planted syndromes."
        )
    else:
        notes, origin = read_notes(source, settings.sections), "Read from a table."
        finder, found_by = _finder(settings, folder, is_built_in=False)
    extraction = extract(
        notes,
        finder,
        context=settings.context,
        cues=cues,
        corrections=corrections,
        threshold=settings.threshold,
        merges=merges,
    )
    network = Network.create(extraction.edges, patients=notes.patients, cleaning=extraction.cleaning)
    context = (
        f"Negated, hypothetical and family mentions make {'no edge' if settings.context else 'edges too'}."
    )
    own_cues = " The built-in cues were extended with the user's own." if cues else ""
    method = {"Notes": origin, "Mentions": f"Found {found_by}. {context}{own_cues}"}
    return NetworkSource(network, method, extraction, generated, synthetic=generated is not None)


def _finder(
    settings: NoteSettings, folder: OutputFolder | None, *, is_built_in: bool
) -> tuple[MentionFinder, str]:
    if isinstance(settings.terms, TermList):
        return settings.terms, "with a term list"
    if settings.terms is not None:
        return read_terms(settings.terms, settings.term_roots), "with a term list"
    if is_built_in and settings.ner == TaggerSettings():
        return TermList(SYNTHETIC_TERMS), "with the generator's own terms"
    tagger = Tagger(settings.ner, folder.private / "entities.sqlite" if folder else None)
    return tagger, f"by {tagger.description}"
