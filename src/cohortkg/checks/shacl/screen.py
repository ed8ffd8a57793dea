"""Find the focus nodes that certainly conform to a shape, for all of them at once."""

from functools import cache
from typing import Any

import numpy as np
from pyshacl.constraints import CONSTRAINT_PARAMETERS_MAP
from pyshacl.pytypes import SHACLExecutor
from pyshacl.shape import Shape
from rdflib import RDF, RDFS, SH, Graph, URIRef
from rdflib.term import Node
from scipy import sparse

from cohortkg.checks.shacl.queries import ColumnQuery
from cohortkg.checks.shacl.store import ColumnStore, LocalGraph
from cohortkg.graph.model import Mask, Positions
from cohortkg.traversal import breadth_first

__all__ = ["Screen"]

# These need to know that a value certainly fails another shape, or run code of the user's.
_UNSCREENED = {SH["not"], SH.xone, SH.qualifiedValueShape, SH.expression}
# pySHACL refuses shapes that are nested much deeper, and has rules of its own for recursive ones.
_MAX_DEPTH = 8


class Screen:
    """May doubt a node that conforms, but never clears one for which pySHACL has a result."""

    def __init__(self, data: LocalGraph, store: ColumnStore) -> None:
        self._data, self._store = data, store
        self._instances = cache(self._find_instances)
        self._subclasses, self._typings = (
            store.matching(None, p, None).T for p in (RDFS.subClassOf, RDF.type)
        )

    def focus_nodes(self, shape: Shape) -> set[Node]:
        """As `Shape.focus_nodes`."""
        store = self._store
        named, classes, implicit_classes, objects_of, subjects_of = shape.target()
        found: list[Positions] = [
            np.flatnonzero(self._instances(rdf_class)) for rdf_class in (*classes, *implicit_classes)
        ]
        found += [store.matching(None, predicate, None)[:, 0] for predicate in subjects_of]
        found += [store.matching(None, predicate, None)[:, 2] for predicate in objects_of]
        for target in shape.advanced_target().values():
            query = target.get("qh")
            numbers = (
                query and ColumnQuery(query.apply_prefixes(query.select_text), self._data, store).targets()
            )
            if numbers is None:
                return shape.focus_nodes(self._data)
            found.append(numbers)
        return {*named, *(store.nodes[number] for numbers in found for number in numbers.tolist())}

    def doubtful(self, shape: Shape, focus: list[Node]) -> list[Node]:
        """The focus nodes that pySHACL must validate."""
        numbers = self._store.numbers(focus)
        is_doubtful = numbers < 0
        is_doubtful[numbers >= 0] = self._may_fail(shape, numbers[numbers >= 0], ())
        return [focus[position] for position in np.flatnonzero(is_doubtful)]

    def _may_fail(self, shape: Shape | None, focus: Positions, outer: tuple[Shape, ...]) -> Mask:
        """For distinct nodes. `outer` has the shapes that led to this one."""
        if shape is None or shape in outer or len(outer) > _MAX_DEPTH or shape.find_custom_constraints():
            return np.ones(len(focus), dtype=bool)
        may_fail = np.zeros(len(focus), dtype=bool)
        if shape.deactivated or not len(focus):
            return may_fail
        parameters = set(shape.sg.graph.predicates(shape.node))
        if parameters & _UNSCREENED:
            return ~may_fail
        values, outer = self._values(shape, focus), (*outer, shape)
        for parameter in parameters & CONSTRAINT_PARAMETERS_MAP.keys():
            may_fail |= self._may_violate(shape, parameter, focus, values, outer)
        return may_fail

    def _may_violate(
        self,
        shape: Shape,
        parameter: Any,
        focus: Positions,
        values: sparse.csr_array,
        outer: tuple[Shape, ...],
    ) -> Mask:
        if parameter in (SH["class"], SH.property, SH.node, SH["and"], SH["or"]):
            distinct, is_bad = np.unique(values.indices), np.zeros(values.shape[1], dtype=bool)
            for argument in shape.objects(parameter):
                is_bad[distinct] |= self._may_be_bad(shape, parameter, argument, distinct, outer)
            return values @ is_bad
        if parameter in (SH.qualifiedMinCount, SH.qualifiedMaxCount, SH.qualifiedValueShapesDisjoint):
            # Without sh:qualifiedValueShape, these constrain nothing.
            return np.zeros(len(focus), dtype=bool)
        component: Any = CONSTRAINT_PARAMETERS_MAP[parameter](shape)
        if parameter in (SH.closed, SH.ignoredProperties) and not component.is_closed:
            return np.zeros(len(focus), dtype=bool)
        if parameter == SH.minCount:
            return np.diff(values.indptr) < component.min_count.value
        if parameter == SH.maxCount:
            return np.diff(values.indptr) > component.max_count.value
        if parameter == SH.sparql:
            queries = (query for query in component.sparql_constraints if not query.deactivated)
            return np.any([np.zeros(len(focus), bool), *(self._may_match(q, focus) for q in queries)], axis=0)

        # pySHACL judges any other constraint, but is spared the wording of its results.
        nodes, starts, members = self._store.nodes, values.indptr.tolist(), values.indices.tolist()
        value_nodes = {
            nodes[number]: {nodes[member] for member in members[start:end]}
            for number, start, end in zip(focus.tolist(), starts, starts[1:], strict=False)
        }
        component.make_v_result = lambda graph, focus_node, *arguments, **options: focus_node
        failing = component.evaluate(SHACLExecutor(), self._data, value_nodes, [shape, component])[1]
        return np.isin(focus, self._store.numbers(failing))

    def _may_be_bad(
        self, shape: Shape, parameter: Node, argument: Any, values: Positions, outer: tuple[Shape, ...]
    ) -> Mask:
        """For the constraints that judge each value by its class or by other shapes."""
        if parameter == SH["class"]:
            return ~self._instances(argument)[values] | self._store.graph.is_literal[values]
        members = shape.sg.graph.items(argument) if parameter in (SH["and"], SH["or"]) else [argument]
        verdicts = [self._may_fail(shape.get_other_shape(member), values, outer) for member in members]
        return np.all(verdicts, axis=0) if parameter == SH["or"] else np.any(verdicts, axis=0)

    def _may_match(self, query: Any, focus: Positions) -> Mask:
        bindings, text = query.pre_bind_variables(self._store.nodes[focus[0]])
        if bindings.keys() != {"this"}:
            return np.ones(len(focus), dtype=bool)
        return ColumnQuery(query.apply_prefixes(text), self._data, self._store).may_match(focus)

    def _values(self, shape: Shape, focus: Positions) -> sparse.csr_array:
        """Whether each term is a value node of each focus node; shape (focus nodes, terms)."""
        store, path, count = self._store, shape.path(), len(self._store.graph.terms)
        if path is None:
            rows, columns = np.arange(len(focus)), focus
        elif predicates := _alternatives(shape.sg.graph, path):
            triples = np.concatenate([store.matching(None, predicate, None) for predicate in predicates])
            position = np.full(count, -1)
            position[focus] = np.arange(len(focus))
            rows = position[triples[:, 0]]
            rows, columns = rows[rows >= 0], triples[rows >= 0, 2]
        else:
            found = shape.value_nodes(self._data, [store.nodes[number] for number in focus.tolist()]).values()
            rows = np.repeat(np.arange(len(focus)), [len(own) for own in found])
            columns = store.numbers(node for own in found for node in own)
        return sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), (len(focus), count))

    def _find_instances(self, rdf_class: Node) -> Mask:
        store, graph = self._store, self._store.graph
        (children, _, parents), (nodes, _, types) = self._subclasses, self._typings
        classes = graph.term_mask(store.numbers([rdf_class]))
        if classes[parents].any():
            classes = breadth_first(parents, children, classes).reached
        return graph.term_mask(nodes[classes[types]])


def _alternatives(shapes: Graph, path: Node) -> list[Node]:
    """The predicates of a path that is one predicate or a choice of several; none for any other path."""
    if isinstance(path, URIRef):
        return [path]
    if list(shapes.predicates(path)) != [SH.alternativePath]:
        return []
    members = list(shapes.items(next(shapes.objects(path, SH.alternativePath))))
    return members if len(members) > 1 and all(isinstance(member, URIRef) for member in members) else []
