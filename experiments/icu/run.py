"""Run the study on PhysioNet 2012, and write folds.csv. Finished folds are kept in OUT.

python experiments/icu/run.py FOLDER OUT [PART ...]
"""

import logging
import sys
from pathlib import Path

import pandas as pd
from attempts import Ensemble, FeatureDropout, PlainAdam, WithAdditivePath
from cohortkg.models.classifiers import Logistic

import cohortkg
from cohortkg.cohort.physionet2012 import load_physionet2012
from cohortkg.models.boosting import XGBoost
from cohortkg.models.rgcn import RGCN

# Each part: the sets, how repeats are kept, and the runs by label.
PARTS = {
    "defaults": (
        "ab",
        "summaries",
        {f"rgcn/{schema}": (RGCN(), schema) for schema in ("sphn", "caresm", "sphn_released")}
        | {"xgboost": (XGBoost(), "sphn"), "logreg": (Logistic(), "sphn")},
    ),
    "ablation": (
        "a",
        "summaries",
        {
            "no focus": (RGCN(focus=0), "sphn"),
            "no focus, plain Adam": (PlainAdam(), "sphn"),
            "no weight averaging": (RGCN(averaging=0), "sphn"),
            "no dropout": (RGCN(dropout=0), "sphn"),
            "shared encoder": (RGCN(encoder="shared"), "sphn"),
            "batches of 400": (RGCN(batch=400), "sphn"),
            "with an additive path": (WithAdditivePath(), "sphn"),
            "with feature dropout": (FeatureDropout(), "sphn"),
            "ensemble of three": (Ensemble(), "sphn"),
            "pretrained": (RGCN(pretraining=120, width=64), "sphn"),
        },
    ),
    "confirmation": ("b", "summaries", {"pretrained": (RGCN(pretraining=120, width=64), "sphn")}),
    "views": ("a", "single", {"single, means only": (RGCN(views=()), "sphn")}),
    "single": (
        "ab",
        "single",
        {"single": (RGCN(), "sphn"), "single, pretrained": (RGCN(pretraining=80, width=48), "sphn")},
    ),
}


def run_part(part: str, source: str, out: Path) -> pd.DataFrame:
    sets, repeated, models = PARTS[part]
    datasets = [load_physionet2012(source, set=letter, repeated=repeated) for letter in sets]
    runs = [
        (
            dataset,
            cohortkg.Run(
                model=model, schema=cohortkg.load_template(schema), label=label, importance=part == "defaults"
            ),
        )
        for dataset in datasets
        for label, (model, schema) in models.items()
    ]
    results = cohortkg.benchmark_runs(runs, out / part, threads=1)
    if not results.is_complete:
        sys.exit(f"Some runs of {part} are missing.")
    tables = []
    for letter, study in zip(sets, results.studies, strict=True):
        scores = study.scores.assign(
            part=part, set=letter, slope=study.scores["run"].map(study.summary["slope"])
        )
        tables.append(scores.assign(run=scores["run"].str.removeprefix(f"{study.name}: ")))
    return pd.concat(tables)[["part", "set", "run", "fold", "auc", "epochs", "slope"]]


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    source, out, *parts = sys.argv[1:]
    path = Path(__file__).with_name("folds.csv")
    for part in parts or PARTS:
        scores = run_part(part, source, Path(out))
        earlier = [pd.read_csv(path).query("part != @part")] if path.exists() else []
        pd.concat([*earlier, scores]).round(6).to_csv(path, index=False)


if __name__ == "__main__":
    main()
