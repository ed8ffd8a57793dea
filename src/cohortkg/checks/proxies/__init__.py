"""Proxies: features that give the outcome away, follow-up times, and people who appear twice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.checks.findings import Finding
from cohortkg.checks.proxies.follow_up import find_follow_up
from cohortkg.checks.proxies.people import find_identical_records, find_repeated_people
from cohortkg.checks.proxies.single_features import Proxy, find_proxy
from cohortkg.checks.proxies.values import FeatureValues, feature_values
from cohortkg.cohort import Cohort, FollowUp, Outcome

__all__ = ["check_proxies", "follow_up_features", "separating_features"]

# The chance that noise alone is refused, shared out over all the tests made.
_ALPHA = 0.001
# An upper bound on the tests made of one feature and one class.
_TESTS_PER_FEATURE = 16
# A larger group with several classes is a site rather than a person, so its rows are separate evidence.
_MAX_PERSON_ROWS = 20

_EXCLUDE_IF_LATER = "Exclude them, unless they are truly known when the prediction is made."
_GROUP = (
    "Name the column that identifies a person with cohort.group=COLUMN, so that each person stays in one "
    "fold, or keep one row per person."
)
# For each kind of finding: the problem, the remedy, and whether a diagnostic question has it by nature.
_KINDS = {
    "copy": ("features are copies of the outcome", "Exclude them.", False),
    "follow_up": (
        "features are follow-up times, or events during follow-up",
        "Exclude them. How long a patient was followed depends on the outcome.",
        False,
    ),
    "separates": ("a feature alone separates a class from the rest", _EXCLUDE_IF_LATER, True),
    "level": ("one value of a feature means one class for many patients", _EXCLUDE_IF_LATER, True),
    "together": ("a few features together nearly settle the outcome", _EXCLUDE_IF_LATER, True),
}


def check_proxies(
    cohort: Cohort,
    outcome: Outcome,
    *,
    groups: NDArray[np.int64] | None = None,
    follow_up: FollowUp | None = None,
) -> list[Finding]:
    """Find what would give a model the outcome. There is one finding of each kind, for `Checks.gate`.

    Args:
        groups: A number per patient, equal for the rows of one person. Such rows count once in the tests.
        follow_up: The dataset's, by which to recognise other times that end with it.
    """
    # Imported here, as scikit-learn takes a second to load and `build` has no use for it.
    from cohortkg.checks.proxies.combinations import find_combinations

    rows = _independent_rows(outcome, groups)
    tested, its_outcome = _select(cohort, outcome, rows)
    follow_up = follow_up and replace(follow_up, times=follow_up.times[rows])
    features = feature_values(tested)
    evidence: dict[str, dict[str, str]] = {kind: {} for kind in _KINDS}
    later = find_follow_up(features, its_outcome, follow_up, _log_alpha(tested, its_outcome))
    for name, proxy in _single_proxies(tested, features, its_outcome):
        if proxy.kind == "copy" or name not in later:
            evidence[proxy.kind][name] = proxy.evidence
    evidence["follow_up"] = {name: text for name, text in later.items() if name not in evidence["copy"]}

    named = {name for found in evidence.values() for name in found}
    repeated = list(_repeated_people(cohort, outcome, groups, features, named))
    # Any features that recognise a repeated person would seem to settle the outcome.
    remaining = [] if repeated else [values for values in features if values.name not in named]
    for combination in find_combinations(remaining, its_outcome):
        text = f"the cross-validated AUC of {' + '.join(combination.features)} is {combination.auc:.3f}"
        evidence["together"] |= dict.fromkeys(combination.features, text)
    findings = [_finding(kind, found) for kind, found in evidence.items() if found]
    return [*findings, *repeated, *_identical_records(cohort, outcome, groups)]


def separating_features(cohort: Cohort, outcome: Outcome) -> Iterator[tuple[str, str, float]]:
    """The feature, the class and the AUC, wherever one feature alone separates a class from the rest."""
    for name, proxy in _single_proxies(cohort, feature_values(cohort), outcome):
        yield from ((name, separated, auc) for separated, auc in proxy.aucs.items())


def follow_up_features(cohort: Cohort, outcome: Outcome | None, follow_up: FollowUp | None) -> list[str]:
    """The names of follow-up times, and of the events that ended them."""
    return list(find_follow_up(feature_values(cohort), outcome, follow_up, _log_alpha(cohort, outcome)))


def _log_alpha(cohort: Cohort, outcome: Outcome | None) -> float:
    tests = max(len(cohort.features), 1) * (len(outcome.classes) if outcome else 1) * _TESTS_PER_FEATURE
    return float(np.log(_ALPHA / tests))


def _single_proxies(
    cohort: Cohort, features: list[FeatureValues], outcome: Outcome
) -> Iterator[tuple[str, Proxy]]:
    levels, log_alpha = list(cohort.observations["category"].cat.categories), _log_alpha(cohort, outcome)
    for values in features:
        if proxy := find_proxy(values, outcome, levels, log_alpha):
            yield values.name, proxy


def _finding(kind: str, evidence: Mapping[str, str]) -> Finding:
    problem, remedy, diagnostic = _KINDS[kind]
    names = tuple(sorted(evidence))
    return Finding(
        "proxies", problem, remedy, names, evidence=dict(evidence), passes_if_diagnostic=diagnostic
    )


def _one_per_group(groups: NDArray[np.int64]) -> NDArray[np.bool_]:
    """A random row of each group. The first would never be the visit at which the outcome happened."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.isin(np.arange(len(groups)), order[np.unique(groups[order], return_index=True)[1]])


def _independent_rows(outcome: Outcome, groups: NDArray[np.int64] | None) -> NDArray[np.intp]:
    """One row of each group and class, and all the rows of a site."""
    if groups is None:
        return np.arange(len(outcome.labels))
    by_group = pd.Series(outcome.labels).groupby(groups)
    is_site = (by_group.transform("size") > _MAX_PERSON_ROWS) & (by_group.transform("nunique") > 1)
    return np.flatnonzero(is_site.to_numpy() | _one_per_group(groups * len(outcome.classes) + outcome.labels))


def _select(cohort: Cohort, outcome: Outcome, positions: NDArray[np.intp]) -> tuple[Cohort, Outcome]:
    if len(positions) == len(cohort):
        return cohort, outcome
    return cohort.select_patients(positions), replace(outcome, labels=outcome.labels[positions])


def _repeated_people(
    cohort: Cohort,
    outcome: Outcome,
    groups: NDArray[np.int64] | None,
    features: list[FeatureValues],
    proxies: set[str],
) -> Iterator[Finding]:
    """`features` are those of the cohort's independent rows, which without groups are all."""
    if groups is not None:
        cohort, outcome = _select(cohort, outcome, np.flatnonzero(_one_per_group(groups)))
        features = feature_values(cohort)
    # Rows that match on a proxy share their class, whoever they belong to.
    features = [values for values in features if values.name not in proxies]
    # The columns are not the finding's `features`: excluding them would hide the people, not join them.
    if found := find_repeated_people(features, outcome, _ALPHA):
        problem = (
            f"{len(found.patients):,} rows seem to belong to {found.people:,} people, who would be in both "
            f"training and test. Rows that match exactly on {', '.join(found.features)} share their class, "
            "and rows that nearly match do not"
        )
        yield Finding("proxies", problem, _GROUP, patients=tuple(cohort.patients[i] for i in found.patients))


def _identical_records(
    cohort: Cohort, outcome: Outcome, groups: NDArray[np.int64] | None
) -> Iterator[Finding]:
    if len(found := find_identical_records(cohort, outcome.labels, groups, _ALPHA)):
        problem = "patients have identical records, so the same person may be in both training and test"
        yield Finding("proxies", problem, _GROUP, patients=tuple(cohort.patients[i] for i in found))
