"""Run an experiment a part at a time, and keep each part's scores by fold in one CSV file."""

import logging
import sys
from pathlib import Path

import pandas as pd

from cohortkg.storage import OutputFolder
from cohortkg.sweep.results import load_results
from cohortkg.sweep.runner import run_sweep


def run_part(part, dataset, runs, out, path):
    """Replaces that part's rows in `path`. Finished folds are kept in `out`, and no report is written."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    index = run_sweep([(dataset, run) for run in runs], OutputFolder.open(out, "benchmark"), threads=1)
    results = load_results(out, index)
    if not results.is_complete:
        sys.exit(f"Some runs of {part} are missing.")
    scores = results.scores.assign(part=part)[["part", "run", "fold", "auc"]]
    earlier = [pd.read_csv(path).query("part != @part")] if Path(path).exists() else []
    pd.concat([*earlier, scores]).round(6).to_csv(path, index=False)


def table(scores, reference="xgboost"):
    """Markdown: each run's mean AUC, and its difference from the reference on the same folds."""
    aucs = scores.drop_duplicates(["run", "fold"]).pivot(index="fold", columns="run", values="auc")
    lines = [f"| Run | Folds | AUC | Less `{reference}` | Range over folds |", "|---|---|---|---|---|"]
    for run in scores["run"].unique():
        gain = (aucs[run] - aucs[reference]).dropna()
        cells = [f"{gain.mean():+.3f}", f"{gain.min():+.3f} to {gain.max():+.3f}" * (len(gain) > 1)]
        cells = ["", ""] if run == reference else cells
        lines.append(f"| `{run}` | {aucs[run].count()} | {aucs[run].mean():.3f} | {' | '.join(cells)} |")
    return "\n".join(lines)
