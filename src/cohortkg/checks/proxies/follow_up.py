"""Follow-up times, which end when the outcome happens, and the events that ended them."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import scipy
from numpy.typing import NDArray

from cohortkg.checks.proxies.classes import (
    contingency,
    ordered_aucs,
    ordered_separation,
    unordered_separation,
)
from cohortkg.checks.proxies.values import FeatureValues
from cohortkg.cohort import Feature, FollowUp, Outcome
from cohortkg.cohort.summaries import measurement_of

__all__ = ["find_follow_up", "is_named_as_status"]

_TIME = r"(?:time|duration|length|period|(?:hour|day|week|month|year|yr|mo)s?)"
_FOLLOWED = r"(?:follow ?up|fup?|surv(?:ival)?|os|[dpre]fs|dss|event|censor(?:ing|ed)?|observation)"
_END = r"(?:event|death|discharge|censor\w*|relapse|recurrence|progression|readmission|outcome|last \w+)"
_FOLLOW_UP_NAME = re.compile(
    rf"\b{_FOLLOWED} ?{_TIME}\b|\b{_TIME} (?:of )?{_FOLLOWED}$|\b{_TIME} (?:to|until|of) {_END}\b"
    rf"|^(?:time|follow ?up|(?:overall )?survival|tte)$|\b{_TIME} (?:survived|alive|followed)\b"
)
_TIME_NAME = re.compile(rf"\b{_TIME}\b|time\b")
_STAY_NAME = re.compile(rf"\blos\b|\bstay {_TIME}\b|\b{_TIME} (?:of )?(?:\w+ )?stay\b")
_PAST_NAME = re.compile(r"\b(?:age|since|before|prior|previous|past|ago|pre|history|family)\b")
_STATUS_NAME = re.compile(
    r"^(?:(?:vital|event|survival|final|follow ?up|fu|os|[dpre]fs|dss) ?)?(?:status|stat|event)$"
    r"|(?:death|dead|died|deceased)\b|\b(?:mortality|survived|alive|censor(?:ed|ing)?|outcomes?)\b"
    r"|^(?:recur(?:red|rence)?|relapsed?|readmi(?:tted|ssion))(?: status| event)?$"
)
_TIME_UNITS = ("min", "h", "d", "wk", "mo", "a")

# The AUC from which a length of stay, a time by name and a column of any name count.
_STAY_AUC, _NAMED_AUC, _UNNAMED_AUC = 0.6, 0.7, 0.75
# The AUC of two times being equal against a class, and that of an event indicator against their being equal.
_PAIRED_AUC, _INDICATOR_AUC = 0.65, 0.9
_MIN_DISTINCT = 30
_PAIRED_CANDIDATES, _SAMPLE = 40, 5000


def _words(name: str) -> str:
    """A name in lower case, with a space wherever it has punctuation or a change of case.

    >>> _words("daysTo_death.2")
    'days to death 2'
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def find_follow_up(
    features: Sequence[FeatureValues], outcome: Outcome | None, follow_up: FollowUp | None, log_alpha: float
) -> dict[str, str]:
    """The features that belong to follow-up, each with its evidence. Without an outcome, names must help.

    Args:
        follow_up: The cohort's own, which a feature that is censored by it may equal.
    """
    times = [
        values
        for values in features
        if values.feature.kind == "quantity"
        and values.feature.group != "age"
        and values.name == measurement_of(values.name)
        and np.isnan(values.hours).all()
    ]
    found = {v.name: evidence for v in times if (evidence := _alone(v, outcome, log_alpha))}
    durations = [values for values in times if _may_be_duration(values)]
    if follow_up is not None and len(followed := np.flatnonzero(~np.isnan(follow_up.times))):
        stated, own = Feature(follow_up.name, "quantity", label="follow-up time"), follow_up.times[followed]
        # A feature's unit is not known, and may be any that the follow-up was converted from.
        for numbers in (own, own / 24, own * 60) if follow_up.in_hours else (own,):
            durations.append(FeatureValues(stated, followed, numbers, numbers.round(6), own * np.nan, False))
    paired = dict(_in_pairs(durations, features, outcome, log_alpha))
    return found | {values.name: paired[values.name] for values in features if values.name in paired}


def is_named_as_status(feature: Feature) -> bool:
    """Whether the name is that of an outcome, as `status` and `died` are and `smoking_status` is not."""
    return _is_named(feature, _STATUS_NAME)


def _is_named(feature: Feature, pattern: re.Pattern[str]) -> bool:
    names = (_words(feature.name), _words(feature.label))
    return any(pattern.search(name) and not _PAST_NAME.search(name) for name in names)


def _is_named_as_time(feature: Feature) -> bool:
    return _is_named(feature, _TIME_NAME) or _is_named(feature, _STAY_NAME)


def _may_be_duration(values: FeatureValues) -> bool:
    """Positive, finely graded, starting near zero, and neither a probability nor a clinical measurement."""
    feature, numbers = values.feature, values.last
    if feature.unit not in (None, *_TIME_UNITS) or feature.group in ("lab", "vital", "assessment"):
        return False
    return bool(
        numbers.max() > 1
        and np.mean(numbers <= 0) < 0.1
        and len(np.unique(numbers)) >= _MIN_DISTINCT
        and np.quantile(numbers, 0.02) <= 0.2 * np.quantile(numbers, 0.75)
    )


def _alone(values: FeatureValues, outcome: Outcome | None, log_alpha: float) -> str | None:
    """A name or a distribution alone is too little against the user's word that a feature is known."""
    feature = values.feature
    named, stay = _is_named(feature, _FOLLOW_UP_NAME), _is_named(feature, _STAY_NAME)
    if named and not values.known:
        return "is named as a follow-up time"
    timed = named or _is_named_as_time(feature)
    if outcome is None or (values.known and not timed) or not (stay or _may_be_duration(values)):
        return None
    labels = outcome.labels[values.patients]
    table = contingency(values.last, labels, len(outcome.classes))[1]
    if stay:
        related = ordered_separation(table, _STAY_AUC, log_alpha).significant.any()
        return "is a length of stay, and differs by class" if related and not values.known else None
    aucs, sizes = ordered_aucs(table), table.sum(axis=0)
    significant = ordered_separation(table, _NAMED_AUC if timed else _UNNAMED_AUC, log_alpha).significant
    for label in np.flatnonzero(significant & (aucs < 0.5)):
        # The first class, such as 0 or 'no', is taken to be no event unless it is the minority.
        is_event = label > 0 or 2 * sizes[label] < sizes.sum()
        if is_event and (
            timed or _looks_censored(values.last[labels == label], values.last[labels != label])
        ):
            what = "is a time that ends" if timed else "is distributed like a time that ends"
            return f"{what} early for the class {outcome.classes[label]!r} (AUC {1 - aucs[label]:.2f})"
    return None


def _looks_censored(events: NDArray[np.float64], others: NDArray[np.float64]) -> bool:
    """Event times start at zero, and the end of a study cuts the other times off.

    A measurement that is low in disease has a long upper tail in the healthy, or stays away from zero.
    """
    early = np.quantile(events, 0.1)
    starts_at_zero = early <= 0.45 * np.median(events) and early <= 0.2 * np.median(others)
    return bool(starts_at_zero and (others.std() < 1e-9 or scipy.stats.skew(others) < 0.5))


def _in_pairs(
    durations: Sequence[FeatureValues],
    features: Sequence[FeatureValues],
    outcome: Outcome | None,
    log_alpha: float,
) -> Iterator[tuple[str, str]]:
    """Two times from one origin: one never exceeds the other, and they are equal if it was censored."""
    likeliest = sorted(durations, key=lambda v: (not _is_named_as_time(v.feature), -_association(v, outcome)))
    candidates = likeliest[:_PAIRED_CANDIDATES]
    if len(candidates) < 2:
        return
    patients = np.flatnonzero(np.bincount(np.concatenate([values.patients for values in candidates])))
    patients = np.random.default_rng(0).permutation(patients)[:_SAMPLE]
    for (one, a), (other, b) in combinations([(values, values.at(patients)) for values in candidates], 2):
        equal, below, above = (int(holds.sum()) for holds in (a == b, a < b, a > b))
        unequal = below + above
        if min(equal, unequal) < 0.05 * (equal + unequal) or min(below, above) > 0.01 * unequal:
            continue
        if len(np.unique(a[a == b])) < _MIN_DISTINCT / 2:
            continue
        both = ~np.isnan(a + b)
        paired, is_equal = patients[both], (a == b)[both].astype(np.int64)
        if outcome is None:
            related = _is_named_as_time(one.feature) and _is_named_as_time(other.feature)
        else:
            table = contingency(is_equal * 1.0, outcome.labels[paired], len(outcome.classes))[1]
            related = bool(ordered_separation(table, _PAIRED_AUC, log_alpha).significant.any())
        if not related:
            continue
        for this, that in ((one, other), (other, one)):
            yield (
                this.name,
                f"equals {that.name} for {equal / (equal + unequal):.0%} of patients, as censored times do",
            )
        for values in features:
            table = contingency(values.at(paired), is_equal, 2)[1]
            if (
                2 <= len(table) <= 5
                and unordered_separation(table, _INDICATOR_AUC, log_alpha).significant.any()
            ):
                yield (
                    values.name,
                    f"says whether {one.name} and {other.name} differ, as an event indicator does",
                )


def _association(values: FeatureValues, outcome: Outcome | None) -> float:
    if outcome is None:
        return 0.0
    table = contingency(values.last, outcome.labels[values.patients], len(outcome.classes))[1]
    return float(np.abs(ordered_aucs(table) - 0.5).max())
