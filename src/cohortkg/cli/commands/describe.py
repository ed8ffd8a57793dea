"""Show how a table is read, and save that as an editable cohort file.

    cohortkg describe cohort.path=patients.csv cohort.outcome=died output=cohort.yaml
    cohortkg benchmark cohort=table cohort.path=patients.csv cohort.file=cohort.yaml

The cohort file is saved even if some cells are refused, as the remedy is often a line in it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed, typed_arguments
from cohortkg.cli.config import Invocation
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError
from cohortkg.storage import output_file, write_text

if TYPE_CHECKING:
    from cohortkg.cohort import Dataset


def run(invocation: Invocation) -> int:
    from cohortkg.cohort.table import load_table, open_table
    from cohortkg.cohort.table.overview import overview

    settings = invocation.config()
    options = dict(settings["cohort"])
    if not options.pop("_target_", "").endswith(f".{load_table.__name__}"):
        raise InputError("Only tables can be described. Give cohort.path=FILE, and no other cohort=.")
    options = typed_arguments(load_table, options, "cohort.")
    output = _output(settings)
    loading = {name: options.pop(name) for name in ("landmark", "repeated") if name in options}

    source = open_table(**options)
    columns, features = overview(source)
    print_table(columns, str(options["path"]))
    if len(features):
        print_table(features, str(options["events"]))
    if output:
        write_text(output, source.cohort_file.to_yaml(), overwrite=True)
        print(f"Saved {output}. Edit it, then pass it as cohort.file={output}.")
    _print_result(source.load(**loading))
    return 0


def _output(settings: dict[str, Any]) -> Path | None:
    name = typed(settings["output"], str | None, "output")
    if name is None:
        return None
    output = Path(name).expanduser()
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"output={name} should end in .yaml, as it is a cohort file.")
    if output.exists() and not typed(settings["overwrite"], bool, "overwrite"):
        raise InputError(
            f"{output} is already there, and may hold your edits. Add overwrite=true to replace it."
        )
    return output_file(output, overwrite=True)


def _print_result(dataset: "Dataset") -> None:
    import pandas as pd

    if dataset.cleaning:
        treated = [(done, f"{count:,}") for done, count in dataset.cleaning.items()]
        print_table(pd.DataFrame(treated, columns=["cleaning step", "count"]))
    for step in dataset.exclusions:
        print(f"Patients left out, {step.reason}: {step.patients:,}")
    cohort = dataset.cohort
    print(
        f"The cohort has {len(cohort):,} patients, {len(cohort.features):,} features and "
        f"{len(cohort.observations):,} observations."
    )
