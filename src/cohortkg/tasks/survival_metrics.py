"""The metrics of right-censored times.

Labels have the shape (patients, 2): the time, in units of the horizon, and 1 if the event ended it or 0 if
censoring did. Predictions have the shape (patients, 1): the risk of the event by the horizon. A patient who
is censored at the time of an event counts as still at risk of it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cohortkg.tasks.task import Labels, Predictions

__all__ = ["RiskSets", "brier", "harrell_c", "is_case", "kaplan_meier", "time_dependent_auc", "uno_c"]

Floats = NDArray[np.float64]


class RiskSets:
    """The distinct times in ascending order, with the events at each and the patients who reach it.

    Attributes:
        place: Each patient's position in `times`.
    """

    def __init__(self, labels: Labels) -> None:
        self.times, self.place = np.unique(labels[:, 0], return_inverse=True)
        self.events = np.bincount(self.place, labels[:, 1])
        self.at_risk = self.total(np.ones(len(labels)))

    def total(self, weights: Floats) -> Floats:
        """For each time, the sum over the patients who reach it."""
        return np.cumsum(np.bincount(self.place, weights)[::-1], dtype=np.float64)[::-1]


def is_case(labels: Labels) -> NDArray[np.bool_]:
    """Whether the event happened by the horizon."""
    return np.asarray((labels[:, 0] <= 1) & (labels[:, 1] > 0))


def kaplan_meier(labels: Labels, times: ArrayLike) -> tuple[Floats, Floats]:
    """The share without the event at these times, and Greenwood's standard error."""
    sets = RiskSets(labels)
    survival = np.r_[1, np.cumprod(1 - sets.events / sets.at_risk)]
    variance = np.r_[0, np.cumsum(sets.events / sets.at_risk / np.maximum(sets.at_risk - sets.events, 1))]
    passed = np.searchsorted(sets.times, np.asarray(times), "right")
    return survival[passed], survival[passed] * np.sqrt(variance[passed])


def harrell_c(labels: Labels, risks: Predictions) -> float:
    """Of the pairs in which one patient is known to have had the event first, the share ranked rightly.

    >>> harrell_c(np.array([[1, 1], [2, 1], [3, 0]]), np.array([[0.9], [0.2], [0.5]]))
    0.6666666666666666
    """
    return _concordance(labels, risks, labels[:, 1])


def uno_c(labels: Labels, risks: Predictions) -> float:
    """Harrell's C up to the horizon, weighted so as not to depend on the censoring (Uno et al., 2011)."""
    return _concordance(labels, risks, is_case(labels) * _censoring_weights(labels) ** 2)


def time_dependent_auc(labels: Labels, risks: Predictions) -> float:
    """The cumulative/dynamic AUC: those with the event by the horizon against those who reach it without."""
    weights, cases = _censoring_weights(labels), is_case(labels)
    controls = np.sort(risks[~cases & (weights > 0), 0])
    if not cases.any() or not len(controls):
        return float("nan")
    below = sum(np.searchsorted(controls, risks[cases, 0], side) for side in ("left", "right")) / 2
    return float(np.average(below, weights=weights[cases]) / len(controls))


def brier(labels: Labels, risks: Predictions) -> float:
    """The mean squared error of the risk, with weights that stand in for the censored (Graf et al., 1999)."""
    weights = _censoring_weights(labels)
    if not (labels[:, 0] >= 1).any() and not labels[:, 1].all():
        return float("nan")
    return float(np.mean(weights * (is_case(labels) - risks[:, 0]) ** 2))


def _censoring_weights(labels: Labels) -> Floats:
    """One over the chance of being followed until the event or the horizon; zero if censored before both."""
    sets = RiskSets(labels)
    censored = np.bincount(sets.place) - sets.events
    followed = np.r_[1, np.cumprod(1 - censored / np.maximum(sets.at_risk - sets.events, 1))]
    chance = followed[np.searchsorted(sets.times, np.minimum(labels[:, 0], 1))]
    return np.where(is_case(labels) | (labels[:, 0] >= 1), 1 / chance, 0)


def _concordance(labels: Labels, risks: Predictions, weights: Floats) -> float:
    """Each pair has the weight of the patient whose event came first. Costs O(n log n)."""
    steps = 2 * np.unique(labels[:, 0], return_inverse=True)[1] + (labels[:, 1] == 0)
    order, first = np.argsort(steps), np.flatnonzero(weights)
    starts = np.searchsorted(steps[order], steps[first], "right")
    if not (pairs := weights[first] @ (len(labels) - starts)):
        return float("nan")
    ranks = np.unique(risks[:, 0], return_inverse=True)[1]
    return float(weights[first] @ _lower_after(ranks[order], starts, ranks[first]) / pairs)


def _lower_after(values: NDArray[np.intp], starts: NDArray[np.intp], limits: NDArray[np.intp]) -> Floats:
    """For each start and limit, how many of `values[start:]` are under the limit. An equal one counts half.

    A wavelet matrix: each pass sorts by one bit, and narrows every range to the values that share it with
    the limit. The bootstrap calls this hundreds of times, so comparing all pairs would take hours.
    """
    lower, ends = np.zeros(len(starts)), np.full(len(starts), len(values))
    for bit in reversed(range(int(values.max()).bit_length())):
        is_set, limit_is_set = (values >> bit & 1).astype(bool), (limits >> bit & 1).astype(bool)
        clear = np.concatenate([[0], np.cumsum(~is_set)])
        lower += limit_is_set * (clear[ends] - clear[starts])
        starts, ends = (
            np.where(limit_is_set, clear[-1] + at - clear[at], clear[at]) for at in (starts, ends)
        )
        values = np.concatenate([values[~is_set], values[is_set]])
    return lower + (ends - starts) / 2
