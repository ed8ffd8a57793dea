"""The map of patients. Each dot is a person, so it belongs in `private/`."""

from pathlib import Path

import numpy as np
from sklearn.manifold import TSNE

from cohortkg.report.page import colour, write_page
from cohortkg.stratify import Stratification
from cohortkg.stratify.methods import cluster, spectral_vectors
from cohortkg.stratify.profiles import MAINLY_TESTING, share_from_testing

__all__ = ["write_map"]

MOST_DOTS = 1_000
_WIDTH, _HEIGHT, _MARGIN = 900, 620, 14


def write_map(result: Stratification, path: Path) -> None:
    seed, edges = result.settings.seed, result.edges
    rng = np.random.default_rng(seed)
    drawn = np.sort(rng.permutation(len(edges))[:MOST_DOTS])
    vectors, from_testing = result.clustering.vectors, result.share_from_testing
    if vectors is None:
        # The mixture's own probabilities would draw clean islands whatever the data.
        vectors = spectral_vectors(edges, max(10, result.k), seed)
        sample = edges.select_patients(drawn)
        from_testing = share_from_testing(sample, cluster(sample, "spectral", result.k, seed).labels)
    start = rng.normal(0, 1e-4, (len(drawn), 2))
    perplexity = min(30, (len(drawn) - 1) / 3)
    # The coarsest angle in the range over which scikit-learn calls the map insensitive to it.
    layout = TSNE(perplexity=perplexity, max_iter=500, angle=0.8, init=start, random_state=seed)
    places = layout.fit_transform(vectors[drawn]).astype(float)
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    places = _MARGIN + places * (np.array([_WIDTH, _HEIGHT]) - 2 * _MARGIN)
    dots = result.clusters.iloc[drawn].assign(x=places[:, 0].round(1), y=places[:, 1].round(1))
    dots["findings"] = [", ".join(map(edges.name, edges.links[[i]].indices[:40])) for i in drawn]
    # The median of a scattered cluster may lie inside another, so its number goes on the nearest own dot.
    offsets = dots[["x", "y"]] - dots.groupby("cluster")[["x", "y"]].transform("median")
    central = offsets.pow(2).sum(axis=1).groupby(dots["cluster"]).idxmin()
    write_page(
        path,
        "stratify_map.html",
        name=result.dataset.name,
        dots=list(dots.itertuples()),
        centres=dots.loc[central].set_index("cluster").itertuples(),
        colour=colour,
        follows_testing=from_testing > MAINLY_TESTING,
        size=(_WIDTH, _HEIGHT),
        patients=len(edges),
        source="a spectral embedding of the edges" if result.clustering.vectors is None else "their vectors",
    )
