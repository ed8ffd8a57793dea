"""A control that tells a graph's faults from a network's: does the graph still hold the signal?"""

from dataclasses import dataclass

from pydantic import PositiveInt

from cohortkg.models.estimators import RandomForest
from cohortkg.models.flattening import tabulate
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.table import Table

__all__ = ["ReadBackForest"]


@dataclass(frozen=True, kw_only=True)
class ReadBackForest(GraphModel):
    """`random_forest` on the values, levels and times that a query of the triples gives back."""

    takes_vectors = False
    is_control = True
    name = "read_back"

    trees: PositiveInt = RandomForest.trees
    leaves: tuple[PositiveInt, ...] = RandomForest.leaves

    def prepare(self, source: GraphSource, seed: int) -> Table:
        return tabulate(source.read_back())

    def fit(self, prepared: Table, training: Training[Table]) -> Fitted[Table]:
        return RandomForest(trees=self.trees, leaves=self.leaves).fit(prepared, training)
