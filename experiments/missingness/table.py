"""Print the README's tables from runs.csv."""

from pathlib import Path

import pandas as pd

from cohortkg.report.stratify.text import difference_table, floor_table
from cohortkg.stratify import Settings
from cohortkg.stratify.missingness import floor_and_range


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def tables() -> list[str]:
    scores, differences = [], []
    for cohort, runs in pd.read_csv(Path(__file__).with_name("runs.csv")).groupby("cohort", sort=False):
        ari = floor_and_range(runs, "ari")[["floor", "range"]].map("{:z.3f}".format).add_prefix("ARI ")
        scores.append(floor_table(runs, "nmi").join(ari).assign(Hidden=cohort))
        differences.append(difference_table(runs, "nmi", Settings().method).assign(Hidden=cohort))
    return [
        markdown(pd.concat(parts).rename(columns={"Hidden": "Cohort"})) for parts in (scores, differences)
    ]


if __name__ == "__main__":
    print(*tables(), sep="\n\n")
