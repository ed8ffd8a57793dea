"""What sets each cluster apart."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.stratify.edges import Edges

__all__ = ["profile_clusters"]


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
