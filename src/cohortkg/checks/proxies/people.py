"""Rows of one person that no identifier joins, and that folds would therefore split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from cohortkg.checks.proxies.classes import Labels, contingency, overdispersion
from cohortkg.checks.proxies.values import FeatureValues
from cohortkg.cohort import Cohort, Outcome
from cohortkg.graph.grouping import factorize, group_ids

__all__ = ["RepeatedPeople", "find_identical_records", "find_repeated_people"]

_MIN_DISTINCT = 10
_CANDIDATES, _STARTS, _MAX_KEY = 10, 3, 5
# Larger sets of matching rows are sites or codes. One column alone needs smaller sets to stand for a person.
_MAX_ROWS, _MAX_ROWS_FOR_ONE_COLUMN = 100, 12
_SAMPLE = 5000
# Registries hold a few duplicates. Below both of these shares they cannot move a score noticeably.
_TWINS_IN_COHORT, _TWINS_IN_CLASS = 0.0005, 0.01


@dataclass(frozen=True, eq=False)
class RepeatedPeople:
    """Sets of rows that match on `features`. `patients` holds their positions, one set after another."""

    features: tuple[str, ...]
    people: int
    patients: NDArray[np.intp]


def find_repeated_people(
    features: Sequence[FeatureValues], outcome: Outcome, alpha: float
) -> RepeatedPeople | None:
    """Find measurements on which rows match exactly, and then share their class more than close rows do.

    An honest effect is smooth, so an exact match says no more about the class than a near one. The columns
    are chosen greedily from those whose classes are overdispersed, and a sign test compares the two matches.
    """
    labels, scored = outcome.labels, []
    for values in features:
        if values.feature.kind == "quantity":
            table = contingency(values.last, labels[values.patients], len(outcome.classes))[1]
            if _MIN_DISTINCT <= len(table) <= 0.97 * len(values.patients):
                scored.append((overdispersion(table), values))
    best = [values for score, values in sorted(scored, key=lambda pair: -pair[0])[:_CANDIDATES]]
    columns = [values.at(np.arange(len(labels))) for values in best]
    codes = [factorize(column)[0] for column in columns]
    # Shuffled, because a file may be sorted by its outcome.
    order = np.random.default_rng(0).permutation(len(labels))
    shuffled = [column[order] for column in codes]
    for start in range(min(_STARTS, len(best))):
        key = _grow_key(start, shuffled, labels[order])
        sets = reduce(_refine, (codes[i] for i in key))
        sizes = np.bincount(sets[sets >= 0])
        repeated = sizes[sizes > 1]
        if not len(repeated) or repeated.mean() > (_MAX_ROWS if len(key) > 1 else _MAX_ROWS_FOR_ONE_COLUMN):
            continue
        points = np.column_stack([columns[i] for i in key])
        if _exact_beats_near(sets, points, labels, alpha / (_CANDIDATES * len(scored))):
            rows = np.flatnonzero((sets >= 0) & (sizes[sets] > 1))
            names = tuple(sorted(best[i].name for i in key))
            return RepeatedPeople(names, len(repeated), rows[np.argsort(sets[rows], kind="stable")])
    return None


def _grow_key(start: int, codes: Sequence[Labels], labels: Labels) -> list[int]:
    """The columns on which matching rows agree most in their class."""
    key, sets = [start], codes[start]
    score = _agreement(sets, labels)
    while len(key) < min(_MAX_KEY, len(codes)):
        finer = {i: _refine(sets, column) for i, column in enumerate(codes) if i not in key}
        scores = {i: _agreement(candidate, labels) for i, candidate in finer.items()}
        chosen = max(scores, key=scores.__getitem__)
        if scores[chosen] < score:
            break
        key, sets, score = [*key, chosen], finer[chosen], scores[chosen]
    return key


def _refine(sets: Labels, column: Labels) -> Labels:
    """For each row the number of its matching set, or -1 if it lacks a value."""
    both, finer = (sets >= 0) & (column >= 0), np.full(len(sets), -1)
    finer[both] = factorize(sets[both] * (column.max() + 1) + column[both])[0]
    return finer


def _agreement(sets: Labels, labels: Labels) -> float:
    """How many more rows share the class of another row of their set than chance explains, standardised."""
    rows = np.flatnonzero(sets >= 0)
    # One plain sort of packed keys is several times faster than a stable `argsort`.
    keys = np.sort(sets[rows] << 32 | rows)
    agree = (np.diff(labels[keys & 0xFFFFFFFF]) == 0)[np.diff(keys >> 32) == 0]
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    return float((agree - chance).sum() / np.sqrt(max(len(agree), 1)))


def _exact_beats_near(sets: Labels, points: NDArray[np.float64], labels: Labels, alpha: float) -> bool:
    """Compare one row of each set with another of that set, and with one of the nearest other set."""
    order = np.random.default_rng(1).permutation(np.flatnonzero(sets >= 0))
    order = order[np.argsort(sets[order], kind="stable")]
    starts = np.flatnonzero(np.diff(sets[order], prepend=-1))
    if len(starts) < _MIN_DISTINCT:
        return False
    repeated = np.flatnonzero(np.diff(starts, append=len(order)) > 1)[:_SAMPLE]
    ranks = scipy.stats.rankdata(points[order[starts]], axis=0)
    nearest = scipy.spatial.KDTree(ranks).query(ranks[repeated], k=2)[1][:, 1]
    own = labels[order[starts[repeated]]]
    exact_differs, near_differs = (
        own != labels[order[starts[repeated] + 1]],
        own != labels[order[starts[nearest]]],
    )
    by_chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    # Where close rows agree too, the columns predict the class, which is another finding or none.
    if near_differs.mean() < 0.4 * by_chance or exact_differs.mean() > 0.6 * near_differs.mean():
        return False
    wins, discordant = int((near_differs & ~exact_differs).sum()), int((near_differs != exact_differs).sum())
    return bool(scipy.stats.binom.sf(wins - 1, discordant, 0.5) < alpha)


def find_identical_records(
    cohort: Cohort, labels: Labels, groups: Labels | None, alpha: float
) -> NDArray[np.intp]:
    """The positions of identical records that are too particular to coincide, and lie in different groups."""
    parts = [_fingerprints(batch) for batch in cohort.batches(1_000_000)]
    records, patterns = (pd.Series(np.concatenate(column)) for column in zip(*parts, strict=True))
    people = pd.Series(np.arange(len(cohort)) if groups is None else groups)
    alike = ((people.groupby(records).transform("nunique") > 1) & (records != 0)).to_numpy()
    if not alike.any():
        return np.flatnonzero(alike)
    # Categories and presence depend on each other, so they count as one pattern, by its share of patients.
    surprise = -np.log(patterns.map(patterns.value_counts(normalize=True)).to_numpy())
    numbers = []
    for column in ("value", "hours"):
        rows = cohort.observations[["patient", "feature", column]].dropna().rename(columns={column: "number"})
        features = rows["feature"].to_numpy()
        ties = group_ids(features, factorize(rows["number"])[0])
        share = np.bincount(ties)[ties] / np.bincount(features)[features]
        numbers.append(rows.assign(surprise=-np.log(share))[alike[rows["patient"]]])
    # One measurement may fill several summaries, and one time several rows, so each number counts once.
    each = pd.concat(numbers).groupby(["patient", "number"])["surprise"].max().groupby("patient").sum()
    surprise[each.index] += each.to_numpy()
    twins = records[alike & (surprise > np.log(len(cohort) ** 2 / 2 / alpha))]
    found = np.asarray(twins.sort_values(kind="stable").index, dtype=np.intp)
    shares = np.bincount(labels[found], minlength=labels.max() + 1) / np.maximum(np.bincount(labels), 1)
    matters = len(found) >= _TWINS_IN_COHORT * len(cohort) or shares.max() >= _TWINS_IN_CLASS
    return found if matters else found[:0]


def _fingerprints(cohort: Cohort) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Per patient, a hash of the whole record and one of it without its numbers; zero if it is empty."""
    rows = cohort.observations
    hashes = np.zeros((2, len(cohort)), dtype=np.uint64)
    for own, columns in zip(hashes, (rows.columns.drop("patient"), ["feature", "category"]), strict=True):
        np.add.at(
            own, rows["patient"].to_numpy(), pd.util.hash_pandas_object(rows[columns], index=False).to_numpy()
        )
    return hashes[0], hashes[1]
