"""Find the patients of a graph: those of the labels file, and those who have no label."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cohortkg.checks.files import frequent_classes
from cohortkg.errors import InputError
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.contents import describes_terms
from cohortkg.graph.grouping import first_of_each
from cohortkg.graph.model import Mask, Numbers
from cohortkg.graph.terms import expand, has_ends, instances_of
from cohortkg.rdf.normalising import listed_triples, referenced_nodes
from cohortkg.rdf.settings import GraphCohortFile
from cohortkg.template.terms import RDF_TYPE
from cohortkg.traversal import breadth_first

__all__ = ["links_patients", "listed_nodes", "other_patients", "stated_patients"]


def listed_nodes(graph: Graph, names: Sequence[str]) -> Numbers:
    """The node of each whole IRI, prefixed name or FHIR reference, or -1 if no triple has it."""
    nodes = graph.numbers([f"<{name.removeprefix('<').removesuffix('>')}>" for name in names])
    if len(absent := np.flatnonzero(nodes < 0)):
        texts = [names[position] for position in absent.tolist()]
        for position, text in enumerate(texts):
            with suppress(InputError):
                texts[position] = expand(text, graph.prefixes)[1:-1]
        nodes[absent] = referenced_nodes(graph, pa.array(texts, pa.large_string()))
    return nodes


def stated_patients(graph: Graph, spec: GraphCohortFile) -> Numbers | None:
    """Those that `patient_class` or `patient_predicate` gives; None if neither is set."""
    if spec.patient_class and spec.patient_predicate:
        raise InputError("Give cohort.patient_class or cohort.patient_predicate, not both.")
    if spec.patient_class:
        if not len(nodes := instances_of(graph, expand(spec.patient_class, graph.prefixes))):
            raise InputError(
                f"No node has the class {spec.patient_class}. Check its spelling and namespace. "
                f"The graph's classes are: {frequent_classes(graph)}."
            )
        return nodes
    if path := spec.patient_predicate:
        triples = listed_triples(graph, [path], "patient_predicate")
        ends = np.unique((graph.subjects if path.startswith("^") else graph.objects)[triples])
        if graph.is_literal[ends].any():
            raise InputError(f"cohort.patient_predicate={path} leads to literals. Put ^ before it.")
        return ends
    return None


def other_patients(graph: Graph, labelled: Numbers) -> Numbers:
    """The nodes that look like the labelled patients, whose records must not be taken for theirs.

    If all labelled patients have a class in common, these are the other nodes with all such classes.
    Otherwise they are the IRIs that have no other class, and each predicate that all labelled patients have,
    in the same direction, unless a labelled patient leads to them.
    """
    is_labelled, is_typing = graph.term_mask(labelled), graph.has_predicate([RDF_TYPE])
    subjects, objects = graph.subjects, graph.objects
    alike = _with_common_marks(subjects[is_typing], objects[is_typing], is_labelled)
    if alike.any():
        return np.flatnonzero(alike & ~is_labelled).astype(np.int32)
    plain = ~describes_terms(graph)
    predicates = graph.predicates[plain].astype(np.int64)
    nodes, marks = np.r_[subjects[plain], objects[plain]], np.r_[2 * predicates, 2 * predicates + 1]
    alike = _with_common_marks(nodes, marks, is_labelled) & has_ends(graph.terms, "<")
    is_own_class = graph.term_mask(objects[is_typing & is_labelled[subjects]])
    alike &= ~graph.term_mask(subjects[is_typing & ~is_own_class[objects]]) & ~is_labelled
    if alike.any():
        alike &= ~breadth_first(subjects, objects, is_labelled).reached
    return np.flatnonzero(alike).astype(np.int32)


def links_patients(graph: PatientGraph) -> bool:
    """Whether triples lead from one patient's record into another's: directly, or through one shared node.

    A paper that links its authors is such a node. A study that lists most of the patients is not.
    """
    subjects, objects = graph.subjects, graph.objects
    inward = np.flatnonzero(graph.shared[subjects] & graph.private[objects])
    listers = subjects[inward[first_of_each(subjects[inward], graph.records[objects[inward]])[0]]]
    listed = np.bincount(listers, minlength=len(graph.terms))
    is_between = (listed > 1) & (2 * listed <= len(graph.patients))
    return graph.is_transductive or bool((graph.private[subjects] & is_between[objects]).any())


def _with_common_marks(nodes: Numbers, marks: Numbers, is_labelled: Mask) -> Mask:
    """Whether each term has every mark that all labelled patients have; false if they have none in common."""
    own = np.flatnonzero(is_labelled[nodes])
    found, counts = np.unique(marks[own[first_of_each(nodes[own], marks[own])[0]]], return_counts=True)
    common = found[counts == is_labelled.sum()]
    rows = np.flatnonzero(np.isin(marks, common))
    holders = nodes[rows[first_of_each(nodes[rows], marks[rows])[0]]]
    return np.bincount(holders, minlength=len(is_labelled)) == max(len(common), 1)
