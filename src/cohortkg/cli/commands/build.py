"""Write a cohort's graph under a schema.

    cohortkg build schema=caresm output=graph.nt
    cohortkg build cohort=table cohort.path=F schema=FOLDER time=both output=graph.ttl.gz

The ending names the format: .nt, .nq, .ttl, .trig, .rdf, .jsonld, .tsv (integer triples), each with or
without .gz, or .pt (PyTorch Geometric). Nothing is written if the graph would hold the outcome or
anything from the landmark on, or if the template would lose a value. `validate` runs all the checks.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.errors import InputError
from cohortkg.storage import OutputFolder, output_file, write_csv

if TYPE_CHECKING:
    from cohortkg.checks import Finding
    from cohortkg.cohort import Dataset
    from cohortkg.template import Template, TimeSetting

__all__ = ["run"]

log = logging.getLogger(__name__)


def run(invocation: Invocation) -> int:
    from cohortkg.checks import Checks
    from cohortkg.graph import build_batches, write_batches
    from cohortkg.graph.export import format_of, holds_named_graphs, table_paths
    from cohortkg.progress import track
    from cohortkg.template import TimeSetting

    config = invocation.config()
    template = chosen_template(config)
    time = typed(config["time"], TimeSetting, "time")
    checks = Checks(**typed_arguments(Checks, config["checks"], "checks."))
    output, outcomes = (_path(config, key) for key in ("output", "outcomes"))
    if output is None:
        name = "graph.nq" if template.names_graphs else "graph.nt"
        output = OutputFolder.open(str(config["out"]), "build").private / name
    written = table_paths(output) if format_of(output) == ".tsv" else [output]
    _refuse_overwriting([*written, *filter(None, [outcomes])], config["cohort"])

    dataset = create(config, "cohort")
    if outcomes:
        dataset.require_outcome()
    checks.refuse_unknown_names(dataset.cohort)
    for allowed in checks.gate(_findings(dataset, template, time, checks.outcome_terms)):
        log.warning("Let through by checks.allow: %s.", allowed)

    batches = track(build_batches(dataset.cohort, template, time), f"Building {template.name}")
    count = write_batches(batches, output)
    unit = "quads" if template.names_graphs and holds_named_graphs(output) else "triples"
    print(
        f"Wrote {count:,} {unit} of {len(dataset.cohort):,} patients under {template.name} "
        f"to {', '.join(map(str, written))}."
    )
    if outcomes:
        _write_outcomes(dataset, template, outcomes)
        print(f"Wrote the outcomes to {outcomes}.")
    return 0


def _path(config: dict[str, Any], key: str) -> Path | None:
    name = typed(config[key], str | None, key)
    return None if name is None else output_file(name)


def _refuse_overwriting(targets: list[Path], cohort: dict[str, Any]) -> None:
    taken = {
        Path(value).expanduser().resolve(): f"cohort.{key}"
        for key, value in cohort.items()
        if key in ("path", "events", "file", "labels") and isinstance(value, str)
    }
    for target in targets:
        if target.resolve() in taken:
            raise InputError(f"{target} is also {taken[target.resolve()]}. Write to another name.")
        taken[target.resolve()] = "the graph"


def _findings(
    dataset: "Dataset", template: "Template", time: "TimeSetting", outcome_terms: tuple[str, ...]
) -> Iterator["Finding"]:
    """Times are checked for everyone. Terms, and what a template loses, depend only on the concepts."""
    from dataclasses import replace

    from cohortkg.checks import Checks, check_cohort_leakage, verify
    from cohortkg.checks.findings import merge_findings
    from cohortkg.template.layout import covering_patients

    names = [dataset.outcome.name] if dataset.outcome else []
    found = verify(
        covering_patients(dataset.cohort),
        replace(template, shapes=()),
        time=time,
        outcome_names=names,
        checks=Checks(outcome_terms=outcome_terms),
    ).findings
    relevant = [finding for finding in found if finding.check in ("leakage", "accounting")]
    yield from merge_findings([*check_cohort_leakage(dataset.cohort, names), *relevant])


def _write_outcomes(dataset: "Dataset", template: "Template", path: Path) -> None:
    import pandas as pd

    from cohortkg.graph.building import patient_terms

    outcome, patients = dataset.require_outcome(), dataset.cohort.patients
    columns = {
        "patient": patients,
        "iri": [term[1:-1] for term in patient_terms(patients, template.patient)],
        "outcome": [outcome.classes[label] for label in outcome.labels],
    }
    write_csv(path, pd.DataFrame(columns))
