"""A graph's records as two tables: their observations, and the facts that each observation states."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortkg.graph import PatientGraph
from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.model import Mask, Numbers, Positions
from cohortkg.graph.observations import connected_pieces, find_observations
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.terms import shorten
from cohortkg.traversal import breadth_first

__all__ = ["Facts", "find_facts", "with_ancestors", "without"]


@dataclass(frozen=True, eq=False)
class Facts:
    """Observations are those of `find_observations`, and each fact of a patient's own node is one too.

    Attributes:
        table: A row for each triple between a record and a literal, a shared term or another record. It has
            the `triple`, its `observation`, its `path` from the patient, the `term` at its far end (-1 in
            another record), and that term's `value` or `hours`, or NaN.
        observations: Each one's `patient`, the `path` and the triple (`entry`) that lead to it, the
            observation that it hangs from (`parent`, or -1), and whether it lists others (`is_hub`).
        of_node: Per term, its observation; -1 for a patient and outside the records.
        paths: The property paths that the two `path` columns number. They are sorted.
        peer_links: How many triples link one observation to another beside it, as `time:before` does.
    """

    table: pd.DataFrame
    observations: pd.DataFrame
    of_node: Numbers
    paths: list[str]
    peer_links: int


def find_facts(graph: PatientGraph) -> Facts:
    """Takes time linear in the number of triples, apart from one sort of the records' nodes."""
    subjects, objects, records = graph.subjects, graph.objects, graph.records
    routes, is_member = predicate_paths(graph), graph.private & ~graph.term_mask(graph.patients)
    is_link = (records[subjects] == records[objects]) & graph.private[subjects]
    pieces, (hubs, listed), peer_links = _pieces(graph, np.flatnonzero(is_link), routes.path_ids)

    forward, backward = (np.flatnonzero(graph.private[ends] & ~is_link) for ends in (subjects, objects))
    triples, is_backward = np.r_[forward, backward], np.repeat([False, True], [len(forward), len(backward)])
    holders, terms = np.r_[subjects[forward], objects[backward]], np.r_[objects[forward], subjects[backward]]
    slots = group_ids(routes.path_ids[holders], graph.predicates[triples], is_backward)
    firsts = first_of_each(slots)[0]
    slot_names = [
        f"{routes.names[routes.path_ids[holders[first]]]}/{'^' * int(is_backward[first])}{step}".lstrip("/")
        for first in firsts
        for step in [shorten(graph.terms[graph.predicates[triples[first]]].as_py(), graph.prefixes)]
    ]
    numbers, paths = pd.factorize(np.array([*slot_names, *routes.names], dtype=object), sort=True)
    slots, node_paths = numbers[slots], numbers[len(slot_names) + routes.path_ids]

    # The root of an observation is its node nearest the patient. Ties go by name, not by the file's order.
    members = np.flatnonzero(is_member)
    members = members[np.argsort(graph.hops[members].astype(np.int64) * len(paths) + node_paths[members])]
    of_node = np.full(len(graph.terms), -1, dtype=np.int32)
    of_node[members] = group_ids(pieces[members])
    roots = members[first_of_each(of_node[members])[0]]
    entries = np.zeros(len(graph.terms), dtype=np.int64)
    for child, parent in ((subjects, objects), (objects, subjects)):
        on_tree = np.flatnonzero(is_link & (graph.parents[child] == parent))
        entries[child[on_tree]] = on_tree

    # A hub may list what lies nearer the patient than itself, and then hangs from none of those.
    parents = graph.parents.copy()
    parents[hubs[parents[hubs] == listed]] = graph.patients[records[hubs[parents[hubs] == listed]]]

    observation = of_node[holders]
    direct = np.flatnonzero(observation < 0)
    observation[direct] = len(roots) + np.arange(len(direct))
    observations = pd.DataFrame(
        {
            "patient": records[np.r_[roots, holders[direct]]],
            "path": np.r_[node_paths[roots], slots[direct]],
            "entry": np.r_[entries[roots], triples[direct]],
            "parent": np.r_[of_node[parents[roots]], np.full(len(direct), -1)],
            "is_hub": np.bincount(of_node[hubs], minlength=len(roots) + len(direct)) > 0,
        }
    )
    table = pd.DataFrame(
        {
            "triple": triples,
            "observation": observation,
            "path": slots,
            "term": np.where(graph.private[terms], -1, terms),
            "value": graph.values[terms],
            "hours": graph.hours[terms],
        }
    )
    return Facts(table, observations, of_node, list(paths), peer_links)


def with_ancestors(graph: PatientGraph, nodes: Mask) -> Mask:
    """Some nodes of the records, and all on the way from their patients to them."""
    children = np.flatnonzero(graph.parents >= 0)
    return breadth_first(children, graph.parents[children], nodes).reached


def without(graph: PatientGraph, triples: Mask, nodes: Mask) -> Mask:
    """Per triple, whether it stays once these triples and nodes go, with what was linked only by them."""
    kept = ~triples & ~nodes[graph.subjects] & ~nodes[graph.objects]
    if kept.all():
        return kept
    is_loose = graph.private & ~graph.select(kept).private
    return kept & ~is_loose[graph.subjects] & ~is_loose[graph.objects]


def _pieces(graph: PatientGraph, links: Positions, path_ids: Positions) -> tuple[Numbers, Positions, int]:
    """Each term's piece; each hub above the node that it lists, shape (2, links); the count of peer links.

    One record cannot show that a node with a single observation is a hub. So a link is cut in every record
    if, at the same path, it lists an observation in any.
    """
    found, count = find_observations(graph), len(links)
    near = np.r_[graph.subjects[links], graph.objects[links]]
    places = group_ids(path_ids[near], np.tile(graph.predicates[links], 2), np.arange(2 * count) < count)
    lists = (np.bincount(places, found.is_listing[:, links].ravel()) > 0)[places]
    is_patient = graph.term_mask(graph.patients)
    is_cut = (lists | is_patient[near]).reshape(2, -1).any(axis=0)
    is_inner = found.is_inner[links]
    pieces = connected_pieces(graph, links[is_inner & ~is_cut])
    far = np.roll(near, count)
    return pieces, np.stack([near, far])[:, lists & ~is_patient[near]], int((~is_inner & ~is_cut).sum())
