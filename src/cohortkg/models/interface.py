"""What a model is given, and what it gives back. A user's own model subclasses one of the two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.table import Table
from cohortkg.tasks import Labels, Predictions, Split, Task
from cohortkg.template import Direction

__all__ = [
    "FEW_EVENTS",
    "Fitted",
    "GraphModel",
    "GraphSource",
    "Model",
    "Permutable",
    "Permuting",
    "Positions",
    "TableModel",
    "Training",
]

# With fewer validation events than this, one validation set is too noisy to tune on.
FEW_EVENTS = 30

Positions = NDArray[np.int64]
# Some patients in the form that a model reads. `data[positions]` gives some of them in the same form.
Data = TypeVar("Data")
Other = TypeVar("Other")


@runtime_checkable
class Permutable(Protocol):
    """Data for which permutation importance can be measured."""

    @property
    def feature_names(self) -> tuple[str, ...]: ...

    def permuted(self, features: Positions, order: Positions) -> Self:
        """The data in which each patient has these features from the next patient in `order`."""


@runtime_checkable
class Permuting(Protocol):
    """A `Fitted.predict` that need not start afresh for each permutation of the same patients."""

    def permuting(self, patients: Any, order: Positions) -> Callable[[Positions], Predictions]:
        """A function from features to the predictions for `patients.permuted(features, order)`."""


@dataclass(frozen=True, eq=False)
class Training(Generic[Data]):
    """All that a model learns of one fold. It holds no test label.

    Attributes:
        train, validation: The patients' data: a `Table`, or rows of what `GraphModel.prepare` returned.
        further_folds: Where validation events are few, the other folds of an inner cross-validation.
    """

    train: Data
    train_labels: Labels
    validation: Data
    validation_labels: Labels
    task: Task
    seed: int
    further_folds: tuple["Training[Data]", ...] = ()

    @classmethod
    def create(cls, data: Any, labels: Labels, split: Split, task: Task, seed: int) -> "Training[Any]":
        """Take a fold's training and validation patients from the whole cohort's data and labels."""
        task, pairs = task.for_training(labels[split.train]), [(split.train, split.validation)]
        if task.events(labels[split.validation]) < FEW_EVENTS:
            pairs += [pair for pair in list(split.inner_folds())[1:] if task.events(labels[pair[0]])]
        first, *further = (cls(data[a], labels[a], data[b], labels[b], task, seed) for a, b in pairs)
        return replace(first, further_folds=tuple(further))

    @property
    def folds(self) -> tuple["Training[Data]", ...]:
        """The pairs of training and validation patients to tune on. This one comes first."""
        return (self, *self.further_folds)

    def encoded(self, encode: Callable[[Data], Other]) -> "Training[Other]":
        """The same patients and folds, with their data in another form."""
        train, validation = encode(self.train), encode(self.validation)
        further = tuple(fold.encoded(encode) for fold in self.further_folds)
        return Training(
            train, self.train_labels, validation, self.validation_labels, self.task, self.seed, further
        )

    def validation_loss(self, predictions: Predictions) -> float:
        return self.task.loss(self.validation_labels, predictions)

    def pooled_loss(self, predictions: Sequence[Predictions]) -> float:
        """The mean loss of predictions for the validation patients of each of `folds`."""
        losses = [fold.validation_loss(own) for fold, own in zip(self.folds, predictions, strict=True)]
        return float(np.average(losses, weights=[len(fold.validation_labels) for fold in self.folds]))

    @property
    def baseline_loss(self) -> float:
        """The validation loss of a model that ignores every feature."""
        return self.validation_loss(self.task.baseline(self.train_labels, len(self.validation_labels)))


@dataclass(frozen=True, eq=False)
class Fitted(Generic[Data]):
    """A model trained on one fold.

    Attributes:
        predict: Takes the data of any patients, seen or new. For shipped models it is an object that holds
            plain state (vocabulary, scalers, weights) and no patient's record.
        epochs: Epochs or boosting rounds run, where the model has any.
        chosen: What tuning chose, as JSON values. Reports show it, so it holds nothing of a patient.
        held_out: If `predict` has trained on the validation patients too, their predictions from a fit that
            has not. Runs are ranked on validation patients, so these must not flatter the model.
    """

    predict: Callable[[Data], Predictions]
    epochs: int | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    held_out: Predictions | None = None


class GraphSource(Protocol):
    """A cohort's verified graph, in the forms that models read."""

    @property
    def cohort(self) -> Cohort: ...

    @property
    def layers(self) -> int: ...

    @property
    def key(self) -> str:
        """Differs for any other graph."""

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
    """A model of the table. Its settings and its code are part of the key of its stored results."""

    @abstractmethod
    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        """Train on one fold. `table` has the training and validation patients together, and no others.

        Folds run on several threads at once, so leave global state alone.
        """


@dataclass(frozen=True, kw_only=True)
class GraphModel(_Named, ABC):
    """A model of the triples.

    Attributes:
        layers: How many hops it sees; by default, what reach needs.
        direction: Which way messages travel along a triple.
    """

    # Whether it starts shared nodes from `GraphSource.vectors`.
    takes_vectors: ClassVar[bool] = True
    # A control tests the graph or its structure, and never stands for the graph models in the answer.
    is_control: ClassVar[bool] = False
    # The shipped schema that it reads whichever a sweep asks for, if the schema makes no difference to it.
    fixed_schema: ClassVar[str | None] = None

    layers: int | None = None
    direction: Direction = "toward"

    @property
    def transductive(self) -> bool:
        """Whether training may draw on the records of test patients, though never on their outcomes."""
        return self.direction != "toward"

    @property
    def cautions(self) -> tuple[str, ...]:
        """What the report must say of a run with these settings, as clauses."""
        return ()

    @abstractmethod
    def prepare(self, source: GraphSource, seed: int) -> Any:
        """Do, without any label, the work that all folds share. Index the result to select patients."""

    @abstractmethod
    def fit(self, prepared: Any, training: Training[Any]) -> Fitted[Any]:
        """Train on one fold. `prepared` has the training and validation patients together.

        Folds run on several threads at once, so leave global state alone.
        """


Model = TableModel | GraphModel
