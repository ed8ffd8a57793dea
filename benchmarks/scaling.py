"""From a table to a report under CARE-SM at two sizes, and how quickly input past a limit is refused."""

import contextlib
import io
import resource
import tempfile
from pathlib import Path

from measure import measure

SIZES = (10_000, 100_000)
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
    import pandas as pd

    from cohortkg import generate_stays

    dataset = generate_stays(patients, codes_per_family=1)
    rows = dataset.cohort.to_frame()
    rows["cell"] = (
        rows["value"]
        .astype(object)
        .fillna(rows["category"].astype(object))
        .fillna(rows["hours"])
        .fillna("yes")
    )
    table = rows.pivot(index="patient", columns="feature", values="cell").set_axis(
        [f.name for f in dataset.cohort.features], axis=1
    )
    noise = pd.DataFrame(
        np.random.default_rng(0).normal(size=(patients, 10)).round(2), table.index
    ).add_prefix("assay")
    table.join(noise).assign(discharge=dataset.outcome.labels).to_csv(path)


def sizes(folder: Path) -> None:
    from cohortkg import load_results

    print(
        "| Patients | Triples | CPU s | Of which training `rgcn` | Peak GB | Folder MB | Time ratio |\n"
        + "|---" * 7
        + "|"
    )
    seconds = []
    for patients in SIZES:
        table, out = folder / f"{patients}.csv", folder / str(patients)
        write_table(patients, table)
        source = ["cohort=table", f"cohort.path={table}", "cohort.id=patient", "cohort.outcome=discharge"]
        done = measure(
            command, "benchmark", *source, "schema=caresm", "model=rgcn", "threads=1", f"out={out}"
        )
        assert done.result[0] == 0, done.result[1]
        seconds.append(done.cpu_seconds)
        (study,) = load_results(out).studies
        share = study.scores["train_seconds"].sum() / done.wall_seconds
        stored = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
        print(
            f"| {patients:,} | {study.runs[0].graph.triples:,} | {done.cpu_seconds:.0f} | {share:.0%} "
            f"| {done.peak_gb:.1f} | {stored:.0f} | {done.cpu_seconds / seconds[0]:.1f} |"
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
    with tempfile.TemporaryDirectory() as folder:
        sizes(Path(folder))
        limits(Path(folder))


if __name__ == "__main__":
    main()
