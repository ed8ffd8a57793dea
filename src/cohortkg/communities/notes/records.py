"""Notes, with the blank and repeated ones counted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohortkg.communities.notes.files import Layout, read_two_columns
from cohortkg.errors import InputError, some_of
from cohortkg.files import frame_cells

__all__ = ["ERROR_MESSAGE", "Notes", "read_notes"]

# What careless generators save in place of a note.
ERROR_MESSAGE = re.compile(r"""(?:\w*Error|Exception)(?: code)?:|\{\s*["']error["']\s*:|Traceback \(most""")


@dataclass(frozen=True, eq=False)
class Notes:
    """Clinical notes. A patient may have several.

    Attributes:
        table: The usable notes, as sorted columns `patient` and `note`.
        patients: Everyone in the source, whether or not a note of theirs is usable.
        cleaning: How many notes were cleaned in each stated way.
    """

    table: pd.DataFrame
    patients: tuple[str, ...]
    cleaning: Mapping[str, int]

    @classmethod
    def create(cls, frame: pd.DataFrame, source: str = "The table of notes") -> "Notes":
        """Take patients from the first column and notes from the second."""
        if frame.shape[1] < 2:
            raise InputError(f"{source} needs two columns: the patient, then the note.")
        rows = frame_cells(
            frame.iloc[:, :2].set_axis(["patient", "note"], axis=1).reset_index(drop=True)
        ).frame
        if len(nameless := rows.index[rows["patient"] == ""]):
            raise InputError(f"{source} has a note but no patient in row {some_of(nameless)}.")
        blank = rows["note"] == ""
        failed = rows["note"].str.match(ERROR_MESSAGE.pattern)
        written = rows[~blank & ~failed]
        kept = written.drop_duplicates().sort_values(["patient", "note"], ignore_index=True)
        if kept.empty:
            raise InputError(f"{source} has no note with any text.")
        counts = {
            "blank notes, left out": blank.sum(),
            "error messages in place of a note, left out": failed.sum(),
            "notes repeated for one patient, counted once": len(written) - len(kept),
            "notes that repeat another patient's, kept": kept["note"].duplicated().sum(),
        }
        cleaning = {what: int(count) for what, count in counts.items() if count}
        return cls(kept, tuple(sorted(rows["patient"].unique())), cleaning)


def read_notes(path: str | Path, layout: Layout | None = None) -> Notes:
    """Read a table of patients and notes. If it has further columns, the layout must name those two."""
    rows = read_two_columns(path, ("patient", "note"), layout or Layout(), first_two=False)
    return Notes.create(rows, str(path))
