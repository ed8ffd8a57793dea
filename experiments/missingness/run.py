"""Run all four methods under the same masks on four cohorts, and write runs.csv.

python experiments/missingness/run.py TABLES
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cohortkg.cohort import Dataset
from cohortkg.cohort.clinic import BIOMARKERS, generate_clinic
from cohortkg.cohort.table import load_table
from cohortkg.storage import write_csv
from cohortkg.stratify import METHODS, Settings
from cohortkg.stratify.missingness import study_missingness
from cohortkg.stratify.preparation import prepare

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
PATIENTS = 2_000
THYROID_TESTS = ("TSH", "T3", "TT4", "T4U", "FTI", "TBG")


def cohorts(tables: Path) -> Iterator[tuple[Dataset, Settings]]:
    yield load_table(tables / "dermatology/dermatology.data", file=EXAMPLES / "dermatology.yaml"), Settings()
    # dzclass is the label in four classes.
    support = load_table(
        tables / "support2/support2.csv", file=EXAMPLES / "support2.yaml", exclude=["dzclass"]
    )
    yield support, Settings(label="dzgroup")
    # These flags would turn each gap into an observation.
    flags = [f"{test}_measured" for test in THYROID_TESTS]
    thyroid = load_table(tables / "thyroid/thyroid0387.data", file=EXAMPLES / "thyroid.yaml", exclude=flags)
    yield thyroid, Settings()
    yield generate_clinic(), Settings(held_out=BIOMARKERS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder with dermatology/, support2/ and thyroid/")
    results = []
    for dataset, settings in cohorts(parser.parse_args().tables):
        prepared = prepare(dataset, settings)
        placed = np.flatnonzero(prepared.edges.degrees)
        k = len(prepared.label.classes)
        study = study_missingness(
            prepared.edges.select_patients(placed),
            k,
            prepared.label.codes[placed],
            methods=METHODS,
            rates=[0.5],
            seeds=range(5),
            patients=PATIENTS,
        )
        about = {"cohort": dataset.name, "patients": study.patients, "k": k, "driver": study.driver}
        results.append(pd.DataFrame({**about, **study.runs.round(4)}))
        write_csv(HERE / "runs.csv", pd.concat(results))


if __name__ == "__main__":
    main()
