"""The instant before which each time of a graph must lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.cohort.landmark import check_landmark
from cohortkg.errors import InputError
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.literals import write_hours
from cohortkg.graph.model import Positions
from cohortkg.graph.property_paths import path_triples
from cohortkg.template.placeholders import XSD

__all__ = ["Landmarks", "landmarks_of", "parse_instant", "typed_times", "with_typed_times"]

_DATE, _CLOCK, _ZONE = r"(\d{4}-\d\d-\d\d)", r"[T ](\d\d:\d\d)", r"(Z|[+-]\d\d:\d\d)?"
_TYPED = {
    rf'^"{_DATE}{_ZONE}"$': rf'"\1\2"^^<{XSD}date>',
    rf'^"{_DATE}{_CLOCK}{_ZONE}"$': rf'"\1T\2:00\3"^^<{XSD}dateTime>',
    rf'^"{_DATE}{_CLOCK}(:\d\d(?:\.\d+)?){_ZONE}"$': rf'"\1T\2\3\4"^^<{XSD}dateTime>',
}


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Instants as `xsd:dateTime` text.

    Attributes:
        of_term: Which instant holds for each node, or -1 for none. If None, the first holds for all.
    """

    instants: Sequence[str]
    of_term: Positions | None = None

    @classmethod
    def after_admission(cls, hours: float) -> "Landmarks":
        """For a built graph, in which every stay starts at the same instant."""
        return cls(write_hours(np.array([hours])))


def landmarks_of(
    graph: PatientGraph, landmark: float | str | None, admission: str | None, *, built: bool
) -> Landmarks | None:
    """Interpret the `landmark` and `admission` of `verify_graph`."""
    if admission is not None and (landmark is None or isinstance(landmark, str)):
        raise InputError("admission= goes with a landmark in hours, such as landmark=24.")
    if landmark is None:
        return None
    if isinstance(landmark, str):
        return Landmarks([parse_instant(landmark, "landmark").isoformat()])
    check_landmark(landmark)
    if admission is None:
        if built:
            return Landmarks.after_admission(landmark)
        raise InputError(
            "A landmark in hours needs admission=PREDICATE, which gives each patient's admission time. "
            "Or give one instant for everyone, as landmark=2024-03-02T08:00:00Z."
        )

    stated = graph.select(path_triples(graph, admission) & graph.private[graph.subjects])
    if not len(stated):
        raise InputError(f"admission={admission} matches no triple in a patient's record.")
    starts: dict[int, list[datetime]] = {}
    for record, term in zip(graph.records[stated.subjects], graph.texts(stated.objects), strict=True):
        text = term.split('"')[1] if term.startswith('"') else term
        starts.setdefault(record, []).append(parse_instant(text, f"The admission time under {admission}"))
    earliest = [
        min(own, key=lambda start: start.replace(tzinfo=start.tzinfo or UTC)) for own in starts.values()
    ]
    instants = [(start + timedelta(hours=landmark)).isoformat() for start in earliest]
    return Landmarks(instants, pd.Index(list(starts)).get_indexer(pd.Index(graph.records)))


def with_typed_times(graph: Graph) -> Graph:
    """Give ISO 8601 dates and times in plain strings their datatype, so that the landmark applies to them."""
    literals = typed_times(graph.terms.filter(graph.is_literal))
    return replace(graph, terms=pc.replace_with_mask(graph.terms, graph.is_literal, literals))


def typed_times(literals: pa.Array) -> pa.Array:
    """Some literals in N-Triples syntax, with a datatype for each plain string that spells a time."""
    for pattern, typed in _TYPED.items():
        literals = pc.replace_substring_regex(literals, pattern, typed)
    return literals


def parse_instant(text: str, what: str) -> datetime:
    """A date counts from its start."""
    has_only_zone = text[10:11] in ("Z", "+", "-")
    try:
        instant = datetime.fromisoformat(f"{text[:10]}T00:00:00{text[10:]}" if has_only_zone else text)
    except ValueError as error:
        raise InputError(f"{what}, {text!r}, is not a time such as 2024-03-02T08:00:00Z.") from error
    if instant.year > 9000:
        raise InputError(f"{what}, {text!r}, is after the year 9000. Leave out placeholder dates.")
    return instant
