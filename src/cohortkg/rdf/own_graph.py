"""The user's own triples, tied to the cohort that was flattened from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph
from cohortkg.graph.editing import compacted, with_objects, with_terms
from cohortkg.graph.literals import time_literals
from cohortkg.graph.model import Mask, Numbers
from cohortkg.graph.observations import ORDER_PREDICATES
from cohortkg.rdf.facts import with_ancestors, without
from cohortkg.storage import digest, read_arrays, write_arrays
from cohortkg.template import Template, TimeSetting, load_template

__all__ = ["CARRIER_COLUMNS", "AsIs", "OwnGraph", "load_schema"]

CARRIER_COLUMNS = ["patient", "feature", "observation", "triple"]
_COLUMNS = dict.fromkeys(("subjects", "predicates", "objects", "patients"), "int32") | {"shared": "bool"}


@dataclass(frozen=True)
class AsIs:
    """The schema `as_is`: no template, but the triples from which the cohort was read.

    Attributes:
        triples: The key of those triples, once a sweep has stored them.
        is_transductive: As in `OwnGraph`.
    """

    name: ClassVar[str] = "as_is"
    key: ClassVar[str] = "as_is"

    triples: str = ""
    is_transductive: bool = False

    @property
    def cautions(self) -> tuple[str, ...]:
        """As `GraphModel.cautions`."""
        linked = "the network also sees what lies beyond a link to another patient, which the tables do not"
        return (linked,) * self.is_transductive


def load_schema(template: str | Path | Template | AsIs, name: str | None = None) -> Template | AsIs:
    """As `load_template`, but `as_is` stands for the user's own triples."""
    if isinstance(template, Template | AsIs):
        return template
    return AsIs() if template == AsIs.name else load_template(template, name)


@dataclass(frozen=True, eq=False, repr=False)
class OwnGraph:
    """Triples whose times are hours since admission, as in a built graph.

    Attributes:
        patients: The identifier of each of the graph's patients.
        features: The names of the features.
        carriers: A row per flattened observation, with the position of its `patient` and `feature` (-1 if
            it is left out), the `observation` of the graph and the `triple` that it comes from.
        observations: Per term, the observation of the graph that holds it, or -1.
        is_transductive: See `links_patients`.
        harmless: Terms that the user says only look like an outcome.
    """

    graph: PatientGraph
    patients: tuple[str, ...]
    features: tuple[str, ...]
    carriers: pd.DataFrame
    observations: Numbers
    is_transductive: bool
    harmless: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<OwnGraph of {len(self.graph):,} triples and {len(self.patients):,} patients>"

    def restricted(self, cohort: Cohort, time: TimeSetting = "timestamps") -> "OwnGraph":
        """Without the triples of any patient, feature or time that the tables of this cohort do not get.

        Its patients and features are the cohort's, in that order. Where records are linked, those of other
        patients stay as shared nodes, as far as a patient of the cohort leads to them.
        """
        if time not in ("timestamps", "none"):
            raise InputError(
                f"time={time} adds triples that order events, and schema=as_is takes yours as they are. "
                "Give time=timestamps or time=none, or a template such as schema=sphn."
            )
        graph, carriers = self.graph, self.carriers
        positions = pd.Index(self.patients).get_indexer(pd.Index(cohort.patients))
        if (positions < 0).any():
            raise InputError("schema=as_is needs the patients of the graph, but this cohort has others.")
        patient = pd.Index(positions).get_indexer(carriers["patient"])
        names = pd.Index([feature.name for feature in cohort.features])
        feature = np.append(names.get_indexer(pd.Index(self.features)), -1)[carriers["feature"]]

        triples, nodes = self._left_out(feature >= 0)
        if time == "none":
            # Every time becomes the same, so that it shows only that there was one, as in the tables.
            timed = np.flatnonzero(~np.isnan(graph.hours)[graph.objects])
            graph, zero = with_terms(graph, time_literals(np.zeros(1)))
            graph, nodes = with_objects(graph, timed, zero), np.pad(nodes, (0, len(graph.terms) - len(nodes)))
            triples |= graph.has_predicate(ORDER_PREDICATES)
        is_other = graph.private & ~np.isin(graph.records, positions)
        kept = without(graph, triples, nodes if self.is_transductive else nodes | is_other)
        graph = replace(graph, patients=graph.patients[positions], shared=graph.shared | is_other)
        if self.is_transductive and is_other.any():
            is_far = is_other & (graph.select(kept).hops < 0)
            kept &= ~is_far[graph.subjects] & ~(is_far[graph.objects] & ~graph.private[graph.subjects])

        graph, former = compacted(graph.select(kept))
        carriers = carriers.assign(
            patient=patient, feature=feature, triple=(np.cumsum(kept) - 1)[carriers["triple"]]
        )[(patient >= 0) & (feature >= 0) & kept[carriers["triple"]]]
        return replace(
            self,
            graph=graph,
            patients=cohort.patients,
            features=tuple(names),
            carriers=carriers.reset_index(drop=True),
            observations=np.append(self.observations, np.int32(-1))[former],
        )

    def _left_out(self, is_kept: Mask) -> tuple[Mask, Mask]:
        """The triples and nodes that carry only rows that are not kept."""
        graph, triple, observation = self.graph, self.carriers["triple"], self.carriers["observation"]
        triples, is_gone = np.zeros(len(graph), dtype=bool), np.zeros(len(graph) + len(graph.terms) + 1, bool)
        if is_kept.all():
            return triples, np.zeros(len(graph.terms), dtype=bool)
        triples[triple[~is_kept]], is_gone[observation[~is_kept]] = True, True
        triples[triple[is_kept]], is_gone[observation[is_kept]] = False, False
        needed = with_ancestors(graph, np.isin(self.observations, observation[is_kept].unique()))
        is_way = needed[graph.subjects] & needed[graph.objects]
        return triples & ~is_way, is_gone[self.observations] & ~needed

    @cached_property
    def feature_of_triple(self) -> Numbers:
        """As in `ReadBack`. Other triples go with their observation's first feature, if it has one number."""
        graph, carriers = self.graph, self.carriers
        of_observation = np.full(
            max(self.observations.max(), carriers["observation"].max()) + 2, -1, np.int32
        )
        firsts = carriers.drop_duplicates("observation")
        of_observation[firsts["observation"]] = firsts["feature"]
        numbers = carriers["observation"][~np.isnan(graph.values)[graph.objects[carriers["triple"]]]]
        of_observation[numbers[numbers.duplicated()]] = -1
        subject, target = (
            of_observation[self.observations[ends]] for ends in (graph.subjects, graph.objects)
        )
        features = np.where(graph.hops[graph.subjects] >= graph.hops[graph.objects], subject, target)
        features = np.where(features < 0, np.maximum(subject, target), features)
        features[carriers["triple"]] = carriers["feature"]
        return features

    @cached_property
    def key(self) -> str:
        details, arrays = self._stored
        return digest(details, *(array.tobytes() for array in arrays.values()))

    def save(self, path: Path) -> None:
        write_arrays(path, *self._stored)

    @classmethod
    def load(cls, path: Path) -> "OwnGraph":
        details, arrays = read_arrays(path)
        offsets, text = (pa.py_buffer(arrays[name]) for name in ("offsets", "text"))
        terms = pa.LargeStringArray.from_buffers(len(arrays["shared"]), offsets, text)
        columns = {name: arrays[name] for name in _COLUMNS}
        return cls(
            PatientGraph(terms=terms, contexts=None, prefixes=details["prefixes"], **columns),
            tuple(details["patients"]),
            tuple(details["features"]),
            pd.DataFrame(arrays["carriers"], columns=CARRIER_COLUMNS),
            arrays["observations"],
            details["is_transductive"],
            tuple(details["harmless"]),
        )

    @property
    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        terms = self.graph.terms
        offsets = np.frombuffer(terms.buffers()[1], np.int64)[terms.offset : terms.offset + len(terms) + 1]
        arrays = {name: getattr(self.graph, name).astype(dtype) for name, dtype in _COLUMNS.items()} | {
            "offsets": offsets,
            "text": np.frombuffer(terms.buffers()[2], np.uint8)[: offsets[-1]],
            "carriers": self.carriers[CARRIER_COLUMNS].to_numpy(np.int32),
            "observations": self.observations,
        }
        details = {
            name: getattr(self, name) for name in ("patients", "features", "is_transductive", "harmless")
        }
        return details | {"prefixes": dict(self.graph.prefixes)}, arrays
