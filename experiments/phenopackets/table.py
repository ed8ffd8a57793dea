"""The table of the `phenopackets` experiment.

python experiments/phenopackets/table.py DIR    # copy the finished runs from out=DIR, then as below
python experiments/phenopackets/table.py        # print the table from folds.csv
"""

import sys
from pathlib import Path

import pandas as pd

FOLDS = Path(__file__).with_name("folds.csv")


def collect(out: Path) -> None:
    from cohortkg import load_results

    results = load_results(out)
    shares = {run.name: run.record.folds.train_share for study in results.studies for run in study.runs}
    scores = results.scores.assign(train_share=lambda rows: rows["run"].map(shares))
    scores = scores[scores.groupby("run")["fold"].transform("size") == 5]
    columns = ["train_share", "model", "ontology", "fold", "accuracy", "macro_f1"]
    scores[columns].round(6).to_csv(FOLDS, index=False)


def table() -> str:
    means = pd.read_csv(FOLDS).groupby(["model", "ontology", "train_share"], sort=False).mean()
    shares = sorted(means.index.unique("train_share"), reverse=True)
    lines = [
        f"| Model | HPO | {' | '.join(f'{share:.0%}' for share in shares)} |",
        "|---" * (2 + len(shares)) + "|",
    ]
    for (model, arm), rows in means.groupby(["model", "ontology"]):
        scores = rows.droplevel(["model", "ontology"]).loc[shares]
        cells = " | ".join(f"{row.accuracy:.3f} ({row.macro_f1:.3f})" for row in scores.itertuples())
        lines.append(f"| `{model}` | {'yes' if arm == 'ancestors' else 'no'} | {cells} |")
    return "\n".join(lines)


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(Path(sys.argv[1]))
    print(table())
