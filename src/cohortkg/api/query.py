"""Run SPARQL on a graph, or on a cohort under a schema."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from pyoxigraph import Literal, QueryBoolean, QueryResultsFormat, QuerySolutions, QueryTriples

from cohortkg.arguments import typed
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.graph import Graph, build_batches, write_graph
from cohortkg.graph.building import graph_prefixes
from cohortkg.graph.export import format_of
from cohortkg.graph.querying import Answer, prepare_query
from cohortkg.graph.reading import RDFSource, as_graph, graph_files, graph_of
from cohortkg.graph.terms import shorten
from cohortkg.storage import atomic_path, output_file, protecting, write_csv
from cohortkg.template import Template, TimeSetting, load_shipped, load_template, shipped_templates

__all__ = ["QueryResult", "query"]

log = logging.getLogger(__name__)

_NUMBERS = ("#double", "#float", "#decimal", "#integer")


@dataclass(frozen=True, eq=False, repr=False)
class QueryResult:
    """The answer to a query, which is patient-level data. Each use evaluates it afresh on the loaded graph.

    Attributes:
        evaluate: Gives pyoxigraph's own result.
        synthetic: Whether the graph was built from synthetic patients.
        inputs: The files that were read, which `save` does not replace.
    """

    evaluate: Callable[[], Answer]
    prefixes: Mapping[str, str]
    synthetic: bool
    inputs: list[Path]

    def __repr__(self) -> str:
        answer = self.evaluate()
        shown = bool(answer) if isinstance(answer, QueryBoolean) else ", ".join(_columns(answer))
        return f"<QueryResult{' on synthetic patients' * self.synthetic}: {shown}>"

    @property
    def boolean(self) -> bool | None:
        """The answer to an ASK, and None for any other query."""
        answer = self.evaluate()
        return bool(answer) if isinstance(answer, QueryBoolean) else None

    def to_frame(self) -> pd.DataFrame:
        """A column per variable or, for a graph, `subject`, `predicate` and `object`. Numbers are numeric."""
        return self._table(lambda term: _cell(term, int if _is_integer(term) else float)).infer_objects()

    def head(self, rows: int) -> pd.DataFrame:
        """The first results as text for reading, with prefixed names."""

        def shown(term: Any) -> str:
            if isinstance(term, Literal):
                return term.value if term.value.isprintable() else repr(term.value)
            return "" if term is None else shorten(str(term), self.prefixes)

        return self._table(shown, rows)

    def save(self, output: str | Path) -> None:
        """Write SELECT and ASK as .csv, .tsv, .json or .xml, and CONSTRUCT and DESCRIBE as any graph."""
        with protecting(self.inputs):
            path, answer = output_file(output), self.evaluate()
            ending = path.suffix.lower()
            if isinstance(answer, QueryTriples):
                format_of(path)
                write_graph(graph_of(answer), path)
            elif ending not in (".csv", ".tsv", ".json", ".xml"):
                raise InputError(f"{output}: the results of SELECT and ASK go to .csv, .tsv, .json or .xml.")
            elif ending == ".csv" and isinstance(answer, QuerySolutions):
                # A number stays one, so that its minus sign is not taken for a spreadsheet formula.
                write_csv(path, self._table(lambda term: _cell(term, Decimal)))
            else:
                with atomic_path(path) as unfinished:
                    answer.serialize(unfinished, QueryResultsFormat.from_extension(ending[1:]))

    def _table(self, cell: Callable[[Any], object], rows: int | None = None) -> pd.DataFrame:
        answer = self.evaluate()
        if isinstance(answer, QueryBoolean):
            return pd.DataFrame({"boolean": [bool(answer)]})
        cells = [[cell(term) for term in result] for result in islice(answer, rows)]
        return pd.DataFrame(cells, columns=_columns(answer), dtype=object)


def query(
    source: Dataset | RDFSource,
    sparql: str | Path,
    *,
    schema: str | Path | Template = "sphn",
    time: TimeSetting | None = None,
    union: bool = False,
) -> QueryResult:
    """Answer a SELECT, ASK, CONSTRUCT or DESCRIBE. It can read the graph and nothing else.

    Args:
        source: A dataset, RDF files or folders, a `Graph` or an rdflib graph.
        sparql: The query, or a file that holds it.
        schema: Lays out a dataset. Its prefixes, the shipped schemas' and a file's need no declaration.
        time: For a dataset; by default `timestamps`.
        union: Whether the default graph also holds the triples of every named graph.
    """
    text, union = _query_text(sparql), typed(union, bool, "union")
    template = load_template(schema)
    prefixes: dict[str, str] = {}
    for known in (*map(load_shipped, shipped_templates()), template):
        prefixes |= graph_prefixes(known)

    graphs: Iterable[Graph]
    if isinstance(source, Dataset):
        graphs = build_batches(source.cohort, template, typed(time or "timestamps", TimeSetting, "time"))
        names_graphs = template.names_graphs
    elif time is not None:
        raise InputError("time= does not apply to a graph, which is queried as it is.")
    else:
        graphs = [graph := as_graph(source)]
        names_graphs, prefixes = graph.contexts is not None, prefixes | dict(graph.prefixes)
    if names_graphs and not union and "graph" not in text.lower():
        log.warning("The query sees only the default graph. Use GRAPH, or union=true, for the named ones.")
    return QueryResult(
        prepare_query(graphs, text, prefixes=prefixes, union=union),
        prefixes,
        synthetic=isinstance(source, Dataset) and source.synthetic,
        inputs=graph_files(source) if isinstance(source, str | Path | list | tuple) else [],
    )


def _query_text(sparql: str | Path) -> str:
    keywords = ("DESCRIBE ", "PREFIX ", "SELECT ", "LOAD ")
    if isinstance(sparql, str) and ("{" in sparql or sparql.upper().startswith(keywords)):
        return sparql
    try:
        return Path(sparql).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"sparql={sparql} is neither a query nor a file that can be read: {error}"
        ) from error


def _columns(answer: Answer) -> list[str]:
    if isinstance(answer, QuerySolutions):
        return [variable.value for variable in answer.variables]
    return ["subject", "predicate", "object"]


def _is_integer(term: Any) -> bool:
    return isinstance(term, Literal) and term.datatype.value.endswith("#integer")


def _cell(term: Any, number: Callable[[str], object]) -> object:
    if isinstance(term, Literal) and term.datatype.value.endswith(_NUMBERS):
        try:
            return number(term.value)
        except (InvalidOperation, ValueError):
            return term.value
    return None if term is None else getattr(term, "value", str(term))
