"""Building a graph and writing it, in each format and with and without batches."""

import tempfile
import time
from pathlib import Path

from measure import measure

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_batches, build_graph, write_batches
from cohortkg.template import load_template

CASES = [(10_000, ending, True) for ending in (".nt", ".nt.gz", ".ttl", ".rdf", ".jsonld", ".tsv")]
CASES += [(60_000, ".nt", True), (60_000, ".nt", False)]


def export(patients: int, ending: str, batched: bool) -> tuple[int, float, int]:
    cohort, template = generate_stays(patients).cohort, load_template("caresm")
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        graphs = build_batches(cohort, template) if batched else [build_graph(cohort, template)]
        triples = write_batches(graphs, Path(folder) / f"graph{ending}")
        seconds = time.process_time() - start
        return triples, seconds, sum(file.stat().st_size for file in Path(folder).iterdir())


def main() -> None:
    print("| Patients | Triples | Ending | CPU seconds | Peak memory, GB | File, MB |")
    print("|--:|--:|---|--:|--:|--:|")
    for patients, ending, batched in CASES:
        run = measure(export, patients, ending, batched)
        triples, seconds, size = run.result
        name = f"`{ending}`" + ("" if batched else ", as one batch")
        print(
            f"| {patients:,} | {triples:,} | {name} | {seconds:.1f} | {run.peak_gb:.2f} | {size / 1e6:,.0f} |"
        )


if __name__ == "__main__":
    main()
