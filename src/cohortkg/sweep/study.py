"""The runs that share a cohort and its folds, and so can be compared."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Dataset, Outcome
from cohortkg.comparison.statistics import PairedTest, holm, paired_test, verdict
from cohortkg.errors import InputError
from cohortkg.sweep.graphs import GraphChecks
from cohortkg.sweep.store import FoldResult, RunRecord
from cohortkg.tasks.folds import Folds, Split
from cohortkg.tasks.metrics import auc, calibration_slope, scores

__all__ = ["MAX_ALL_PAIRS", "RunResult", "Study"]

# Beyond this many runs, testing every pair would leave Holm's adjustment no power.
MAX_ALL_PAIRS = 8
_SCORE_COLUMNS = [
    "run",
    "cohort",
    "schema",
    "time",
    "model",
    "seed",
    "fold",
    "auc",
    "epochs",
    "train_seconds",
]


@dataclass(frozen=True, eq=False)
class RunResult:
    """One run with all its seeds. `folds` holds what is stored, by seed and fold."""

    name: str
    records: list[RunRecord]
    folds: dict[tuple[int, int], FoldResult]
    graph: GraphChecks | None
    # The start of `name` that tells this run from those of other cohorts.
    prefix: str = ""

    @property
    def record(self) -> RunRecord:
        return self.records[0]

    @property
    def is_graph(self) -> bool:
        return self.record.graph is not None

    @property
    def allowed(self) -> list[str]:
        return sorted({name for record in self.records for name in record.allowed})

    def pooled(self) -> tuple[NDArray[np.int64], NDArray[np.floating]]:
        """Test patients and their probabilities under the first seed. Averaging seeds would flatter it."""
        first = [result for (seed, _), result in sorted(self.folds.items()) if seed == min(self.folds)[0]]
        return np.concatenate([r.patients for r in first]), np.concatenate([r.probabilities for r in first])


@dataclass(frozen=True, eq=False)
class Study:
    """`runs` have at least one stored fold; `missing` says what is lacking of each run that was asked for."""

    name: str
    dataset: Dataset
    folds: Folds
    runs: list[RunResult]
    missing: list[tuple[str, str]]

    @property
    def outcome(self) -> Outcome:
        return self.dataset.require_outcome()

    @cached_property
    def splits(self) -> list[Split]:
        return self.folds.split(self.outcome)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per run, seed and fold."""
        rows = [
            {
                "run": run.name,
                "cohort": self.name,
                **{key: run.record.settings.get(key, "") for key in ("schema", "time", "model", "ontology")},
                "seed": seed,
                "fold": fold,
                "epochs": result.epochs,
                "train_seconds": round(result.train_seconds, 3),
                **scores(self.outcome.labels[result.patients], result.probabilities),
                "allowed": "; ".join(run.allowed),
            }
            for run in self.runs
            for (seed, fold), result in sorted(run.folds.items())
        ]
        columns = dict.fromkeys([*_SCORE_COLUMNS, *(rows[0] if rows else [])])
        return pd.DataFrame(rows, columns=list(columns)).astype({"epochs": "Int64", "auc": float})

    @cached_property
    def fold_aucs(self) -> pd.DataFrame:
        """A column per run and a row per fold, with seeds averaged."""
        table = self.scores.pivot_table("auc", index="fold", columns="run")
        return table.reindex(columns=[run.name for run in self.runs])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Per run, best first: `auc`, its `sd` over folds, `folds`, `brier` and the calibration `slope`."""
        slopes = {}
        for run in self.runs:
            patients, probabilities = run.pooled()
            slopes[run.name] = calibration_slope(self.outcome.labels[patients], probabilities)
        aucs = self.fold_aucs
        brier = self.scores.groupby("run")["brier"].mean() if self.runs else {}
        table = {"auc": aucs.mean(), "sd": aucs.std(), "folds": aucs.count(), "brier": brier, "slope": slopes}
        return pd.DataFrame(table, index=aucs.columns).sort_values("auc", ascending=False, kind="stable")

    @cached_property
    def best_possible(self) -> float | None:
        """The AUC of the true probabilities on the folds that were run, for a generated cohort."""
        truth, labels = self.outcome.true_probabilities, self.outcome.labels
        tests = [self.splits[fold].test for fold in self.fold_aucs.index]
        return (
            None if truth is None or not tests else float(np.mean([auc(labels[t], truth[t]) for t in tests]))
        )

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row per pair, graph models first. Holm's adjustment covers all of them."""
        ordered = sorted(self.runs, key=lambda run: not run.is_graph)
        pairs = [
            pair for pair in combinations(ordered, 2) if len(ordered) <= MAX_ALL_PAIRS or _are_near(*pair)
        ]
        tests = ((a.name, b.name, self.compare(a, b)) for a, b in pairs)
        rows = [{"a": a, "b": b, **asdict(test)} for a, b, test in tests if test]
        table = pd.DataFrame(rows, columns=["a", "b", *(field.name for field in fields(PairedTest))])
        table.insert(table.columns.get_loc("p_equivalent"), "p_holm", holm(table["p_corrected"]))
        verdicts = list(map(verdict, table["difference"], table["p_holm"], table["p_equivalent"]))
        table.insert(table.columns.get_loc("p_equivalent"), "verdict", pd.Series(verdicts, dtype=str))
        return table

    def compare(self, a: RunResult, b: RunResult) -> PairedTest | None:
        """On the folds that both have; None if there is none."""
        for run in (a, b):
            for (_, fold), result in run.folds.items():
                if fold >= self.folds.n or not np.array_equal(result.patients, self.splits[fold].test):
                    raise InputError(
                        f"{run.name} was tested on other folds than those of {self.name}, so it cannot be "
                        "compared. Run it again with the same `folds` settings, in a new out=."
                    )
        differences = (self.fold_aucs[a.name] - self.fold_aucs[b.name]).dropna()
        ratio = np.mean([len(split.test) / len(split.train) for split in self.splits])
        return paired_test(differences, float(ratio)) if len(differences) else None


def _are_near(a: RunResult, b: RunResult) -> bool:
    """Whether two runs differ in one factor. To change the model is one, whatever settings come with it."""
    first, second = a.record.settings, b.record.settings
    differing = {key for key in first.keys() & second.keys() if first[key] != second[key]}
    return len({key for key in differing if "." not in key or key.split(".")[0] not in differing}) <= 1
