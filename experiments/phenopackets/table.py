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
    lines = ["| Training cases | Model | HPO | Accuracy ± SD | Macro F1 ± SD |", "|---|---|---|---|---|"]
    for (share, model, arm), rows in pd.read_csv(FOLDS).groupby(
        ["train_share", "model", "ontology"], sort=False
    ):
        scores = " | ".join(
            f"{rows[name].mean():.3f} ± {rows[name].std():.3f}" for name in ("accuracy", "macro_f1")
        )
        lines.append(f"| {share:.0%} | `{model}` | {'yes' if arm == 'ancestors' else 'no'} | {scores} |")
    return "\n".join(lines)


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(Path(sys.argv[1]))
    print(table())
