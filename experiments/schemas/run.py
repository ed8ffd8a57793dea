"""Schemas by models on neurovasc and SUPPORT2. Writes folds.csv, and prints the README's tables.

python experiments/schemas/run.py syn_data.csv support2.csv OUT [PART ...]
"""

import sys
from pathlib import Path

import pandas as pd

import cohortkg
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.models import as_model
from cohortkg.models.rgcn import RGCN
from cohortkg.template import shipped_templates

sys.path.append(str(Path(__file__).parents[1]))
from parts import run_part, table

SCORES = Path(__file__).with_name("folds.csv")
# What was not known on the third day of the study.
FOLLOW_UP = "death d.time slos sfdm2 charges totcst totmcst avtisst surv2m surv6m prg2m prg6m dnr dnrday"
FOLLOW_UP += " adlp adls adlsc"
SCHEMAS = shipped_templates()
# Each part: its models with their schemas, and how many of the ten folds it runs.
PARTS = {
    "main": (
        [*((model, "sphn") for model in ("xgboost", "logreg", "bag")), *(("rgcn", s) for s in SCHEMAS)],
        10,
    ),
    "geometric": ([("sage", "sphn"), ("gat", "sphn"), ("hgt", "sphn")], 1),
}


def distant_names(out):
    """Only values carry the signal. In two layers, `distant` brings the patient a value without its name."""
    dataset = cohortkg.generate_stays(values=3, categories=0, presence=0, timing=0, rare_codes=0)
    distant = cohortkg.load_template(Path(__file__).with_name("distant"))
    common = {"importance": False, "checks": cohortkg.Checks(allow=("reach",))}
    runs = [
        cohortkg.Run(model=as_model("xgboost"), **common),
        cohortkg.Run(model=RGCN(), schema=cohortkg.load_template("sphn"), **common),
        *(cohortkg.Run(model=RGCN(layers=layers), schema=distant, **common) for layers in (2, 5)),
    ]
    run_part("distant", dataset, runs, out, SCORES)


def main():
    neurovasc, support2, out, *wanted = sys.argv[1:]
    datasets = {
        "neurovasc": load_neurovasc(neurovasc),
        "support2": cohortkg.load_table(support2, outcome="hospdead", exclude=FOLLOW_UP.split()),
    }
    if not wanted or "distant" in wanted:
        distant_names(out)
    for part in [part for part in PARTS if not wanted or part in wanted]:
        pairs, count = PARTS[part]
        common = {"folds": cohortkg.Folds(only=tuple(range(count))), "importance": False}
        runs = [cohortkg.Run(model=as_model(m), schema=cohortkg.load_template(s), **common) for m, s in pairs]
        for name, dataset in datasets.items():
            run_part(f"{name} {part}", dataset, runs, out, SCORES)
    scores = pd.read_csv(SCORES)
    for name in ["distant", *datasets]:
        print(f"\n## {name}\n\n{table(scores[scores['part'].str.startswith(name)])}")


if __name__ == "__main__":
    main()
