"""What became of the patients: keep it out of the graph, and compare it between the clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.checks.proxies import follow_up_features
from cohortkg.checks.proxies.follow_up import is_named_as_status
from cohortkg.cohort import Cohort, Dataset, Feature, FollowUp, Outcome
from cohortkg.comparison.group_tests import compare_held_out, patient_values
from cohortkg.errors import InputError
from cohortkg.stratify.levels import MAX_CODES, one_per_patient
from cohortkg.tasks.follow_up import event_classes

__all__ = [
    "LogRank",
    "Survival",
    "as_cohort",
    "compare_outcomes",
    "compare_survival",
    "outcome_features",
    "survival_events",
]


@dataclass(frozen=True)
class LogRank:
    chi_square: float
    degrees_of_freedom: int
    p: float


@dataclass(frozen=True, eq=False, repr=False)
class Survival:
    """Time to the event, by cluster, for the patients whose follow-up is recorded.

    Attributes:
        events: The classes of the outcome that count as the event. All others are censored.
        patients: `cluster` (from 1), `time` and `event` for each of them.
        curves: Kaplan-Meier estimates at each time of an event: `cluster`, `time`, `at_risk`, `events`,
            `survival`, and the pointwise 95% log-log interval `ci_low` to `ci_high`.
        log_rank: None if fewer than two clusters are at risk when an event happens.
    """

    follow_up: FollowUp
    events: tuple[str, ...]
    patients: pd.DataFrame
    curves: pd.DataFrame
    log_rank: LogRank | None


def outcome_features(dataset: Dataset) -> tuple[list[str], list[str]]:
    """The names of the features that seem to be outcomes, and of those that seem to be follow-up times."""
    cohort = dataset.cohort
    named = [f.name for f in cohort.features if is_named_as_status(f) and not f.baseline]
    found = {*named, *follow_up_features(cohort, dataset.outcome, dataset.follow_up)}
    for name in named:
        # Its values show which times end with it.
        values = patient_values(one_per_patient(cohort.select_features([name])), 0)
        labels, classes = pd.factorize(values, sort=True)
        if 2 <= len(classes) <= MAX_CODES:
            status = Outcome(name, tuple(map(str, classes)), labels)
            found |= set(follow_up_features(cohort.select_patients(values.index.to_numpy()), status, None))
    distinct = cohort.observations.groupby("feature")["value"].nunique()
    numeric = {cohort.features[position].name for position in distinct.index[distinct > MAX_CODES]}
    return sorted(found - numeric), sorted(found & numeric)


def survival_events(dataset: Dataset, stated: Sequence[str]) -> tuple[str, ...]:
    """The classes that count as the event. Empty if there are to be no survival curves."""
    if dataset.outcome and dataset.follow_up:
        return event_classes(dataset.outcome, stated)
    if stated:
        raise InputError("event= is for survival curves, which need cohort.outcome and cohort.follow_up.")
    return ()


def compare_outcomes(
    dataset: Dataset, events: tuple[str, ...], labels: NDArray[np.intp], seed: int
) -> tuple[pd.DataFrame | None, Survival | None]:
    """The outcome's row of `compare_held_out`, and the survival curves, as far as the dataset allows."""
    outcome, follow_up = dataset.outcome, dataset.follow_up
    if outcome is None:
        return None, None
    test = compare_held_out(as_cohort(outcome, dataset.cohort.patients), labels, seed)
    return test, compare_survival(follow_up, outcome, events, labels) if events and follow_up else None


def as_cohort(outcome: Outcome, patients: Sequence[str]) -> Cohort:
    """The outcome as a cohort's only feature, for the tests and tables that features get."""
    classes = np.array(outcome.classes, dtype=object)[outcome.labels]
    rows = pd.DataFrame({"patient": patients, "feature": outcome.name, "category": classes})
    return Cohort.create(patients, [Feature(outcome.name, "category")], rows)


def compare_survival(
    follow_up: FollowUp, outcome: Outcome, events: tuple[str, ...], labels: NDArray[np.intp]
) -> Survival:
    """Kaplan-Meier curves and the log-rank test. `labels` are the patients' clusters, from 0."""
    # Imported here, as statsmodels takes a second to load.
    from statsmodels.duration.survfunc import SurvfuncRight, survdiff

    happened = np.isin(outcome.classes, events)[outcome.labels]
    patients = pd.DataFrame({"cluster": labels + 1, "time": follow_up.times, "event": happened}).dropna()
    if (patients["time"] < 0).any():
        raise InputError(
            f"The follow-up {follow_up.name!r} is negative for some patients. Correct or blank it."
        )
    columns = ["cluster", "time", "at_risk", "events", "survival", "error"]
    rows = []
    for number, own in patients.groupby("cluster"):
        if own["event"].any():
            fit = SurvfuncRight(own["time"].to_numpy(), own["event"].to_numpy(int))
            steps = zip(
                fit.surv_times, fit.n_risk, fit.n_events, fit.surv_prob, fit.surv_prob_se, strict=True
            )
            rows += [(number, *step) for step in steps]
    curves = pd.DataFrame(rows, columns=columns, dtype=float).astype(
        dict.fromkeys(columns[:1] + columns[2:4], int)
    )
    survival = curves["survival"].where(curves["survival"] > 0)
    power = np.exp(stats.norm.isf(0.025) * curves.pop("error") / (survival * -np.log(survival)))
    curves = curves.assign(ci_low=survival**power, ci_high=survival ** (1 / power))

    # A cluster that has left before the first event adds nothing, and would make the covariance singular.
    first_event = patients.loc[patients["event"], "time"].min()
    tested = patients[patients.groupby("cluster")["time"].transform("max") >= first_event]
    log_rank, clusters = None, tested["cluster"].nunique()
    if (
        clusters > 1
        and (~tested["event"] | (tested["time"] > first_event))[tested["time"] >= first_event].any()
    ):
        statistic = survdiff(*(tested[name].to_numpy(float) for name in ("time", "event", "cluster")))[0]
        # statsmodels' own p-value is 1 - cdf, which is 0 beyond 1e-16.
        log_rank = LogRank(float(statistic), clusters - 1, float(stats.chi2.sf(statistic, clusters - 1)))
    return Survival(follow_up, events, patients, curves, log_rank)
