"""`cohortkg neighbours`: which terms an ontology arm puts together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed_arguments
from cohortkg.cohort import Dataset
from cohortkg.ontology import Coverage, Ontology
from cohortkg.ontology.neighbours import neighbours
from cohortkg.storage import OutputFolder, write_csv
from cohortkg.template import Template, TimeSetting, load_template

__all__ = ["Neighbours", "find_neighbours"]


@dataclass(frozen=True, eq=False, repr=False)
class Neighbours:
    """The nearest others of each term.

    Attributes:
        table: Columns `term`, `label`, `rank`, `neighbour`, `neighbour_label` and `similarity`.
        coverage: Where the arm's meaning comes from, and what it knows nothing of.
    """

    table: pd.DataFrame
    coverage: Coverage | None

    def save(self, out: str | Path = "results/neighbours") -> Path:
        """Write `private/neighbours.csv`. It is private, as it may name a level or code of one patient."""
        path = OutputFolder.open(out, "neighbours").private / "neighbours.csv"
        write_csv(path, self.table.round(4))
        return path

    def __repr__(self) -> str:
        return f"Neighbours({self.table['term'].nunique():,} terms, {len(self.table):,} pairs)"


def find_neighbours(
    dataset: Dataset,
    ontology: Ontology,
    *,
    schema: str | Path | Template = "sphn",
    time: TimeSetting = "timestamps",
    of: str | Sequence[str] = (),
    k: int = 5,
    whole_ontology: bool = False,
    seed: int = 0,
) -> Neighbours:
    """The `k` nearest others of each class and code in a dataset's graph, by cosine similarity.

    Args:
        of: Only the terms whose label or IRI holds one of these texts, in any letter case.
        whole_ontology: Whether to add the terms of the arm's ontology files that the graph does not use.
    """
    require_dataset(dataset)
    given = {"time": time, "of": listed(of), "k": k, "whole_ontology": whole_ontology, "seed": seed}
    options = typed_arguments(neighbours, given)
    template = load_template(schema)
    coverage = ontology.coverage(dataset.cohort, template, time)
    return Neighbours(neighbours(ontology, dataset.cohort, template, **options), coverage)
