"""The benchmark of three models on cohorts of awkward shapes, side by side with release 0.1.0.

python benchmarks/hard_cohorts.py [COHORT ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from main_job import cpu_seconds, old_checkout, old_seconds, print_models

SWEEP = ("schema=sphn", "model=rgcn,xgboost,logreg", "folds.only=[0,1,2]", "threads=1")
PATIENTS = 2000


def outcome(risk, rng):
    return (1.5 * (risk - risk.mean()) / risk.std() + rng.logistic(size=len(risk)) > 0.5).astype(int)


def events_of(counts, rng):
    patients = np.arange(PATIENTS).repeat(counts)
    return pd.DataFrame({"patient_id": patients, "time": rng.uniform(0, 48, len(patients)).round(2)})


def wide(rng):
    """500 patients with 2,000 numbers"""
    table = pd.DataFrame(rng.normal(size=(500, 2000)).round(3)).add_prefix("gene")
    return table.assign(outcome=outcome(table.iloc[:, :5].sum(axis=1), rng)), None, []


def codes(rng):
    """2,000 patients with 30 of 5,000 codes"""
    events = events_of(30, rng)
    code = (5000 * rng.random(len(events)) ** 3).astype(int)
    risk = np.bincount(events["patient_id"], (rng.normal(size=5000) * (np.arange(5000) < 50))[code])
    return (
        pd.DataFrame({"outcome": outcome(risk, rng)}),
        events.assign(feature=np.char.add("code", code.astype(str))),
        [],
    )


def series(rng):
    """2,000 patients with five series of 50 values"""
    events = events_of(250, rng)
    vital, level = np.arange(len(events)) % 5, rng.normal(size=(PATIENTS, 5))
    values = (80 + 10 * level[events["patient_id"], vital] + 10 * rng.normal(size=len(events))).round()
    events = events.assign(feature=np.char.add("vital", vital.astype(str)), value=values)
    return (
        pd.DataFrame({"outcome": outcome(level[:, 0] - level[:, 1], rng)}),
        events,
        ["cohort.repeated=single"],
    )


def order(rng):
    """2,000 patients with 20 ordered events"""
    events = events_of(20, rng)
    drug = rng.permuted(np.tile(np.arange(40), (PATIENTS, 1)), axis=1)[:, :20].ravel()
    risk = np.bincount(events["patient_id"], (drug < 4) * events["time"])
    events["feature"] = np.char.add("drug", drug.astype(str))
    return pd.DataFrame({"outcome": outcome(risk, rng)}), events, ["time=relations"]


def classes(rng):
    """4,000 patients in 20 classes"""
    labels = rng.integers(20, size=4000)
    table = pd.DataFrame((0.4 * rng.normal(size=(20, 30))[labels] + rng.normal(size=(4000, 30))).round(2))
    return table.add_prefix("marker").assign(outcome=np.char.add("disease", labels.astype(str))), None, []


COHORTS = {make.__name__: make for make in (wide, codes, series, order, classes)}


def written(name, folder):
    """The settings of a cohort, whose files are then in the folder."""
    rng = np.random.default_rng(1)
    table, events, settings = COHORTS[name](rng)
    table.assign(age=rng.integers(20, 90, len(table))).rename_axis("patient_id").to_csv(
        folder / f"{name}.csv"
    )
    settings += ["cohort=table", f"cohort.path={folder / name}.csv", "cohort.outcome=outcome"]
    if events is None:
        return settings
    events.drop_duplicates(["patient_id", "time", "feature"]).to_csv(
        folder / f"{name}_events.csv", index=False
    )
    landmark = ["cohort.landmark=49", "cohort.all_at_risk=true", "cohort.baseline=[age]"]
    return [*settings, f"cohort.events={folder / name}_events.csv", *landmark]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", help=f"some of {', '.join(COHORTS)}")
    parser.add_argument("--keep", type=Path, help="a folder for results, where 0.1.0 is measured only once")
    options = parser.parse_args()
    names = options.cohorts or list(COHORTS)
    with tempfile.TemporaryDirectory() as temporary:
        new = Path(temporary)
        old, checkout = options.keep or new / "old", old_checkout(new / "checkout")
        old.mkdir(parents=True, exist_ok=True)
        print("| Cohort | CPU s of 0.1.0 | CPU s now | Times as fast |\n|---|---:|---:|---:|")
        for name in names:
            arguments = ["benchmark", *SWEEP, *written(name, old)]
            before = old_seconds(name, [*arguments, f"out={old / name}"], checkout, old)
            now = cpu_seconds([*arguments, f"out={new / name}"], None)
            print(f"| {COHORTS[name].__doc__} | {before:.1f} | {now:.1f} | {before / now:.1f} |", flush=True)
        print_models(names, old, new)


if __name__ == "__main__":
    main()
