"""Answer the common forms of SPARQL in shapes for all focus nodes at once, by joining columns.

What cannot be joined is left out. That can only add solutions, so a node without one certainly has none.
Filters are evaluated as under pySHACL, but once for each distinct value.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from rdflib import BNode, Literal, URIRef, Variable
from rdflib.paths import SequencePath
from rdflib.plugins.sparql.evalutils import _ebv
from rdflib.plugins.sparql.parserutils import CompValue
from rdflib.plugins.sparql.sparql import FrozenBindings, QueryContext
from rdflib.term import Node

from cohortkg.checks.shacl.store import ColumnStore, LocalGraph
from cohortkg.graph.grouping import groups_of
from cohortkg.graph.model import Mask, Positions

__all__ = ["ColumnQuery"]

_THIS = "?this"
# These have no solution unless their first operand has one.
_NARROWING = {"Distinct", "Extend", "Filter", "LeftJoin", "Minus", "OrderBy", "Project", "Reduced", "Slice"}
_MAX_JOINED_ROWS = 5_000_000


class ColumnQuery:
    """A SELECT query on the triples of a store. Solutions are tables with columns such as `?this`."""

    def __init__(self, text: str, data: LocalGraph, store: ColumnStore) -> None:
        query = data.parsed(text)
        self._pattern, self._data, self._store = query.algebra.p, data, store
        self._uses = Counter(_variables(self._pattern))
        self._context = QueryContext(data, initBindings={})
        self._context.prologue = query.prologue

    def may_match(self, focus: Positions) -> Mask:
        """Whether the query may have a solution when `$this` is each of some nodes."""
        return self._may_match(self._pattern, focus)

    def targets(self) -> Positions | None:
        """Exactly the values of `?this`; or None, unless the query only joins triples or matches none."""
        part = self._pattern.p if self._pattern.name == "Distinct" else self._pattern
        if part.name != "Project" or _THIS not in _variables(part.PV):
            return None
        part = part.p
        everything = np.arange(len(self._store.graph.terms))
        if part.name == "Minus" and not self._may_match(part.p2, everything).any():
            part = part.p1
        if part.name == "Filter" and part.p.name == "BGP" and not len(self._joined(part.p.triples)[0]):
            return everything[:0]
        if part.name != "BGP":
            return None
        rows, is_exact = self._joined(part.triples)
        return np.unique(rows[_THIS]) if is_exact and _THIS in rows else None

    def _may_match(self, part: CompValue, focus: Positions) -> Mask:
        if part.name in ("Union", "Join"):
            first, second = self._may_match(part.p1, focus), self._may_match(part.p2, focus)
            return first | second if part.name == "Union" else first & second
        triples = (part.p if part.name == "Filter" else part).triples
        if triples:
            rows = self._joined(triples, focus)[0]
            rows = self._filtered(rows, part.expr) if part.name == "Filter" else rows
            return np.isin(focus, rows[_THIS]) if _THIS in rows else np.full(len(focus), len(rows) > 0)
        if part.name in _NARROWING:
            return self._may_match(part.p1 if "p1" in part else part.p, focus)
        return np.ones(len(focus), dtype=bool)

    def _joined(self, triples: list[Any], focus: Positions | None = None) -> tuple[pd.DataFrame, bool]:
        """The solutions of some triple patterns, and whether all of them could be joined."""
        found = []
        for step in (step for triple in triples for step in _steps(*triple)):
            found.append(table := self._matches(*step))
            if table is not None and not len(table):
                return pd.DataFrame({_THIS: np.zeros(0, int)}), True
        tables = sorted((table for table in found if table is not None), key=len)
        is_exact = len(tables) == len(found)
        if not tables:
            return pd.DataFrame(index=[0]), is_exact
        if focus is not None and any(_THIS in table for table in tables):
            tables.insert(0, pd.DataFrame({_THIS: focus}))
        rows = tables.pop(0)
        while linked := [at for at, table in enumerate(tables) if not set(table).isdisjoint(rows)]:
            table = tables.pop(linked[0])
            key = next(variable for variable in table if variable in rows)
            partners = np.bincount(table[key], minlength=len(self._store.graph.terms))
            if partners[rows[key]].sum() > _MAX_JOINED_ROWS:
                is_exact = False
            else:
                rows = rows.merge(table)
        return rows, is_exact and not tables

    def _matches(self, subject: Any, path: Any, target: Any) -> pd.DataFrame | None:
        """The solutions of one triple pattern, or None if it is left out."""
        ends = [None if isinstance(end, Variable | BNode) else end for end in (subject, target)]
        if isinstance(path, Variable) or subject == target:
            return None
        if isinstance(path, URIRef):
            pairs = self._store.matching(ends[0], path, ends[1])[:, ::2]
        elif ends == [None, None]:
            return None
        else:
            triples = self._data.triples((ends[0], path, ends[1]))
            pairs = self._store.numbers(node for triple in triples for node in triple[::2]).reshape(-1, 2)
            if (pairs < 0).any():
                return None
        columns = {end.n3(): pairs[:, at] for at, end in enumerate((subject, target)) if ends[at] is None}
        return pd.DataFrame(columns, index=range(len(pairs)))

    def _filtered(self, rows: pd.DataFrame, condition: Any) -> pd.DataFrame:
        """Apply each conjunct whose variables are in the rows, or are bound nowhere in the query."""
        own = Counter(_variables(condition))
        is_conjunction = getattr(condition, "name", None) == "ConditionalAndExpression"
        for conjunct in [condition.expr, *(condition.other or ())] if is_conjunction else [condition]:
            bound = [v for v in set(_variables(conjunct)) if v == _THIS or self._uses[v] > own[v]]
            has_pattern = any(
                "EXISTS" in part.name for part in _walk(conjunct) if isinstance(part, CompValue)
            )
            if has_pattern or not len(rows) or not set(bound) <= set(rows):
                continue
            values = rows[bound].to_numpy(np.int64)
            groups, firsts = groups_of(np.zeros(len(rows), int), *values.T)
            holds = self._test(conjunct, [Variable(name) for name in bound])
            nodes = ([self._store.nodes[number] for number in row] for row in values[firsts].tolist())
            rows = rows[np.fromiter(map(holds, nodes), bool)[groups]]
        return rows

    def _test(self, condition: Any, variables: list[Variable]) -> Callable[[list[Node]], bool]:
        """Whether a condition may hold for some values of its variables."""
        pattern, is_negated = _name_pattern(condition)

        def holds(nodes: list[Node]) -> bool:
            try:
                if pattern is not None and nodes and isinstance(nodes[0], URIRef):
                    return bool(re.search(pattern, nodes[0])) != is_negated
                return _ebv(condition, FrozenBindings(self._context, zip(variables, nodes, strict=True)))
            except Exception:
                # What was left out may keep rdflib from this value. If not, pySHACL meets the error too.
                return True

        return holds


def _name_pattern(condition: Any) -> tuple[str | None, bool]:
    """The pattern of a condition `REGEX(STR(?node), "pattern")`, and whether it is negated.

    Naming conventions are checked so on every node, for which rdflib takes ten times as long as the match.
    """
    is_negated = getattr(condition, "name", None) == "UnaryNot"
    test = condition.expr if is_negated else condition
    fits = (
        getattr(test, "name", None) == "Builtin_REGEX"
        and getattr(test.text, "name", None) == "Builtin_STR"
        and isinstance(test.text.arg, Variable)
        and test.pattern == Literal(str(test.pattern))
        and test.flags is None
    )
    return str(test.pattern) if fits else None, is_negated


def _steps(subject: Any, path: Any, target: Any) -> list[tuple[Any, Any, Any]]:
    """A triple pattern, with a pattern for each step if its path is a sequence."""
    paths = path.args if isinstance(path, SequencePath) else [path]
    nodes = [subject, *(BNode() for _ in paths[1:]), target]
    return [(start, step, end) for (start, end), step in zip(pairwise(nodes), paths, strict=True)]


def _walk(part: Any) -> Iterator[Any]:
    """A part of a query's algebra, and all that it contains."""
    yield part
    if isinstance(part, dict):
        part = [item for item in dict.items(part) if item[0] != "_vars"]
    if isinstance(part, list | tuple):
        for child in part:
            yield from _walk(child)


def _variables(part: Any) -> Iterator[str]:
    return (item.n3() for item in _walk(part) if isinstance(item, Variable))
