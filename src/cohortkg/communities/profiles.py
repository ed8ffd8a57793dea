"""The diseases that set a group of patients apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from cohortkg.communities.network import Network

__all__ = ["Trait", "traits"]

MAX_TRAITS = 10
# Below this log-likelihood ratio, a difference is of the size that chance gives.
MIN_RATIO = 2.0


@dataclass(frozen=True)
class Trait:
    """A disease that a larger share of a group's patients have than of those that it is compared with."""

    disease: str
    patients: int
    share: float
    share_elsewhere: float


def traits(
    network: Network, group: NDArray[np.intp], others: NDArray[np.intp] | None = None
) -> tuple[Trait, ...]:
    """Compare patients with `others`, by default all the rest, most telling disease first.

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
    ratio = _fit(inside, size) + _fit(outside, rest) - _fit(inside + outside, size + rest)
    ranked = np.lexsort((-inside, -ratio.round(9)))
    telling = (share > elsewhere) & ((ratio >= MIN_RATIO) | (rest == 0))
    return tuple(
        Trait(
            network.names[diseases[i] - len(network.patients)],
            int(inside[i]),
            float(share[i]),
            float(elsewhere[i]) if rest else np.nan,
        )
        for i in ranked[telling[ranked]][:MAX_TRAITS]
    )


def _fit(have: NDArray[np.intp], of: int) -> NDArray[np.float64]:
    """The binomial log-likelihood at its maximum."""
    return xlogy(have, have) + xlogy(of - have, of - have) - xlogy(of, of)
