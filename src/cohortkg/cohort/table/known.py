"""Keep only the features that the user lists as known at prediction time."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from cohortkg.cohort.summaries import measurement_of
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.units import split_unit
from cohortkg.errors import InputError
from cohortkg.files.cells import find_name, words

__all__ = ["NOT_KNOWN", "only_known"]

NOT_KNOWN = "it was not declared known at prediction time"


def only_known(known: Sequence[str], *sections: Mapping[str, ColumnSpec]) -> list[dict[str, ColumnSpec]]:
    """Each section with the listed features as baseline, and its other features ignored.

    A feature is listed by its column with or without the unit, by its `name`, or by one of its summaries.
    """
    names = {
        name for section in sections for key, spec in section.items() for name in (key, spec.name or key)
    }
    matches = {name: _match(name, names) for name in known}
    if unknown := [_unknown(name, names) for name, found in matches.items() if found is None]:
        raise InputError("\n".join(unknown))
    listed = set(filter(None, matches.values()))

    def restricted(key: str, spec: ColumnSpec) -> ColumnSpec:
        if not listed or spec.type in (None, "ignore"):
            return spec
        if key in listed or spec.name in listed:
            return spec.model_copy(update={"baseline": True})
        return spec.model_copy(update={"type": "ignore", "why": NOT_KNOWN})

    return [{key: restricted(key, spec) for key, spec in section.items()} for section in sections]


def _match(wanted: str, names: set[str]) -> str | None:
    for spelling in (wanted, measurement_of(wanted)):
        unitless = [name for name in names if words(split_unit(name)[0]) == words(spelling)]
        if found := find_name(spelling, names) or (unitless[0] if len(unitless) == 1 else None):
            return found
    return None


def _unknown(wanted: str, names: set[str]) -> str:
    close = get_close_matches(wanted, sorted(names), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "`cohortkg describe` lists the features."
    return f"cohort.known lists {wanted!r}, which is not a feature. {hint}"
