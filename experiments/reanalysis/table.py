"""Print the README's tables. Given the path of another report's folds.csv, print the first one for that."""

import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent


def table(path: Path = HERE / "folds.csv") -> str:
    folds = pd.read_csv(path).fillna({"allowed": ""})
    # With two cohorts in a report, a run's name starts with its cohort's.
    runs = dict(list(folds.groupby(folds["run"].str.split(": ").str[-1])))
    lines = [
        "| Run | Published AUC | Measured AUC | Difference | Tolerance | Accuracy | Refused by |",
        "|---|---|---|---|---|---|---|",
    ]
    for row in pd.read_csv(HERE / "published.csv").itertuples():
        published = f"{row.auc:.3f}" + ("" if pd.isna(row.sd) else f" ± {row.sd:.3f}")
        cells = ["not run", "", "", "", ""]
        if (own := runs.get(row.run)) is not None:
            difference = own["auc"].mean() - row.auc
            cells = [
                f"{own['auc'].mean():.3f} ± {own['auc'].std():.3f}"
                + ("" if len(own) == 10 else f" ({len(own)} scores)"),
                f"{difference:+z.3f}".replace("-", "−"),
                f"{'within' if abs(difference) <= row.tolerance else '**outside**'} {row.tolerance:g}",
                "" if own["accuracy"].isna().any() else f"{own['accuracy'].mean():.3f}",
                own["allowed"].iloc[0].replace(";", ","),
            ]
        lines.append(f"| {' | '.join([row.description, published, *cells])} |")
    return "\n".join(lines)


def dropout_table() -> str:
    """The rows whose signal is faint, under each kind of dropout."""
    varied = pd.read_csv(HERE / "dropout.csv")
    published = pd.read_csv(HERE / "published.csv", index_col="run")
    aucs = varied.groupby("run")["auc"]
    cells = aucs.agg(lambda a: f"{a.mean():.3f} ± {a.std():.3f}" + f" ({len(a)} folds)" * (len(a) != 10))
    lines = ["| Run | Published AUC | One mask | Eight masks | No dropout |", "|---|---|---|---|---|"]
    for run, row in published[published.index.isin(varied["run"].str.split("/").str[0])].iterrows():
        measured = [cells.get(run + change, "not run") for change in ("/1_mask", "/8_masks", "/no_dropout")]
        theirs = f"{row['auc']:.3f} ± {row['sd']:.3f}"
        lines.append(f"| {' | '.join([row['description'], theirs, *measured])} |")
    return "\n".join(lines)


def embeddings_table() -> str:
    aucs = pd.read_csv(HERE / "embeddings.csv").groupby("run")["auc"]
    rows = [f"| `{run}` | {own.mean():.3f} ± {own.std():.3f} |" for run, own in aucs]
    return "\n".join(["| Run | AUC |", "|---|---|", *rows])


if __name__ == "__main__":
    print(
        table(Path(sys.argv[1]))
        if sys.argv[1:]
        else f"{table()}\n\n{dropout_table()}\n\n{embeddings_table()}"
    )
