"""Find subgroups of patients, as `cohortkg stratify` does."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed_arguments
from cohortkg.checks import Checks
from cohortkg.cohort import Dataset
from cohortkg.report.stratify import write_stratification
from cohortkg.saved.clusters import FittedClusters
from cohortkg.saved.description import Source
from cohortkg.storage import OutputFolder
from cohortkg.stratify import MissingnessSettings, Settings, Stratification, stratify

__all__ = ["SubgroupResults", "find_subgroups"]


@dataclass(frozen=True, eq=False, repr=False)
class SubgroupResults(Stratification):
    """A `Stratification` that can write its report."""

    source: Source | None = None

    @property
    def fitted(self) -> FittedClusters:
        """The clusters as `predict` takes them. `save` writes them to `private/model/`."""
        return FittedClusters.create(self, self.source)

    def save(self, out: str | Path) -> OutputFolder:
        """Write the shareable `report/` and the patient-level `private/`."""
        return write_stratification(self, out, self.source)


def find_subgroups(dataset: Dataset, *, source: Source | None = None, **settings: Any) -> SubgroupResults:
    """Cluster patients on what was observed of them, and compare what became of the clusters.

    Args:
        source: How a dataset that is no table was read, so that `predict` can take a path to another export.
        settings: The fields of `Settings`, which are the command's keys: `k=3`, `held_out=["CRP"]`.
            `missingness` and `checks` may be mappings.
    """
    require_dataset(dataset)
    settings |= {key: listed(settings[key]) for key in ("held_out", "event") if key in settings}
    for key, section in (("missingness", MissingnessSettings), ("checks", Checks)):
        if isinstance(settings.get(key), Mapping):
            settings[key] = section(**typed_arguments(section, settings[key], f"{key}."))
    return SubgroupResults(
        **vars(stratify(dataset, Settings(**typed_arguments(Settings, settings)))), source=source
    )
