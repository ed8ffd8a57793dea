"""Notes, with the blank and repeated ones counted."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from cohortkg.communities.notes.table_file import TableFile, TableLike, read_two_columns
from cohortkg.errors import InputError, some_of

__all__ = ["ERROR_MESSAGE", "Notes", "Sections", "read_notes"]

log = logging.getLogger(__name__)

# What some scripts that generate notes save in place of one.
ERROR_MESSAGE = re.compile(r"""(?:\w*Error|Exception)(?: code)?:|\{\s*["']error["']\s*:|Traceback \(most""")
_FAMILY_SECTION = re.compile(r"(?<![a-z])(?:fam|famhx|fm?hx?|family(?!.(?:med|pract)(?!ical)))(?![a-z])")


@dataclass(frozen=True)
class Sections:
    """A column that says which section of the record each note is. Names match whatever their case.

    Attributes:
        family: The sections that describe relatives. By default, those named like "Family history" or "FHx".
        ignore: The sections to leave out, such as allergies or discharge advice.
    """

    column: str | None = None
    family: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.column is None and (self.family or self.ignore):
            raise InputError("Name the column that holds those sections with sections.column=COLUMN.")


@dataclass(frozen=True, eq=False)
class Notes:
    """Clinical notes. A patient may have several.

    Attributes:
        table: The usable notes, sorted: `patient`, `note`, `section` ("" if there is none), and
            `about_family`, which is true in a section that describes relatives.
        patients: Everyone in the source, whether or not a note of theirs is usable.
        cleaning: How many notes were cleaned in each stated way.
    """

    table: pd.DataFrame
    patients: tuple[str, ...]
    cleaning: Mapping[str, int]


def read_notes(table: TableLike, sections: Sections | None = None) -> Notes:
    """Read a table of patients and notes. If it has further columns, `TableFile.columns` names those two."""
    table, sections = TableFile.of(table), sections or Sections()
    rows = read_two_columns(table, ("patient", "note"), first_two=False, section=sections.column)
    if sections.column is None:
        rows["section"] = ""
    folded = rows["section"].str.casefold()
    for setting, names in (("family", sections.family or ()), ("ignore", sections.ignore)):
        if unknown := [name for name in names if not (folded == name.casefold()).any()]:
            raise InputError(
                f"sections.{setting} names {some_of(map(repr, unknown))}, but the sections of {table} are "
                f"{some_of(map(repr, sorted(rows['section'].unique())), 30)}."
            )
    family = filter(_FAMILY_SECTION.search, folded.unique()) if sections.family is None else sections.family
    rows["about_family"] = folded.isin([name.casefold() for name in family])
    if sections.column:
        found = sorted(rows.loc[rows["about_family"], "section"].unique())
        log.info(f"Sections about relatives: {some_of(found) or 'none'}. sections.family chooses others.")

    ignored = folded.isin([name.casefold() for name in sections.ignore])
    blank = ~ignored & (rows["note"] == "")
    failed = ~ignored & rows["note"].str.match(ERROR_MESSAGE.pattern)
    written = rows[~ignored & ~blank & ~failed]
    kept = written.drop_duplicates().sort_values(["patient", "note", "section"], ignore_index=True)
    if kept.empty:
        raise InputError(f"{table} has no note with any text.")
    counts = {
        "notes of ignored sections, left out": ignored.sum(),
        "blank notes, left out": blank.sum(),
        "error messages in place of a note, left out": failed.sum(),
        "notes repeated for one patient, counted once": len(written) - len(kept),
        "notes that repeat another patient's, kept": kept.duplicated(["note", "section"]).sum(),
    }
    cleaning = {what: int(count) for what, count in counts.items() if count}
    return Notes(kept, tuple(sorted(rows["patient"].unique())), cleaning)
