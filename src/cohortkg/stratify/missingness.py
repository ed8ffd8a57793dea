"""How clusters hold up when results go missing: every method, under the same masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.comparison.agreement import adjusted_rand_index, normalised_mutual_information
from cohortkg.progress import track
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.masks import MECHANISMS, choose_driver, draw_mask, maskable
from cohortkg.stratify.methods import Method, cluster

__all__ = [
    "UNMASKED",
    "MissingnessStudy",
    "agreement",
    "floor_and_range",
    "paired_differences",
    "study_missingness",
]

UNMASKED = "unmasked"


@dataclass(frozen=True, eq=False)
class MissingnessStudy:
    """The runs of a study, and what they were run on.

    Attributes:
        runs: One row per `method`, `mechanism`, `rate` and `seed`. `nmi` and `ari` compare with the
            label; `self_nmi` and `self_ari` with the same method and seed before masking; `hidden`
            is the share of all edges that the mask took.
        driver: The label of the feature on which MAR depends.
        patients: How many were sampled.
    """

    runs: pd.DataFrame
    driver: str
    patients: int


def study_missingness(
    edges: Edges,
    k: int,
    truth: NDArray[np.integer] | None,
    *,
    methods: Sequence[Method],
    rates: Sequence[float],
    seeds: Sequence[int],
    driver: str | None = None,
    patients: int | None = None,
) -> MissingnessStudy | None:
    """Mask, cluster and score. None if the graph has no result that could be hidden.

    A patient who loses every edge stays in the score, in one further cluster, under every method.

    Args:
        truth: Each patient's class of the label, or -1 where it is not known.
        patients: A larger cohort is studied on one sample of this size.
    """
    depends_on = choose_driver(edges, driver)
    sampled = np.sort(np.random.default_rng(seeds[0]).permutation(len(edges))[:patients])
    edges = edges.select_patients(sampled)
    if not maskable(edges, depends_on).any():
        return None
    classes = np.full(len(edges), -1) if truth is None else truth[sampled]
    conditions = [(None, 0.0), *product(MECHANISMS, rates)]
    unmasked, rows = {}, []
    for seed, (mechanism, rate) in track(product(seeds, conditions), "Masks", len(seeds) * len(conditions)):
        left = edges.without(draw_mask(edges, mechanism, rate, depends_on, seed)) if mechanism else edges
        for method in methods:
            labels = cluster(left, method, k, seed).labels
            if mechanism is None:
                unmasked[method] = labels
            hidden = 1 - left.links.nnz / edges.links.nnz
            scores = (*agreement(classes, labels), *agreement(unmasked[method], labels))
            rows.append((method, mechanism or UNMASKED, rate, seed, hidden, *scores))
    columns = ["method", "mechanism", "rate", "seed", "hidden", "nmi", "ari", "self_nmi", "self_ari"]
    return MissingnessStudy(pd.DataFrame(rows, columns=columns), edges.features[depends_on].label, len(edges))


def agreement(truth: NDArray[np.integer], labels: NDArray[np.integer]) -> tuple[float, float]:
    """NMI and ARI over the patients whose class is known; NaN unless they have two classes."""
    known = truth >= 0
    if len(np.unique(truth[known])) < 2:
        return np.nan, np.nan
    pair = truth[known], labels[known]
    return normalised_mutual_information(*pair), adjusted_rand_index(*pair)


def floor_and_range(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """Per rate and method: each mechanism's mean over seeds, the lowest of the three, and their spread."""
    before = runs[runs["mechanism"] == UNMASKED].groupby("method")[score].mean()
    masked = runs[runs["mechanism"] != UNMASKED]
    rows = []
    for (rate, method), own in masked.groupby(["rate", "method"], sort=False):
        means = own.groupby("mechanism")[score].mean()[list(MECHANISMS)]
        spread = {"floor": means.min(), "range": means.max() - means.min()}
        rows.append({"rate": rate, "method": method, UNMASKED: before[method], **means, **spread})
    return pd.DataFrame(rows)


def paired_differences(runs: pd.DataFrame, score: str, reference: str) -> pd.DataFrame:
    """The reference minus each other method, seed by seed, with a 95% t interval.

    The `floor` takes each method under its own worst mechanism. The intervals cover the luck of masks
    and starts on these patients; they do not speak of other patients.
    """
    rows = []
    for rate, at_rate in runs[runs["mechanism"] != UNMASKED].groupby("rate"):
        by_seed = {}
        for method, own in at_rate.groupby("method", sort=False):
            scores = own.pivot(index="seed", columns="mechanism", values=score)
            by_seed[method] = scores.assign(floor=scores.iloc[:, np.argmin(scores.mean().to_numpy())])
        for other, mechanism in product([m for m in by_seed if m != reference], [*MECHANISMS, "floor"]):
            paired = by_seed[reference][mechanism] - by_seed[other][mechanism]
            mean, margin = paired.mean(), stats.t.ppf(0.975, len(paired) - 1) * paired.sem()
            rows.append((rate, mechanism, reference, other, mean, mean - margin, mean + margin))
    return pd.DataFrame(rows, columns=["rate", "mechanism", "a", "b", "difference", "ci_low", "ci_high"])
