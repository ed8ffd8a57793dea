"""Divide each patient's record into observations, from the triples alone.

Every rule looks at one record only, so a patient is divided alike alone and among others.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from cohortkg.graph.grouping import factorize, group_ids, incidence
from cohortkg.graph.model import Mask, Numbers, Positions
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.terms import repeats_a_time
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
    from_record, into_record = graph.has_private_subject, graph.has_private_object
    has_number = is_number[objects]
    numbers = np.flatnonzero(from_record & has_number)
    holders, literals = subjects[numbers], objects[numbers]
    names = np.zeros(count, dtype=np.uint64)
    named = np.union1d(np.flatnonzero(graph.shared), np.fromiter(graph.predicate_numbers.values(), int))
    names[named] = pd.util.hash_array(np.array(graph.texts(named), dtype=object))
    classes = np.zeros(count, dtype=np.uint64)
    np.add.at(classes, subjects[graph.typings], names[objects[graph.typings]])

    # Each link of a record is seen from both ends: first from its subject, then from its object.
    links = np.flatnonzero(from_record & into_record)
    near = np.r_[subjects[links], objects[links]]
    far, link_predicates = np.roll(near, len(links)), predicates[links]
    steps = np.r_[2 * link_predicates, 2 * link_predicates + 1]
    descent = graph.hops[far] - graph.hops[near]
    is_order = np.tile(graph.has_predicate(ORDER_PREDICATES)[links], 2)
    is_peer = (descent == 0) & (is_order | (classes[near] == classes[far]))
    down = np.flatnonzero(descent > 0)
    parents, children = near[down], far[down]
    may_be_hub = breadth_first(children, parents, graph.term_mask(holders)).reached | (graph.hops == 1)
    is_fan = _are_several(3 * near + descent + 1, steps) & (may_be_hub[near] | (descent <= 0))
    from_patient = is_patient[near]
    lists = (from_patient | is_fan) & ~is_patient[far] & ~is_peer

    is_listing = np.stack([is_patient[subjects] & ~into_record, is_patient[objects] & ~from_record])
    is_listing[0][links], is_listing[1][links] = lists.reshape(2, -1)
    is_inner = ~(is_listing[0] | is_listing[1])
    is_inner[links] &= ~is_peer[: len(links)]
    observation = connected_pieces(graph, links[is_inner[links]]).astype(np.intp)

    predicate_names = names[steps[down] >> 1]
    routes = _routes(
        parents, children, np.where(down < len(links), predicate_names, ~predicate_names), graph.hops
    )
    paths = _combined(routes[holders], names[predicates[numbers]])
    is_member = private & ~is_patient
    is_descriptive = is_member[subjects] & graph.shared[objects] & ~has_number
    is_descriptive[graph.typings] = False
    forward = np.flatnonzero(is_descriptive)
    backward = np.flatnonzero(graph.shared[subjects] & is_member[objects])
    members, below_hub = np.flatnonzero(is_member), np.flatnonzero(lists & ~from_patient)
    terms: list[tuple[NDArray[np.integer], Hashes]] = [
        (subjects[forward], _combined(names[predicates[forward]], names[objects[forward]])),
        (objects[backward], _combined(names[subjects[backward]], names[predicates[backward]])),
        (members, classes[members]),
        # A hub with one observation cannot be recognised and is part of it, so its classes always count.
        (far[below_hub], classes[near[below_hub]]),
    ]
    values = np.flatnonzero(is_member[holders] & ~is_time[literals])
    described = _set_names(terms, observation)
    signatures = (described + _set_names([(holders[values], paths[values])], observation))[observation]
    hours = np.full(count, np.nan)
    timed = np.flatnonzero(is_member[holders] & is_time[literals] & ~repeats_a_time(graph)[numbers])
    np.fmin.at(hours, observation[holders[timed]], graph.hours[literals[timed]])
    channels = _combined(paths, described[observation[holders]])
    return Observations(is_inner, is_listing, signatures, hours[observation], numbers, paths, channels)


def connected_pieces(graph: PatientGraph, links: Positions) -> Numbers:
    """Per term, a number that it shares with the terms to which these triples connect it."""
    ends, count = (graph.subjects[links], graph.objects[links]), len(graph.terms)
    adjacency = sparse.csr_array((np.ones(len(links)), ends), (count, count))
    return csgraph.connected_components(adjacency, directed=False)[1]


def _are_several(nodes: Positions, labels: Positions) -> Mask:
    """Whether each pair of a node and a label occurs more than once."""
    # Most nodes occur once, and counting finds those faster than hashing would.
    are_several = np.bincount(nodes)[nodes] > 1
    rows = np.flatnonzero(are_several)
    pairs = group_ids(nodes[rows], labels[rows])
    are_several[rows] = np.bincount(pairs)[pairs] > 1
    return are_several


def _combined(first: Hashes, second: Hashes) -> Hashes:
    return pd.util.hash_array(pd.util.hash_array(first) + second)


def _routes(parents: Positions, children: Positions, relations: Hashes, hops: Numbers) -> Hashes:
    """The name of the predicates that lead to each node. Of equally short routes, the least name is taken."""
    routes = np.where(hops > 0, np.iinfo(np.uint64).max, np.uint64(0))
    depths = hops[children]
    for depth in range(1, min(depths.max(initial=0), _DEEPEST_PATH) + 1):
        level = np.flatnonzero(depths == depth)
        np.minimum.at(routes, children[level], _combined(routes[parents[level]], relations[level]))
    return routes


def _set_names(parts: list[tuple[Positions, Hashes]], observation: Positions) -> Hashes:
    """For each observation, the sum of the distinct names that `parts` gives to its nodes."""
    nodes, names = (np.concatenate(column) for column in zip(*parts, strict=True))
    ids, distinct = factorize(names)
    return incidence(observation[nodes], ids, (len(observation), len(distinct))) @ distinct
