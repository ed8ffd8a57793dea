"""Proxies: features that are the outcome in disguise, and patients who appear twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.checks.findings import Finding
from cohortkg.cohort import Cohort, Outcome

__all__ = ["SEPARATING_AUC", "check_proxies"]

SEPARATING_AUC = 0.98
# The chance that a cohort without a proxy is refused, shared out over all the tests made.
_FALSE_ALARM = 0.001
_REMEDY = "Exclude it if it is only known once the outcome is. If it is truly known beforehand, allow it."


def check_proxies(cohort: Cohort, outcome: Outcome) -> list[Finding]:
    """Look at each feature alone: its presence, values, levels and times, against each class."""
    threshold = _FALSE_ALARM / (max(len(cohort.features), 1) * len(outcome.classes))
    shares = np.bincount(outcome.labels, minlength=len(outcome.classes)) / len(outcome.labels)
    findings = []
    for position, rows in cohort.observations.groupby("feature"):
        problem = next(_problems(rows, outcome, shares, threshold), None)
        if problem:
            findings.append(Finding("proxies", problem, _REMEDY, (cohort.features[position].name,)))
    return findings + _twins(cohort)


def _problems(rows: pd.DataFrame, outcome: Outcome, shares: NDArray, threshold: float) -> Iterator[str]:
    recorded = np.unique(rows["patient"])
    counts = np.bincount(outcome.labels[recorded], minlength=len(shares))
    for label, name in enumerate(outcome.classes):
        if counts[label] == len(recorded) and shares[label] ** len(recorded) < threshold:
            yield f"a feature is recorded only for patients of the class {name!r}"
    # A feature that is rarer than this cannot separate even the smallest class by its presence.
    if len(recorded) >= shares[shares > 0].min() * len(outcome.labels) / 2:
        present = np.isin(np.arange(len(outcome.labels)), recorded).astype(float)
        for label, name in enumerate(outcome.classes):
            if _separation(present, outcome.labels == label, threshold, either_way=True):
                yield f"whether a feature is recorded separates the class {name!r} from the rest"

    # The last value of a series is the likeliest to be contaminated, and the first time of an event.
    last, first = rows.drop_duplicates("patient", keep="last"), rows.drop_duplicates("patient")
    for what, column, chosen in (
        ("value", "value", last),
        ("level", "category", last),
        ("time", "hours", first),
    ):
        known = chosen[chosen[column].notna()]
        labels = outcome.labels[known["patient"]]
        for label in np.unique(labels):
            inside = labels == label
            score = _class_rates(known[column], inside) if what == "level" else known[column].to_numpy()
            if (auc := _separation(score, inside, threshold, either_way=what != "level")) is not None:
                yield f"a feature's {what} alone separates the class {outcome.classes[label]!r} (AUC {auc:.3f})"


def _class_rates(levels: pd.Series, inside: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each level's share of the class among the other half of the patients, so many levels gain nothing."""
    codes, distinct = pd.factorize(levels)
    rates = np.empty(len(codes))
    for half in (np.arange(len(codes)) % 2 == parity for parity in (0, 1)):
        hits, seen = (np.bincount(codes[~half], weights, len(distinct)) for weights in (inside[~half], None))
        rates[half] = ((hits + inside.mean()) / (seen + 1))[codes[half]]
    return rates


def _separation(
    score: NDArray, inside: NDArray[np.bool_], threshold: float, *, either_way: bool
) -> float | None:
    pairs = inside.sum() * (~inside).sum()
    if not pairs:
        return None
    auc = (stats.rankdata(score)[inside].sum() - inside.sum() * (inside.sum() + 1) / 2) / pairs
    auc = max(auc, 1 - auc) if either_way else auc
    separates = auc >= SEPARATING_AUC and stats.mannwhitneyu(score[inside], score[~inside]).pvalue < threshold
    return float(auc) if separates else None


def _twins(cohort: Cohort) -> list[Finding]:
    """Identical records whose measured values are too particular to coincide."""
    rows = cohort.observations
    hashes = (
        pd.util.hash_pandas_object(rows.drop(columns="patient"), index=False).groupby(rows["patient"]).sum()
    )
    alike = hashes.index[hashes.duplicated(keep=False)]
    if alike.empty:
        return []
    measured = rows.dropna(subset="value")
    frequency = measured.groupby(["feature", "value"]).transform("size") / measured.groupby(
        "feature"
    ).transform("size")
    measured = measured.assign(surprise=-np.log(frequency))[measured["patient"].isin(alike)]
    # One measurement may fill several summaries, so each distinct number counts once.
    surprise = measured.groupby(["patient", "value"])["surprise"].max().groupby("patient").sum()
    twins = surprise.index[surprise > np.log(len(cohort) ** 2 / _FALSE_ALARM)]
    if twins.empty:
        return []
    return [
        Finding(
            "proxies",
            "patients have identical records, so the same person may be in both training and test",
            "Keep one record per person.",
            patients=tuple(cohort.patients[i] for i in hashes[twins].sort_values(kind="stable").index),
        )
    ]
