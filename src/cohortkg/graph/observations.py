"""Divide each patient's record into observations, from the triples alone.

Every rule looks at one record only, so a patient is divided alike alone and among others.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.model import Mask, Numbers, Positions
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import repeats_a_time
from cohortkg.template.terms import RDF_TYPE
from cohortkg.traversal import breadth_first

__all__ = ["ORDER_PREDICATES", "Hashes", "Observations", "connected_pieces", "find_observations"]

Hashes = NDArray[np.uint64]
# No model is deeper, and an RDF list can be far longer.
_DEEPEST_PATH = 16
ORDER_PREDICATES = [f"<http://www.w3.org/2006/time#{name}>" for name in ("before", "after")]


@dataclass(frozen=True, eq=False)
class Observations:
    """An observation is a connected piece of a record, once three sorts of link are cut.

    1. Links to the patient.
    2. Links from a *hub* to the several nodes that it lists by one predicate, as a role lists processes or
       an encounter its results. Below the first hop, only a node that lies above a number is a hub, so
       that a code with two codings stays whole.
    3. Links between peers, such as `time:before`: nodes of the same classes, equally far from the patient.

    Names are 64-bit hashes of terms, so they are equal in every graph that has those terms.

    Attributes:
        is_inner: Per triple, whether it lies inside an observation or describes a shared node.
        is_listing: Whether a triple links its subject, as patient or hub, to one of that node's
            observations, and likewise for its object; shape (2, triples).
        signatures: Per term, the name of the set of classes, codes, labels and units in a node's
            observation. Repeats of one measurement have the same signature.
        hours: Per term, the earliest time in a node's observation, or NaN.
        numbers: The triples that give a node of a record a value or a time.
        paths: For each of `numbers`, the name of the predicates that lead to it from the patient.
        channels: For each of `numbers`, the name of its path and signature together. The numbers of one
            channel are on one scale.
    """

    is_inner: Mask
    is_listing: Mask
    signatures: Hashes
    hours: NDArray[np.float64]
    numbers: Positions
    paths: Hashes
    channels: Hashes


def find_observations(graph: PatientGraph) -> Observations:
    """Takes time linear in the number of triples."""
    subjects, predicates, objects = graph.subjects, graph.predicates, graph.objects
    count, private, is_patient = len(graph.terms), graph.private, graph.term_mask(graph.patients)
    is_time = ~np.isnan(graph.hours)
    is_number = is_time | ~np.isnan(graph.values)
    numbers = np.flatnonzero(private[subjects] & is_number[objects])
    names = np.zeros(count, dtype=np.uint64)
    named = np.flatnonzero(graph.shared | graph.term_mask(predicates))
    names[named] = pd.util.hash_array(np.array(graph.texts(named), dtype=object))
    is_typing = graph.has_predicate([RDF_TYPE])
    classes = np.zeros(count, dtype=np.uint64)
    np.add.at(classes, subjects[is_typing], names[objects[is_typing]])

    # Each link of a record is seen from both ends: first from its subject, then from its object.
    links = np.flatnonzero(private[subjects] & private[objects])
    near, far = np.r_[subjects[links], objects[links]], np.r_[objects[links], subjects[links]]
    relations = np.r_[names[predicates[links]], ~names[predicates[links]]]
    descent = graph.hops[far] - graph.hops[near]
    is_order = np.tile(graph.has_predicate(ORDER_PREDICATES)[links], 2)
    is_peer = (descent == 0) & (is_order | (classes[near] == classes[far]))
    holders, down = graph.term_mask(subjects[numbers]), descent > 0
    may_be_hub = breadth_first(far[down], near[down], holders).reached | (graph.hops == 1)
    fan = group_ids(near, np.r_[2 * predicates[links], 2 * predicates[links] + 1], descent + 1)
    is_fan = (np.bincount(fan)[fan] > 1) & (may_be_hub[near] | ~down)
    lists = (is_patient[near] | is_fan) & ~is_patient[far] & ~is_peer

    is_listing = np.stack(
        [is_patient[subjects] & ~private[objects], is_patient[objects] & ~private[subjects]]
    )
    is_listing[:, links] = lists.reshape(2, -1)
    is_inner = ~(is_listing[0] | is_listing[1])
    is_inner[links] &= ~is_peer[: len(links)]
    observation = connected_pieces(graph, links[is_inner[links]])

    routes = _routes(near[down], far[down], relations[down], graph.hops)
    paths = _combined(routes[subjects[numbers]], names[predicates[numbers]])
    is_member = private & ~is_patient
    forward = is_member[subjects] & graph.shared[objects] & ~is_number[objects] & ~is_typing
    backward = graph.shared[subjects] & is_member[objects]
    members, below_hub = np.flatnonzero(is_member), lists & ~is_patient[near]
    terms: list[tuple[NDArray[np.integer], Hashes]] = [
        (subjects[forward], _combined(names[predicates[forward]], names[objects[forward]])),
        (objects[backward], _combined(names[subjects[backward]], names[predicates[backward]])),
        (members, classes[members]),
        # A hub with one observation cannot be recognised and is part of it, so its classes always count.
        (far[below_hub], classes[near[below_hub]]),
    ]
    is_value = is_member[subjects[numbers]] & ~is_time[objects[numbers]]
    described = _set_names(terms, observation)
    signatures = described + _set_names([(subjects[numbers[is_value]], paths[is_value])], observation)
    hours = np.full(count, np.nan)
    timed = numbers[
        is_member[subjects[numbers]] & is_time[objects[numbers]] & ~repeats_a_time(graph)[numbers]
    ]
    np.fmin.at(hours, observation[subjects[timed]], graph.hours[objects[timed]])
    channels = _combined(paths, described[subjects[numbers]])
    return Observations(is_inner, is_listing, signatures, hours[observation], numbers, paths, channels)


def connected_pieces(graph: PatientGraph, links: Positions) -> Numbers:
    """Per term, a number that it shares with the terms to which these triples connect it."""
    ends, count = (graph.subjects[links], graph.objects[links]), len(graph.terms)
    adjacency = sparse.csr_array((np.ones(len(links)), ends), (count, count))
    return csgraph.connected_components(adjacency, directed=False)[1]


def _combined(first: Hashes, second: Hashes) -> Hashes:
    return pd.util.hash_array(pd.util.hash_array(first) + second)


def _routes(parents: Numbers, children: Numbers, relations: Hashes, hops: Numbers) -> Hashes:
    """The name of the predicates that lead to each node. Of equally short routes, the least name is taken."""
    routes = np.where(hops > 0, np.iinfo(np.uint64).max, np.uint64(0))
    depths = hops[children]
    for depth in range(1, min(depths.max(initial=0), _DEEPEST_PATH) + 1):
        level = np.flatnonzero(depths == depth)
        np.minimum.at(routes, children[level], _combined(routes[parents[level]], relations[level]))
    return routes


def _set_names(parts: list[tuple[Positions, Hashes]], observation: Numbers) -> Hashes:
    """For each node, the sum of the distinct names that `parts` gives to the nodes of its observation."""
    nodes, names = (np.concatenate(column) for column in zip(*parts, strict=True))
    distinct = first_of_each(observation[nodes], pd.factorize(names)[0])[0]
    sums = np.zeros(len(observation), dtype=np.uint64)
    np.add.at(sums, observation[nodes[distinct]], names[distinct])
    return sums[observation]
