"""Let rdflib and pySHACL read a `Graph` where it lies. Loading it into rdflib takes longer than screening."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import rdflib
from rdflib.plugins.sparql.algebra import translateQuery, traverse
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.plugins.sparql.sparql import Query
from rdflib.plugins.stores.memory import SimpleMemory
from rdflib.query import Result
from rdflib.term import Node

from cohortkg.graph import Graph
from cohortkg.graph.model import Positions

__all__ = ["ColumnStore", "LocalGraph"]


class ColumnStore(SimpleMemory):
    """A read-only store over a graph without named graphs. `SimpleMemory` only keeps the prefixes.

    Attributes:
        nodes: The rdflib term of each term number.
    """

    # pySHACL wraps every graph in a dataset, and asks which of its graphs holds a blank node.
    context_aware = graph_aware = True

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.nodes = graph, graph.rdflib_terms()
        self._numbers = {node: number for number, node in self.nodes.items()}
        self._triples = np.c_[graph.subjects, graph.predicates, graph.objects].astype(np.intp)
        self._orders = [np.argsort(column, kind="stable") for column in self._triples.T]
        counts = (np.bincount(column, minlength=len(graph.terms)) for column in self._triples.T)
        self._starts = [[0, *np.cumsum(count).tolist()] for count in counts]
        self._contexts = (rdflib.Graph(self, bind_namespaces="none"),)

    def numbers(self, nodes: Iterable[Node]) -> Positions:
        """Each node's term number, or -1 if no triple has it."""
        return np.array([self._numbers.get(node, -1) for node in nodes], dtype=np.int64)

    def matching(self, *pattern: Node | None) -> Positions:
        """The triples that fit a subject, predicate and object, where None is any; shape (triples, 3)."""
        bound = {at: self._numbers.get(node, -1) for at, node in enumerate(pattern) if node is not None}
        if not bound or -1 in bound.values():
            return self._triples[:0] if bound else self._triples
        rarest = min(bound, key=lambda at: self._starts[at][bound[at] + 1] - self._starts[at][bound[at]])
        number, starts = bound.pop(rarest), self._starts[rarest]
        triples = self._triples.take(self._orders[rarest][starts[number] : starts[number + 1]], axis=0)
        for at, number in bound.items():
            triples = triples[triples[:, at] == number]
        return triples

    def triples(self, triple_pattern: Any, context: Any = None) -> Iterator[Any]:
        nodes = self.nodes
        for subject, predicate, target in self.matching(*triple_pattern).tolist():
            yield (nodes[subject], nodes[predicate], nodes[target]), self._contexts

    def __len__(self, context: Any = None) -> int:
        return len(self.graph)


class LocalGraph(rdflib.Graph):
    """Parses each query once, where pySHACL would parse it for every focus node, and fetches nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._queries: dict[str, Query] = {}

    def parsed(self, query: str) -> Query:
        if query not in self._queries:
            parsed = parseQuery(query)
            traverse(parsed[1], visitPre=_refuse_remote)
            self._queries[query] = translateQuery(parsed, initNs=dict(self.namespaces()))
        return self._queries[query]

    def query(self, query_object: Any, *arguments: Any, **options: Any) -> Result:
        return super().query(self.parsed(query_object), *arguments, **options)


def _refuse_remote(part: Any) -> None:
    if getattr(part, "name", None) in ("ServiceGraphPattern", "DatasetClause"):
        raise ValueError("a query uses SERVICE or FROM, and nothing is fetched. Take that shape out")
