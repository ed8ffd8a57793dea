"""Every command and its Python function, on a small and a large input, side by side with release 0.1.0.

A command's seconds include starting Python. The functions of a release share one process, so theirs include
only what each imports while it runs. Where 0.1.0 lacks a function, the calls that its manual gave stand in.
They do less: 0.1.0 built a graph unchecked, and compared communities with no shuffles.
`main_job.py` times the commands `benchmark` and `describe`.

    python benchmarks/commands.py [--old CHECKOUT] [NAME ...]
"""

import argparse
import compileall
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from communities import edges
from main_job import cpu_seconds, old_checkout
from measure import measure

SIZES = (300, 10_000)
NEW_COMMANDS = ("draw", "fit", "predict")
SPARQL = "SELECT ?type (COUNT(*) AS ?nodes) { ?node a ?type } GROUP BY ?type"


def write_inputs(folder: Path, patients: int) -> None:
    """Twelve tests and four categories in three groups of patients, with a third of the cells blank."""
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=patients)
    tests = {f"test{i}": rng.normal(50 + 8 * (group == i % 3), 5).round(1) for i in range(12)}
    signs = {f"sign{i}": rng.choice(["mild", "moderate", "severe"], patients) for i in range(4)}
    table = pd.DataFrame(tests | signs).mask(rng.random((patients, 16)) < 1 / 3)
    table = table.assign(patient_id=range(patients), died=(rng.random(patients) < 0.2 + 0.1 * group) * 1)
    table.to_csv(folder / "patients.csv", index=False)
    edges(patients).to_csv(folder / "edges.csv", index=False)


def commands(inputs: Path, out: Path, patients: int) -> dict[str, list[str]]:
    path = f"cohort.path={inputs / 'patients.csv'}"
    table = ["cohort=table", path, "cohort.outcome=died"]
    return {
        "report": [f"out={out / 'benchmark'}"],
        "fit": [*table, f"output={out / 'model'}"],
        "predict": [f"fitted={out / 'model'}", path, f"out={out / 'predict'}"],
        "build": [*table, f"output={out / 'graph.nt'}"],
        "validate": [*table, f"out={out / 'validate'}"],
        "query": [*table, f"sparql={SPARQL}"],
        "template": [*table, "schema=sphn"],
        "draw": [*table, f"out={out / 'draw'}"],
        "neighbours": [f"cohort.patients={patients}", "ontology=ancestors", f"out={out / 'neighbours'}"],
        "stratify": [*table, f"out={out / 'stratify'}"],
        "communities": [f"edges={inputs / 'edges.csv'}", f"out={out / 'communities'}"],
    }


def functions(inputs: Path, out: Path, patients: int, is_old: bool) -> dict[str, Callable[[], object]]:
    """By the name of their command."""
    import cohortkg as kg
    from cohortkg.communities import Network, analyse
    from cohortkg.ontology import CodeAncestors
    from cohortkg.stratify import stratify

    path, graph = inputs / "patients.csv", out / "graph.nt"
    dataset, stays = kg.load_table(path, outcome="died"), kg.generate_stays(patients)
    pairs, sphn = pd.read_csv(inputs / "edges.csv"), kg.load_template("sphn")
    # Each name is imported on first use, which is not to be timed.
    for name in kg.__all__:
        getattr(kg, name)
    sweep = {"models": ["logreg"], "folds": kg.Folds(n=3), "threads": 1, "out": out / "benchmark"}
    both = {"benchmark": lambda: kg.benchmark(dataset, **sweep)}
    if is_old:
        return both | {
            "describe": lambda: kg.load_table(path, outcome="died"),
            "build": lambda: kg.write_graph(kg.build_graph(dataset.cohort, sphn), graph),
            "validate": lambda: kg.verify(dataset.cohort, sphn),
            "stratify": lambda: stratify(dataset),
            "communities": lambda: analyse(Network.create(pairs)),
        }
    return both | {
        "describe": lambda: kg.describe(path, outcome="died"),
        "report": lambda: kg.write_report(out / "benchmark"),
        "fit": lambda: kg.fit(dataset).save(out / "model"),
        "predict": lambda: kg.predict(out / "model", path),
        "build": lambda: kg.build(dataset).save(graph),
        "validate": lambda: kg.validate(dataset),
        "query": lambda: kg.query(dataset, SPARQL).to_frame(),
        "template": lambda: kg.inspect_template(sphn, dataset),
        "draw": lambda: kg.draw_patient(dataset).save(out / "draw"),
        "neighbours": lambda: kg.find_neighbours(stays, CodeAncestors()),
        "stratify": lambda: kg.find_subgroups(dataset),
        "communities": lambda: kg.find_communities(edges=pairs),
    }


def function_seconds(
    inputs: Path, out: Path, patients: int, checkout: Path | None, names: list[str]
) -> dict[str, float]:
    """In a fresh process. `benchmark` and `fit` always run, as `report` and `predict` read their output."""
    if checkout:
        sys.path.insert(0, str(checkout / "src"))
    logging.disable(logging.WARNING)
    seconds = {}
    for name, call in functions(inputs, out, patients, is_old=bool(checkout)).items():
        if name in (*names, "benchmark", "fit"):
            start = time.process_time()
            call()
            seconds[name] = time.process_time() - start
    return seconds


def cells(before: float | None, now: float | None) -> str:
    return " | ".join("" if x is None else f"{x:.2f}" for x in (before, now, before and before / now))


def main() -> None:
    known = ["describe", "benchmark", *commands(Path(), Path(), 0)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--old", type=Path, help="a checkout of 0.1.0; by default it is taken from git")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no command is named {', '.join(sorted(unknown))}")
    names = options.names or known
    sides = (f"{way}: CPU s of 0.1.0 | Now | Times as fast" for way in ("Command", "Function"))
    print(f"| Job | Patients | {' | '.join(sides)} |\n|---|" + "---:|" * 7)
    with tempfile.TemporaryDirectory() as temporary:
        checkout = options.old or old_checkout(Path(temporary, "checkout"))
        # As pip does when it installs a package.
        compileall.compile_dir(checkout / "src", quiet=1)
        for patients in SIZES:
            inputs = Path(tempfile.mkdtemp(dir=temporary))
            write_inputs(inputs, patients)
            releases = {inputs / "old": checkout, inputs / "new": None}
            called = [
                measure(function_seconds, inputs, out, patients, release, names).result
                for out, release in releases.items()
            ]
            for name in names:
                ran = [
                    cpu_seconds([name, *arguments], release)
                    if (arguments := commands(inputs, out, patients).get(name))
                    and not (release and name in NEW_COMMANDS)
                    else None
                    for out, release in releases.items()
                ]
                as_function = cells(*(seconds.get(name) for seconds in called))
                print(f"| `{name}` | {patients:,} | {cells(*ran)} | {as_function} |", flush=True)


if __name__ == "__main__":
    main()
