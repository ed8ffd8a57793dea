"""The ontology arm that adds nothing, from which the others differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.graph import Graph
from cohortkg.template import Template

__all__ = ["Ontology"]


@dataclass(frozen=True, kw_only=True)
class Ontology:
    """Shared nodes start from random vectors. An arm's fields are its settings; a `Path` counts by content."""

    name: ClassVar[str] = "random"
    # Arms that leave the triples alone share one built and checked graph.
    adds_triples: ClassVar[bool] = False

    def extend(self, graph: Graph, cohort: Cohort, template: Template) -> Graph:
        """The graph of a batch of patients with this arm's triples. It is checked afterwards."""
        return graph

    def vectors(
        self, terms: Sequence[str], cohort: Cohort, template: Template, seed: int
    ) -> NDArray[np.float32] | None:
        """A vector for each shared term, given in N-Triples syntax; shape (terms, dimensions)."""
        return None
