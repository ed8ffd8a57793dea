"""A model that was fitted on a whole cohort, with all that it needs to score other patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cohortkg.checks import Checks, check_cohort_leakage
from cohortkg.cohort import Cohort
from cohortkg.graph.reading import graph_files
from cohortkg.models import Flattening, GraphModel
from cohortkg.models.catalogue import default_model
from cohortkg.progress import track
from cohortkg.saved import predictors
from cohortkg.saved.description import CohortDescription
from cohortkg.saved.folder import ModelFolder, write_folder
from cohortkg.saved.graphs import CheckedGraph, GraphSettings
from cohortkg.storage import protecting
from cohortkg.tasks import Predictions, Task

__all__ = ["FittedModel"]

# Scored at once. Beyond the cohort itself, memory is bounded by this.
BATCH_OBSERVATIONS = 250_000


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """What `cohortkg.fit` returns, and `cohortkg.predict` applies.

    Attributes:
        model: The model's name, such as `rgcn`.
        settings: Those of the run, what tuning chose and what the model `predicts`, for people to read.
        allowed: The findings that `checks.allow` let through in training.
        inputs: How patients become a table or a graph.
        files: The files that the training cohort was read from, which saving must not replace.
    """

    model: str
    settings: Mapping[str, Any]
    task: Task
    cohort: CohortDescription
    checks: Checks
    allowed: tuple[str, ...]
    inputs: Flattening | GraphSettings
    predictor: predictors.Predictor
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        schema = f"/{self.inputs.template.name}" if isinstance(self.inputs, GraphSettings) else ""
        size = f"{self.cohort.patients:,} patients and {len(self.cohort.features):,} features"
        return f"<FittedModel {self.model}{schema}: {self.task.name} of {self.task.outcome!r}, from {size}>"

    def score(self, cohort: Cohort) -> tuple[Predictions, list[str]]:
        """Check and score a cohort that has the model's features. Also gives what the checks let through.

        Raises:
            CheckFailed: If a check refuses the patients. No prediction is returned for any of them.
        """
        allowed, parts = self.checks.gate(check_cohort_leakage(cohort, [self.task.outcome])), []
        count = max(1, -(-len(cohort.observations) // BATCH_OBSERVATIONS))
        for batch in track(cohort.batches(BATCH_OBSERVATIONS), "Predicting", count):
            if isinstance(self.inputs, Flattening):
                parts.append(self.predictor(self.inputs.transform(batch)))
                continue
            graph = CheckedGraph(self.inputs, batch, self.task.outcome, self.checks)
            # What a shipped model prepares depends on none of its settings.
            model = default_model(self.model)
            assert isinstance(model, GraphModel)
            # Every shape had nodes to examine in training. A few new patients need not have them all.
            allowed += self.checks.gate(finding for finding in graph.findings if not finding.is_idle)
            parts.append(self.predictor(model.prepare(graph, 0)))
        return np.concatenate(parts, dtype=float), list(dict.fromkeys(allowed))

    def save(self, folder: str | Path) -> Path:
        """Write a folder that only its owner can read, and that every later release opens."""
        cohort, files = self.cohort.stored()
        checks, check_files = _stored_checks(self.checks)
        details = {
            "kind": "model",
            "model": self.model,
            "settings": self.settings,
            "task": predictors.task_state(self.task),
            "checks": checks,
            "allowed": self.allowed,
            "cohort": cohort,
        }
        state = {"predictor": predictors.predictor_state(self.predictor)}
        if isinstance(self.inputs, Flattening):
            state["flattening"] = predictors.flattening_state(self.inputs)
        else:
            details["graph"], template = self.inputs.stored()
            files |= template
        with protecting(self.files):
            return write_folder(folder, details, state, files | check_files)

    @classmethod
    def read(cls, folder: ModelFolder) -> Self:
        stored, state = folder.manifest, folder.state
        task, checks = predictors.task_from(stored["task"]), stored["checks"]
        return cls(
            stored["model"],
            stored["settings"],
            task,
            CohortDescription.read(folder),
            Checks(
                allow=tuple(checks["allow"]),
                diagnostic=checks["diagnostic"],
                outcome_terms=tuple(checks["outcome_terms"]),
                shapes=tuple(map(folder.file, checks["shapes"])),
                vocabulary=tuple(map(folder.file, checks["vocabulary"])),
            ),
            tuple(stored["allowed"]),
            GraphSettings.read(folder)
            if "graph" in stored
            else predictors.flattening_from(state["flattening"]),
            predictors.predictor_from(state["predictor"], task, stored["model"]),
        )


def _stored_checks(checks: Checks) -> tuple[dict[str, Any], dict[str, bytes]]:
    details: dict[str, Any] = {
        "allow": checks.allow,
        "diagnostic": checks.diagnostic,
        "outcome_terms": checks.outcome_terms,
    }
    files: dict[str, bytes] = {}
    for key, paths in (("shapes", checks.shapes), ("vocabulary", checks.vocabulary)):
        own = {f"{key}-{at}/{path.name}": path.read_bytes() for at, path in enumerate(graph_files(paths))}
        details[key] = list(own)
        files |= own
    return details, files
