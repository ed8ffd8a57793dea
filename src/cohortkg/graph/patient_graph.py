"""Triples together with their patient nodes: what the checks and the models read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from cohortkg.errors import InputError, some_of
from cohortkg.graph.model import Graph, Mask, Numbers, Positions
from cohortkg.graph.numbered import number_graph
from cohortkg.graph.terms import expand, instances_of
from cohortkg.template import Direction
from cohortkg.template.terms import RDF_TYPE
from cohortkg.traversal import SearchTree, breadth_first

if TYPE_CHECKING:
    from torch_geometric.data import Data

__all__ = ["PatientGraph"]


@dataclass(frozen=True, eq=False, repr=False)
class PatientGraph(Graph):
    """A graph divided into its patients' records. Make one with `PatientGraph.from_graph`.

    A patient's *record* is the patient node and every node that is linked to it, in either direction,
    without passing through a shared node, a class or a literal. Named graphs are merged, so each triple
    occurs once. All is derived from the triples on first use, in time linear in their number, and unless
    stated otherwise an array has one entry per term.
    """

    def __post_init__(self) -> None:
        # Nearly all that follows indexes by these columns, which NumPy does twice as fast with 64 bits.
        for name in ("subjects", "predicates", "objects"):
            vars(self)[name] = vars(self)[name].astype(np.intp, copy=False)

    @classmethod
    def from_graph(
        cls, graph: Graph, *, patient_class: str | None = None, patients: Sequence[str] | None = None
    ) -> "PatientGraph":
        """Find the patients of a graph. One from `build_graph` knows them, and needs no further argument.

        With either argument, the shared terms are inferred from the links: classes, nodes that several
        records point at, nodes that point at several patients, and text that is not confined to one record.

        Args:
            patient_class: The patients' RDF class, whose stated subclasses count too.
            patients: Their IRIs, in the order wanted. These and the class may be prefixed names.
        """
        if isinstance(graph, cls) and patient_class is None and patients is None:
            return graph
        merged = graph.merged()
        own = cls(**{field.name: getattr(merged, field.name) for field in fields(Graph)})
        if patient_class is not None and patients is not None:
            raise InputError("Give the patients by their class or by their IRIs, not both.")
        if patient_class is not None:
            nodes = instances_of(own, expand(patient_class, graph.prefixes))
        elif patients is not None:
            nodes = _listed_patients(own, patients)
        else:
            return own
        return own.with_patients(nodes)

    def with_patients(self, nodes: Numbers) -> "PatientGraph":
        """The same triples with these patients, and with the shared terms that follow from the links."""
        own = self._over_same_terms(patients=nodes)
        own = own.sharing(own._with_rare_codes(own._shared_nodes()))
        return own.sharing(own._shared_terms())

    def sharing(self, shared: Mask) -> Self:
        """The same triples and patients, with other terms as the shared ones."""
        return self._over_same_terms(shared=shared)

    @cached_property
    def typings(self) -> Positions:
        """The positions of the `rdf:type` triples."""
        return np.flatnonzero(self.has_predicate([RDF_TYPE]))

    @cached_property
    def is_class(self) -> Mask:
        """Whether a term is the object of an `rdf:type` triple."""
        return self.term_mask(self.objects[self.typings]) & ~self.term_mask(self.patients)

    @cached_property
    def records(self) -> Numbers:
        """The position in `patients` of the patient whose record holds a node, or -1 for any other term."""
        position = np.full(len(self.terms) + 1, -1, dtype=np.int32)
        position[self.patients] = np.arange(len(self.patients))
        return position[self._record_tree.roots]

    @property
    def private(self) -> Mask:
        """Whether a term is a node of a patient's record."""
        return self._record_tree.reached

    @cached_property
    def has_private_subject(self) -> Mask:
        """Per triple."""
        return self.private[self.subjects]

    @cached_property
    def has_private_object(self) -> Mask:
        """Per triple."""
        return self.private[self.objects]

    @property
    def parents(self) -> Numbers:
        """The node before each node of a record, on a shortest way from its patient; otherwise -1."""
        return self._record_tree.parents

    @cached_property
    def shortest_paths(self) -> SearchTree:
        """The result of `search`."""
        return self.search()

    @property
    def hops(self) -> Numbers:
        """The length of the shortest path from a patient to a node, or -1 if there is none.

        Literals and classes also have -1. Each use of one lies a hop beyond the subject of its triple.
        """
        return self.shortest_paths.hops

    @property
    def is_transductive(self) -> bool:
        """Whether a triple joins two records, so that messages can pass between patients."""
        first, second = self.records[self.subjects], self.records[self.objects]
        return bool(((first != second) & (first >= 0) & (second >= 0)).any())

    @cached_property
    def neighbours(self) -> Mask:
        """Whether a term is a shared node that links patients, as a paper does its authors, and not a code.

        Such a node points into a record, or records point at it by a predicate that mostly leads to those.
        """
        listing = self.term_mask(
            self.subjects[self._links & self.has_private_object & self.shared[self.subjects]]
        )
        if not listing.any():
            return listing
        outward = self._links & self.has_private_subject & self.shared[self.objects]
        return listing | self._mostly_leading_to(listing, outward)

    def search(self, *, forward_only: bool = False) -> SearchTree:
        """The shortest paths from the patients to the other nodes.

        Inside a record a triple can be followed either way, or with `forward_only` from subject to object.
        From a shared node it can be followed only from subject to object, and never into a record.
        """
        forward = self._links & (self.has_private_subject | ~self.has_private_object)
        return self._search(forward, self._links & self.has_private_object & (not forward_only))

    def message_directions(self, direction: Direction = "toward") -> Mask:
        """Whether each triple sends a message to its subject, and whether to its object; shape (2, triples).

        `toward` the patient, a message goes from the farther of two nodes of a record to the nearer, and
        both ways between equally near ones. A shared node receives only from the shared nodes and literals
        that it points at, so it carries nothing from one record to another. A reference, as in FHIR, is a
        node without a class that points at a nearer one. It stands for a link, so it also receives from
        the nodes that point at it. `published` sends from every object to its subject, and `both` both ways.
        """
        if direction != "toward":
            return np.repeat([[True], [direction == "both"]], len(self), axis=1)
        depths = np.where(self.private, self._record_tree.hops, len(self.terms))
        descent = depths[self.objects] - depths[self.subjects]
        to_subject = self.shortest_paths.reached[self.subjects] & (descent >= 0)
        is_reference = self.term_mask(self.subjects[self.has_private_subject & (descent < 0)])
        is_reference[self.subjects[self.typings]] = False
        to_object = self.has_private_object & ((descent <= 0) | is_reference[self.objects])
        return np.stack([to_subject, to_object])

    def to_pyg(self, direction: Direction = "toward") -> "Data":
        """A PyTorch Geometric `Data` whose edges are the messages, from sender to receiver.

        Per node it has `terms`, `value`, `hours`, `record` and `shared`, and `patient_index` lists the
        patients, who come first. `edge_type` indexes `relations`, where `^` marks a message from subject
        to object.
        """
        import torch

        numbered = number_graph([self])
        data, nodes = numbered.to_pyg(), self.numbers(numbered.nodes["term"])
        to_subject, to_object = torch.from_numpy(self.message_directions(direction))
        stated, types = data.edge_index, data.edge_type
        data.edge_index = torch.cat([stated[:, to_subject].flip(0), stated[:, to_object]], dim=1)
        data.edge_type = torch.cat([types[to_subject], types[to_object] + len(data.relations)])
        data.relations = [*data.relations, *(f"^{relation}" for relation in data.relations)]
        data.record = torch.from_numpy(self.records[nodes]).long()
        data.shared = torch.from_numpy(self.shared[nodes])
        return data

    @cached_property
    def _links(self) -> Mask:
        """Per triple, whether both its ends are nodes other than classes."""
        is_node = ~self.is_literal & ~self.is_class
        return is_node[self.subjects] & is_node[self.objects]

    @cached_property
    def _record_tree(self) -> SearchTree:
        inner = self._links & ~self.shared[self.subjects] & ~self.shared[self.objects]
        return self._search(inner, inner)

    def _search(self, forward: Mask, backward: Mask) -> SearchTree:
        """From the patients, along some triples from subject to object and along some the other way."""
        along, against = np.flatnonzero(forward), np.flatnonzero(backward)
        tails = np.r_[self.subjects[along], self.objects[against]]
        heads = np.r_[self.objects[along], self.subjects[against]]
        return breadth_first(tails, heads, self.term_mask(self.patients))

    def _shared_nodes(self) -> Mask:
        """The nodes that point at several patients, as a dataset does, or that several records point at."""
        subjects, objects = self.subjects[self._links], self.objects[self._links]
        is_patient = self.term_mask(self.patients)

        def meeting_points(tails: Positions, heads: Positions, owners: Positions) -> Mask:
            """The first nodes at which edges from different patients' nodes arrive."""
            clashes = (owners[tails] >= 0) & (owners[tails] != owners[heads]) & ~is_patient[heads]
            # A hub that points into every record does not make those records shared.
            return self.term_mask(heads[clashes & ~self.term_mask(heads[clashes])[tails]])

        owners = breadth_first(objects, subjects, is_patient).roots
        hubs = meeting_points(objects, subjects, owners)
        upward, downward = ~hubs[objects] & ~hubs[subjects], ~hubs[subjects]
        pointing = breadth_first(objects[upward], subjects[upward], is_patient).reached
        nearest = breadth_first(subjects[downward], objects[downward], pointing).roots
        owners = np.where(nearest < 0, -1, owners[nearest])
        return hubs | meeting_points(subjects[downward], objects[downward], owners)

    def _with_rare_codes(self, shared: Mask) -> Mask:
        """Add the nodes that one record alone points at, by a predicate that mostly leads to shared nodes.

        A node that leads on to a patient, a number or a time is no code, unless those shared nodes do so too.
        """
        if not (rare := self._mostly_leading_to(shared, self._links) & ~shared).any():
            return shared
        ends = self.term_mask(self.patients) | ~np.isnan(self.values) | ~np.isnan(self.hours)
        onward = ~shared[self.subjects]
        leads_on = breadth_first(self.objects[onward], self.subjects[onward], ends).reached
        measured = shared & self.term_mask(self.subjects[ends[self.objects]])
        return shared | (rare & ~leads_on) | self._mostly_leading_to(measured, self._links)

    def _mostly_leading_to(self, terms: Mask, triples: Mask) -> Mask:
        """The objects, other than patients, of those triples whose predicate mostly leads to the terms."""
        predicates, objects = self.predicates[triples], self.objects[triples]
        is_usual = 2 * np.bincount(predicates, terms[objects]) > np.bincount(predicates)
        return self.term_mask(objects[is_usual[predicates]]) & ~self.term_mask(self.patients)

    def _shared_terms(self) -> Mask:
        """All terms outside the records, except numbers, times and text that only one record holds."""
        is_text = self.is_literal & np.isnan(self.values) & np.isnan(self.hours)
        stated = is_text[self.objects]
        texts, records = self.objects[stated], self.records[self.subjects[stated]]
        one_record = np.empty(len(self.terms), dtype=np.int32)
        one_record[texts] = records
        common = self.term_mask(texts[(records < 0) | (records != one_record[texts])])
        return common | (~self.private & ~self.is_literal)


def _listed_patients(graph: Graph, names: Sequence[str]) -> Numbers:
    nodes = graph.numbers([expand(name, graph.prefixes) for name in names])
    for is_bad, problem in ((nodes < 0, "are not in the graph"), (pd.Index(nodes).duplicated(), "repeat")):
        if is_bad.any():
            examples = some_of(names[position] for position in np.flatnonzero(is_bad).tolist())
            raise InputError(f"{is_bad.sum():,} of the {len(names):,} patient IRIs {problem}: {examples}.")
    return nodes
