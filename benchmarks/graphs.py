"""Building and checking graphs, against rdflib in the same run.

python benchmarks/graphs.py [NEUROVASC]    # syn_data.csv or its folder; without it, the synthetic cohort
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyoxigraph
import rdflib
from measure import measure

from cohortkg.checks import check_proxies, verify, verify_graph
from cohortkg.cohort import Dataset
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_graph, write_graph
from cohortkg.graph.reading import read_graph
from cohortkg.template import load_template

PATIENTS = 10_000
SIZES = (100, 1_000, 10_000, 100_000)


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def dataset_of(source: str | None) -> Dataset:
    return load_neurovasc(source) if source else generate_stays(PATIENTS)


def build(source: str | None, path: Path) -> float:
    cohort = dataset_of(source).cohort
    return cpu_seconds(lambda: write_graph(build_graph(cohort, load_template("caresm")), path))[0]


def check_cohort(source: str | None, schema: str) -> float:
    dataset = dataset_of(source)

    def check():
        checked = verify(dataset.cohort, load_template(schema), outcome_names=[dataset.outcome.name])
        return [*checked.findings, *check_proxies(dataset.cohort, dataset.outcome)]

    seconds, findings = cpu_seconds(check)
    assert not findings, findings
    return seconds


def check_file(path: Path) -> float:
    seconds, checked = cpu_seconds(lambda: verify_graph(read_graph(path), patient_class="sio:SIO_000498"))
    assert not checked.findings, checked.findings
    assert checked.patients == PATIENTS
    return seconds


def rdflib_parse(path: Path) -> tuple[float, int]:
    seconds, graph = cpu_seconds(rdflib.Graph().parse, path, format="nt")
    return seconds, len(graph)


def rdflib_write(path: Path) -> float:
    """Only adding and writing are timed: rdflib is given its terms ready-made."""
    known = {}

    def node(term):
        if term not in known:
            is_literal = isinstance(term, pyoxigraph.Literal)
            known[term] = (
                rdflib.Literal(term.value, datatype=term.datatype.value)
                if is_literal
                else rdflib.URIRef(term.value)
            )
        return known[term]

    triples = [tuple(map(node, quad.triple)) for quad in pyoxigraph.parse(path=path)]

    def write():
        graph = rdflib.Graph()
        for triple in triples:
            graph.add(triple)
        graph.serialize(path.with_name("rdflib.nt"), format="nt", encoding="utf-8")

    return cpu_seconds(write)[0]


def find_leak(patients: int) -> tuple[float, int]:
    """One event of the last patient is moved past the landmark. The SHACL must see it, not only the table."""
    cohort = generate_stays(patients).cohort
    rows = cohort.observations.copy()
    late = np.flatnonzero(rows["hours"].notna())[-1]
    assert rows["patient"][late] == patients - 1
    rows.loc[late, "hours"] = cohort.landmark + 1
    seconds, checked = cpu_seconds(verify, replace(cohort, observations=rows), load_template("caresm"))
    assert [finding.patients for finding in checked.findings] == [cohort.patients[-1:]]
    assert [count.shape for count in checked.shapes if count.failing] == ["times before the landmark"]
    return seconds, checked.triples


def main() -> None:
    source = sys.argv[1] if len(sys.argv) > 1 else None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.nt"
        built, written, parsed = (
            measure(build, source, path),
            measure(rdflib_write, path),
            measure(rdflib_parse, path),
        )
        parsing, triples = parsed.result
        rows = [
            ("build and write", built, "add and write", written.result, written),
            (
                "build, and run all four checks",
                measure(check_cohort, source, "caresm"),
                "parse",
                parsing,
                parsed,
            ),
            ("read the file, and check it", measure(check_file, path), "parse", parsing, parsed),
        ]
    print(f"{PATIENTS:,} patients under CARE-SM, {triples:,} triples.\n")
    print("| cohortkg | CPU s | peak GB | rdflib | CPU s | peak GB | ratio |\n|---|---|---|---|---|---|---|")
    for job, ours, peer_job, seconds, peer in rows:
        print(
            f"| {job} | {ours.result:.2f} | {ours.peak_gb:.1f} | {peer_job} | {seconds:.1f} "
            f"| {peer.peak_gb:.1f} | {seconds / ours.result:.0f} |"
        )

    print("\n| synthetic patients | triples | CPU s to find the leak | µs per triple | peak GB |")
    print("|---|---|---|---|---|")
    for patients in SIZES:
        run = measure(find_leak, patients)
        seconds, triples = run.result
        print(
            f"| {patients:,} | {triples:,} | {seconds:.2f} | {seconds / triples * 1e6:.1f} "
            f"| {run.peak_gb:.1f} |"
        )


if __name__ == "__main__":
    main()
