"""Look for proxies of any kind of outcome, by asking about the classes that it implies."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.checks.findings import Finding
from cohortkg.checks.proxies import check_proxies
from cohortkg.checks.proxies.values import feature_values
from cohortkg.cohort import Dataset, Outcome
from cohortkg.cohort.dataset import MAX_CLASSES

__all__ = ["check_dataset_proxies"]

# With fewer events, no feature can be shown to tell the early ones from the late.
_LEAST_EVENTS = 20


def check_dataset_proxies(dataset: Dataset, task: str = "classification") -> list[Finding]:
    """As `check_proxies`, for a dataset as a task reads it.

    A number is split at its median. For survival, a feature may give away whether the event happened, or
    when: so the patients with the event are also split at their median time.
    """
    outcome = dataset.require_outcome()
    if task == "regression" or len(outcome.classes) > MAX_CLASSES:
        values = np.asarray(pd.to_numeric(np.array(outcome.classes, dtype=object), errors="coerce"), float)
        halves = _halves(outcome.name, values[outcome.labels], "below the median", "above the median")
        findings = _check(replace(dataset, outcome=halves))
        return findings and _without_known(findings, dataset)
    findings = _check(dataset)
    if task == "survival" and outcome.labels.sum() >= _LEAST_EVENTS:
        events = dataset.excluding(outcome.labels == 0, "censored")
        assert events.follow_up is not None
        timing = _halves(outcome.name, events.follow_up.times, "early event", "late event")
        named = {name for finding in findings for name in finding.features}
        for finding in _check(replace(events, outcome=timing)):
            if new := tuple(name for name in finding.features if name not in named):
                findings.append(replace(finding, features=new))
    return findings


def _check(dataset: Dataset) -> list[Finding]:
    # A column that repeats the follow-up counts from admission, and not from the landmark.
    follow_up, landmark = dataset.follow_up, dataset.cohort.landmark or 0
    follow_up = follow_up and replace(follow_up, times=follow_up.times + landmark)
    findings = check_proxies(
        dataset.cohort, dataset.require_outcome(), groups=dataset.groups, follow_up=follow_up
    )
    names = dict(zip(dataset.cohort.patients, dataset.patient_names, strict=True))
    return [replace(found, patients=tuple(map(names.__getitem__, found.patients))) for found in findings]


def _without_known(findings: list[Finding], dataset: Dataset) -> list[Finding]:
    """An earlier value of a number, such as last year's weight, honestly separates its halves."""
    known, kept = {values.name for values in feature_values(dataset.cohort) if values.known}, []
    for finding in findings:
        if not finding.passes_if_diagnostic:
            kept.append(finding)
        elif others := tuple(name for name in finding.features if name not in known):
            kept.append(replace(finding, features=others))
    return kept


def _halves(name: str, values: NDArray[np.float64], lower: str, upper: str) -> Outcome:
    """Values at the median go to whichever side makes the halves more even."""
    median = np.median(values)
    is_upper = min(values > median, values >= median, key=lambda side: abs(side.mean() - 0.5))
    return Outcome(name, (lower, upper), is_upper.astype(np.int64))
