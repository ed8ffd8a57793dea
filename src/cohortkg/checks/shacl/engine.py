"""Validate a graph: find each shape's focus nodes, screen them, and give pySHACL those that remain."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import rdflib
from joblib.externals.loky import ProcessPoolExecutor
from pyshacl import Validator
from pyshacl.functions import apply_functions, gather_functions, unapply_functions
from pyshacl.graph_abstraction import DataGraph
from pyshacl.pytypes import SHACLExecutor
from pyshacl.rdfutil.stringify import stringify_blank_node
from pyshacl.rules import apply_rules, gather_rules
from pyshacl.shapes_graph import ShapesGraph
from pyshacl.target import apply_target_types, gather_target_types
from rdflib import Literal, URIRef
from rdflib.term import Node

from cohortkg.checks.shacl.results import ShapeRun, has_targets, merge_reports, shape_run
from cohortkg.checks.shacl.screen import Screen
from cohortkg.checks.shacl.store import ColumnStore, LocalGraph
from cohortkg.graph import Graph
from cohortkg.graph.model import ill_typed_literals_unremarked
from cohortkg.graph.terms import CKG
from cohortkg.progress import track

__all__ = ["run_shapes"]

_NODES_PER_TASK = 200
# A process takes seconds to start, and pySHACL about a millisecond for a node.
_NODES_PER_PROCESS = 5_000

# A shape, and some of its focus nodes.
_Task = tuple[Node, list[Any]]


def run_shapes(graph: Graph, shapes: rdflib.Graph) -> ShapeRun:
    """Validate a graph without named graphs, with SHACL's advanced features, such as SPARQL targets."""
    engine, examined, tasks = _Engine(graph, shapes), {}, list[_Task]()
    with engine.extended():
        for shape in track(list(filter(has_targets, engine.shapes.shapes)), "Screening shapes"):
            focus = engine.focus_nodes(shape)
            # sh:targetNode makes a focus node even of a misspelt IRI, which proves nothing.
            named = {node for node in shape.target_nodes() if isinstance(node, URIRef)} - {CKG.run}
            examined[shape.node] = len(focus) - sum(not engine.has(node) for node in named)
            # pySHACL gets at least one node, so that it refuses an ill-formed shape.
            nodes = engine.doubtful(shape, list(focus)) or list(focus)[:1]
            starts = range(0, len(nodes), _NODES_PER_TASK)
            tasks += [(shape.node, nodes[start : start + _NODES_PER_TASK]) for start in starts]
        processes = min(joblib.cpu_count(), sum(len(nodes) for _, nodes in tasks) // _NODES_PER_PROCESS)
        reports = (
            _in_processes(graph, shapes, tasks, processes) if processes > 1 else map(engine.report, tasks)
        )
        report = merge_reports(track(reports, "Validating nodes", len(tasks)))
    for prefix, namespace in shapes.namespaces():
        report.bind(prefix, namespace)
    return shape_run(report, shapes, examined)


class _Engine:
    """The steps of pySHACL's `Validator.run`, for chosen focus nodes."""

    def __init__(self, graph: Graph, shapes: rdflib.Graph) -> None:
        self.shapes, self._executor = ShapesGraph(shapes), SHACLExecutor(advanced_mode=True)
        self._functions = gather_functions(self._executor, self.shapes)
        apply_target_types(gather_target_types(self.shapes))
        for shape in self.shapes.shapes:
            shape.set_advanced(True)
        self._rules = gather_rules(self._executor, self.shapes)
        # Rules add triples, which a `ColumnStore` cannot take.
        if self._rules:
            whole = graph.to_rdflib()
            data, self._screen = LocalGraph(whole.store, whole.identifier), None
        else:
            data = LocalGraph(store := ColumnStore(graph))
            self._screen = Screen(data, store)
        for prefix, namespace in graph.prefixes.items():
            data.bind(prefix, namespace, replace=True)
        for prefix, namespace in shapes.namespaces():
            data.bind(prefix, namespace, override=False)
        self._data = DataGraph.from_rdflib_graph(data)
        # pySHACL remembers blank nodes by the address of their graph, which a later graph may get.
        stringify_blank_node.dict_cache.clear()

    @contextmanager
    def extended(self) -> Iterator[None]:
        """With the triples of the shapes' rules, and with their functions, which rdflib keeps globally."""
        apply_functions(self._executor, self._functions, self._data)
        try:
            if self._rules:
                apply_rules(self._executor, self._rules, self._data)
            yield
        finally:
            unapply_functions(self._functions, self._data)

    def has(self, node: Node) -> bool:
        return (node, None, None) in self._data or (None, None, node) in self._data

    def focus_nodes(self, shape: Any) -> set[Node]:
        return self._screen.focus_nodes(shape) if self._screen else shape.focus_nodes(self._data)

    def doubtful(self, shape: Any, focus: list[Node]) -> list[Node]:
        return self._screen.doubtful(shape, focus) if self._screen else focus

    def report(self, task: _Task) -> Iterable[Any]:
        """The triples of a validation report, or none if the nodes conform."""
        shape = self.shapes.lookup_shape_from_node(task[0])
        conforms, results = shape.validate(self._executor, self._data, focus=task[1])
        return () if conforms else Validator.create_validation_report(self.shapes, conforms, results)[0]


def _in_processes(
    graph: Graph, shapes: rdflib.Graph, tasks: list[_Task], processes: int
) -> Iterator[Iterable[Any]]:
    # Messages list a constraint's values in the order in which they were stated. Only a look-up keeps it.
    triples = (
        triple for node in shapes.subjects(unique=True) for triple in shapes.triples((node, None, None))
    )
    setup = (graph, _packed(triples), list(shapes.namespaces()))
    with ProcessPoolExecutor(processes, initializer=_start_worker, initargs=setup) as pool:
        yield from map(_unpacked, pool.map(_work, (_packed([(shape, *nodes)]) for shape, nodes in tasks)))


# A worker's engine, and the context that stays open for as long as the worker lives.
_worker: list[Any] = []


def _start_worker(graph: Graph, triples: list[Any], prefixes: list[tuple[str, URIRef]]) -> None:
    shapes = rdflib.Graph(bind_namespaces="none")
    for prefix, namespace in prefixes:
        shapes.bind(prefix, namespace)
    shapes += _unpacked(triples)
    engine = _Engine(graph, shapes)
    _worker[:] = engine, engine.extended()
    _worker[1].__enter__()


def _work(task: list[Any]) -> list[Any]:
    ((shape, *nodes),) = _unpacked(task)
    return _packed(_worker[0].report((shape, nodes)))


def _packed(rows: Iterable[Iterable[Node]]) -> list[Any]:
    """Rows of terms for another process. rdflib would unpickle "1.50e0" as "1.5", which is another term."""
    return [[(str(t), t.language, t.datatype) if isinstance(t, Literal) else t for t in row] for row in rows]


def _unpacked(rows: list[Any]) -> list[Any]:
    def term(packed: Any) -> Node:
        return (
            Literal(packed[0], packed[1], packed[2], normalize=False) if isinstance(packed, tuple) else packed
        )

    with ill_typed_literals_unremarked():
        return [tuple(map(term, row)) for row in rows]
