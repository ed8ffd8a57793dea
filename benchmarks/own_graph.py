"""A user's own graph from file to report, at several sizes; and reading it, against rdflib's parser.

python benchmarks/own_graph.py [MILLIONS_OF_TRIPLES ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from measure import measure

TRIPLES_PER_PATIENT = 97
# rdflib needs about a gigabyte for each million triples, so it is given a small file.
RDFLIB_MILLIONS = 0.1


def write(millions: float, folder: Path) -> int:
    from cohortkg import build, generate_stays

    dataset = generate_stays(round(millions * 1e6 / TRIPLES_PER_PATIENT))
    return build(dataset, schema="sphn").save(folder / "graph.nt", outcomes=folder / "labels.csv")


def read_with_both(folder: Path) -> tuple[float, float]:
    import rdflib

    from cohortkg.graph.reading import read_graph

    start = time.process_time()
    ours = read_graph(folder / "graph.nt")
    middle = time.process_time()
    theirs = rdflib.Graph().parse(folder / "graph.nt")
    assert len(ours) == len(theirs)
    return middle - start, time.process_time() - middle


def file_to_report(folder: Path) -> tuple[float, float]:
    """The CPU seconds to load, and then to check, train one fold and report. Imports are not counted."""
    from cohortkg import Folds, benchmark, load_rdf
    from cohortkg.models.rgcn import RGCN

    start = time.process_time()
    dataset = load_rdf(folder / "graph.nt", labels=folder / "labels.csv", outcome="outcome")
    middle = time.process_time()
    # A fixed number of steps, so that early stopping does not blur how the cost grows.
    models, folds = [RGCN(steps=30), "logreg"], Folds(n=3, only=(0,))
    benchmark(
        dataset, schemas="as_is", models=models, folds=folds, importance=False, threads=1, out=folder / "out"
    )
    return middle - start, time.process_time() - middle


def main() -> None:
    print("| Triples | Load, CPU s | Check, train and report, CPU s | CPU s per million | Peak memory, GB |")
    print("|--:|--:|--:|--:|--:|")
    for millions in map(float, sys.argv[1:] or (1, 3, 10)):
        with tempfile.TemporaryDirectory() as folder:
            triples = measure(write, millions, Path(folder)).result
            run = measure(file_to_report, Path(folder))
        load, rest = run.result
        per_million = (load + rest) / triples * 1e6
        print(
            f"| {triples:,} | {load:.1f} | {rest:.1f} | {per_million:.1f} | {run.peak_gb:.2f} |", flush=True
        )
    with tempfile.TemporaryDirectory() as folder:
        triples = write(RDFLIB_MILLIONS, Path(folder))
        ours, theirs = read_with_both(Path(folder))
    print(f"\nReading {triples:,} triples takes {ours:.2f} CPU s, and {theirs:.2f} with rdflib.")


if __name__ == "__main__":
    main()
