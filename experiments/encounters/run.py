"""A positive and a negative control for encounters: python experiments/encounters/run.py OUT"""

import sys
from pathlib import Path

import pandas as pd

import cohortkg

HERE = Path(__file__).parent
SILENT = dict.fromkeys(["values", "categories", "presence", "timing", "rare_codes"], 0.0)
SIGNALS = {"encounters": {"encounters": 1.5}, "presence": {"presence": 1.5}}


def main(out: Path) -> None:
    scores, comparisons = [], []
    for name, dials in SIGNALS.items():
        results = cohortkg.benchmark(
            cohortkg.generate_stays(3000, seed=2, visits=2, name=name, **SILENT | dials),
            schemas=["omop", HERE / "omop_without_visits"],
            models=["rgcn", "bag", "logreg"],
            folds=cohortkg.Folds(n=10),
            features=["drug", "procedure"],
            importance=False,
            threads=1,
            out=out / name,
        )
        best = results.studies[0].best_possible
        scores.append(results.scores[["cohort", "run", "fold", "auc"]].assign(best_possible=best))
        comparisons.append(results.comparisons.assign(cohort=name))
    pd.concat(scores).round(6).to_csv(HERE / "folds.csv", index=False)
    pd.concat(comparisons).to_csv(HERE / "comparisons.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
