"""Write a cohort's graph under a schema.

    cohortkg build schema=caresm ontology=ancestors output=graph.nt
    cohortkg build cohort=table cohort.path=F schema=FOLDER time=both output=graph.ttl.gz
    cohortkg build cohort=rdf cohort.path=sphn.ttl cohort.patient_class=IRI schema=caresm    # converts

The ending names the format: .nt, .nq, .ttl, .trig, .rdf, .jsonld, .tsv (integer triples), each with or
without .gz, or .pt (PyTorch Geometric). Nothing is written if the graph would hold the outcome or
anything from the landmark on, or if the template would lose a value. `validate` runs all the checks.
"""

import logging
from pathlib import Path

from cohortkg.arguments import typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.storage import OutputFolder

__all__ = ["run"]

log = logging.getLogger(__name__)


def run(invocation: Invocation) -> int:
    from cohortkg.api.build import build
    from cohortkg.checks import Checks
    from cohortkg.graph.export import holds_named_graphs, output_paths

    config = invocation.config()
    template = chosen_template(config)
    checks = Checks(**typed_arguments(Checks, config["checks"], "checks."))
    output, outcomes = (typed(config[key], Path | None, key) for key in ("output", "outcomes"))
    if output is None:
        name = "graph.nq" if template.names_graphs else "graph.nt"
        output = OutputFolder.open(str(config["out"]), "build").private / name
    files = ", ".join(map(str, output_paths(output)))

    ontology = create(config, "ontology")
    built = build(
        create(config, "cohort"), schema=template, time=config["time"], ontology=ontology, checks=checks
    )
    for allowed in built.allowed:
        log.warning("Let through by checks.allow: %s.", allowed)
    count = built.save(output, outcomes=outcomes)
    unit = "quads" if template.names_graphs and holds_named_graphs(output) else "triples"
    print(f"Wrote {count:,} {unit} of {built.subject} to {files}.")
    for left_out in built.dataset.exclusions:
        print(f"Patients left out, {left_out.reason}: {left_out.patients:,}.")
    for step, times in built.conversion.items():
        print(f"From the source graph, {step}: {times:,}.")
    if outcomes:
        print(f"Wrote the outcomes to {outcomes}.")
    if built.not_verified:
        print(f"Not verified: {'; '.join(built.not_verified)}.")
    return 0
