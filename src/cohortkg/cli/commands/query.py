"""Run SPARQL on a graph: a file, or a cohort under a schema.

    cohortkg query graph=graph.nt sparql=ages.rq output=ages.csv
    cohortkg query schema=meds 'sparql=SELECT (COUNT(*) AS ?events) { ?event a meds:Event }'

The prefixes of the shipped schemas, of schema= and of the file need no declaration. A query reads only the
graph: SERVICE and updates are refused. Its results are patient-level data.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError
from cohortkg.storage import atomic_path, output_file, write_csv

if TYPE_CHECKING:
    from cohortkg.graph import Graph
    from cohortkg.graph.querying import Answer

__all__ = ["run"]

log = logging.getLogger(__name__)


def run(invocation: Invocation) -> int:
    from pydantic import NonNegativeInt

    from cohortkg.graph import build_batches
    from cohortkg.graph.building import graph_prefixes
    from cohortkg.graph.querying import run_query
    from cohortkg.graph.reading import graph_files, read_graph
    from cohortkg.template import TimeSetting, load_template, shipped_templates

    config, query = _settings(invocation)
    union, rows = typed(config["union"], bool, "union"), typed(config["rows"], NonNegativeInt, "rows")
    output = typed(config["output"], Path | None, "output")
    template = chosen_template(config)
    prefixes: dict[str, str] = {}
    for known in (*map(load_template, shipped_templates()), template):
        prefixes |= graph_prefixes(known)

    graphs: Iterable[Graph]
    if config["graph"] is None:
        sources = [Path(path) for key in ("path", "events") if (path := config["cohort"].get(key))]
        time = typed(config["time"], TimeSetting, "time")
        graphs = build_batches(create(config, "cohort").cohort, template, time)
        names_graphs = template.names_graphs
    else:
        sources = graph_files(typed(config["graph"], str | list[str], "graph"))
        graphs = [graph := read_graph(sources)]
        names_graphs, prefixes = graph.contexts is not None, prefixes | dict(graph.prefixes)
    if output and output.resolve() in [source.resolve() for source in sources]:
        raise InputError(f"{output} is also what the query reads. Write to another name.")
    output = output and output_file(output)
    if names_graphs and not union and "graph" not in query.lower():
        log.warning("The query sees only the default graph. Use GRAPH, or union=true, for the named ones.")

    answer = run_query(graphs, query, prefixes=prefixes, union=union)
    if output:
        _save(answer, output)
        print(f"Wrote the results to {output}.")
    else:
        _print(answer, rows, prefixes)
    return 0


def _settings(invocation: Invocation) -> tuple[dict[str, Any], str]:
    """The query is taken as typed, since Hydra would read its commas, quotes and `${` as its own syntax."""
    key = "sparql="
    typed_in = [override[len(key) :] for override in invocation.overrides if override.startswith(key)]
    others = [f"{key}given" if override.startswith(key) else override for override in invocation.overrides]
    config = replace(invocation, overrides=tuple(others)).config()
    query = typed_in[-1] if typed_in else str(config["sparql"])
    if len(query) > 1 and query[0] == query[-1] in "'\"":
        query = query[1:-1]
    if "{" in query or query.upper().startswith(("DESCRIBE ", "PREFIX ", "SELECT ", "LOAD ")):
        return config, query
    try:
        return config, Path(query).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"sparql={query} is neither a query nor a file that can be read: {error}") from error


def _print(answer: "Answer", rows: int, prefixes: dict[str, str]) -> None:
    import pandas as pd
    from pyoxigraph import Literal, QueryBoolean, QuerySolutions

    from cohortkg.template.terms import Term, spell

    if isinstance(answer, QueryBoolean):
        print("true" if answer else "false")
        return

    def shown(term: Any) -> str:
        if isinstance(term, Literal):
            return term.value if term.value.isprintable() else repr(term.value)
        return "" if term is None else spell(Term(str(term)), {}, prefixes)

    columns = ["subject", "predicate", "object"]
    if isinstance(answer, QuerySolutions):
        columns = [variable.value for variable in answer.variables]
    first = [[shown(term) for term in result] for result in islice(answer, rows + 1)]
    print_table(pd.DataFrame(first[:rows], columns=columns))
    if len(first) > rows:
        print(f"These are the first {rows:,} results. Give output=FILE for all of them.")
    else:
        print(f"Results: {len(first):,}")


def _save(answer: "Answer", output: Path) -> None:
    import pandas as pd
    from pyoxigraph import QueryResultsFormat, QuerySolutions, QueryTriples, RdfFormat

    from cohortkg.graph import write_graph
    from cohortkg.graph.export import format_of
    from cohortkg.graph.reading import read_graph

    ending = output.suffix.lower()
    if isinstance(answer, QueryTriples):
        format_of(output)
        # Through our own writers, so that every format holds what `build` promises of it.
        with TemporaryDirectory() as folder:
            answer.serialize(lines := Path(folder) / "results.nt", RdfFormat.N_TRIPLES)
            write_graph(read_graph(lines), output)
    elif ending not in (".csv", ".tsv", ".json", ".xml"):
        raise InputError(f"{output}: the results of SELECT and ASK go to .csv, .tsv, .json or .xml.")
    elif ending == ".csv" and isinstance(answer, QuerySolutions):
        columns = [variable.value for variable in answer.variables]
        write_csv(
            output, pd.DataFrame([list(map(_cell, row)) for row in answer], columns=columns, dtype=object)
        )
    else:
        with atomic_path(output) as unfinished:
            answer.serialize(unfinished, QueryResultsFormat.from_extension(ending[1:]))


def _cell(term: Any) -> object:
    """A number stays one, so that its minus sign is not taken for a spreadsheet formula."""
    from pyoxigraph import Literal

    if isinstance(term, Literal) and term.datatype.value.endswith(
        ("#double", "#float", "#decimal", "#integer")
    ):
        try:
            return Decimal(term.value)
        except InvalidOperation:
            return term.value
    return None if term is None else getattr(term, "value", str(term))
