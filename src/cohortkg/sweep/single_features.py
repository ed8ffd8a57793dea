"""What a cohort's strongest features, and its groups of features, reach alone on a study's folds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError
from scipy import sparse
from sklearn.linear_model import ridge_regression
from threadpoolctl import threadpool_limits

from cohortkg.cohort import Cohort
from cohortkg.cohort.rarity import SMALLEST_COUNT, first_rows
from cohortkg.cohort.summaries import measurement_of
from cohortkg.models import Table, tabulate
from cohortkg.models.design import Design
from cohortkg.models.single_feature import strongest_features
from cohortkg.storage import OutputFolder, Unreadable, read_arrays, write_arrays
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.runs import select_features
from cohortkg.sweep.study import Study
from cohortkg.tasks import Predictions, Split
from cohortkg.template import TimeSetting
from cohortkg.template.layout import has_timestamps

__all__ = ["FEW_PATTERNS", "SingleFeature", "seen_cohort", "single_features"]

# With more distinct records than this, a score no longer stands for a small cross-table.
FEW_PATTERNS = 12
_SHORTLIST, _COLUMNS_PER_GROUP = 12, 100
# More training patients would barely move so small a model.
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
    path = folder.private / "single-features" / f"{key}.npz"
    try:
        return _STORED.validate_json(read_arrays(path)[0])
    except (Unreadable, ValidationError):
        with threadpool_limits(1):
            found = _screen(study, cohort, tabulate(cohort, time), folds)
        found.sort(key=lambda one: -study.task.sign * one.score)
        write_arrays(path, _STORED.dump_json(found).decode(), {})
        return found


def _screen(study: Study, cohort: Cohort, whole: Table, folds: list[int]) -> list[SingleFeature]:
    people = first_rows(study.dataset)
    recorded = np.bincount(whole[people].cells.indices, minlength=len(whole.names))
    table = whole.of_columns(np.flatnonzero(recorded >= SMALLEST_COUNT))
    if not table.names:
        return []
    sample = _thinned(np.arange(len(table)))
    sets = _sets(table, cohort, strongest_features(table[sample], study.labels[sample], study.task))
    used = np.unique(np.concatenate(list(sets.values())))
    table, sets = table.of_columns(used), {name: np.searchsorted(used, own) for name, own in sets.items()}
    scores = {
        fold: [
            study.task.score(study.labels[study.splits[fold].test], predictions)
            for predictions in _predict(study, table, list(sets.values()), study.splits[fold])
        ]
        for fold in folds
    }
    strata = study.task.categories(study.labels)[people]
    return [
        SingleFeature(
            name,
            kind,
            (by_fold := {fold: scores[fold][at] for fold in folds}),
            study.mean(pd.Series(by_fold)),
            _has_small_cell(table[people].of_columns(own), strata),
        )
        for at, ((name, kind), own) in enumerate(sets.items())
    ]


def _predict(study: Study, table: Table, sets: list[Columns], split: Split) -> list[Predictions]:
    """One Newton step from the baseline: ridge regression of the task's residuals on each set of columns."""
    train = _thinned(split.development)
    task = study.task.for_training(study.labels[train])
    design, labels = Design(table, table[train]), study.labels[train]
    rows, test = (sparse.csc_array(design.smooth(table[part]), dtype=float) for part in (train, split.test))
    residuals = task.residuals(labels)
    steps, predictions = residuals / np.maximum(residuals.var(axis=0), 1e-9), []
    for columns in sets:
        own = np.flatnonzero(np.isin(design.smooth_columns, columns))
        given = rows[:, own].toarray()
        centre = given.mean(axis=0)
        weights = ridge_regression(given - centre, steps, len(own) / 2, solver="cholesky", check_input=False)
        weights = weights.reshape(-1, len(own)).T
        predictions.append(task.link(test[:, own] @ weights - centre @ weights + task.initial_scores(labels)))
    return predictions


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
    # Shifted, as a stored zero must differ from a gap.
    cells = sparse.csr_array(
        (table.cells.data + np.pi, table.cells.indices, table.cells.indptr), table.cells.shape
    )
    patterns = pd.factorize(cells @ np.random.default_rng(0).random(len(table.names)))[0]
    counts = np.unique(patterns * (strata.max() + 1) + strata, return_counts=True)[1]
    return bool(patterns.max() < FEW_PATTERNS and counts.min() < SMALLEST_COUNT)


def _thinned(patients: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(patients)[:_MOST_PATIENTS])
