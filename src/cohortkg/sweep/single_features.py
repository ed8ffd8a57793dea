"""What a cohort's strongest features, and its groups of features, reach alone on a study's folds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from cohortkg.cohort import Cohort
from cohortkg.cohort.rarity import SMALLEST_COUNT, first_rows
from cohortkg.cohort.summaries import measurement_of
from cohortkg.models import Table, tabulate
from cohortkg.models.design import Design
from cohortkg.models.single_feature import strongest_features
from cohortkg.storage import OutputFolder
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.runs import select_features
from cohortkg.sweep.store import stored
from cohortkg.sweep.study import Study
from cohortkg.tasks import Split
from cohortkg.template import TimeSetting
from cohortkg.template.layout import has_timestamps

__all__ = ["SingleFeature", "cross_table", "seen_cohort", "single_features"]

# With more distinct records than this, a score no longer stands for a small cross-table.
_FEW_PATTERNS = 12
_SHORTLIST, _COLUMNS_PER_GROUP = 12, 100
# More patients would barely move so small a model, or its score.
_MOST_PATIENTS = 10_000

Columns = NDArray[np.int64]
Kind = Literal["feature", "group"]


@dataclass(frozen=True)
class SingleFeature:
    """A feature with its summaries and its times, or a group or kind of features as `features=` names it.

    Attributes:
        scores: By test fold.
        score: Their mean.
        has_small_cell: Whether it takes few values, one of which only a few patients of some class have.
    """

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="strings")

    name: str
    kind: Kind
    scores: dict[int, float]
    score: float
    has_small_cell: bool


_STORED = TypeAdapter(list[SingleFeature])


def seen_cohort(study: Study) -> Cohort:
    """The cohort with the features that at least one of the study's runs was given."""
    lists = [run.record.settings["features"] for run in study.runs]
    return select_features(
        study.dataset.cohort, None if None in lists else sorted({f for own in lists for f in own})
    )


def single_features(study: Study, folder: OutputFolder) -> list[SingleFeature]:
    """The best first. Times count only if a run saw any. The result is kept in `folder`."""
    if not study.runs:
        return []
    folds = sorted({number for run in study.runs for number in run.numbers})
    is_timed = any(has_timestamps(run.record.settings["time"]) for run in study.runs)
    time: TimeSetting = "timestamps" if is_timed else "none"
    cohort = seen_cohort(study)
    key = key_of(study.runs[0].record.dataset, cohort.key, study.splits.key, folds, time, study.task)

    def screen() -> list[SingleFeature]:
        with threadpool_limits(1):
            found = _screen(study, cohort, tabulate(cohort, time), folds)
        return sorted(found, key=lambda one: -study.task.sign * one.score)

    return stored(folder.private / "single-features" / f"{key}.npz", _STORED, screen)


def cross_table(values: NDArray[np.floating], categories: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """Patients by value and category; None if the values are too many for a score to give those counts."""
    patterns = np.unique(values, return_inverse=True)[1]
    if patterns.max() >= _FEW_PATTERNS:
        return None
    present, columns = np.unique(categories, return_inverse=True)
    counts = np.zeros((patterns.max() + 1, len(present)), dtype=np.int64)
    np.add.at(counts, (patterns, columns), 1)
    return counts


def _screen(study: Study, cohort: Cohort, whole: Table, folds: list[int]) -> list[SingleFeature]:
    people = first_rows(study.dataset)
    recorded = np.bincount(whole[people].cells.indices, minlength=len(whole.names))
    table = whole.of_columns(np.flatnonzero(recorded >= SMALLEST_COUNT))
    if not table.names:
        return []
    splits = [study.splits[fold] for fold in folds]
    sample = _thinned(np.unique(np.concatenate([split.development for split in splits])))
    sets = _sets(table, cohort, strongest_features(table[sample], study.labels[sample], study.task))
    strata, found = study.task.categories(study.labels)[people], []
    for (name, kind), columns in sets.items():
        own = table.of_columns(columns)
        scores = _scores(study, own, sample, splits)
        is_small = _has_small_cell(own[people], strata)
        found.append(SingleFeature(name, kind, scores, study.mean(pd.Series(scores)), is_small))
    return found


def _scores(study: Study, table: Table, sample: NDArray[np.int64], splits: list[Split]) -> dict[int, float]:
    """One Newton step from the baseline: ridge regression of the task's residuals on the table.

    The encoding uses no label, so the folds share it.
    """
    tests = [_thinned(split.test) for split in splits]
    patients, design = np.unique(np.concatenate([sample, *tests])), Design(table, table[sample])
    encoded, scores = design.smooth(table[patients]), {}
    rows = encoded.toarray() if isinstance(encoded, sparse.csr_array) else encoded
    rows = rows - rows.mean(axis=0)
    sampled = rows[np.searchsorted(patients, sample)]
    products, sums = sampled.T @ sampled, sampled.sum(axis=0)
    for split, test in zip(splits, tests, strict=True):
        trains = np.isin(sample, split.development)
        labels, others = study.labels[sample[trains]], sampled[~trains]
        task, centre = study.task.for_training(labels), (sums - others.sum(axis=0)) / len(labels)
        residuals = task.residuals(labels)
        steps = np.zeros((len(sample), task.outputs), dtype=np.float32)
        steps[trains] = (residuals - residuals.mean(axis=0)) / np.maximum(residuals.var(axis=0), 1e-9)
        # A fold trains on most of the sample, so its products are the sample's less those of the others.
        penalised = products - others.T @ others - len(labels) * np.outer(centre, centre)
        penalised = penalised + np.eye(len(centre)) * len(centre) / 2
        weights = linalg.cho_solve(linalg.cho_factor(penalised), sampled.T @ steps)
        # Unlike a matrix product, this adds each patient's terms in one order, so equal records stay tied.
        raw = np.einsum("pc,co->po", rows[np.searchsorted(patients, test)] - centre, weights)
        scores[split.number] = task.score(study.labels[test], task.link(raw + task.initial_scores(labels)))
    return scores


def _sets(table: Table, cohort: Cohort, ranked: NDArray[np.int64]) -> dict[tuple[str, Kind], Columns]:
    """The strongest features, and the strongest columns of each group or kind that has several features."""
    sets: dict[tuple[str, Kind], Columns] = {
        (table.feature_names[feature], "feature"): table.columns_of([feature])
        for feature in ranked[:_SHORTLIST]
    }
    strength = np.zeros(len(table.feature_names), dtype=int)
    strength[ranked] = np.arange(len(ranked))
    distinct: list[set[int]] = []
    for name in dict.fromkeys([*(f.group for f in cohort.features), *(f.kind for f in cohort.features)]):
        names = {measurement_of(f.name) for f in cohort.features if name in (f.group, f.kind)}
        members = {feature for feature in ranked if table.feature_names[feature] in names}
        if 1 < len(members) < len(ranked) and members not in distinct:
            distinct.append(members)
            columns = table.columns_of(sorted(members))
            sets[name, "group"] = columns[
                np.argsort(strength[table.features[columns]], kind="stable")[:_COLUMNS_PER_GROUP]
            ]
    return sets


def _has_small_cell(table: Table, strata: NDArray[np.int64]) -> bool:
    counts = cross_table(table.fingerprints(), strata)
    return counts is not None and bool(counts[counts > 0].min() < SMALLEST_COUNT)


def _thinned(patients: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(patients)[:_MOST_PATIENTS])
