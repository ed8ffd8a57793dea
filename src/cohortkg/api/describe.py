"""Show how a table or a graph is read, and save that as an editable cohort file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cohortkg.arguments import typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.cohort.table import CohortFile, load_table, open_table
from cohortkg.cohort.table.overview import overview
from cohortkg.errors import InputError
from cohortkg.graph.reading import RDFSource
from cohortkg.rdf.overview import feature_overview
from cohortkg.rdf.source import load_rdf, open_rdf
from cohortkg.storage import output_file, protecting, write_text

__all__ = ["Description", "TableRefused", "describe", "describe_features", "describe_rdf"]


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """How a table or a graph is read. It quotes cells, so keep it as private as the table.

    Attributes:
        columns: A row of text for each column: its type or role, counts of recorded and missing cells, and
            its range or commonest levels. For a graph, a row for each feature, with its path.
        events: The same for each feature of the events file; empty without one.
        files: The files that were read, which `save` never replaces.
        dataset: The loaded cohort. None only in the description that `TableRefused` carries.
    """

    columns: pd.DataFrame
    events: pd.DataFrame
    cohort_file: CohortFile
    files: tuple[Path, ...]
    dataset: Dataset | None = None

    def save(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Write the cohort file, which `load_table(..., file=path)` reads."""
        output = Path(path).expanduser()
        if output.suffix.lower() not in (".yaml", ".yml"):
            raise InputError(f"output={path} should end in .yaml, as it is a cohort file.")
        if output.exists() and not overwrite:
            raise InputError(
                f"{output} is already there, and may hold your edits. Add overwrite=true to replace it."
            )
        with protecting(self.files):
            write_text(output_file(output, overwrite=True), self.cohort_file.to_yaml(), overwrite=True)
        return output

    def __repr__(self) -> str:
        events = f" and {len(self.events):,} features of events" if len(self.events) else ""
        return f"<Description of {len(self.columns):,} columns{events}: {self.dataset or 'refused'}>"


class TableRefused(InputError):
    """The table's types were inferred, but its cells were refused.

    The remedy is often a line in the cohort file, which `description.save` can still write.
    """

    def __init__(self, message: str, description: Description) -> None:
        super().__init__(message)
        self.description = description


def describe(path: str | Path | pd.DataFrame, **settings: Any) -> Description:
    """Infer each column's type, and load the table. The settings are those of `load_table`.

    >>> frame = pd.DataFrame({"id": ["a", "b"], "age": [61, 47], "died": ["no", "yes"]})
    >>> describe(frame, outcome="died").columns["read as"].tolist()
    ['id', 'quantity, age', 'outcome']

    Raises:
        TableRefused: If `load_table` would refuse the cells.
    """
    options = typed_arguments(load_table, {"path": path, **settings}, "cohort.")
    later = ("landmark", "repeated", "test_path", "test_events", "test_prefix")
    loading = {name: options.pop(name) for name in later if name in options}
    source = open_table(**options)
    description = Description(*overview(source), source.cohort_file, source.files)
    try:
        return replace(description, dataset=source.load(**loading))
    except InputError as error:
        raise TableRefused(str(error), description) from error


def describe_rdf(path: RDFSource, **settings: Any) -> Description:
    """Flatten a graph, and load it. The settings are those of `load_rdf`.

    Raises:
        TableRefused: If `load_rdf` would refuse the features.
    """
    source = open_rdf(path, **typed_arguments(load_rdf, settings, "cohort."))
    description = Description(feature_overview(source), pd.DataFrame(), source.cohort_file, source.files)
    try:
        return replace(description, dataset=source.load())
    except InputError as error:
        raise TableRefused(str(error), description) from error


def describe_features(dataset: Dataset) -> pd.DataFrame:
    """Any cohort's features, the commonest first, by the names that `features` takes. Counts are exact."""
    rows = dataset.cohort.observations
    patients = rows.groupby("feature")["patient"].nunique().sort_values(ascending=False, kind="stable")
    features = ((dataset.cohort.features[position], count) for position, count in patients.items())
    lines = [(own.name, own.label, f"{own.kind}, {own.group}", f"{count:,}") for own, count in features]
    return pd.DataFrame(lines, columns=["feature", "label", "read as", "patients"])
