"""Train on RDF files as they are: disguised exports of `neurovasc`, and AIFB.

python experiments/own_graph/run.py neurovasc FOLDER    # holds the study's syn_data.csv
python experiments/own_graph/run.py aifb FOLDER         # aifb_stripped.nt.gz, trainingSet.tsv, testSet.tsv
"""

import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg import Checks, Folds, benchmark, build, load_rdf
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.graph import PatientGraph, write_graph
from cohortkg.models.rgcn import RGCN
from cohortkg.template.terms import RDF_TYPE

SCHEMAS = ("sphn", "caresm", "sphn_released")
SEEDS = range(5)


def disguised(graph: PatientGraph) -> PatientGraph:
    """With blank inner nodes, a vocabulary that says nothing but `rdf:type`, and its lines shuffled."""
    is_kept = graph.is_literal | graph.term_mask(np.r_[graph.patients, graph.numbers([RDF_TYPE])])
    terms = [
        term if kept else f"_:n{number}" if inner else f"<http://other.example/t{number}>"
        for number, (term, kept, inner) in enumerate(
            zip(graph.terms.to_pylist(), is_kept, graph.private, strict=True)
        )
    ]
    renamed = replace(graph, terms=pa.array(terms, pa.large_string()), provenance=None)
    return renamed.select(np.random.default_rng(0).permutation(len(graph)))


def neurovasc(folder: Path, out: Path) -> None:
    dataset = load_neurovasc(folder)
    for schema in SCHEMAS:
        built = build(dataset, schema=schema)
        write_graph(graph := disguised(built.graph()), out / "graph.nt")
        labels = built.outcomes()[["iri"]].assign(outcome=dataset.outcome.labels)
        own = load_rdf(out / "graph.nt", labels=labels, outcome="outcome")
        models, folds = ["rgcn", "xgboost"], Folds(n=10, only=(0, 1))
        results = benchmark(
            own, schemas="as_is", models=models, folds=folds, importance=False, out=out / schema
        )
        scores = results.scores.groupby("model")["score"].mean().round(3).to_dict()
        print(f"{schema}, {len(graph):,} triples: AUC {scores}", flush=True)


def aifb(folder: Path, out: Path) -> None:
    parts = {part: pd.read_csv(folder / f"{part}Set.tsv", sep="\t") for part in ("training", "test")}
    people = pd.concat(parts, names=["part", None]).reset_index("part")
    groups = people["label_affiliation"].map(lambda iri: re.sub(r".*/|instance", "", iri))
    labels = people[["person", "part"]].assign(affiliation=groups)
    dataset = load_rdf(folder / "aifb_stripped.nt.gz", labels=labels, outcome="affiliation")
    results = benchmark(
        dataset,
        schemas="as_is",
        models=[RGCN(direction="both", patience=None, steps=100, focus=0), "rgcn", "logreg"],
        seeds=list(SEEDS),
        folds=Folds(by="part", test=("test",)),
        metric="accuracy",
        checks=Checks(allow=("proxies",)),
        importance=False,
        out=out,
    )
    print(results.scores.groupby("run")["score"].agg(["mean", "min", "max"]).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"neurovasc": neurovasc, "aifb": aifb}[sys.argv[1]](Path(sys.argv[2]), Path(scratch))
