"""Try settings on other diseases than the experiment's 44, and save their scores as development.csv.

python experiments/phenopackets/develop.py PHENOPACKETS hp.obo OUT
"""

import json
import sys
from pathlib import Path

from cohortkg import Checks, Folds, Run, benchmark_runs, load_phenopackets, load_template
from cohortkg.files.json_files import json_documents
from cohortkg.models.rgcn import RGCN
from cohortkg.models.tfidf import TfIdf
from cohortkg.ontology import CodeAncestors

CANDIDATES = {
    "tfidf": (TfIdf(), None),
    "tfidf with more dropout": (TfIdf(dropout=0.75, copies=16), None),
    "rgcn with no setting but focus=0.25": (RGCN(focus=0.25), "sphn"),
    "rgcn as in the experiment": (
        RGCN(width=64, focus=0, fact_dropout=0.75, balanced=True, patience=None, steps=300),
        "sphn",
    ),
}


def write_other_cases(source: Path, target: Path) -> None:
    tested = set(load_phenopackets(source, min_cases=20, min_publications=5).cohort.patients)
    others = (document.content for document in json_documents(source))
    target.write_text("".join(json.dumps(case) + "\n" for case in others if case["id"] not in tested))


if __name__ == "__main__":
    source, hpo, out = map(Path, sys.argv[1:])
    if not (cases := out.with_suffix(".jsonl")).exists():
        write_other_cases(source, cases)
    dataset = load_phenopackets(cases, min_cases=10, min_publications=4, excluded_findings=True)
    shared = {
        "ontology": CodeAncestors(files=(hpo,)),
        "folds": Folds(n=4),
        "metric": "accuracy",
        "checks": Checks(diagnostic=True),
        "importance": False,
    }
    runs = [
        (dataset, Run(model=model, schema=schema and load_template(schema), label=label, **shared))
        for label, (model, schema) in CANDIDATES.items()
    ]
    scores = benchmark_runs(runs, out, threads=1).scores
    means = scores.groupby("run", sort=False)[["accuracy", "macro_f1"]].mean().round(3)
    means.to_csv(Path(__file__).with_name("development.csv"))
    print(means)
