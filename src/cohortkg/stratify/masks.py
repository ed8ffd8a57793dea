"""Hide recorded results in the three ways in which data go missing (Rubin, 1976)."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import rankdata

from cohortkg.errors import InputError, some_of
from cohortkg.stratify.edges import Edges

__all__ = ["MECHANISMS", "Mechanism", "choose_driver", "draw_mask", "maskable"]

Mechanism = Literal["MCAR", "MAR", "MNAR"]
MECHANISMS: tuple[Mechanism, ...] = get_args(Mechanism)
# How many times as often the most affected results are hidden as the least affected.
STRENGTH = 5


def choose_driver(edges: Edges, name: str | None = None) -> int:
    """The feature on which MAR depends: the named one, else age, else the one that is best recorded."""
    present = np.unique(edges.feature_of).tolist()
    if name is not None:
        by_name = {edges.features[feature].name: feature for feature in present}
        if name not in by_name:
            raise InputError(
                f"missingness.driver={name} is not in the graph. Choose from: {some_of(by_name, 20)}."
            )
        return by_name[name]
    asked, commonest = np.zeros((2, len(edges.features)))
    asked[edges.feature_of] = edges.recorded
    np.maximum.at(commonest, edges.feature_of, edges.totals)
    recorded = np.bincount(edges.feature_of, edges.totals)

    def merit(feature: int) -> tuple[bool, bool, float, float]:
        varies = commonest[feature] < asked[feature]
        return varies, edges.features[feature].group == "age", recorded[feature], -commonest[feature]

    return max(present, key=merit)


def maskable(edges: Edges, driver: int) -> NDArray[np.bool_]:
    """Which edges may be hidden: all results of tests, but not the driver's.

    An event stays, as without its edge it would read as absent and not as unknown.
    """
    concepts = edges.pairs[1]
    return ~edges.is_event[concepts] & (edges.feature_of[concepts] != driver)


def draw_mask(edges: Edges, mechanism: Mechanism, rate: float, driver: int, seed: int) -> NDArray[np.bool_]:
    """Which edges to hide, in the order of `edges.pairs`. On average, `rate` of the maskable ones.

    MCAR hides all alike. MAR hides more, the higher the patient ranks on the driver, which is
    itself never hidden. MNAR hides a feature's lowest level (a zero, a negative, the lowest range)
    more than its others. No chance exceeds 1, so at high rates the ratio falls below `STRENGTH`.
    """
    if not 0 < rate < 1:
        raise InputError(f"A rate of missingness must lie between 0 and 1, and {rate} does not.")
    eligible = maskable(edges, driver)
    hidden = np.zeros(len(eligible), dtype=bool)
    if not eligible.any():
        return hidden
    patients, concepts = (column[eligible] for column in edges.pairs)
    if mechanism == "MAR":
        ranks = rankdata(edges.concepts_of(driver))
        weights = 1 + (STRENGTH - 1) * ((ranks - ranks.min()) / max(np.ptp(ranks), 1))[patients]
    elif mechanism == "MNAR":
        weights = np.where(edges.ranks[concepts] == 0, STRENGTH, 1.0)
    else:
        weights = np.ones(len(concepts))
    scale = brentq(lambda factor: np.minimum(factor * weights, 1).mean() - rate, 0, 1)
    rng = np.random.default_rng([seed, MECHANISMS.index(mechanism)])
    hidden[eligible] = rng.random(len(weights)) < scale * weights
    return hidden
