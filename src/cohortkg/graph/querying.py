"""SPARQL on a graph in memory. A query can read that graph and nothing else."""

import re
import uuid
from collections.abc import Callable, Iterable
from functools import partial

import pyoxigraph
from pyoxigraph import QueryBoolean, QuerySolutions, QueryTriples, RdfFormat

from cohortkg.errors import InputError
from cohortkg.graph.model import Graph

__all__ = ["Answer", "check_query", "prepare_query"]

Answer = QuerySolutions | QueryBoolean | QueryTriples

# Oxigraph parses and plans by recursion, and a query far past these would overflow its stack.
MAX_QUERY_CHARACTERS = 1_000_000
MAX_QUERY_NESTING = 100
MAX_QUERY_OPERATORS = 1_000

_USUAL_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_ESCAPE = re.compile(r"\\\\|\\(?:u|U0000)00([46][1-9a-fA-F]|[57][0-9aA])")
# IRIs, strings, comments and prefixed names are passed over whole.
_TOKEN = re.compile(r"""<[^<>\s]*>|"[^"\n]*"|'[^'\n]*'|#.*|:[\w.-]*|[^\w\s]""")
_SERVICE = re.compile(r"(?<=ser)(?=vice)", re.IGNORECASE)


def prepare_query(
    graphs: Iterable[Graph], query: str, *, prefixes: dict[str, str] | None = None, union: bool = False
) -> Callable[[], Answer]:
    """Load a graph, and return a function that answers a SELECT, ASK, CONSTRUCT or DESCRIBE on it.

    Numbers keep their value, but `43.0` is spelled `43`.

    Args:
        graphs: A graph, or its batches.
        prefixes: Known to the query without being declared, as are `rdf:`, `rdfs:` and `xsd:`.
        union: Whether the default graph also holds the triples of every named graph.
    """
    known = _USUAL_PREFIXES | (prefixes or {})
    query = check_query(query, known)
    store = pyoxigraph.Store()
    for graph in graphs:
        for with_contexts in (True, False) if union and graph.contexts is not None else (True,):
            for lines in graph.lines(with_contexts=with_contexts):
                # Store.load would give each chunk's blank nodes new names.
                store.bulk_extend(pyoxigraph.parse(lines, RdfFormat.N_QUADS, lenient=True))
    return partial(store.query, query, prefixes=known)


def check_query(query: str, prefixes: dict[str, str]) -> str:
    """Refuse a query that is malformed, is an update, or calls a service. Returns the text to run."""
    _refuse_oversized(query)
    query = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else escape[0], query)
    # Misspelling "service" everywhere leaves names, strings and comments valid, but not the keyword. So the
    # parser that will run the query decides, and what it tries here can call nothing.
    marker = f"x{uuid.uuid4().hex}"
    misspelt = {_SERVICE.sub(marker, name): iri for name, iri in prefixes.items()}
    try:
        pyoxigraph.Store().query(_SERVICE.sub(marker, query), prefixes=misspelt)
    except (SyntaxError, RuntimeError) as error:
        if re.search(r"(?<![\w:?$/#\"'-])SERVICE\b", query, re.IGNORECASE):
            problem = "uses SERVICE, or is malformed. Only the graph is queried, never the network"
        elif re.search(r"(^|[\s>;])(LOAD|INSERT|DELETE|CLEAR|DROP|CREATE)\s", query, re.IGNORECASE):
            problem = "seems to be an update. Only SELECT, ASK, CONSTRUCT and DESCRIBE are run"
        else:
            problem = "is not valid SPARQL"
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"The query {problem}: {reason}\nKnown prefixes: {', '.join(prefixes)}.") from error
    return query


def _refuse_oversized(query: str) -> None:
    depth = deepest = operators = 0
    for token in _TOKEN.findall(query[:MAX_QUERY_CHARACTERS]):
        depth += (token in ("(", "{", "[")) - (token in (")", "}", "]"))
        operators += len(token) == 1 and token in "{+-*/|&!^"
        deepest = max(deepest, depth)
    if len(query) > MAX_QUERY_CHARACTERS or deepest > MAX_QUERY_NESTING or operators > MAX_QUERY_OPERATORS:
        raise InputError(
            f"A query may have {MAX_QUERY_CHARACTERS:,} characters, {MAX_QUERY_OPERATORS:,} operators and "
            f"groups, and brackets {MAX_QUERY_NESTING} deep. Split it, or put long lists in VALUES."
        )
