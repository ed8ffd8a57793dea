"""The tables with which a user corrects the reading of notes: cues, single mentions and merges."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

from cohortkg.communities.notes.context import Cue
from cohortkg.communities.notes.cues import Direction, Status
from cohortkg.communities.notes.merging import variant_of
from cohortkg.communities.notes.patterns import normalise
from cohortkg.communities.notes.table_file import TableFile, TableLike
from cohortkg.errors import InputError

__all__ = ["Correction", "read_corrections", "read_cues", "read_merges"]

Correction = Literal[Status, "ignored"]


def read_cues(table: TableLike) -> list[Cue]:
    """Read the columns `cue`, `status` and, if it is there, `direction`."""
    cues: dict[str, Cue] = {}
    for place, phrase, status, direction in _rows(table, "cues", ["cue", "status"], optional="direction"):
        cue = Cue(
            normalise(phrase),
            _choice(status, get_args(Status), place),
            _choice(direction or "before", get_args(Direction), place),
        )
        if not cue.phrase:
            raise InputError(f"{place}: {phrase!r} cannot be a cue, as hyphens count as spaces. Remove it.")
        if cues.setdefault(cue.phrase, cue) != cue:
            raise InputError(f"{place}: {phrase!r} already has another meaning. Keep one row.")
    return list(cues.values())


def read_corrections(table: TableLike) -> dict[str, Correction]:
    """Read the columns `mention` and `correction` of a table of mentions. An empty correction is none."""
    corrections: dict[str, Correction] = {}
    for place, mention, text in _rows(table, "mentions", ["mention", "correction"]):
        if text:
            correction = _choice(text, get_args(Correction), place)
            if corrections.setdefault(mention, correction) != correction:
                raise InputError(f"{place}: {mention} already has another correction. Keep one row.")
    if not corrections:
        raise InputError(
            f"{TableFile.of(table)} corrects nothing. Write the right status in the column `correction`; "
            "changes to other columns are not read."
        )
    return corrections


def read_merges(table: TableLike) -> dict[str, str]:
    """Read the columns `variant` and `disease` of a table of merges."""
    merges: dict[str, str] = {}
    for place, variant, disease in _rows(table, "merges", ["variant", "disease"]):
        if merges.setdefault(variant_of(variant), disease) != disease:
            raise InputError(f"{place}: {variant!r} already has another disease. Keep one row.")
    return merges


def _rows(
    table: TableLike, setting: str, names: list[str], optional: str | None = None
) -> Iterator[tuple[str, ...]]:
    """Each row's place, for messages, and its cells. The first cell is never empty."""
    table = TableFile.of(table)
    cells = table.read()
    rows = cells.frame[[cells.require(name, setting) for name in names]].set_axis(names, axis=1)
    if optional:
        rows[optional] = cells.frame[found] if (found := cells.find(optional)) else ""
    # Undo the apostrophe with which `write_csv` keeps a spreadsheet from running a cell.
    for row, first, *others in rows.replace(r"^'([=+\-@])", r"\1", regex=True).itertuples():
        if not first:
            raise InputError(f"{table}, row {row}: no {names[0]}. Fill it in, or remove the row.")
        yield f"{table}, row {row}", first, *others


def _choice(text: str, choices: Sequence[str], place: str) -> Any:
    if text.lower() not in choices:
        raise InputError(f"{place}: {text!r} should be one of {', '.join(choices)}.")
    return text.lower()
