"""A control that tells a graph's faults from a network's: does the graph still hold the signal?"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from pydantic import PositiveInt

from cohortkg.cohort import Cohort
from cohortkg.models.estimators import RandomForest
from cohortkg.models.flattening import Flattening
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Positions, Training
from cohortkg.models.table import Table
from cohortkg.tasks import Predictions

__all__ = ["ReadBackForest"]


@dataclass(frozen=True, eq=False)
class ReadBackRows:
    """The patients at some `positions` of a cohort that was read back from its graph, and of its table."""

    cohort: Cohort
    flattening: Flattening
    table: Table
    positions: Positions

    def __getitem__(self, patients: Positions) -> "ReadBackRows":
        return replace(self, positions=self.positions[patients])

    def laid_out(self, flattening: Flattening) -> Table:
        return (self.table if flattening is self.flattening else flattening.transform(self.cohort))[
            self.positions
        ]


@dataclass(frozen=True, eq=False)
class ReadBackPredictor:
    flattening: Flattening
    forest: Callable[[Table], Predictions]

    def __call__(self, patients: ReadBackRows) -> Predictions:
        return self.forest(patients.laid_out(self.flattening))


@dataclass(frozen=True, kw_only=True)
class ReadBackForest(GraphModel):
    """`random_forest` on the values, levels and times that a query of the triples gives back.

    Attributes:
        trees: How many there are.
        leaves: The least patients in a leaf; chosen on validation patients.
    """

    takes_vectors = False
    is_control = True
    name = "read_back"

    trees: PositiveInt = RandomForest.trees
    leaves: tuple[PositiveInt, ...] = RandomForest.leaves

    def prepare(self, source: GraphSource, seed: int) -> ReadBackRows:
        cohort = source.read_back()
        return ReadBackRows(cohort, *Flattening.fit(cohort), np.arange(len(cohort)))

    def fit(self, prepared: ReadBackRows, training: Training[ReadBackRows]) -> Fitted[ReadBackRows]:
        flattening, forest = prepared.flattening, RandomForest(trees=self.trees, leaves=self.leaves)
        fitted = forest.fit(
            prepared.laid_out(flattening), training.encoded(lambda rows: rows.laid_out(flattening))
        )
        return Fitted(
            ReadBackPredictor(flattening, fitted.predict), fitted.epochs, fitted.chosen, fitted.held_out
        )
