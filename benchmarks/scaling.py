"""From a table to a report at several sizes, and how quickly input past a limit is refused.

python benchmarks/scaling.py [--patients N ...] [KEY=VALUE ...]
"""

import argparse
import contextlib
import io
import resource
import tempfile
from pathlib import Path

from measure import measure

MEMORY_CAP = 4 * 2**30


def command(*arguments: str) -> tuple[int, str]:
    from cohortkg.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
        return main(arguments), messages.getvalue()


def capped(*arguments: str) -> tuple[int, str]:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    return command(*arguments)


def write_table(patients: int, path: Path) -> None:
    """Generated stays, with ten columns of noise to bring a patient to about 30 observations."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    from cohortkg import generate_stays

    dataset, rng = generate_stays(patients, codes_per_family=1), np.random.default_rng(0)
    columns = {"patient": dataset.cohort.patients, "discharge": dataset.outcome.labels}
    for position, rows in dataset.cohort.observations.groupby("feature"):
        feature = dataset.cohort.features[position]
        cells = rows[{"quantity": "value", "category": "category", "event": "hours"}[feature.kind]]
        cells = cells.astype(str) if feature.kind == "category" else cells.fillna(1)
        columns[feature.name] = pa.array(cells.set_axis(rows["patient"]).reindex(range(patients)))
    columns |= {f"assay{number}": rng.normal(size=patients).round(2) for number in range(10)}
    csv.write_csv(pa.table(columns), path)


def summary(out: Path) -> tuple[int, float]:
    from cohortkg import load_results

    (study,) = load_results(out).studies
    return study.runs[0].graph.triples, study.score(study.runs[0])


def sizes(folder: Path, counts: list[int], settings: list[str]) -> None:
    print("| Patients | Triples | AUC | CPU s | CPU ms per patient | Peak GB | Folder MB |\n|" + "---:|" * 7)
    for patients in counts:
        table, out = folder / f"{patients}.csv", folder / str(patients)
        measure(write_table, patients, table)
        source = ["cohort=table", f"cohort.path={table}", "cohort.id=patient", "cohort.outcome=discharge"]
        job = ["schema=sphn", "model=rgcn", "threads=1", *settings]
        done = measure(command, "benchmark", *source, *job, f"out={out}")
        assert done.result[0] == 0, done.result[1]
        triples, score = summary(out)
        stored = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
        print(
            f"| {patients:,} | {triples:,} | {score:.3f} | {done.cpu_seconds:.0f} "
            f"| {1000 * done.cpu_seconds / patients:.2f} | {done.peak_gb:.1f} | {stored:.0f} |",
            flush=True,
        )


def limits(folder: Path) -> None:
    from cohortkg.files.grid import MAX_COLUMNS, MAX_ROWS
    from cohortkg.template.parsing import MAX_TEMPLATE_BYTES

    (folder / "long.csv").write_text("died,age\n" + "0,1\n" * (MAX_ROWS + 1))
    (folder / "wide.csv").write_text(
        "died," + ",".join(f"c{i}" for i in range(MAX_COLUMNS)) + "\n" + "0," * MAX_COLUMNS + "0\n"
    )
    (folder / "large").mkdir()
    (folder / "large/template.yaml").write_text("format: 1\n")
    (folder / "large/patterns.trig").write_text("#" * (MAX_TEMPLATE_BYTES + 1))
    table = ["cohort=table", "cohort.outcome=died"]
    cases = {
        f"over {MAX_ROWS:,} rows": [*table, f"cohort.path={folder / 'long.csv'}"],
        f"over {MAX_COLUMNS:,} columns": [*table, f"cohort.path={folder / 'wide.csv'}"],
        f"a template over {MAX_TEMPLATE_BYTES:,} bytes": [f"schema={folder / 'large'}"],
        "a million layers": ["model.layers=1000000"],
        "a billion runs": ["seed=range(0,1000000000)"],
    }
    print("\n| `benchmark` with | CPU s to answer | Peak GB |\n|---|---|---|")
    done = measure(command, "benchmark", "--help")
    print(f"| `--help` | {done.cpu_seconds:.1f} | {done.peak_gb:.1f} |")
    for name, overrides in cases.items():
        done = measure(capped, "benchmark", *overrides, f"out={folder / 'refused'}")
        assert done.result[0] == 2, done.result[1]
        print(f"| {name} | {done.cpu_seconds:.1f} | {done.peak_gb:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--patients", type=int, nargs="+", help="by default 10,000 and 100,000, and the limits"
    )
    parser.add_argument("settings", nargs="*", help="for `cohortkg benchmark`, such as 'folds.only=[0]'")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sizes(Path(folder), options.patients or [10_000, 100_000], options.settings)
        if not options.patients:
            limits(Path(folder))


if __name__ == "__main__":
    main()
