"""Triples together with their patient nodes: what the checks and the models read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.errors import InputError, some_of
from cohortkg.graph.literals import parse_hours, parse_values
from cohortkg.graph.model import Graph, Mask, Numbers, Positions
from cohortkg.graph.numbered import number_graph
from cohortkg.graph.terms import expand, instances_of
from cohortkg.template import Direction
from cohortkg.template.terms import RDF_TYPE
from cohortkg.traversal import SearchTree, breadth_first

if TYPE_CHECKING:
    from torch_geometric.data import Data

__all__ = ["PatientGraph"]

_PARSED = ("is_literal", "values", "hours")


@dataclass(frozen=True, eq=False, repr=False)
class PatientGraph(Graph):
    """A graph divided into its patients' records. Make one with `PatientGraph.from_graph`.

    A patient's *record* is the patient node and every node that is linked to it, in either direction,
    without passing through a shared node, a class or a literal. Named graphs are merged, so each triple
    occurs once. All is derived from the triples on first use, in time linear in their number, and unless
    stated otherwise an array has one entry per term.
    """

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
        own = self._with_parsed_terms(replace(self, patients=nodes))
        own = own.sharing(own._with_rare_codes(own._shared_nodes()))
        return own.sharing(own._shared_terms())

    def sharing(self, shared: Mask) -> Self:
        """The same triples and patients, with other terms as the shared ones."""
        return self._with_parsed_terms(replace(self, shared=shared))

    def select(self, rows: Mask | Positions | slice) -> Self:
        return self._with_parsed_terms(super().select(rows))

    @cached_property
    def is_class(self) -> Mask:
        """Whether a term is the object of an `rdf:type` triple."""
        return self.term_mask(self.objects[self.has_predicate([RDF_TYPE])]) & ~self.term_mask(self.patients)

    @cached_property
    def records(self) -> Numbers:
        """The position in `patients` of the patient whose record holds a node, or -1 for any other term."""
        position = np.full(len(self.terms) + 1, -1, dtype=np.int32)
        position[self.patients] = np.arange(len(self.patients))
        return position[self._record_tree.roots]

    @cached_property
    def private(self) -> Mask:
        """Whether a term is a node of a patient's record."""
        return self._record_tree.reached

    @property
    def parents(self) -> Numbers:
        """The node before each node of a record, on a shortest way from its patient; otherwise -1."""
        return self._record_tree.parents

    @cached_property
    def hops(self) -> Numbers:
        """The number of `steps` from the nearest patient to a node, or -1 if there is no way.

        Literals and classes also have -1. Each use of one lies a hop beyond the subject of its triple.
        """
        tails, heads, _ = self.steps()
        return breadth_first(tails, heads, self.term_mask(self.patients)).hops

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The number in a literal of a numeric datatype, or NaN."""
        return parse_values(self.terms)

    @cached_property
    def hours(self) -> NDArray[np.float64]:
        """The time in a literal of a date or time datatype, or NaN. See `parse_hours` for the origin."""
        return parse_hours(self.terms)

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
        subjects, objects = self.subjects, self.objects
        listing = self.term_mask(subjects[self.shared[subjects] & self.private[objects] & self._links])
        outward = self.private[subjects] & self.shared[objects] & self._links
        return listing | self._mostly_leading_to(listing, outward)

    def steps(self, *, forward_only: bool = False) -> tuple[Positions, Positions, Positions]:
        """The steps that a path from a patient may take between nodes.

        Inside a record a triple can be followed either way. From a shared node it can be followed only from
        subject to object, and never into a record.

        Returns:
            Per step, the node it leaves, the node it enters, and twice the predicate's term number, plus one
            if it goes from object to subject.
        """
        subjects, predicates, objects = (
            column[self._links] for column in (self.subjects, self.predicates, self.objects)
        )
        forward = self.private[subjects] | ~self.private[objects]
        backward = self.private[objects] & (not forward_only)
        return (
            np.r_[subjects[forward], objects[backward]],
            np.r_[objects[forward], subjects[backward]],
            np.r_[predicates[forward] * 2, predicates[backward] * 2 + 1],
        )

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
        subject, target = depths[self.subjects], depths[self.objects]
        to_subject = (self.hops[self.subjects] >= 0) & (target >= subject)
        is_reference = self.term_mask(self.subjects[self.private[self.subjects] & (target < subject)])
        is_reference &= ~self.term_mask(self.subjects[self.has_predicate([RDF_TYPE])])
        to_object = self.private[self.objects] & ((subject >= target) | is_reference[self.objects])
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

    def _with_parsed_terms(self, other: Self) -> Self:
        """Spare a graph over the same terms from parsing them again."""
        vars(other).update({name: vars(self)[name] for name in _PARSED if name in vars(self)})
        return other

    @cached_property
    def _links(self) -> Mask:
        """Per triple, whether both its ends are nodes other than classes."""
        is_node = ~self.is_literal & ~self.is_class
        return is_node[self.subjects] & is_node[self.objects]

    @cached_property
    def _record_tree(self) -> SearchTree:
        inner = self._links & ~self.shared[self.subjects] & ~self.shared[self.objects]
        subjects, objects = self.subjects[inner], self.objects[inner]
        starts = self.term_mask(self.patients)
        return breadth_first(np.r_[subjects, objects], np.r_[objects, subjects], starts)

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
