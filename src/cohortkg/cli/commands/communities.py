"""Find communities of patients and diseases, and test them against shuffled networks.

    cohortkg communities                                # invented notes with six planted syndromes
    cohortkg communities edges=F out=DIR                # a row per patient and disease
    cohortkg communities notes=F terms=hp.obo           # notes and an ontology or term list, offline
    cohortkg communities notes=F ner.model=NAME         # notes and a Hugging Face model
    cohortkg communities cohort=table cohort.path=F     # a cohort's categories and events
    cohortkg communities edges=F patients.path=F        # also compare age, sex or outcome between them

DIR/report/ holds aggregates only. DIR/private/ holds memberships, the explorer page and the exports.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed_arguments
from cohortkg.cli.config import Invocation, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError

if TYPE_CHECKING:
    from cohortkg.communities.notes import TableFile

__all__ = ["run"]

_LAYOUT_KEYS = ("columns", "header", "encoding", "separator", "sheet", "first_row")
_TABLES_WITH_LAYOUT = ("names", "terms", "cues", "merges", "mentions")
_PRINTED_COMMUNITIES = 20


def run(invocation: Invocation) -> int:
    settings = invocation.config()
    import pandas as pd

    from cohortkg.api.communities import find_communities
    from cohortkg.communities.associations import read_patients
    from cohortkg.report.communities.text import findings, warnings

    layout = {key: settings.pop(key) for key in _LAYOUT_KEYS}
    for key in ("edges", "notes"):
        settings[key] = _table(
            settings[key], layout, "", is_used=bool(settings["edges"] or settings["notes"])
        )
    for key in _TABLES_WITH_LAYOUT:
        settings[key] = _table(settings[key], settings.pop(f"{key}_layout"), f"{key}_layout.")
    if settings.get("cohort") is not None:
        settings["cohort"] = create(settings, "cohort")
    patients = {key: value for key, value in settings.pop("patients").items() if value not in (None, [])}
    if patients and "path" not in patients:
        raise InputError(f"patients.{min(patients)} describes a table. Give it with patients.path=FILE.")
    if patients:
        from cohortkg.cohort.table import load_table

        settings["patients"] = read_patients(**typed_arguments(load_table, patients, "patients."))
    out = Path(str(settings.pop("out")))
    results = find_communities(**settings, out=out)

    analysis = results.analysis
    for what, count in analysis.network.cleaning.items():
        print(f"{what}: {count:,}")
    # The terminal is the user's own, so it gives the sizes and names that the report hides.
    rows = [(each.number, each.name, f"{each.patients:,}") for each in analysis.communities]
    print_table(pd.DataFrame(rows[:_PRINTED_COMMUNITIES], columns=["Community", "Name", "Patients"]))
    print(*findings(analysis, results.associations, exact=True), *warnings(analysis), sep="\n")
    print(f"\nReport: {out / 'report/index.html'}\nExplorer: {out / 'private/explorer.html'}")
    if missing := results.missing_notes:
        print(f"The endpoint failed for {missing:,} notes. Run the same command to ask for those again.")
    return 1 if missing else 0


def _table(path: object, layout: dict[str, Any], prefix: str, *, is_used: bool = False) -> "TableFile | None":
    """A file with the settings that say how it is saved. Without a file, those must be at their defaults."""
    from cohortkg.communities.notes import TableFile

    options = typed_arguments(TableFile, layout, prefix)
    if path is not None:
        return TableFile(str(path), **options, prefix=prefix)
    if not is_used and (
        changed := [key for key, value in options.items() if value != getattr(TableFile, key)]
    ):
        raise InputError(f"{prefix}{changed[0]} describes a table that is not given. Leave it out.")
    return None
