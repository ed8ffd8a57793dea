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
BOOSTING = {"xgboost": (XGBoost(), "sphn")}
# Each part: the set, how repeats are kept, how many of the ten folds it runs, and its runs by label.
PARTS = {
    "b": (
        "b",
        "summaries",
        5,
        BOOSTING | {f"rgcn/{s}": (RGCN(), s) for s in ("sphn", "meds", "bipartite", "caresm")},
    ),
}


def main():
    source, out, *wanted = sys.argv[1:]
    for part in wanted or PARTS:
        letter, repeated, count, models = PARTS[part]
        common = {"folds": cohortkg.Folds(only=tuple(range(count))), "importance": False}
        runs = [
            cohortkg.Run(model=model, schema=cohortkg.load_template(schema), label=label, **common)
            for label, (model, schema) in models.items()
        ]
        run_part(part, load_physionet2012(source, set=letter, repeated=repeated), runs, out, SCORES)
    for part, scores in pd.read_csv(SCORES).groupby("part"):
        print(f"\n## {part}\n\n{table(scores)}")


if __name__ == "__main__":
    main()
