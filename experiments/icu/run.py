"""The networks against boosting on PhysioNet 2012. Writes folds.csv, and prints the README's tables.

python experiments/icu/run.py FOLDER OUT [PART ...]
"""

import sys
from pathlib import Path

import pandas as pd

import cohortkg
from cohortkg.cohort.physionet2012 import load_physionet2012
from cohortkg.models.boosting import XGBoost
from cohortkg.models.rgcn import RGCN

sys.path.append(str(Path(__file__).parents[1]))
from parts import run_part, table

SCORES = Path(__file__).with_name("folds.csv")
# Each part: the schemas, and how many of the ten folds of set B it runs.
PARTS = {
    "small": (("sphn", "caresm", "meds", "bipartite"), 10),
    "large": (("caresm_compiled", "omop", "sphn_released", "caresm_released", "fhir"), 3),
}


def main():
    source, out, *wanted = sys.argv[1:]
    dataset = load_physionet2012(source, set="b")
    for part in wanted or PARTS:
        schemas, count = PARTS[part]
        common = {"folds": cohortkg.Folds(only=tuple(range(count))), "importance": False}
        runs = [cohortkg.Run(model=RGCN(), schema=cohortkg.load_template(s), **common) for s in schemas]
        run_part(part, dataset, [cohortkg.Run(model=XGBoost(), **common), *runs], out, SCORES)
    print(table(pd.read_csv(SCORES)))


if __name__ == "__main__":
    main()
