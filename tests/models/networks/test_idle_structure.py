"""Facts that say nothing of the outcome must cost `rgcn` little more than they cost ridge regression."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.models import Training, tabulate
from cohortkg.models.linear import Logistic
from cohortkg.models.rgcn import RGCN
from cohortkg.tasks import Folds, Splits, task_of


def idle_cohort(kind, patients, features, each, seed):
    """One informative number, and `each` observations of idle features for every patient."""
    rng, count = np.random.default_rng(seed), patients * each
    ids, names = (
        np.array([f"p{n:05d}" for n in range(patients)]),
        np.array([f"x{n}" for n in range(features)]),
    )
    signal = rng.normal(size=patients).round(1)
    idle = pd.DataFrame({"patient": ids.repeat(each), "feature": np.resize(names, count)})
    if kind != "columns":
        idle = idle.assign(feature=rng.choice(names, count), hours=rng.uniform(0, 48, count).round(2))
    if kind != "events":
        idle["value"] = rng.normal(size=count).round(1)
    rows = pd.concat([pd.DataFrame({"patient": ids, "feature": "signal", "value": signal}), idle])
    listed = [Feature(name, "event" if kind == "events" else "quantity") for name in names.tolist()]
    cohort = Cohort.create(ids.tolist(), [Feature("signal", "quantity"), *listed], rows)
    labels = (signal + rng.normal(0, 1.25, patients) > 0.6).astype(np.int64)
    return Dataset(kind, cohort, Outcome("died", ("no", "yes"), labels))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("kind", "time", "size"),
    [
        ("events", "relations", (1200, 300, 12)),
        ("columns", "none", (450, 250, 250)),
        ("series", "timestamps", (450, 10, 150)),
    ],
)
def test_idle_structure_costs_at_most_three_points_of_auc(kind, time, size, seed, verified):
    dataset = idle_cohort(kind, *size, seed)
    task, labels = task_of(dataset.outcome, None, None), dataset.outcome.labels
    split = Splits.create(Folds(n=2), dataset, task)[0]

    def score(model, data):
        # One inner fold, to be quick.
        training = replace(Training.create(data, labels, split, task, 0), further_folds=())
        return task.score(
            labels[split.test], model.fit(data[split.development], training).predict(data[split.test])
        )

    network = score(RGCN(), RGCN().prepare(verified(dataset, RGCN(), "meds", time), 0))
    assert network > max(0.65, score(Logistic(), tabulate(dataset.cohort, time)) - 0.03)
