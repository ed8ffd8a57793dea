"""How often is one of two equally good runs declared the better?

python experiments/false_verdicts/run.py    # run the cohorts, save cohorts.csv, and print the table
"""

import tempfile
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from cohortkg import Folds, Run, load_results
from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.models import as_model
from cohortkg.storage import OutputFolder
from cohortkg.sweep.runner import run_sweep

EQUAL, UNEQUAL = 200, 40
# Patients and events.
SIZES = [(60, 20), (150, 45), (300, 12), (500, 10), (1000, 30), (1000, 400), (3000, 600)]
DESIGNS = list(product((3, 5, 10), ("logreg", "logreg", "xgboost"), SIZES))
PANELS = {"a": ("a0", "a1", "a2"), "b": ("b0", "b1", "b2")}


def cohort(seed, patients, events, strength_of_b):
    """Two panels of three tests. With a strength of one they are exchangeable, so neither is the better."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(patients) < events).astype(np.int64)
    shifts = np.outer([1, strength_of_b], [0.9, 0.5, 0]).ravel()
    ids, names = [f"{number:04d}" for number in range(patients)], [*PANELS["a"], *PANELS["b"]]
    values = pd.DataFrame(rng.normal(size=(patients, 6)) + np.outer(labels, shifts), ids, names)
    rows = values.stack().rename_axis(["patient", "feature"]).reset_index(name="value")
    observed = Cohort.create(ids, [Feature(name, "quantity") for name in names], rows)
    return Dataset("panels", observed, Outcome("died", ("no", "yes"), labels))


def trial(seed, folds, model, size, strength_of_b):
    dataset = cohort(seed, *size, strength_of_b)
    runs = [
        (dataset, Run(model=as_model(model), features=panel, folds=Folds(n=folds), importance=False))
        for panel in PANELS.values()
    ]
    with tempfile.TemporaryDirectory() as out:
        results = load_results(out, run_sweep(runs, OutputFolder.open(out), threads=1))
        (test,) = results.comparisons.to_dict("records")
    design = {
        "equal": strength_of_b == 1,
        "patients": size[0],
        "events": size[1],
        "folds": folds,
        "model": model,
    }
    return {
        "seed": seed,
        **design,
        **{key: test[key] for key in ("difference", "p_plain", "p_holm", "verdict")},
    }


def table(trials):
    equal = trials[trials["equal"]]
    subsets = {
        "equally good, all": equal,
        "of those, at most 150 patients": equal[equal["patients"] <= 150],
        "of those, at most 4% events": equal[equal["events"] <= 0.04 * equal["patients"]],
        "of those, three folds": equal[equal["folds"] == 3],
        "control: one panel without signal": trials[~trials["equal"]],
    }
    lines = [
        "| Cohorts | How many | Declared better or worse (95% interval) | By the plain t-test |",
        "|---|---|---|---|",
    ]
    for name, rows in subsets.items():
        declared = int(rows["verdict"].isin(["better", "worse"]).sum())
        low, high = stats.binomtest(declared, len(rows)).proportion_ci()
        share = f"{declared}, or {declared / len(rows):.1%} ({low:.1%} to {high:.1%})"
        lines.append(f"| {name} | {len(rows)} | {share} | {(rows['p_plain'] < 0.05).mean():.1%} |")
    return "\n".join(lines)


if __name__ == "__main__":
    designs = [DESIGNS[at] for at in np.random.default_rng(0).permutation(len(DESIGNS))]
    trials = pd.DataFrame(
        trial(seed, *design, strength_of_b=int(seed < EQUAL))
        for seed, design in enumerate(islice(cycle(designs), EQUAL + UNEQUAL))
    )
    trials.to_csv(Path(__file__).with_name("cohorts.csv"), index=False, float_format="%.4g")
    print(table(trials))
