"""Run SPARQL on a graph: a file, or a cohort under a schema.

    cohortkg query graph=graph.nt sparql=ages.rq output=ages.csv
    cohortkg query schema=meds 'sparql=SELECT (COUNT(*) AS ?events) { ?event a meds:Event }'

The prefixes of the shipped schemas, of schema= and of the file need no declaration. A query reads only the
graph: SERVICE and updates are refused. Its results are patient-level data.
"""

import logging
from pathlib import Path

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError

__all__ = ["run"]

log = logging.getLogger(__name__)


def run(invocation: Invocation) -> int:
    from pydantic import NonNegativeInt

    from cohortkg.api.query import query

    config = invocation.config()
    rows, output = (
        typed(config["rows"], NonNegativeInt, "rows"),
        typed(config["output"], Path | None, "output"),
    )
    graph = typed(config["graph"], str | list[str] | None, "graph")
    given = invocation.sections_given
    if graph and "cohort" in given:
        raise InputError("graph= is queried as it is, so cohort settings do not apply. Leave one out.")
    result = query(
        graph or create(config, "cohort"),
        str(config["sparql"]),
        schema=chosen_template(config),
        time=config["time"] if not graph or "time" in given else None,
        union=config["union"],
    )
    if result.synthetic:
        log.warning("These results are of synthetic patients. Give graph= or cohort= for your own.")
    if output:
        result.save(output)
        print(f"Wrote the results to {output}.")
    elif (answer := result.boolean) is not None:
        print("true" if answer else "false")
    else:
        first = result.head(rows + 1)
        print_table(first[:rows])
        more = f"These are the first {rows:,} results. Give output=FILE for all of them."
        print(more if len(first) > rows else f"Results: {len(first):,}")
    return 0
