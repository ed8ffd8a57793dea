"""What sets each cluster apart."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

from cohortkg.stratify.edges import Edges

__all__ = ["MAINLY_TESTING", "profile_clusters", "share_from_testing"]

# Above this `share_from_testing`, reports say that clusters follow the pattern of tests.
MAINLY_TESTING = 0.5


def profile_clusters(edges: Edges, labels: NDArray[np.intp]) -> pd.DataFrame:
    """Each concept in each cluster against the other clusters, among patients in whom it was looked for.

    Returns:
        `cluster`, `feature`, `concept`; `count` of `recorded` in the cluster and `other_count` of
        `other_recorded` outside it; and `z`, the difference of the two shares in standard errors.
        The clusters were made from these concepts, so `z` ranks them and is no test. Highest first.
    """
    names = [edges.name(concept) for concept in range(len(edges.levels))]
    features = [edges.features[feature].name for feature in edges.feature_of]
    overall = edges.totals / np.maximum(edges.recorded, 1)
    tables = []
    for number in range(labels.max() + 1):
        own = edges.select_patients(np.flatnonzero(labels == number))
        other_recorded = edges.recorded - own.recorded
        variance = overall * (1 - overall) * own.recorded * other_recorded / np.maximum(edges.recorded, 1)
        columns = {
            "count": own.totals,
            "recorded": own.recorded.astype(int),
            "other_count": edges.totals - own.totals,
            "other_recorded": other_recorded.astype(int),
            "z": (own.totals - own.recorded * overall) / np.sqrt(np.where(variance > 0, variance, np.inf)),
        }
        table = pd.DataFrame({"cluster": number, "feature": features, "concept": names, **columns})
        tables.append(table.sort_values("z", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


def share_from_testing(edges: Edges, labels: NDArray[np.intp]) -> float:
    """How much of the clusters' association with the features lies in which tests were done, from 0 to 1.

    A feature's likelihood-ratio statistic G against the clusters is the sum of two: that of being recorded,
    and that of the result among those recorded. Each is less its degrees of freedom, its mean by chance.
    """
    sizes = np.bincount(labels)
    counts = np.stack([edges.select_patients(np.flatnonzero(labels == n)).totals for n in range(len(sizes))])
    starts = np.flatnonzero(np.diff(edges.feature_of, prepend=-1))
    testing = results = 0.0
    for start, table in zip(starts, np.split(counts, starts[1:], axis=1), strict=True):
        recorded = table.sum(axis=1)
        presence = _excess_g(np.column_stack([recorded, sizes - recorded]))
        if edges.is_event[start]:
            results += presence
        else:
            testing, results = testing + presence, results + _excess_g(table)
    return max(testing, 0.0) / max(max(testing, 0.0) + max(results, 0.0), 1.0)


def _excess_g(table: NDArray[np.integer]) -> float:
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    if not rows.any():
        return 0.0
    within = xlogy(table, table).sum() - xlogy(rows, rows).sum()
    overall = xlogy(columns, columns).sum() - xlogy(rows.sum(), rows.sum())
    return float(2 * (within - overall) - (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1))
