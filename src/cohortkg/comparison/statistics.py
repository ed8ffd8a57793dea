"""Paired tests on the folds of one cross-validation."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

__all__ = ["ALPHA", "MARGIN", "PairedTest", "Verdict", "holm", "paired_test", "verdict"]

ALPHA = 0.05
MARGIN = 0.01
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class PairedTest:
    """The interval and `p_equivalent` (two one-sided tests against `MARGIN`) use the corrected variance."""

    difference: float
    ci_low: float = np.nan
    ci_high: float = np.nan
    p_plain: float = np.nan
    p_corrected: float = np.nan
    p_equivalent: float = np.nan


def paired_test(differences: ArrayLike, test_to_train: float) -> PairedTest:
    """Test per-fold differences. One fold gives a difference and no test.

    Folds share training patients, so the plain variance `s^2 / k` is too small. The corrected one is
    `s^2 (1/k + n_test/n_train)`: Nadeau and Bengio, "Inference for the Generalization Error" (2003).
    """
    values = np.asarray(differences, dtype=float)
    count, mean = len(values), float(values.mean())
    if count < 2:
        return PairedTest(mean)
    # Equal differences would divide by zero.
    spread, t = max(values.std(ddof=1), 1e-12), stats.t(count - 1)
    plain, corrected = spread * np.sqrt(1 / count), spread * np.sqrt(1 / count + test_to_train)
    reach = t.isf(ALPHA / 2) * corrected
    return PairedTest(
        difference=mean,
        ci_low=mean - reach,
        ci_high=mean + reach,
        p_plain=2 * t.sf(abs(mean) / plain),
        p_corrected=2 * t.sf(abs(mean) / corrected),
        p_equivalent=t.sf((MARGIN - abs(mean)) / corrected),
    )


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjustment. A test that could not be made stays NaN and does not count.

    >>> holm([0.01, 0.04, np.nan, 0.03])
    array([0.03, 0.06,  nan, 0.06])
    """
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def verdict(difference: float, p_holm: float, p_equivalent: float) -> Verdict:
    if p_holm < ALPHA:
        return "better" if difference > 0 else "worse"
    return "equivalent" if p_equivalent < ALPHA else "inconclusive"
