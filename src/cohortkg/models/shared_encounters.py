"""Which facts share an encounter, as columns of a table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

__all__ = ["MOST_PAIRS", "EncounterFacts", "encounter_times"]

# Pairs grow with the square of the concepts.
MOST_PAIRS = 1000
_MOST_CONCEPTS = 2000


class EncounterFacts:
    """The concepts and values in each encounter.

    Args:
        concept: Each observation's concept, as a number below `concepts`.
    """

    def __init__(
        self, rows: pd.DataFrame, concept: NDArray[np.integer], patients: int, concepts: int
    ) -> None:
        grouped = rows.assign(concept=concept).dropna(subset="encounter")
        means = grouped.groupby(["patient", "encounter", "concept"])["value"].mean().reset_index()
        encounter = means.groupby(["patient", "encounter"]).ngroup().to_numpy()
        owners = means.drop_duplicates(["patient", "encounter"])["patient"].to_numpy()
        count, cells = len(owners), (encounter, means["concept"].to_numpy())
        self._has = sparse.csc_array((np.ones(len(means)), cells), (count, concepts))
        self._values = sparse.csc_array((means["value"].fillna(0).to_numpy(), cells), (count, concepts))
        self._of_patient = sparse.csr_array((np.ones(count), (owners, np.arange(count))), (patients, count))

    def telling_pairs(self, fewest: float) -> list[tuple[int, int]]:
        """The pairs of concepts that are most often seen both in one encounter and in two of one patient.

        Of a pair that is always together, or never, the columns for its two concepts already say all.
        """
        common = np.sort(np.argsort(-self._has.sum(axis=0), kind="stable")[:_MOST_CONCEPTS])
        has = self._has[:, common]
        per_patient, together = self._of_patient @ has, (has.T @ has).toarray()
        rarer = np.triu(np.minimum(together, (per_patient.T @ per_patient).toarray() - together), 1)
        first, second = np.nonzero(rarer >= max(fewest, 1))
        best = np.sort(np.argsort(-rarer[first, second], kind="stable")[:MOST_PAIRS])
        return list(zip(common[first[best]].tolist(), common[second[best]].tolist(), strict=True))

    def of_pairs(self, pairs: Sequence[tuple[int, int]]) -> Iterator[pd.Series]:
        """By patient and pair: the encounters with both, and there the mean of the one and of the other."""
        first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
        both = self._has[:, first].multiply(self._has[:, second])
        counts = sparse.coo_array(self._of_patient @ both)
        index = pd.MultiIndex.from_arrays([counts.row, counts.col])
        yield pd.Series(counts.data, index)
        for side in (first, second) if counts.nnz else ():
            sums = sparse.csr_array(self._of_patient @ both.multiply(self._values[:, side]))
            yield pd.Series(sums[counts.row, counts.col] / counts.data, index)


def encounter_times(rows: pd.DataFrame) -> pd.DataFrame:
    """Per patient who has an encounter, when they were and how long they lasted, in hours."""
    encounters = rows.dropna(subset="encounter").drop_duplicates(["patient", "encounter"])
    hours = encounters["encounter_end"] - encounters["encounter_start"]
    grouped = encounters.assign(length=hours).groupby("patient")
    return pd.DataFrame(
        {
            "first start": grouped["encounter_start"].min(),
            "last start": grouped["encounter_start"].max(),
            "last end": grouped["encounter_end"].max(),
            "total length": grouped["length"].sum(min_count=1),
            "longest": grouped["length"].max(),
        }
    )
