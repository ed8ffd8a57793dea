"""The bipartite network of patients and their diseases."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cohortkg.cohort import Cohort, Feature
from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.files import frame_cells

if TYPE_CHECKING:
    import igraph

__all__ = ["Network"]

# XML cannot hold these, even escaped, so GraphML could not.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True, eq=False)
class Network:
    """Patients linked to diseases. Everything is sorted, so nothing depends on the order of rows.

    Nodes are numbered patients first, then diseases, and each has at least one edge.

    Attributes:
        diseases: Identifiers. Any concept counts as a disease here.
        names: What to call each disease; no two are the same.
        edges: Distinct (patient node, disease node) pairs; shape (edges, 2).
        unlinked: Patients of the source who have no edge.
        cleaning: How many rows, notes or mentions were cleaned in each stated way.
        category_of: For a disease that is a level of a cohort's category, the name of that category.
    """

    patients: tuple[str, ...]
    diseases: tuple[str, ...]
    names: tuple[str, ...]
    edges: NDArray[np.int64]
    unlinked: tuple[str, ...] = ()
    cleaning: Mapping[str, int] = field(default_factory=dict)
    category_of: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def create(
        cls,
        pairs: pd.DataFrame,
        *,
        patients: Iterable[str] = (),
        cleaning: Mapping[str, int] | None = None,
    ) -> "Network":
        """Link the first column of `pairs` (patients) to its second (diseases).

        A row with a patient and no disease, like an entry of `patients`, only says that the patient exists.

        >>> network = Network.create(pd.DataFrame([("ann", "gout"), ("bo", "gout"), ("cy", None)]))
        >>> network.patients, network.diseases, network.unlinked
        (('ann', 'bo'), ('gout',), ('cy',))
        """
        if pairs.shape[1] < 2:
            raise InputError("Edges need two columns: the patient, then the disease.")
        two = pairs.iloc[:, :2].set_axis(["patient", "disease"], axis=1).reset_index(drop=True)
        rows = frame_cells(two).frame
        if len(unidentified := rows.index[rows["patient"] == ""]):
            raise InputError(f"The edges have a disease but no patient in row {some_of(unidentified)}.")
        linked = rows[rows["disease"] != ""]
        if linked.empty:
            raise InputError("No patient has a disease, so there is no network to analyse.")
        patient, ids = pd.factorize(linked["patient"], sort=True)
        disease, concepts = pd.factorize(linked["disease"], sort=True)
        keys = np.unique(patient.astype(np.int64) * len(concepts) + disease)
        edges = np.column_stack([keys // len(concepts), len(ids) + keys % len(concepts)])
        known, diseases = tuple(ids.tolist()), tuple(concepts.tolist())
        unlinked = tuple(sorted({*patients, *rows["patient"].unique().tolist()}.difference(known)))
        counts = {
            **(cleaning or {}),
            "repeated edges, counted once": len(linked) - len(edges),
            "patients without an edge, left out": len(unlinked),
        }
        return cls(known, diseases, diseases, edges, unlinked, {what: n for what, n in counts.items() if n})

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> "Network":
        """Each event, and each level of a category, becomes a disease. Quantities make no edge."""
        is_quantity = np.array([feature.kind == "quantity" for feature in cohort.features], dtype=bool)
        rows = cohort.observations[~is_quantity[cohort.observations["feature"]]]
        if rows.empty:
            raise InputError("The cohort has no categories or events, and quantities make no edge.")
        levels = rows["category"].cat.categories
        width = len(levels) + 1
        concept, keys = pd.factorize(
            rows["feature"].astype(np.int64) * width + rows["category"].cat.codes + 1
        )
        names, category_of = {}, {}
        for key in keys:
            feature, level = cohort.features[key // width], key % width
            # Doubling keeps the feature "a=b" apart from level "b" of the feature "a".
            stem = feature.name.replace("=", "==")
            if level:
                disease = f"{stem}= {levels[level - 1]}"
                names[disease], category_of[disease] = f"{feature.label}: {levels[level - 1]}", feature.name
            else:
                names[stem] = feature.label
        pairs = pd.DataFrame(
            {
                "patient": pd.Index(cohort.patients)[rows["patient"]],
                "disease": pd.Index(list(names))[concept],
            }
        )
        skipped = {"quantities, which make no edge": len(cohort.observations) - len(rows)}
        network = cls.create(pairs, patients=cohort.patients, cleaning=skipped)
        return replace(network.named(names), category_of=category_of)

    def __post_init__(self) -> None:
        texts = (*self.patients, *self.diseases, *self.names)
        if unwritable := sorted({text for text in texts if _UNWRITABLE.search(text)}):
            raise InputError(f"Remove the control characters from {some_of(map(repr, unwritable))}.")

    def __repr__(self) -> str:
        patients, diseases, edges = map(len, (self.patients, self.diseases, self.edges))
        return f"Network({patients:,} patients, {diseases:,} diseases, {edges:,} edges)"

    def __len__(self) -> int:
        return len(self.patients) + len(self.diseases)

    def named(self, names: Mapping[str, str]) -> "Network":
        """Name diseases by their identifier. Those that share a name stay apart, as `name (identifier)`."""
        given = pd.Series([names.get(disease) or disease for disease in self.diseases])
        shown = given.mask(given.duplicated(keep=False), given + " (" + pd.Series(self.diseases) + ")")
        return replace(self, names=tuple(shown.tolist()))

    @cached_property
    def adjacency(self) -> csr_array:
        """Symmetric, with a one for each edge; shape (nodes, nodes)."""
        ends = np.concatenate([self.edges, self.edges[:, ::-1]]).astype(np.int32)
        return csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(len(self), len(self)))

    @cached_property
    def degrees(self) -> NDArray[np.int32]:
        return np.diff(self.adjacency.indptr)

    def to_igraph(
        self, kept: NDArray[np.bool_] | slice = slice(None), *, directed: bool = False
    ) -> "igraph.Graph":
        """All nodes, with the `kept` edges."""
        # igraph would turn an array into a list for each edge, which takes several times as long.
        pairs = zip(*self.edges[kept].T.tolist(), strict=True)
        return import_extra("igraph", "communities").Graph(n=len(self), edges=pairs, directed=directed)

    def to_cohort(self) -> Cohort:
        """The edges as untimed diagnoses."""
        features = [
            Feature(disease, "event", "diagnosis", label=name)
            for disease, name in zip(self.diseases, self.names, strict=True)
        ]
        observations = pd.DataFrame(
            {
                "patient": pd.Categorical.from_codes(self.edges[:, 0], pd.Index(self.patients)),
                "feature": pd.Categorical.from_codes(
                    self.edges[:, 1] - len(self.patients), pd.Index(self.diseases)
                ),
            }
        )
        return Cohort.create(self.patients, features, observations)
