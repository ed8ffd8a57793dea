"""What a model is given, and what it gives back. A user's own model subclasses one of the two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.models.plan import CompactGraph
from cohortkg.models.table import Table
from cohortkg.template import Direction

__all__ = [
    "Fitted",
    "GraphModel",
    "GraphSource",
    "Model",
    "Patients",
    "Probabilities",
    "Shuffle",
    "TableModel",
    "Training",
]

Patients = NDArray[np.int64]
Probabilities = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model learns of one fold. It holds no test patient and no test label.

    Attributes:
        train, validation: Positions in the cohort.
        classes: How many classes the outcome has.
    """

    train: Patients
    train_labels: NDArray[np.int64]
    validation: Patients
    validation_labels: NDArray[np.int64]
    classes: int
    seed: int

    def validation_loss(self, probabilities: Probabilities) -> float:
        """The mean log loss of predictions for the validation patients."""
        given = probabilities[np.arange(len(self.validation)), self.validation_labels]
        return float(-np.log(np.maximum(given, 1e-12)).mean())


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Some features to pass around among patients: each takes those of the next one in `order`."""

    features: NDArray[np.int64]
    order: NDArray[np.int64]

    def donors(self, groups: NDArray[np.integer] | None = None) -> NDArray[np.int64]:
        """Whose features each patient takes. With `groups`, the next one of the same group."""
        groups = np.zeros_like(self.order) if groups is None else groups
        donors = np.empty_like(self.order)
        for group in np.unique(groups):
            members = self.order[groups[self.order] == group]
            donors[members] = np.roll(members, -1)
        return donors


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model trained on one fold.

    Attributes:
        predict: Class probabilities of the patients at some positions; shape (patients, classes).
        epochs: Epochs or boosting rounds run, where the model has any.
        chosen: What tuning chose, as JSON values. Reports show it, so it holds nothing of a patient.
        predict_shuffled: The probabilities after each shuffle, for models that report importance.
    """

    predict: Callable[[Patients], Probabilities]
    epochs: int | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    predict_shuffled: Callable[[Patients, Sequence[Shuffle]], Iterator[Probabilities]] | None = None


class GraphSource(Protocol):
    """A cohort's verified graph, in the forms that models read."""

    @property
    def cohort(self) -> Cohort: ...

    @property
    def layers(self) -> int: ...

    def messages(self) -> CompactGraph: ...

    def triples(self) -> Graph:
        """The whole graph at once, so memory grows with the cohort."""

    def read_back(self) -> Cohort:
        """The cohort with the observations that a query of `triples` finds."""

    def vectors(self, terms: Sequence[str], seed: int) -> NDArray[np.float32] | None:
        """The ontology's vectors of shared terms, shape (terms, dimensions); None if it gives none.

        A row of zeros stands for a term that it does not know.
        """


class _Named:
    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        # An inherited name would make reports take two models for one.
        cls.name = vars(cls).get("name", cls.__name__)


@dataclass(frozen=True, kw_only=True)
class TableModel(_Named, ABC):
    """Its fields are its settings, and part of the key under which its results are stored."""

    @abstractmethod
    def fit(self, table: Table, training: Training) -> Fitted:
        """Train on one fold. Folds run on several threads at once, so leave global state alone."""


@dataclass(frozen=True, kw_only=True)
class GraphModel(_Named, ABC):
    """A model of the triples.

    Attributes:
        layers: How many hops it sees; by default, what reach needs.
        direction: Which way messages travel along a triple.
    """

    # Whether it starts shared nodes from `GraphSource.vectors`.
    takes_vectors: ClassVar[bool] = True

    layers: int | None = None
    direction: Direction = "toward"

    @property
    def transductive(self) -> bool:
        """Whether training may draw on the records of test patients, though never on their outcomes."""
        return self.direction != "toward"

    @abstractmethod
    def prepare(self, source: GraphSource, seed: int) -> Any:
        """Do, without any label, the work that all folds share. `fit` is handed the result."""

    @abstractmethod
    def fit(self, prepared: Any, training: Training) -> Fitted:
        """Train on one fold. Folds run on several threads at once, so leave global state alone."""


Model = TableModel | GraphModel
