"""Show how a table or a graph is read, and save that as an editable cohort file.

    cohortkg describe cohort.path=patients.csv cohort.outcome=died output=cohort.yaml
    cohortkg benchmark cohort=table cohort.path=patients.csv cohort.file=cohort.yaml
    cohortkg describe cohort=rdf cohort.path=graph.ttl cohort.labels=labels.csv cohort.outcome=died

The cohort file is saved even if some cells are refused, as the remedy is often a line in it. Any other
source, such as cohort=omop, has no cohort file: its features and its flow of patients are listed.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from cohortkg.api.describe import Description
    from cohortkg.cohort import Dataset

# Rich takes most of a millisecond to lay out a row.
_MAX_RICH_ROWS = 200


def run(invocation: Invocation) -> int:
    from cohortkg.api.describe import TableRefused, describe, describe_features, describe_rdf

    settings = invocation.config()
    options = dict(settings["cohort"])
    functions: dict[str, Callable[..., Description]] = {"load_table": describe, "load_rdf": describe_rdf}
    if (source := options.pop("_target_", "").rpartition(".")[2]) not in functions:
        if settings["output"]:
            raise InputError("Only tables and graphs have a cohort file. Remove output=.")
        dataset = create(settings, "cohort")
        _print(describe_features(dataset), dataset.name)
        _print_result(dataset)
        return 0
    try:
        description = functions[source](**options)
    except TableRefused as refusal:
        _print_and_save(refusal.description, settings)
        raise
    _print_and_save(description, settings)
    assert description.dataset is not None
    _print_result(description.dataset)
    return 0


def _print_and_save(description: "Description", settings: dict[str, Any]) -> None:
    _print(description.columns, str(settings["cohort"]["path"]))
    if len(description.events):
        _print(description.events, str(settings["cohort"]["events"]))
    if output := typed(settings["output"], str | None, "output"):
        saved = description.save(output, overwrite=typed(settings["overwrite"], bool, "overwrite"))
        source = "rdf" if settings["cohort"]["_target_"].endswith("load_rdf") else "table"
        print(f"Saved {saved}. Edit it, then give cohort={source} with cohort.path= and cohort.file={saved}.")


def _print(table: "pd.DataFrame", title: str) -> None:
    if len(table) <= _MAX_RICH_ROWS:
        print_table(table, title)
    else:
        print(title, table.to_string(index=False), "", sep="\n")


def _print_result(dataset: "Dataset") -> None:
    import pandas as pd

    if dataset.cleaning:
        steps = [(done, f"{count:,}") for done, count in dataset.cleaning.items()]
        print_table(pd.DataFrame(steps, columns=["cleaning step", "count"]))
    for step in dataset.exclusions:
        print(f"Patients left out, {step.reason}: {step.patients:,}")
    cohort = dataset.cohort
    print(
        f"The cohort has {len(cohort):,} patients, {len(cohort.features):,} features and "
        f"{len(cohort.observations):,} observations."
    )
