"""SPHN's official shapes on generated patients: the whole `validate` command, with any workers.

python benchmarks/shapes.py FOLDER [--patients 500] [--earlier SRC]

FOLDER holds shacl_2024-2.ttl and sphn_rdf_schema.ttl. SRC is the `src` folder of another release to time.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def cpu_seconds(folder: Path, patients: int, source: Path | None = None) -> float:
    settings = [f"shapes={folder / 'shacl_2024-2.ttl'}", f"vocabulary={folder / 'sphn_rdf_schema.ttl'}"]
    command = [sys.executable, "-m", "cohortkg", "validate", f"cohort.patients={patients}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | ({"PYTHONPATH": str(source)} if source else {})
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as out:
        arguments = [*command, "schema=sphn_released", *settings]
        subprocess.run(arguments, cwd=out, env=environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--patients", type=int, default=500)
    parser.add_argument("--earlier", type=Path)
    options = parser.parse_args()
    if options.folder is None:
        print("Skipped: this needs the folder of SPHN's shapes and schema.")
        return
    print("| Release | Patients | CPU s |\n|---|--:|--:|")
    sources = {"this": None} | ({"earlier": options.earlier.resolve()} if options.earlier else {})
    for name, source in sources.items():
        seconds = cpu_seconds(options.folder.resolve(), options.patients, source)
        print(f"| {name} | {options.patients:,} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
