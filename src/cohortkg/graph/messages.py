"""A graph as a network sees it: who sends to whom, and what each node starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph.building import patient_terms
from cohortkg.graph.model import Graph, Numbers
from cohortkg.graph.readback import ReadBack
from cohortkg.graph.traversal import breadth_first
from cohortkg.template import Direction, Template

__all__ = ["BLANK", "INPUT_COLUMNS", "MessageGraph", "message_graph", "orient", "reached_observations"]

BLANK = 0
INPUT_COLUMNS = ["term", "feature", "is_time", "number"]


@dataclass(frozen=True, eq=False)
class MessageGraph:
    """Directed, typed edges, taken from the triples alone.

    Attributes:
        senders, receivers, relations: One entry per edge.
        edge_features: The feature whose observation an edge belongs to, or -1.
        relation_names: A predicate, with `^` before it where messages run from subject to object.
        node_inputs: Each node's row in `inputs`. A patient's own nodes have `BLANK`, and start from zero.
        inputs: What nodes start from: a shared `term`, or a `number` that is a value or a time
            (`is_time`) of a `feature`. Unused columns hold "", -1, False and 0.
        depths: Hops from each node of a patient's record to that patient; -1 for all other nodes.
        anchors: The nodes that a patient has one of, their own first, or -1; shape (patients, kinds).
    """

    senders: Numbers
    receivers: Numbers
    relations: Numbers
    edge_features: Numbers
    relation_names: tuple[str, ...]
    node_inputs: Numbers
    inputs: pd.DataFrame
    depths: NDArray[np.int16]
    anchors: Numbers

    @property
    def patients(self) -> Numbers:
        return self.anchors[:, 0]

    @property
    def node_count(self) -> int:
        return len(self.node_inputs)


def message_graph(
    graph: Graph,
    found: ReadBack,
    template: Template,
    patients: Sequence[str],
    direction: Direction = "toward",
) -> MessageGraph:
    """Orient a graph's triples.

    Toward the patient, an edge runs from the farther of two nodes to the nearer, and both ways between
    equally near ones. Shared nodes and literals only send, so no patient hears of another.
    """
    objects, inputs, node_inputs = _inputs(graph, found)
    private = np.zeros(len(node_inputs), dtype=bool)
    private[: len(graph.terms)] = ~graph.shared & ~graph.is_literal
    subjects = graph.subjects
    stated = np.ones(len(graph), dtype=bool)
    if graph.contexts is not None:
        stated = ~pd.DataFrame(np.c_[subjects, graph.predicates, objects]).duplicated().to_numpy()

    to_subject, to_object = stated & orient(subjects, objects, graph.patients, private, direction)
    senders = np.r_[objects[to_subject], subjects[to_object]]
    receivers = np.r_[subjects[to_subject], objects[to_object]]
    relations, kinds = pd.factorize(
        np.r_[graph.predicates[to_subject] * 2, graph.predicates[to_object] * 2 + 1]
    )
    names = ["^" * (kind % 2) + text for kind, text in zip(kinds, graph.texts(kinds // 2), strict=True)]

    terms = {term for triples in template.patterns.values() for triple in triples for term in triple.terms}
    single = sorted(t for t in terms - {template.patient} if t.is_iri and t.placeholders == {"patient"})
    anchors = [graph.patients, *(graph.numbers(patient_terms(patients, term)) for term in single)]
    return MessageGraph(
        senders=senders,
        receivers=receivers,
        relations=relations.astype(np.int32),
        edge_features=np.r_[found.feature_of_triple[to_subject], found.feature_of_triple[to_object]],
        relation_names=tuple(names),
        node_inputs=node_inputs,
        inputs=inputs,
        depths=_depths(senders, receivers, graph.patients, private),
        anchors=np.stack(anchors, axis=1),
    )


def orient(
    subjects: Numbers, objects: Numbers, patients: Numbers, private: NDArray[np.bool_], direction: Direction
) -> NDArray[np.bool_]:
    """Whether each triple sends a message to its subject, and whether to its object; shape (2, triples)."""
    if direction != "toward":
        return np.repeat([[True], [direction == "both"]], len(subjects), axis=1)
    apart = _depths(np.r_[subjects, objects], np.r_[objects, subjects], patients, private)
    apart = np.where(apart < 0, np.iinfo(apart.dtype).max, apart)
    to_subject = private[subjects] & (apart[objects] >= apart[subjects])
    return np.stack([to_subject, private[objects] & (apart[subjects] >= apart[objects])])


def reached_observations(
    graph: Graph, found: ReadBack, messages: MessageGraph, layers: int, direction: Direction
) -> NDArray[np.bool_]:
    """Whether all that the triples say of each observation arrives at its patient within the layers."""
    triples = found.carriers["triple"].to_numpy()
    subjects, objects = graph.subjects[triples], graph.objects[triples]
    backward = graph.shared[subjects]
    depth = messages.depths[np.where(backward, objects, subjects)]
    arrives = (depth >= 0) & (depth < layers) & ~(backward & (direction == "published"))
    reached = np.ones(len(found.observations), dtype=bool)
    reached[found.carriers["observation"].to_numpy()[~arrives]] = False
    return reached


def _inputs(graph: Graph, found: ReadBack) -> tuple[Numbers, pd.DataFrame, Numbers]:
    """Give a number a node per feature, as 37 degrees and 37 years are one literal in RDF."""
    carriers = found.carriers[found.carriers["part"] != "concept"]
    rows = found.observations.iloc[carriers["observation"]]
    is_time = (carriers["part"] == "time").to_numpy()
    numbers = pd.DataFrame(
        {
            "feature": rows["feature"].to_numpy(),
            "is_time": is_time,
            "number": np.where(is_time, rows["hours"], rows["value"]),
        }
    )
    choice = numbers.groupby(list(numbers), sort=False).ngroup().to_numpy()
    numbers = numbers.drop_duplicates().assign(term="")
    objects = graph.objects.copy()
    objects[carriers["triple"]] = len(graph.terms) + choice

    is_node = np.zeros(len(graph.terms) + len(numbers), dtype=bool)
    is_node[graph.subjects] = is_node[objects] = True
    shared = np.flatnonzero(graph.shared & is_node[: len(graph.terms)])
    named = pd.DataFrame({"term": ["", *graph.texts(shared)], "feature": -1, "is_time": False, "number": 0.0})
    node_inputs = np.full(len(is_node), BLANK, dtype=np.int32)
    node_inputs[np.r_[shared, len(graph.terms) : len(is_node)]] = np.arange(1, len(named) + len(numbers))
    return objects, pd.concat([named, numbers], ignore_index=True)[INPUT_COLUMNS], node_inputs


def _depths(
    senders: Numbers, receivers: Numbers, patients: Numbers, private: NDArray[np.bool_]
) -> NDArray[np.int16]:
    inner = private[senders] & private[receivers]
    is_patient = np.zeros(len(private), dtype=bool)
    is_patient[patients] = True
    return breadth_first(receivers[inner], senders[inner], is_patient).hops.astype(np.int16)
