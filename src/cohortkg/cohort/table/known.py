"""Keep only the features that the user lists as known at prediction time."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from cohortkg.cohort.summaries import measurement_of
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.errors import InputError
from cohortkg.files.cells import find_name

__all__ = ["NOT_KNOWN", "only_known"]

NOT_KNOWN = "it is not listed in cohort.known"


def only_known(known: Sequence[str], *sections: Mapping[str, ColumnSpec]) -> list[dict[str, ColumnSpec]]:
    """Each section with the listed features as baseline, and its other features ignored.

    A feature is listed by its column, by its `name`, or by one of its summaries, such as `sodium.mean`.
    """
    names = {
        name for section in sections for key, spec in section.items() for name in (key, spec.name or key)
    }
    listed = {_match(name, names) for name in known}

    def restricted(key: str, spec: ColumnSpec) -> ColumnSpec:
        if not listed or spec.type in (None, "ignore"):
            return spec
        if key in listed or spec.name in listed:
            return spec.model_copy(update={"baseline": True})
        return spec.model_copy(update={"type": "ignore", "why": NOT_KNOWN})

    return [{key: restricted(key, spec) for key, spec in section.items()} for section in sections]


def _match(wanted: str, names: set[str]) -> str:
    for spelling in (wanted, measurement_of(wanted)):
        if found := find_name(spelling, names):
            return found
    close = get_close_matches(wanted, sorted(names), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "`cohortkg describe` lists the features."
    raise InputError(f"cohort.known lists {wanted!r}, which is not a feature. {hint}")
