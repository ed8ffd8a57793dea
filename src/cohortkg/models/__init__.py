"""The models that a benchmark compares. Each module imports its own learning library."""

from cohortkg.models.catalogue import as_model
from cohortkg.models.flattening import Flattening, tabulate
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Model, TableModel, Training
from cohortkg.models.table import Table

__all__ = [
    "Fitted",
    "Flattening",
    "GraphModel",
    "GraphSource",
    "Model",
    "Table",
    "TableModel",
    "Training",
    "as_model",
    "tabulate",
]
