"""The clusters of a stratification, saved so that new patients can be assigned to them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cohortkg.checks import Checks, check_cohort_leakage
from cohortkg.cohort import Cohort
from cohortkg.saved.description import CohortDescription, Source, observed_features
from cohortkg.saved.folder import ModelFolder, write_folder
from cohortkg.stratify import Stratification
from cohortkg.stratify.assignment import ClusterRule
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.methods import Method
from cohortkg.stratify.preparation import checked_edges

__all__ = ["FittedClusters"]


@dataclass(frozen=True, eq=False, repr=False)
class FittedClusters:
    """What `cohortkg.predict` needs of a stratification.

    Attributes:
        method, seed: By which a second cohort is clustered afresh, to see whether it replicates these.
        fidelity: The share of the clustered patients whom `rule` gives their own cluster.
        kept_out: The names that the leakage check looks for.
        allow: The findings that were allowed.
        outcome, events: The outcome's name, and its classes that counted as the event.
    """

    cohort: CohortDescription
    rule: ClusterRule
    method: Method
    seed: int
    fidelity: float
    kept_out: tuple[str, ...]
    allow: tuple[str, ...]
    outcome: str | None
    events: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<FittedClusters: {len(self.rule.shares)} clusters of {self.cohort.name!r}, by {self.method}>"

    @classmethod
    def create(cls, result: Stratification, source: Source | None = None) -> Self:
        prepared, settings, outcome = result.prepared, result.settings, result.dataset.outcome
        cohort = observed_features(
            prepared.described.select_features({f.name for f in result.edges.features})
        )
        rule = ClusterRule.fit(result.edges, result.clustering, prepared.levels.cutoffs)
        return cls(
            CohortDescription.create(result.dataset, cohort, source),
            rule,
            settings.method,
            settings.seed,
            float((rule.assign(result.edges).labels == result.clustering.labels).mean()),
            prepared.kept_out,
            settings.checks.allow,
            outcome.name if outcome else None,
            result.survival.events if result.survival else (),
        )

    def edges(self, cohort: Cohort) -> tuple[Edges, list[str]]:
        """The checked edges of a cohort that has the clusters' features, and what the checks let through."""
        checks = Checks(allow=self.allow)
        allowed = checks.gate(check_cohort_leakage(cohort, self.kept_out))
        _, edges, findings = checked_edges(self.rule.discretise(cohort), self.kept_out, checks)
        return edges, list(dict.fromkeys([*allowed, *findings]))

    def save(self, folder: str | Path) -> Path:
        """Write a folder that only its owner can read, and that every later release opens."""
        (cohort, files), rule = self.cohort.stored(), self.rule
        details = {
            "kind": "clusters",
            "method": self.method,
            "seed": self.seed,
            "fidelity": self.fidelity,
            "kept_out": self.kept_out,
            "allow": self.allow,
            "outcome": self.outcome,
            "events": self.events,
            "cohort": cohort,
        }
        state = {
            "concepts": rule.concepts,
            "cutoffs": list(rule.cutoffs.items()),
            "ordered": sorted(rule.ordered),
            "shares": rule.shares,
            "probabilities": rule.probabilities,
        }
        return write_folder(folder, details, state, files)

    @classmethod
    def read(cls, folder: ModelFolder) -> Self:
        stored, state = folder.manifest, folder.state
        rule = ClusterRule(
            tuple((feature, level) for feature, level in state["concepts"]),
            {name: tuple(cutoffs) for name, cutoffs in state["cutoffs"]},
            frozenset(state["ordered"]),
            state["shares"],
            state["probabilities"],
        )
        return cls(
            CohortDescription.read(folder),
            rule,
            stored["method"],
            stored["seed"],
            stored["fidelity"],
            tuple(stored["kept_out"]),
            tuple(stored["allow"]),
            stored["outcome"],
            tuple(stored["events"]),
        )
