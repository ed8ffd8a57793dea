"""Apply a saved model or saved clusters to new patients, as `cohortkg predict` does."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cohortkg.arguments import listed
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError, some_of
from cohortkg.report.stratify.replication import write_replication
from cohortkg.saved.clusters import FittedClusters
from cohortkg.saved.explanation import explain
from cohortkg.saved.folder import read_folder
from cohortkg.saved.matching import Matched, match
from cohortkg.saved.model import FittedModel
from cohortkg.saved.reading import read_patients
from cohortkg.storage import OutputFolder, output_file, protecting, write_csv
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.outcomes import survival_events
from cohortkg.stratify.replication import Replication, replicate

__all__ = ["Assignments", "PredictionResults", "ScoredPatients", "load_model", "predict"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class PredictionResults:
    """What `predict` returns.

    Attributes:
        predictions: A row per patient, in the order of the source's rows.
        allowed: The findings that the saved `checks.allow` let through.
    """

    predictions: pd.DataFrame
    allowed: tuple[str, ...]
    dataset: Dataset
    matched: Matched

    def __repr__(self) -> str:
        columns = ", ".join(self.predictions.columns[1:])
        return f"<{type(self).__name__}: {columns} of {len(self.predictions):,} patients>"

    @property
    def unseen(self) -> pd.DataFrame:
        """The levels, codes and features that no training patient had, and that were left out."""
        return self.matched.unseen

    @property
    def out_of_range(self) -> dict[str, int]:
        """By feature, how many values lie beyond all those of the training patients."""
        return self.matched.out_of_range

    def save(self, output: str | Path) -> Path:
        """Write the predictions as a CSV file that only its owner can read."""
        with protecting(getattr(self.dataset, "files", ())):
            write_csv(path := output_file(output), self.predictions)
        return path


@dataclass(frozen=True, eq=False, repr=False)
class ScoredPatients(PredictionResults):
    """From a model. `predictions` has `patient`, and then `p_CLASS` for each class, `risk` or `value`."""

    model: FittedModel

    def explain(self, patient: str) -> pd.DataFrame:
        """The patient's features, by how far each moved the prediction from that with an ordinary value."""
        with threadpool_limits(1):
            return explain(self.model, self.matched.cohort, str(patient))


@dataclass(frozen=True, eq=False, repr=False)
class Assignments(PredictionResults):
    """From clusters. `predictions` has `patient`, `cluster` and its `probability`, empty without an edge."""

    clusters: FittedClusters
    edges: Edges
    events: tuple[str, ...]

    @cached_property
    def replication(self) -> Replication | None:
        """Whether these patients, as a second cohort, have the same clusters; None if they are too few."""
        own, dataset = self.clusters, replace(self.dataset, cohort=self.matched.cohort)
        labels, k = own.rule.assign(self.edges).labels, len(own.rule.shares)
        return replicate(
            dataset, self.edges, labels, k=k, method=own.method, seed=own.seed, events=self.events
        )

    def save_report(self, out: str | Path) -> OutputFolder:
        """Write the shareable page on `replication`."""
        if self.replication is None:
            raise InputError("These patients are too few to tell whether they replicate the clusters.")
        folder = OutputFolder.open(out, "predict")
        with protecting(getattr(self.dataset, "files", ())):
            write_replication(self.replication, self.clusters.cohort.name, folder)
        return folder


def load_model(folder: str | Path) -> FittedModel | FittedClusters:
    """Open what `fit` or `stratify` saved. It runs no code from the folder."""
    with read_folder(folder) as opened:
        kinds: dict[str, Any] = {"model": FittedModel, "clusters": FittedClusters}
        return kinds[opened.manifest["kind"]].read(opened)


def predict(
    fitted: str | Path | FittedModel | FittedClusters,
    patients: str | Path | pd.DataFrame | Dataset | None = None,
    *,
    event: Sequence[str] = (),
    **settings: Any,
) -> ScoredPatients | Assignments:
    """Score new patients with a saved model, or assign them to saved clusters. They need no outcome.

    Args:
        fitted: The folder that `fit` or `stratify` wrote, or what it holds.
        patients: A file, folder or data frame, which is read as the training patients were; or a `Dataset`.
        event: For clusters, with an `outcome` and a `follow_up`: the classes that count as the event.
        settings: Those of the source that differ from the training patients', such as `events=FILE`.

    Raises:
        InputError: If a column is missing, or a feature is in another unit.
        CheckFailed: If one of the checks that the training patients passed refuses these.
    """
    own = fitted if isinstance(fitted, FittedModel | FittedClusters) else load_model(fitted)
    if isinstance(own, FittedModel):
        if listed(event):
            raise InputError("event= is for the survival curves of clusters. A model has its own outcome.")
        # The outcome's column is never read, so a patient without one is scored too.
        settings.pop("outcome", None)
    settings = {key: value for key, value in settings.items() if value is not None}
    if not isinstance(patients, Dataset):
        dataset = read_patients(own.cohort, patients, settings)
    elif settings:
        raise InputError(f"{min(settings)}= says how to read a file, and the Dataset has been read already.")
    else:
        dataset = patients
    matched = match(dataset, own.cohort)
    _log_differences(dataset, matched)

    def table(columns: dict[str, Any]) -> pd.DataFrame:
        rows = pd.DataFrame({"patient": matched.cohort.patients, **columns})
        order = slice(None) if dataset.source_rows is None else np.argsort(dataset.source_rows)
        return rows.iloc[order].reset_index(drop=True)

    if isinstance(own, FittedModel):
        with threadpool_limits(1):
            scores, allowed = own.score(matched.cohort)
        columns = dict(zip(own.task.columns, scores.T, strict=True))
        return ScoredPatients(
            table(columns), (*dict.fromkeys([*own.allowed, *allowed]),), dataset, matched, own
        )

    stated = [str(name) for name in listed(event)]
    if dataset.outcome and dataset.follow_up and dataset.outcome.name == own.outcome:
        stated = stated or [name for name in own.events if name in dataset.outcome.classes]
    events, (edges, allowed) = survival_events(dataset, stated), own.edges(matched.cohort)
    found = own.rule.assign(edges)
    numbers = pd.Series(found.labels + 1, dtype="Int64").where(found.labels >= 0)
    assigned = table({"cluster": numbers, "probability": found.confidence})
    return Assignments(assigned, tuple(allowed), dataset, matched, own, edges, events)


def _log_differences(dataset: Dataset, matched: Matched) -> None:
    for step in dataset.exclusions:
        log.warning(f"Patients without a prediction ({step.reason}): {step.patients:,}.")
    if len(unseen := matched.unseen):
        names = [
            f"{row.feature}{f' = {row.level}' if row.level else ''} ({row.patients:,})"
            for row in unseen.itertuples()
        ]
        log.warning(
            f"Left out, as no training patient had their level or code: {unseen['observations'].sum():,} "
            f"observations. With the number of patients: {some_of(names, 10)}."
        )
    if matched.out_of_range:
        counts = [f"{name} ({count:,})" for name, count in matched.out_of_range.items()]
        log.warning(
            f"Values beyond the training patients' range: {some_of(counts, 10)}. If many are, check the unit."
        )
    if empty := len(matched.cohort) - matched.cohort.observations["patient"].nunique():
        log.warning(f"Patients with no observation that the model knows: {empty:,}.")
