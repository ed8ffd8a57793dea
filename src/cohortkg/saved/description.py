"""What a saved model knows of the cohort that it was fitted on: enough to read and check another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from cohortkg.cohort import Cohort, Dataset, Feature
from cohortkg.cohort.summaries import repeating_features
from cohortkg.cohort.table import CohortFile, TableDataset
from cohortkg.errors import InputError
from cohortkg.rdf import RDFDataset
from cohortkg.saved.folder import ModelFolder

__all__ = ["CohortDescription", "Source", "observed_features", "refuse_own_graph"]

_COHORT_FILE = "cohort.yaml"
_FEATURES = TypeAdapter(tuple[Feature, ...], config=ConfigDict(ser_json_inf_nan="constants"))
# These say where one export lies, or which part of it is meant, and not how it is read.
_OF_ONE_EXPORT = ("_target_", "path", "file", "labels", "splits", "table")


@dataclass(frozen=True)
class Source:
    """A shipped source other than a table, as `cohort=NAME` and its settings give it."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kept = {key: value for key, value in self.settings.items() if key not in _OF_ONE_EXPORT}
        object.__setattr__(self, "settings", kept)


@dataclass(frozen=True, eq=False, repr=False)
class CohortDescription:
    """The features that a model reads, and what was seen of them. It has no row of any patient.

    Attributes:
        patients: How many the model was fitted on.
        levels: Each category's levels.
        ranges: Each quantity's lowest and highest value.
        typical: The median or commonest level of the features that most patients have.
        events_repeat: Whether any patient had an event twice. If not, only its first time is used.
        has_encounters: Whether observations were grouped by encounter. If not, new ones are not either.
        unused: The cohort's other features, which are no surprise in new patients.
        cohort_file: How its table was read, if it came from one.
    """

    name: str
    patients: int
    landmark: float | None
    features: tuple[Feature, ...]
    levels: Mapping[str, tuple[str, ...]]
    ranges: Mapping[str, tuple[float, float]]
    typical: Mapping[str, float | str]
    events_repeat: bool
    has_encounters: bool
    unused: tuple[str, ...]
    cohort_file: CohortFile | None
    source: Source | None

    @classmethod
    def create(cls, dataset: Dataset, cohort: Cohort, source: Source | None = None) -> Self:
        """`cohort` is the part of the dataset that the model reads. Each of its features is observed."""
        levels, ranges, typical = {}, {}, dict[str, float | str]()
        for position, rows in cohort.observations.groupby("feature"):
            name, kind = cohort.features[position].name, cohort.features[position].kind
            is_common = 2 * rows["patient"].nunique() > len(cohort)
            if kind == "quantity":
                ranges[name] = float(rows["value"].min()), float(rows["value"].max())
                typical |= {name: float(rows["value"].median())} if is_common else {}
            elif kind == "category":
                counts = rows["category"].astype("str").value_counts().sort_index()
                levels[name] = tuple(counts.index)
                typical |= {name: counts.idxmax()} if is_common else {}
        is_event = np.array([feature.kind == "event" for feature in cohort.features], dtype=bool)
        return cls(
            dataset.name,
            len(cohort),
            cohort.landmark,
            cohort.features,
            levels,
            ranges,
            typical,
            bool((repeating_features(cohort) & is_event).any()),
            cohort.has_encounters,
            tuple(sorted({f.name for f in dataset.cohort.features} - {f.name for f in cohort.features})),
            dataset.cohort_file if isinstance(dataset, TableDataset) else None,
            source,
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The manifest's key `cohort`, and the files that go with it."""
        details = {
            "name": self.name,
            "patients": self.patients,
            "landmark": self.landmark,
            "features": _FEATURES.dump_python(self.features, mode="json", exclude_defaults=True),
            "levels": self.levels,
            "ranges": self.ranges,
            "typical": self.typical,
            "events_repeat": self.events_repeat,
            "has_encounters": self.has_encounters,
            "unused": self.unused,
            "source": self.source and {"name": self.source.name, "settings": self.source.settings},
        }
        return details, {_COHORT_FILE: self.cohort_file.to_yaml().encode()} if self.cohort_file else {}

    @classmethod
    def read(cls, folder: ModelFolder) -> Self:
        stored = folder.manifest["cohort"]
        return cls(
            stored["name"],
            stored["patients"],
            stored["landmark"],
            _FEATURES.validate_python(stored["features"]),
            {name: tuple(levels) for name, levels in stored["levels"].items()},
            {name: (low, high) for name, (low, high) in stored["ranges"].items()},
            stored["typical"],
            stored["events_repeat"],
            stored["has_encounters"],
            tuple(stored["unused"]),
            CohortFile.read(folder.file(_COHORT_FILE)) if _COHORT_FILE in folder.manifest["files"] else None,
            stored["source"] and Source(stored["source"]["name"], stored["source"]["settings"]),
        )


def refuse_own_graph(dataset: Dataset) -> None:
    if isinstance(dataset, RDFDataset):
        raise InputError(
            "cohort=rdf finds and names its features by looking at all the patients of a graph, so a patient "
            "could be read differently in another. Saved models therefore do not take it. Export the "
            "features as a table, for instance with `cohortkg query`, and use cohort=table."
        )


def observed_features(cohort: Cohort) -> Cohort:
    """Without the features that nobody has, of which a model can learn nothing."""
    return cohort.select_features(
        {cohort.features[at].name for at in cohort.observations["feature"].unique()}
    )
