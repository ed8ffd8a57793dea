"""The runs that share a cohort and its folds, and so can be compared."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Dataset
from cohortkg.cohort.landmark import spelled_hours
from cohortkg.cohort.rarity import one_per_person, rare_features
from cohortkg.comparison.statistics import ALPHA, Comparison, Estimate, compare
from cohortkg.errors import InputError
from cohortkg.sweep.breakdowns import by_metric, by_subgroup, calibration
from cohortkg.sweep.contrasts import contrasts
from cohortkg.sweep.intervals import Intervals
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.store import FoldResult
from cohortkg.tasks import Labels, Predictions, Split, Splits, Task

__all__ = ["Study"]

_SETTING_COLUMNS = ("schema", "time", "model", "ontology")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """One command's runs on one cohort.

    Attributes:
        runs: Those with at least one stored fold.
        horizon: In the unit of the dataset's follow-up.
        missing: What is lacking of each run that was asked for, and why.
        earlier: The folder's other runs on these patients and folds. They enter no test and no answer.
    """

    name: str
    dataset: Dataset
    task: Task
    splits: Splits
    runs: list[RunResult]
    missing: list[tuple[str, str]] = field(default_factory=list)
    earlier: list[RunResult] = field(default_factory=list)
    horizon: float | None = None

    def __repr__(self) -> str:
        return f"<Study of {self.name}: {len(self.runs)} runs, {self.splits.design}>"

    @cached_property
    def labels(self) -> Labels:
        return self.task.labels(self.dataset)

    @property
    def landmark(self) -> str | None:
        hours = self.dataset.cohort.landmark
        return None if hours is None else spelled_hours(hours)

    def tests_as(self, other: "Study") -> bool:
        """Whether the two ask one question of the same test patients, as along a learning curve."""
        is_one_question = len({(own.dataset, own.task.name, own.horizon) for own in (self, other)}) == 1
        return is_one_question and np.array_equal(self.splits.is_tested, other.splits.is_tested)

    @cached_property
    def intervals(self) -> Intervals:
        return Intervals(self.task, self.labels, self.dataset.groups, self.splits)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return by_metric(self)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        return by_subgroup(self)

    @cached_property
    def people(self) -> Dataset:
        return one_per_person(self.dataset)

    @cached_property
    def rare_features(self) -> set[str]:
        """The features that reports may not name."""
        return rare_features(self.people.cohort)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per run, seed and fold. `score` repeats the column that `metric` names."""
        return self.scores_of(self.runs)

    def scores_of(self, runs: Sequence[RunResult]) -> pd.DataFrame:
        rows = [
            {
                "run": run.name,
                "cohort": self.name,
                **{key: run.record.settings.get(key, "") for key in _SETTING_COLUMNS},
                "seed": seed,
                "fold": fold,
                "epochs": result.epochs,
                "train_seconds": round(result.train_seconds, 3),
                **(scores := self.task.scores(self.labels[result.patients], result.predictions)),
                "metric": self.task.metric,
                "score": scores[self.task.metric],
                "allowed": "; ".join(run.allowed),
                **({"test_set": self.splits.names[fold]} if self.splits.names else {}),
            }
            for run in runs
            for (seed, fold), result in sorted(run.folds.items())
        ]
        first = [
            "run",
            "cohort",
            *_SETTING_COLUMNS[:3],
            "seed",
            "fold",
            self.task.metric,
            "epochs",
            "train_seconds",
        ]
        columns = dict.fromkeys([*first, *(rows[0] if rows else ["metric", "score"])])
        return pd.DataFrame(rows, columns=list(columns)).astype({"epochs": "Int64", "score": float})

    @property
    def predictions(self) -> pd.DataFrame:
        """A row per run, seed and test patient."""
        patients = np.array(self.dataset.cohort.patients, dtype=object)
        tables = [
            pd.DataFrame(
                {
                    "run": run.name,
                    "seed": seed,
                    "fold": fold,
                    "patient": patients[result.patients],
                    **self.task.readable(self.labels[result.patients]),
                    **dict(zip(self.task.columns, result.predictions.T, strict=True)),
                }
            )
            for run in self.runs
            for (seed, fold), result in sorted(run.folds.items())
        ]
        empty = pd.DataFrame(columns=["run", "seed", "fold", "patient", "outcome", *self.task.columns])
        return pd.concat(tables or [empty], ignore_index=True)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Per run and feature, the mean loss of score when it is permuted, and its `sd` over folds."""
        tables = []
        for run in self.runs:
            # A feature that a fold does not list moved nothing there.
            losses = pd.DataFrame([r.importance for r in run.folds.values() if r.importance]).fillna(0)
            table = pd.DataFrame(
                {"run": run.name, "feature": losses.columns, "importance": losses.mean(), "sd": losses.std()}
            )
            tables.append(table.sort_values(["importance", "feature"], ascending=[False, True]))
        empty = pd.DataFrame(columns=["run", "feature", "importance", "sd"])
        return pd.concat(tables or [empty], ignore_index=True)

    @cached_property
    def _fold_scores(self) -> dict[RunResult, pd.Series]:
        return {}

    def fold_scores(self, run: RunResult) -> pd.Series:
        """By fold, with seeds averaged; NaN for a site without events."""
        if run not in self._fold_scores:
            for (_, fold), result in run.folds.items():
                if fold >= len(self.splits) or not np.array_equal(result.patients, self.splits[fold].test):
                    raise InputError(
                        f"{run.name} was tested on other folds than those of {self.name}, so it cannot be "
                        "compared. Run it again with the same `folds` settings, in a new out=."
                    )
            scores = [self.task.score(self.labels[r.patients], r.predictions) for r in run.folds.values()]
            by_fold = pd.Series(scores).groupby(np.array([fold for _, fold in run.folds])).mean()
            self._fold_scores[run] = by_fold.where(self.intervals.weights[by_fold.index] > 0)
        return self._fold_scores[run]

    def estimate(self, run: RunResult, less: RunResult | None = None) -> Estimate | None:
        """A run's mean score, or its paired difference from another; None if they share no fold."""
        values = (self.fold_scores(run) - (0 if less is None else self.fold_scores(less))).dropna()
        return None if values.empty else self.intervals.estimate(values, run, less)

    def mean(self, by_fold: pd.Series) -> float:
        """Over the folds that have a score. Sites count by their events."""
        values = by_fold.dropna()
        weights = self.intervals.weights[values.index.to_numpy(int)]
        return float(values @ weights / weights.sum()) if weights.sum() else float("nan")

    def score(self, run: RunResult) -> float:
        return self.mean(self.fold_scores(run))

    def score_interval(self, run: RunResult) -> tuple[float, float, float]:
        """The score, and the ends of its 95% interval."""
        found = self.estimate(run)
        low, high = np.clip(found.interval(), *self.task.primary.bounds) if found else (np.nan, np.nan)
        return self.score(run), low, high

    def can_test(self, *runs: RunResult) -> bool:
        """Whether these runs share two folds, or the design's one test set."""
        shared = pd.concat(map(self.fold_scores, runs), axis=1).dropna()
        return len(shared) >= min(len(self.splits), 2)

    def tested_people(self, run: RunResult) -> tuple[Labels, Predictions]:
        """The labels and predictions of each tested person's first row, as rows of one person are alike."""
        patients, predictions = run.pooled()
        if self.dataset.groups is None:
            return self.labels[patients], predictions
        rows = np.sort(np.unique(self.dataset.groups[patients], return_index=True)[1])
        return self.labels[patients[rows]], predictions[rows]

    def test(
        self, pairs: Sequence[tuple[RunResult, RunResult]]
    ) -> dict[tuple[RunResult, RunResult], Comparison]:
        """Compare pairs of runs as one family of tests."""
        shared = {pair: found for pair in pairs if (found := self.estimate(*pair))}
        task, largest = self.task, float(np.ptp(self.task.primary.bounds))
        return dict(zip(shared, compare(list(shared.values()), task.margin, task.sign, largest), strict=True))

    @cached_property
    def tests(self) -> dict[tuple[RunResult, RunResult], Comparison]:
        """The `contrasts` of this study."""
        return self.test(contrasts(self.runs, self.ranking))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        rows = [{"a": a.name, "b": b.name, **asdict(test)} for (a, b), test in self.tests.items()]
        return pd.DataFrame(rows, columns=["a", "b", *(column.name for column in fields(Comparison))])

    @cached_property
    def validation_scores(self) -> dict[RunResult, float]:
        """NaN for the runs of release 0.1.0, which kept no predictions for validation patients."""
        scores = {}
        for run in self.runs:
            by_fold = [
                self.task.score(self.labels[self.splits[fold].validation], result.validation)
                for (_, fold), result in run.folds.items()
                if result.validation is not None
            ]
            scores[run] = float(pd.Series(by_fold, dtype=float).mean())
        return scores

    @property
    def is_ranked_on_validation(self) -> bool:
        return not np.isnan(list(self.validation_scores.values())).any()

    @property
    def validation_events(self) -> int:
        """The effective size of the sample on which runs are ranked."""
        folds = {number for run in self.runs for number in run.numbers}
        return sum(self.task.events(self.labels[self.splits[fold].validation]) for fold in folds)

    @cached_property
    def ranking(self) -> list[RunResult]:
        """The best run first, by its validation score. Any that a check would refuse come last."""
        scores = self.validation_scores
        if not self.is_ranked_on_validation:
            scores = {run: self.score(run) for run in self.runs}
        most = max((len(run.numbers) for run in self.runs), default=0)
        return sorted(
            self.runs,
            key=lambda run: (
                bool(run.allowed),
                len(run.numbers) < most,
                -self.task.sign * scores[run],
                run.name,
            ),
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per run, in the order of `ranking`, with its score, 95% interval and calibration."""
        rows = {
            run.name: (
                *self.score_interval(run),
                self.validation_scores[run],
                len(run.numbers),
                *calibration(self, run),
            )
            for run in self.ranking
        }
        columns = ["score", "ci_low", "ci_high", "validation", "folds"]
        columns += ["slope", "slope_error", "intercept", "intercept_error"]
        return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="run"), columns=columns)

    @cached_property
    def chance(self) -> RunResult:
        """A stand-in for a model that ignores every feature."""
        results = {
            (0, split.number): FoldResult(
                split.test, self.task.baseline(self.labels[split.train], len(split.test))
            )
            for split in self.splits
        }
        return replace(self.runs[0], name="chance", folds=results)

    def beats_chance(self, run: RunResult, among: int = 1) -> bool | None:
        """Whether its gain's interval, adjusted for being one `among` several, is above zero.

        None if only one of several folds was run.
        """
        # By a metric of ranks chance is a constant, so the interval is the one that the report shows.
        is_constant = self.task.primary.ignores_prevalence and self.task.primary.bounds == (0, 1)
        gain = self.estimate(run, None if is_constant else self.chance)
        if gain is None or not self.can_test(run):
            return None
        ends = np.nan_to_num(gain.interval(ALPHA / among), nan=gain.mean)
        ends -= self.score(self.chance) if is_constant else 0
        return bool((self.task.sign * ends > 0).all())

    def idle_fits(self, run: RunResult) -> int:
        """How many of its fits did no better than a model without features, on validation or test patients.

        One small set of patients often favours the baseline by chance, so both must.
        """

        def is_idle(split: Split, patients: NDArray[np.int64], predictions: Predictions | None) -> bool:
            labels = self.labels[patients]
            baseline = self.task.loss(labels, self.task.baseline(self.labels[split.train], len(labels)))
            return predictions is not None and self.task.loss(labels, predictions) >= baseline

        fits = [(self.splits[fold], result) for (_, fold), result in run.folds.items()]
        return sum(
            is_idle(split, split.validation, result.validation)
            and is_idle(split, split.test, result.predictions)
            for split, result in fits
        )

    @cached_property
    def best_possible(self) -> float | None:
        """The score of the true probabilities on the folds that were run, for a generated cohort."""
        truth = self.dataset.require_outcome().true_probabilities
        tests = [self.splits[fold].test for fold in sorted({n for run in self.runs for n in run.numbers})]
        if truth is None or not tests:
            return None
        return float(np.mean([self.task.score(self.labels[test], truth[test]) for test in tests]))
