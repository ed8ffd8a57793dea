"""Find communities of patients and diseases, as `cohortkg communities` does."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import InstanceOf

from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cohort import Cohort, Dataset
from cohortkg.communities import Analysis, analyse
from cohortkg.communities.associations import Associations, align_patients, associate, read_patients
from cohortkg.communities.export import EXPORTED_FILES, EXPORTS, Export, write_exports
from cohortkg.communities.notes import Generation, TableFile, TableLike
from cohortkg.communities.sources import NetworkSource, NoteSettings, from_cohort, from_edges, from_notes
from cohortkg.errors import InputError, import_extra
from cohortkg.report.communities import REPORT_FILES, write_report
from cohortkg.report.communities.private import PRIVATE_FILES, memberships, write_explorer, write_tables
from cohortkg.report.communities.text import findings
from cohortkg.storage import OutputFolder, protecting, write_csv

__all__ = ["CommunityResults", "find_communities"]


@dataclass(frozen=True, eq=False, repr=False)
class CommunityResults:
    """What `find_communities` found.

    Attributes:
        analysis: The network, its communities and their splits, and the comparison with shuffles.
        source: How the network was made. For notes, `source.extraction` has every mention.
        associations: How the columns of the patient table differ between communities, if one was given.
        inputs: The files that were read, which `save` never replaces.
    """

    analysis: Analysis
    source: NetworkSource
    associations: Associations | None
    note_settings: NoteSettings
    inputs: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<CommunityResults: {findings(self.analysis)[0]}>"

    @property
    def memberships(self) -> pd.DataFrame:
        """A row per patient: `patient, community, side, fiedler, diseases, community_name`."""
        return memberships(self.analysis)

    @property
    def missing_notes(self) -> int:
        """How many notes an endpoint failed to write. The same call asks for those again."""
        generated = self.source.generated
        return 0 if generated is None else int((generated["note"] == "").sum())

    def save(self, out: str | Path, *, export: Sequence[Export] = EXPORTS) -> OutputFolder:
        """Write the shareable `report/` and the patient-level `private/`, with the graph in these formats."""
        formats, source, settings = _formats(export), self.source, self.note_settings
        with protecting(self.inputs):
            folder = _open_folder(out, settings if source.extraction else None, source.generated is not None)
            if source.extraction:
                write_csv(settings.review_file("merges", folder.private), source.extraction.merges)
                write_csv(settings.review_file("mentions", folder.private), source.extraction.mentions)
                write_csv(folder.private / "edges.csv", source.extraction.edges)
            if source.generated is not None:
                write_csv(folder.private / "notes.csv", source.generated[source.generated["note"] != ""])
            write_report(
                self.analysis,
                folder,
                associations=self.associations,
                method=source.method,
                invented=source.synthetic,
            )
            write_tables(self.analysis, folder.private, self.associations)
            write_explorer(self.analysis, folder.private / "explorer.html")
            write_exports(self.analysis, folder.private, formats)
        return folder


def find_communities(
    *,
    edges: TableLike | None = None,
    notes: TableLike | None = None,
    cohort: Dataset | Cohort | None = None,
    generate: Generation | None = None,
    names: TableLike | None = None,
    ignore_case: bool | None = None,
    patients: str | Path | pd.DataFrame | Cohort | None = None,
    out: str | Path | None = None,
    export: Sequence[Export] = EXPORTS,
    **settings: Any,
) -> CommunityResults:
    """Link patients to their diseases, find communities, and compare them with those of shuffled networks.

    Give one of `edges`, `notes` and `cohort`. With none of them, notes are invented as `generate` says.
    A table is a path, a data frame, or a `TableFile` that says how to read it.

    Args:
        edges: A table with a row per patient and disease.
        notes: A table with a row per note: the patient, then the text.
        cohort: Its events, and the levels of its categories, become the diseases.
        names: A table that names the diseases of `edges`: the identifier, then the name.
        ignore_case: Whether diseases of `edges` that differ only in case are one. None refuses them.
        patients: A table with a row per patient, whose columns are compared between the communities.
        out: The folder to save to, which also caches a model's work. By default nothing is written.
        export: The formats in which to save the graph.
        settings: The fields of `NoteSettings`, such as `terms` and `cues`, and the options of `analyse`,
            such as `resolution` and `shuffles`.
    """
    import_extra("igraph", "communities")
    for_notes = {each.name: settings.pop(each.name) for each in fields(NoteSettings) if each.name in settings}
    note_settings = NoteSettings(**typed_arguments(NoteSettings, for_notes))
    options, formats = typed_arguments(analyse, settings), _formats(export)
    generate, ignore_case = (
        typed(generate or {}, Generation, "generate"),
        typed(ignore_case, bool | None, "ignore_case"),
    )
    assert generate is not None
    sources = {
        "edges": edges,
        "notes": notes,
        "cohort": cohort,
        "generate": None if generate == Generation() else generate,
    }
    _refuse_unused(sources, {"names": names, "ignore_case": ignore_case}, note_settings)

    # Opened first, so that a folder that cannot be used is refused before the long part.
    has_notes, folder = edges is None and cohort is None, None
    if out is not None:
        folder = _open_folder(out, note_settings if has_notes else None, has_notes and notes is None)
    table = patients if patients is None or isinstance(patients, Cohort) else read_patients(patients)
    linked: set[str] = set()
    if cohort is not None:
        if not isinstance(cohort, Dataset):
            cohort = Dataset("cohort", typed(cohort, InstanceOf[Cohort], "cohort"))
        source = from_cohort(cohort)
        linked = {each.name for each in cohort.cohort.features if each.kind != "quantity"}
    elif edges is not None:
        source = from_edges(edges, names, ignore_case=ignore_case)
    else:
        source = from_notes(generate if notes is None else notes, note_settings, folder)
    aligned = None if table is None else align_patients(table, source.network, circular=linked)

    analysis = analyse(source.network, **options)
    associations = None if aligned is None else associate(analysis, aligned, seed=options.get("seed", 0))
    tables = (
        each for each in (edges, notes, names, patients, *for_notes.values()) if isinstance(each, TableLike)
    )
    inputs = tuple(path.absolute() for each in tables if (path := TableFile.of(each).path))
    results = CommunityResults(analysis, source, associations, note_settings, inputs)
    if out is not None:
        results.save(out, export=formats)
    return results


def _open_folder(out: str | Path, notes: NoteSettings | None, are_generated: bool) -> OutputFolder:
    """Refuse a folder in which a file of the user's would be replaced, before anything in it changes."""
    folder, private = OutputFolder.open(out, "communities"), [*PRIVATE_FILES, *EXPORTED_FILES]
    if notes:
        private += [
            "edges.csv",
            *(notes.review_file(name, folder.private).name for name in ("merges", "mentions")),
        ]
    if are_generated:
        private.append("notes.csv")
    folder.refuse_replacing(report=REPORT_FILES, private=private)
    return folder


def _formats(export: Sequence[Export]) -> list[Export]:
    return typed(listed(export or None), list[Export], "export")


def _refuse_unused(sources: dict[str, object], for_edges: dict[str, object], for_notes: NoteSettings) -> None:
    """A setting that another makes pointless is more likely a mistake than a wish."""
    given = [name for name, value in sources.items() if value is not None]
    if given and given[0] in ("edges", "cohort"):
        given += for_notes.changed()
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} do not go together. Leave one out.")
    for name, value in for_edges.items():
        if value is not None and given != ["edges"]:
            raise InputError(f"{name}= is for the diseases of edges=. For notes, rename them with merges=.")
