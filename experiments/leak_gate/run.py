"""Count the honest generated cohorts that the proxy check refuses, and the planted leaks that it finds."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from cohortkg import generate_stays
from cohortkg.checks import check_proxies
from cohortkg.cohort import Cohort, Feature, Outcome

COHORTS, LEAKS = 100, 20
DIALS = {"values": 3.0, "categories": 1.5, "presence": 1.5, "timing": 1.5, "order": 1.5, "rare_codes": 1.5}


def size(rng: np.random.Generator, smallest: int = 40) -> int:
    return int(np.exp(rng.uniform(np.log(smallest), np.log(5000))))


def stays(seed: int) -> tuple[Cohort, Outcome, float]:
    """The synthetic cohort without its landmark, so that no feature has the benefit of being known."""
    rng = np.random.default_rng(seed)
    dials = {name: rng.uniform(0, top) * (rng.random() < 0.7) for name, top in DIALS.items()}
    data = generate_stays(size(rng), seed=seed, **dials)
    features = tuple(replace(feature, baseline=False) for feature in data.cohort.features)
    outcome = data.require_outcome()
    truth = roc_auc_score(outcome.labels, outcome.true_probabilities, multi_class="ovr")
    return replace(data.cohort, features=features, landmark=None), outcome, truth


def table(
    rng: np.random.Generator, patients: int, prevalence: float
) -> tuple[pd.DataFrame, np.ndarray, float]:
    """Correlated, rounded and partly missing columns of five shapes, of which up to six set the risk."""
    width = int(np.exp(rng.uniform(np.log(3), np.log(120))))
    latent = rng.normal(size=(patients, width)) + rng.uniform(0, 1) * rng.normal(size=(patients, 1))
    shapes = [
        lambda z: (60 + 12 * z).round(),
        lambda z: np.exp(3 + z).round(),
        lambda z: (5 + z).round(2),
        lambda z: (z + 2).round().clip(0, 5),
        lambda z: np.digitize(z, [-1.5, 0, 1]).astype(str),
    ]
    frame = pd.DataFrame({f"v{i}": shapes[rng.integers(5)](z) for i, z in enumerate(latent.T)})
    risk = latent[:, :6] @ rng.normal(size=min(width, 6))
    risk *= rng.uniform(0, 2.2) / risk.std()
    noisy = risk + rng.logistic(size=patients)
    labels = (noisy > np.quantile(noisy, 1 - prevalence)).astype(np.int64)
    return (
        frame.mask(rng.random(frame.shape) < rng.uniform(0, 0.2)),
        labels,
        roc_auc_score(labels, expit(risk)),
    )


def as_cohort(frame: pd.DataFrame, labels: np.ndarray) -> tuple[Cohort, Outcome]:
    ids = [f"{i:06}" for i in range(len(frame))]
    kinds = {name: "quantity" if frame[name].dtype.kind in "fi" else "category" for name in frame}
    parts = [
        pd.DataFrame(
            {"patient": ids, "feature": name, "value" if kind == "quantity" else kind: frame[name].to_numpy()}
        ).dropna()
        for name, kind in kinds.items()
    ]
    cohort = Cohort.create(ids, [Feature(name, kind) for name, kind in kinds.items()], pd.concat(parts))
    return cohort, Outcome("died", ("0", "1"), labels)


def planted(kind: str, rng: np.random.Generator) -> tuple[Cohort, Outcome]:
    frame, labels, _ = table(rng, size(rng, 300), rng.uniform(0.15, 0.5))
    n = len(frame)
    if kind == "level":
        frame["x"] = np.where((labels == 1) & (rng.random(n) < 0.5), "a", rng.choice(["b", "c"], n))
    elif kind == "combination":
        frame["x"] = rng.normal(0, 3, n).round(2)
        frame["x2"] = (labels - frame["x"] + rng.normal(0, 0.25, n)).round(2)
    elif kind == "unnamed follow-up":
        end = rng.uniform(rng.uniform(0, 1000), 2000, n)
        frame["x"] = np.ceil(np.where(labels, end * rng.beta(1, rng.uniform(1, 2), n), end))
    else:
        frame["age"], frame["height"] = rng.integers(20, 90, n), rng.normal(170, 10, n).round()
        rows = np.repeat(np.arange(n // 3), rng.integers(1, 6, n // 3))
        fixed = frame.loc[rows, ["age", "height"]].reset_index(drop=True)
        frame, labels = fixed.join(frame.drop(columns=["age", "height"])), labels[rows]
    return as_cohort(frame, labels)


def cases() -> Iterator[tuple[str, int, Cohort, Outcome, float]]:
    for seed in range(COHORTS):
        yield "honest: synthetic", seed, *stays(seed)
        rng = np.random.default_rng([1, seed])
        frame, labels, truth = table(rng, size(rng), np.exp(rng.uniform(np.log(0.03), np.log(0.5))))
        yield "honest: table", seed, *as_cohort(frame, labels), truth
    for number, kind in enumerate(["level", "combination", "unnamed follow-up", "repeated people"]):
        for seed in range(LEAKS):
            yield f"leak: {kind}", seed, *planted(kind, np.random.default_rng([2, number, seed])), np.nan


def main() -> None:
    rows = []
    for kind, seed, cohort, outcome, truth in cases():
        start = time.process_time()
        findings = check_proxies(cohort, outcome)
        rows.append(
            {
                "kind": kind,
                "seed": seed,
                "patients": len(cohort),
                "features": len(cohort.features),
                "true_auc": round(truth, 3),
                "refused": bool(findings),
                "named": " ".join(name for finding in findings for name in finding.features),
                "cpu_s": round(time.process_time() - start, 2),
            }
        )
    runs = pd.DataFrame(rows)
    runs.to_csv(Path(__file__).with_name("runs.csv"), index=False)
    summary = {"cohorts": ("seed", "size"), "refused": ("refused", "sum"), "top_auc": ("true_auc", "max")}
    print(runs.groupby("kind").agg(**summary, median_cpu_s=("cpu_s", "median")))


if __name__ == "__main__":
    main()
