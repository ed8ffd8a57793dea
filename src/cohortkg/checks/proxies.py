"""Proxies: features that are the outcome in disguise, and patients who appear twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

from cohortkg.checks.findings import Finding
from cohortkg.cohort import Cohort, Outcome

__all__ = ["SEPARATING_AUC", "check_proxies"]

SEPARATING_AUC = 0.98
# The chance that a cohort without a proxy is refused, shared out over all the tests made.
_FALSE_ALARM = 0.001
# Per feature and class: presence twice, three kinds of number in order and in bands, and the level.
_TESTS = 9
_REMEDY = "Exclude it if it is only known once the outcome is. If it is truly known beforehand, allow it."

Counts = NDArray[np.int64]


def check_proxies(cohort: Cohort, outcome: Outcome) -> list[Finding]:
    """Look at each feature alone: its presence, values, levels and times, against each class."""
    bar = np.log(_FALSE_ALARM / (max(len(cohort.features), 1) * len(outcome.classes) * _TESTS))
    findings = []
    for position, at in sorted(cohort.observations.groupby("feature").indices.items()):
        if problem := next(_problems(cohort.observations.iloc[at], outcome, bar), None):
            findings.append(Finding("proxies", problem, _REMEDY, (cohort.features[position].name,)))
    return findings + _twins(cohort)


def _problems(rows: pd.DataFrame, outcome: Outcome, bar: float) -> Iterator[str]:
    """`bar` is the logarithm of the largest p-value that counts as beyond chance."""
    patients = rows["patient"].to_numpy()
    first = np.flatnonzero(np.diff(patients, prepend=-1))
    last = np.append(first[1:], len(rows)) - 1
    labels = outcome.labels[patients[first]]
    sizes, recorded = (np.bincount(of, minlength=len(outcome.classes)) for of in (outcome.labels, labels))
    for label, name in enumerate(outcome.classes):
        if (
            recorded[label] == len(first)
            and _log_tail(len(first), len(first), sizes[label], sizes.sum()) < bar
        ):
            yield f"a feature is recorded only for patients of the class {name!r}"
    for label, _ in _in_order(np.stack([sizes - recorded, recorded]), bar):
        yield f"whether a feature is recorded separates the class {outcome.classes[label]!r} from the rest"

    levels = rows["category"].cat.codes.to_numpy()
    values = rows["value"].to_numpy()
    # The last value of a series is the likeliest to be contaminated, and the first time of an event.
    for what, column in (
        ("level", np.where(levels < 0, np.nan, levels)[last]),
        ("value", values[last]),
        ("first value", values[first] if len(first) < len(rows) else np.full(len(first), np.nan)),
        ("time", rows["hours"].to_numpy()[first]),
    ):
        known = ~np.isnan(column)
        distinct, row = np.unique(column[known], return_inverse=True)
        cells = np.bincount(row * len(sizes) + labels[known], minlength=len(distinct) * len(sizes))
        table = cells.reshape(-1, len(sizes))
        if len(table) < 2:
            continue
        if what == "level":
            separated = [*_in_any_order(table, bar)]
        else:
            separated = [*_in_order(table, bar), *_in_any_order(_in_bands(table), bar)]
        for label, auc in separated:
            yield f"a feature's {what} alone separates the class {outcome.classes[label]!r} (AUC {auc:.3f})"


def _in_order(table: Counts, bar: float) -> Iterator[tuple[int, float]]:
    """The classes that lie at one end of a table of patients, by ascending score and class."""
    for label, inside in enumerate(table.T):
        outside = table.sum(axis=1) - inside
        for way in (1, -1):
            auc = _auc(inside[::way], outside[::way])
            if (
                auc >= SEPARATING_AUC
                and _best_cut(inside[::way], outside[::way]) + np.log(2 * len(table)) < bar
            ):
                yield label, auc


def _in_any_order(table: Counts, bar: float) -> Iterator[tuple[int, float]]:
    """The classes that some set of a table's rows holds. A patient is scored by the rest of their row."""
    sizes = table.sum(axis=1)
    for label, inside in enumerate(table.T):
        outside, share = sizes - inside, inside.sum() / sizes.sum()
        scores, row = np.unique(
            np.r_[inside - 1 + share, inside + share] / np.r_[sizes, sizes], return_inverse=True
        )
        own, others = np.split(row, 2)
        auc = _auc(np.bincount(own, inside, len(scores)), np.bincount(others, outside, len(scores)))
        order = np.argsort(inside / sizes)
        # Any of the 2^rows sets could have come out best.
        if auc >= SEPARATING_AUC and _best_cut(inside[order], outside[order]) + len(table) * np.log(2) < bar:
            yield label, auc


def _in_bands(table: Counts) -> Counts:
    """Join neighbouring rows into about as many bands as each has patients. A few codes stay apart."""
    sizes = table.sum(axis=1)
    bands = max(8, int(np.sqrt(sizes.sum())))
    if len(table) <= bands:
        return table
    band = (np.cumsum(sizes) - sizes / 2) * bands // sizes.sum()
    return np.add.reduceat(table, np.flatnonzero(np.diff(band, prepend=-1)))


def _auc(inside: NDArray, outside: NDArray) -> float:
    """From the patients in a class and out of it, at each score in ascending order."""
    pairs = inside.sum() * outside.sum()
    return float(inside @ (np.cumsum(outside) - outside / 2) / pairs) if pairs else 0.5


def _best_cut(inside: Counts, outside: Counts) -> float:
    """Fisher's exact test, as a logarithm, at the cut with the most of the class above it.

    A normal approximation would take one patient of a rare class with a rare value for a certainty.
    """
    hits, misses = np.cumsum(inside[::-1]), np.cumsum(outside[::-1])
    cut = np.argmax(hits / hits[-1] - misses / misses[-1])
    return _log_tail(hits[cut], hits[cut] + misses[cut], hits[-1], hits[-1] + misses[-1])


def _log_tail(hits: int, drawn: int, inside: int, patients: int) -> float:
    """The log of the chance that `drawn` random patients include at least `hits` of a class."""

    def log_choose(total: int, chosen: Counts | int) -> NDArray[np.float64]:
        return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)

    counts = np.arange(hits, min(drawn, inside) + 1)
    ways = log_choose(inside, counts) + log_choose(patients - inside, drawn - counts)
    return float(logsumexp(ways) - log_choose(patients, drawn))


def _twins(cohort: Cohort) -> list[Finding]:
    """Identical records that are too particular to coincide."""
    parts = [_fingerprints(batch) for batch in cohort.batches(1_000_000)]
    records, outlines = (pd.Series(np.concatenate(column)) for column in zip(*parts, strict=True))
    alike = records.duplicated(keep=False).to_numpy() & (records != 0).to_numpy()
    if not alike.any():
        return []
    # Categories and presence depend on each other, so they count as one pattern, by its share of patients.
    surprise = -np.log(outlines.map(outlines.value_counts(normalize=True)).to_numpy())
    rows, numbers = cohort.observations, []
    for at in rows.groupby("feature").indices.values():
        for column in ("value", "hours"):
            own = pd.DataFrame(
                {"patient": rows["patient"].to_numpy()[at], "number": rows[column].to_numpy()[at]}
            )
            own = own.dropna()
            share = own["number"].map(own["number"].value_counts(normalize=True))
            numbers.append(own.assign(surprise=-np.log(share))[alike[own["patient"]]])
    # One measurement may fill several summaries, and one time several rows, so each number counts once.
    each = pd.concat(numbers).groupby(["patient", "number"])["surprise"].max().groupby("patient").sum()
    surprise[each.index] += each.to_numpy()
    twins = records[alike & (surprise > np.log(len(cohort) ** 2 / 2 / _FALSE_ALARM))]
    if twins.empty:
        return []
    return [
        Finding(
            "proxies",
            "patients have identical records, so the same person may be in both training and test",
            "Keep one record per person.",
            patients=tuple(cohort.patients[i] for i in twins.sort_values(kind="stable").index),
        )
    ]


def _fingerprints(cohort: Cohort) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Per patient, a hash of the whole record and one of it without its numbers; zero if it is empty."""
    rows = cohort.observations
    hashes = np.zeros((2, len(cohort)), dtype=np.uint64)
    for own, columns in zip(hashes, (rows.columns.drop("patient"), ["feature", "category"]), strict=True):
        np.add.at(
            own, rows["patient"].to_numpy(), pd.util.hash_pandas_object(rows[columns], index=False).to_numpy()
        )
    return hashes[0], hashes[1]
