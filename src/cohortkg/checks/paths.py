"""Reach in a graph from a file: what lies at the end of each predicate path, and whether a model gets it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import rdflib

from cohortkg.checks.excerpts import RUN, Excerpt, one_of_each
from cohortkg.checks.findings import Finding
from cohortkg.checks.shacl import read_shapes
from cohortkg.checks.verification import MAX_LAYERS
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.grouping import group_ids
from cohortkg.graph.literals import NUMBER_TYPES, TIME_TYPES
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.paths import predicate_paths
from cohortkg.graph.terms import CKG, has_datatype, has_ends, shorten
from cohortkg.resources import data_folder
from cohortkg.template import Direction
from cohortkg.template.terms import RDF_TYPE

__all__ = ["PATH_COLUMNS", "Paths", "background", "find_paths", "hop_shapes"]

PATH_COLUMNS = ["path", "holds", "hops", "nodes", "patients", "verdict"]
_CONTENTS = ["values", "times", "texts", "classes", "codes"]
_DESCRIBING = (
    *(
        f"<{namespace}"
        for namespace in (rdflib.RDFS, rdflib.OWL, rdflib.SKOS, rdflib.SH, rdflib.DCTERMS, rdflib.DC)
    ),
    RDF_TYPE,
)
_EXAMPLES = 10


@dataclass(frozen=True, eq=False)
class Paths:
    """The triples that hold something, grouped by the path from the patient.

    Attributes:
        groups: `path`, `holds`, `hops` (0 if no patient is linked), `nodes` and `patients`; whether the
            group is `passable` in the model's direction, `needed` by it and `read` by it; and `examples`.
    """

    groups: pd.DataFrame
    graph: Graph

    @property
    def layers_needed(self) -> int:
        groups = self.groups
        return int(groups["hops"][groups["needed"] & groups["passable"]].to_numpy().max(initial=1))

    def table(self, layers: int) -> pd.DataFrame:
        """`PATH_COLUMNS`. A verdict in brackets concerns only labels and other descriptions."""
        groups = self.groups
        faults = {
            "not linked": groups["hops"] == 0,
            "wrong direction": ~groups["passable"],
            "too far": groups["hops"] > layers,
            "not read": ~groups["read"],
        }
        verdicts = pd.Series(
            np.select(list(faults.values()), list(faults), "reached"), groups.index, dtype=str
        )
        harmless = ~groups["needed"] & (verdicts != "reached")
        table = groups.assign(verdict=verdicts.mask(harmless, "(" + verdicts + ")"))[PATH_COLUMNS]
        return table.drop_duplicates(ignore_index=True)

    def findings(self, layers: int) -> Iterator[Finding]:
        groups = self.groups[self.groups["needed"]]
        linked = groups["hops"] > 0

        def finding(rows: pd.DataFrame, problem: str, remedy: str) -> Iterator[Finding]:
            for held, own in rows.groupby("holds"):
                yield Finding("reach", f"{held} {problem}", remedy, tuple(own["path"].unique()))

        yield from finding(groups[~linked], "are not linked to any patient", "Link their nodes to a patient.")
        yield from finding(
            groups[linked & ~groups["passable"]],
            "cannot reach the patient, as messages run only from object to subject",
            "Use the direction `toward`, or add inverse edges.",
        )
        far = groups[groups["passable"] & (groups["hops"] > layers)]
        for hops, rows in far.groupby(far["hops"].clip(upper=MAX_LAYERS + 1)):
            if hops > MAX_LAYERS:
                yield from finding(rows, f"lie over {MAX_LAYERS} hops from the patient", "Link them nearer.")
            else:
                problem = f"lie {hops} hops from the patient, and the model has {layers} layers"
                yield from finding(rows, problem, f"Use at least {hops} layers.")
        yield from finding(
            groups[linked & ~groups["read"]],
            "lie under a predicate that the model does not read, so they never reach it",
            "Write them under a predicate that it reads, or have it read this one.",
        )

    def excerpt(self, layers: int) -> Excerpt:
        """For `hop_shapes`: a few nodes of each needed group, which share the count of them all."""
        facts, weights = [(f"<{RUN}>", f"<{CKG.layers}>", _integer(layers))], {}
        for number, group in enumerate(self.groups[self.groups["needed"]].itertuples()):
            name = f"<{CKG}path-{number}>"
            facts.append((name, f"<{rdflib.RDFS.label}>", f'"{group.path}"'))
            if group.passable and group.read:
                facts.append((name, f"<{CKG.hops}>", _integer(group.hops)))
            nodes = self.graph.texts(group.examples)
            facts += [(node, f"<{CKG.holdsAt}>", name) for node in nodes]
            weights[f"{nodes[0]} <{CKG.holdsAt}> {name}"] = group.nodes - len(nodes) + 1
        return Excerpt(self.graph, np.empty(0, np.int64), facts, weights)


@cache
def hop_shapes() -> rdflib.Graph:
    return read_shapes(data_folder("shapes") / "hops.ttl")


def background(graph: PatientGraph) -> Mask:
    """The triples that only describe terms, as an ontology does, and touch no patient's record."""
    in_record = graph.private[graph.subjects] | graph.private[graph.objects]
    return ~in_record & _describes(graph) & (graph.hops[graph.subjects] < 0)


def find_paths(
    graph: PatientGraph,
    direction: Direction,
    *,
    read: Mask | None = None,
    needed: Mask | None = None,
) -> Paths:
    """Group the triples that end in a literal, a class, a shared node or a leaf.

    Args:
        read: Per triple, whether the model reads it; by default, all.
        needed: Per triple, whether it is part of an observation; by default, all but descriptions.
    """
    subjects, objects, private = graph.subjects, graph.objects, graph.private
    backward = ~private[subjects] & private[objects]
    is_leaf = np.bincount(np.r_[subjects, objects], minlength=len(private)) == 1
    ends = ~private[objects] | backward | (is_leaf & ~graph.term_mask(graph.patients))[objects]
    at = np.flatnonzero(ends & ~background(graph))
    backward, predicates = backward[at], graph.predicates[at]
    holders, held = (
        np.where(backward, objects[at], subjects[at]),
        np.where(backward, subjects[at], objects[at]),
    )
    tests = [
        has_datatype(graph, NUMBER_TYPES),
        has_datatype(graph, TIME_TYPES),
        graph.is_literal,
        graph.is_class,
    ]
    contents = np.select(tests, range(len(tests)), len(tests))[held]

    undirected, forward = predicate_paths(graph), predicate_paths(graph, forward_only=True)
    linked = undirected.hops[holders] >= 0
    one_way = (forward.hops[holders] >= 0) & ~backward & (direction == "published")
    hops = np.where(one_way, forward.hops[holders], undirected.hops[holders]) + 1
    paths = np.where(one_way, forward.path_ids[holders], undirected.path_ids[holders])
    is_needed = _needed(graph, at, holders, contents) if needed is None else needed[at]
    is_read = np.ones(len(at), dtype=bool) if read is None else read[at]

    alike = (one_way, paths + 1, predicates, backward, contents, is_needed, is_read)
    kinds, firsts = group_ids(*alike), one_of_each(np.arange(len(at)), *alike)[0]
    members = pd.DataFrame({"kind": kinds, "node": holders, "patient": graph.records[holders]})
    members = members.drop_duplicates(["kind", "node"])
    by_kind = members.groupby("kind")
    names = []
    for first, predicate in zip(firsts, graph.texts(predicates[firsts]), strict=True):
        start = (forward if one_way[first] else undirected).names[paths[first]] if linked[first] else ""
        names.append(
            f"{start}/{'^' * int(backward[first])}{shorten(predicate, graph.prefixes)}".removeprefix("/")
        )
    examples = by_kind.head(_EXAMPLES)
    groups = pd.DataFrame(
        {
            "path": pd.Series(names, dtype=str),
            "holds": np.array(_CONTENTS)[contents[firsts]],
            "hops": pd.Series(hops).groupby(kinds).max().to_numpy(),
            "nodes": by_kind.size().to_numpy(),
            # A shared node is filed under one of its patients, so it has no count of them.
            "patients": (by_kind["patient"].nunique() * private[holders[firsts]]).to_numpy(),
            "passable": (one_way if direction == "published" else linked)[firsts],
            "needed": is_needed[firsts],
            "read": is_read[firsts],
            "examples": pd.Series(
                [own.to_numpy() for _, own in examples.groupby("kind")["node"]], dtype=object
            ),
        }
    )
    return Paths(groups.sort_values(["hops", "path", "holds"], ignore_index=True), graph)


def _integer(number: int) -> str:
    return f'"{number}"^^<{rdflib.XSD.integer}>'


def _needed(graph: PatientGraph, at: Positions, holders: Positions, contents: Positions) -> Mask:
    """All in a record but its labels; numbers and times on shared nodes; and what has come loose."""
    predicates, describes = graph.predicates[at], _describes(graph)[at]
    in_record, linked = graph.private[holders], graph.hops[holders] >= 0
    is_number, is_time, is_text = (contents == _CONTENTS.index(kind) for kind in ("values", "times", "texts"))
    # A lone loose node of a class that no record has describes the dataset.
    is_repeated = np.bincount(predicates[~linked], minlength=len(graph.terms))[predicates] > 1
    typed = np.flatnonzero(graph.predicates == graph.numbers([RDF_TYPE])[0])
    nodes, classes = graph.subjects[typed], graph.objects[typed]
    is_like_record = graph.term_mask(nodes[graph.term_mask(classes[graph.private[nodes]])[classes]])[holders]
    is_usual = graph.term_mask(predicates[in_record & ~is_text])[predicates]
    is_loose = is_number | ((is_time | is_usual) & (is_repeated | is_like_record))
    return np.select([in_record, linked], [~(describes & is_text), is_number | is_time], is_loose)


def _describes(graph: Graph) -> Mask:
    """Per triple, whether its predicate is one of those that ontologies describe their terms with."""
    predicates = np.flatnonzero(graph.term_mask(graph.predicates))
    texts = graph.terms.take(predicates)
    starts = (*_DESCRIBING, f"<{rdflib.RDF.first}>", f"<{rdflib.RDF.rest}>")
    return graph.term_mask(predicates[np.any([has_ends(texts, start) for start in starts], axis=0)])[
        graph.predicates
    ]
