"""Print each run's AUC by landmark, from demo.csv or from the path of a report's folds.csv."""

import sys
from pathlib import Path

import pandas as pd

DEMO = Path(__file__).with_name("demo.csv")


def table(path: Path = DEMO) -> str:
    folds = pd.read_csv(path)
    names = folds["run"].str.split(": ").str[-1]
    # Seeds are averaged within a fold, as in the report.
    aucs = folds.groupby([names, "cohort", "fold"], sort=False)["auc"].mean()
    cells = aucs.groupby(["run", "cohort"], sort=False).agg(lambda a: f"{a.mean():.3f} ± {a.std():.3f}")
    grid = cells.unstack(sort=False).fillna("not run").rename_axis("Run").reset_index()
    rows = [grid.columns, ["---"] * grid.shape[1], *grid.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table(*map(Path, sys.argv[1:])))
