"""The models that a benchmark compares. Each module imports its own learning library."""

from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Model, TableModel, Training
from cohortkg.models.table import Table, tabulate

__all__ = ["Fitted", "GraphModel", "GraphSource", "Model", "Table", "TableModel", "Training", "tabulate"]
