"""The diseases that set a group of patients apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.communities.network import Network

__all__ = ["CharacteristicDisease", "characteristic_diseases"]

MAX_LISTED = 10
# Below this log-likelihood ratio, a difference is of the size that chance gives.
MIN_RATIO = 2.0


@dataclass(frozen=True)
class CharacteristicDisease:
    """A disease that a larger share of a group's patients have than of those that it is compared with.

    Attributes:
        patients: How many of the group have it.
        is_rare: Whether so few in the whole network have it that a report may not name it.
    """

    disease: str
    patients: int
    share: float
    share_elsewhere: float
    is_rare: bool


def characteristic_diseases(
    network: Network, group: NDArray[np.intp], others: NDArray[np.intp] | None = None
) -> tuple[CharacteristicDisease, ...]:
    """Compare patients with `others`, by default all the rest, most characteristic disease first.

    Diseases rank by the log-likelihood ratio of their two-by-two table (Dunning 1993), which favours
    neither the ubiquitous nor the very rare. It is no test: the groups were made from these diseases.
    """
    diseases, inside = np.unique(network.adjacency[group].indices, return_counts=True)
    if others is None:
        outside, rest = network.degrees[diseases] - inside, len(network.patients) - len(group)
    else:
        theirs = np.sort(network.adjacency[others].indices)
        outside, rest = np.searchsorted(theirs, diseases + 1) - np.searchsorted(theirs, diseases), len(others)
    size = len(group)
    if not size:
        return ()
    share, elsewhere = inside / size, outside / max(rest, 1)
    ratio = (
        _log_likelihood(inside, size)
        + _log_likelihood(outside, rest)
        - _log_likelihood(inside + outside, size + rest)
    )
    ranked = np.lexsort((-inside, -ratio.round(9)))
    is_characteristic = (share > elsewhere) & ((ratio >= MIN_RATIO) | (rest == 0))
    return tuple(
        CharacteristicDisease(
            network.names[diseases[i] - len(network.patients)],
            int(inside[i]),
            float(share[i]),
            float(elsewhere[i]) if rest else np.nan,
            bool(network.degrees[diseases[i]] < SMALLEST_COUNT),
        )
        for i in ranked[is_characteristic[ranked]][:MAX_LISTED]
    )


def _log_likelihood(have: NDArray[np.intp], of: int) -> NDArray[np.float64]:
    """The binomial log-likelihood at its maximum."""
    return xlogy(have, have) + xlogy(of - have, of - have) - xlogy(of, of)
