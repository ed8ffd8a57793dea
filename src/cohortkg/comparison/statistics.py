"""Intervals and paired tests of scores: over folds, or from a standard error of the bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr, stdtrit

__all__ = ["ALPHA", "Z_95", "Comparison", "Estimate", "Verdict", "compare", "estimate"]

ALPHA = 0.05
# The half-width of a normal interval at that level, in standard errors.
Z_95 = -ndtri(ALPHA / 2)
# What rounding leaves of the variance of equal numbers.
_NO_VARIANCE = 1e-20
# The jackknife has more degrees of freedom, but few folds should never count for more than ten do.
_FLOOR_FREEDOM = 9
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class Estimate:
    """A score or difference with its standard errors, which are NaN where the data can give none."""

    mean: float
    error: float = np.nan
    plain_error: float = np.nan
    degrees_of_freedom: float = 1
    plain_degrees_of_freedom: int | None = None

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half_width = -stdtrit(self.degrees_of_freedom, alpha / 2) * self.error
        return self.mean - half_width, self.mean + half_width

    def p_value(self, distance: float) -> float:
        """Twice the chance of a mean at least this far above its true value."""
        return float(np.minimum(2 * stdtr(self.degrees_of_freedom, -distance / self.error), 1))

    @property
    def plain_p_value(self) -> float:
        freedom = self.plain_degrees_of_freedom or self.degrees_of_freedom
        return float(2 * stdtr(freedom, -abs(self.mean) / self.plain_error))


@dataclass(frozen=True)
class Comparison:
    """One row of `comparisons.csv`. The verdict can be read off the interval.

    Attributes:
        confidence: The interval's level, after Holm's adjustment.
        p_equivalent: Under `ALPHA` if, and only if, the interval lies within the margin.
    """

    difference: float
    ci_low: float
    ci_high: float
    p_plain: float
    p_corrected: float
    p_holm: float
    verdict: Verdict
    p_equivalent: float
    confidence: float


def estimate(
    values: ArrayLike,
    test_to_train: float,
    least_variance: float = 0.0,
    weights: NDArray[np.float64] | None = None,
) -> Estimate:
    """The mean of per-fold scores, or of their paired differences.

    Folds share training patients, so the plain variance `s^2 / k` is too small. The corrected one is
    `s^2 (1/k + n_test/n_train)`: Nadeau and Bengio, "Inference for the Generalization Error" (2003).

    Args:
        least_variance: What the sampling of test patients alone gives one fold. A few folds may agree by
            chance, so the corrected `s^2` is never taken to be less.
        weights: For folds of unequal size, such as sites. The mean and `s^2` are then weighted.
    """
    folds = np.asarray(values, dtype=float)
    count, mean = len(folds), float(np.average(folds, weights=weights))
    spread = np.average((folds - mean) ** 2, weights=weights) * count
    observed = spread / max(count - 1, 1)
    variance = max(observed, np.nan_to_num(least_variance))
    if count < 2 or variance < _NO_VARIANCE:
        return Estimate(mean)
    plain = np.sqrt(observed / count) if observed >= _NO_VARIANCE else np.nan
    # Only what exceeds the floor is estimated from the folds (Satterthwaite, 1946).
    floor = float(np.nan_to_num(least_variance))
    known = variance**2 / (floor**2 / _FLOOR_FREEDOM + (variance - floor) ** 2 / (count - 1))
    freedom = max(count - 1, min(known, _FLOOR_FREEDOM))
    error = float(np.sqrt(variance * (1 / count + test_to_train)))
    return Estimate(mean, error, float(plain), freedom, count - 1)


def compare(
    differences: Sequence[Estimate], margin: float, sign: int = 1, largest: float = np.inf
) -> list[Comparison]:
    """Test a family of differences by Holm's procedure, and give each the interval that it was judged by.

    A difference that is found has the level of its step. The others share `ALPHA` equally, as in
    Strassburger and Bretz, "Compatible simultaneous lower confidence bounds for the Holm procedure" (2008).

    Args:
        margin: An interval within plus or minus this shows equivalence.
        sign: -1 if a lower score is the better one.
        largest: The greatest difference that the metric allows.
    """
    p_values = np.array([one.p_value(abs(one.mean)) for one in differences])
    tested = np.flatnonzero(~np.isnan(p_values))
    adjusted, shares = np.full((2, len(differences)), np.nan)
    if len(tested):
        adjusted[tested] = _holm(p_values[tested])
        steps = len(tested) - np.sort(p_values[tested]).searchsorted(p_values[tested])
        shares[tested] = np.maximum(steps, (adjusted[tested] >= ALPHA).sum())
    comparisons = []
    for one, p_value, p_holm, share in zip(differences, p_values, adjusted, shares, strict=True):
        p_equivalent = float(np.minimum(share * one.p_value(margin - abs(one.mean)), 1))
        verdict: Verdict = "equivalent" if p_equivalent < ALPHA else "inconclusive"
        if p_holm < ALPHA:
            verdict = "better" if sign * one.mean > 0 else "worse"
        p_plain, (low, high) = one.plain_p_value, np.clip(one.interval(ALPHA / share), -largest, largest)
        comparisons.append(
            Comparison(
                one.mean, low, high, p_plain, p_value, p_holm, verdict, p_equivalent, 1 - ALPHA / share
            )
        )
    return comparisons


def _holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """As statsmodels' `multipletests`, each call of which runs Python's garbage collector for 0.4 s."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(rising, 1)[np.argsort(order)]
