"""From a dataset to clusters, and to the evidence about them."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.rarity import first_rows
from cohortkg.comparison.group_tests import compare_held_out
from cohortkg.errors import InputError
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.label import Label, find_giveaways, labels_from
from cohortkg.stratify.levels import codes_as_levels, one_per_patient
from cohortkg.stratify.masks import choose_driver
from cohortkg.stratify.methods import Clustering, cluster, require
from cohortkg.stratify.missingness import MissingnessStudy, agreement, study_missingness
from cohortkg.stratify.outcomes import Survival, compare_outcomes, survival_events
from cohortkg.stratify.preparation import ClusteringInput, prepare
from cohortkg.stratify.profiles import profile_clusters, share_from_testing
from cohortkg.stratify.settings import Settings
from cohortkg.stratify.stability import Stability, assess_stability, choose_k

__all__ = ["Stratification", "stratify"]

log = logging.getLogger(__name__)

MIN_PATIENTS = 10
PATIENTS_PER_CLUSTER = 3


@dataclass(frozen=True, eq=False, repr=False)
class Stratification:
    """Clusters and the evidence about them. All but `prepared` covers the patients with an edge.

    Attributes:
        dataset: Those patients with one observation per feature, uncut, and without the label.
            Where rows are grouped, each person's first row stands for them.
        k: How many clusters were asked for or chosen. Fewer may have patients.
        k_scores: See `choose_k`; None if `k` was given.
        profiles: See `profile_clusters`.
        held_out: The held-out features of that cohort.
        biomarkers: See `compare_held_out`.
        giveaways: See `find_giveaways`; `target` names the label or a held-out feature.
        share_from_testing: See `share_from_testing`.
        outcome_test: The row of `compare_held_out` for the outcome, if there is one.
        survival: None without a follow-up, an outcome, and a class that is the event.
    """

    settings: Settings
    prepared: ClusteringInput
    dataset: Dataset
    edges: Edges
    label: Label | None
    k: int
    k_scores: pd.DataFrame | None
    clustering: Clustering
    stability: Stability
    profiles: pd.DataFrame
    held_out: Cohort
    biomarkers: pd.DataFrame
    giveaways: pd.DataFrame
    missingness: MissingnessStudy | None
    share_from_testing: float
    outcome_test: pd.DataFrame | None
    survival: Survival | None

    def __repr__(self) -> str:
        found = f"{self.cluster_count} clusters of {len(self.edges):,} patients"
        return f"<{type(self).__name__} of {self.dataset.name!r}: {found}, {self.stability.verdict}>"

    @property
    def cluster_count(self) -> int:
        """How many have patients."""
        return len(self.stability.jaccard)

    @property
    def clusters(self) -> pd.DataFrame:
        """`patient` and `cluster`, from 1 for the largest; under the mixture, also its `probability`."""
        table = pd.DataFrame({"patient": self.dataset.cohort.patients, "cluster": self.clustering.labels + 1})
        confidence = self.clustering.confidence
        return table if confidence is None else table.assign(probability=confidence.round(4))

    @property
    def unclustered(self) -> list[str]:
        """The patients without an edge."""
        patients = self.prepared.levels.cohort.patients
        return [patients[position] for position in np.flatnonzero(self.prepared.edges.degrees == 0)]

    @property
    def agreement(self) -> tuple[float, float]:
        """NMI and ARI with the label; NaN without one."""
        return agreement(self.label.codes, self.clustering.labels) if self.label else (np.nan, np.nan)

    @property
    def class_counts(self) -> pd.DataFrame:
        """Patients by cluster (rows, from 1) and class of the label (columns)."""
        classes = self.label.classes if self.label else ()
        counts = np.zeros((self.clustering.labels.max() + 1, len(classes) + 1), dtype=int)
        if self.label:
            np.add.at(counts, (self.clustering.labels, self.label.codes), 1)
        return pd.DataFrame(counts[:, :-1], pd.RangeIndex(1, len(counts) + 1, name="cluster"), list(classes))


def stratify(dataset: Dataset, settings: Settings | None = None) -> Stratification:
    """Cluster a cohort's patients on what was observed of them, and test the clusters."""
    settings = settings or Settings()
    for method in settings.compared:
        require(method)
    events = survival_events(dataset, settings.event)
    is_further = ~np.isin(np.arange(len(dataset.cohort)), first_rows(dataset))
    dataset = dataset.excluding(is_further, "further row of a person who is clustered by their first")
    prepared = prepare(dataset, settings)
    placed = np.flatnonzero(prepared.edges.degrees)
    edges = prepared.edges.select_patients(placed)
    _refuse_too_little(edges, settings)
    choose_driver(edges, settings.missingness.driver)  # A misspelt name should fail before the long part.
    label = prepared.label and prepared.label.select_patients(placed)
    method, seed = settings.method, settings.seed

    if settings.k == "auto":
        k, k_scores = choose_k(edges, method, min(settings.max_k, len(edges) // PATIENTS_PER_CLUSTER), seed)
    else:
        k, k_scores = settings.k, None
    log.info("Clustering %s patients on %s concepts, with k=%d.", *map("{:,}".format, edges.links.shape), k)
    clustering = cluster(edges, method, k, seed)
    labels = clustering.labels
    stability = assess_stability(
        edges, method, k, labels, seed=seed, seeds=settings.seeds, resamples=settings.resamples
    )
    missingness = None
    if settings.missingness.rates:
        missingness = study_missingness(
            edges,
            k,
            label.codes if label else None,
            methods=settings.compared,
            rates=sorted(set(settings.missingness.rates)),
            seeds=range(seed, seed + settings.seeds),
            driver=settings.missingness.driver,
            patients=settings.missingness.patients,
        )

    described = replace(dataset, cohort=codes_as_levels(one_per_patient(prepared.described)))
    clustered = described.excluding(prepared.edges.degrees == 0, "no edge in the graph, so not clustered")
    held_out = clustered.cohort.select_features(prepared.held_out)
    outcome_test, survival = compare_outcomes(clustered, events, labels, seed)
    targets = [*([label] if label else []), *labels_from(held_out)]
    return Stratification(
        settings=settings,
        prepared=prepared,
        dataset=clustered,
        edges=edges,
        label=label,
        k=k,
        k_scores=k_scores,
        clustering=clustering,
        stability=stability,
        profiles=profile_clusters(edges, labels),
        held_out=held_out,
        biomarkers=compare_held_out(held_out, labels, seed),
        giveaways=find_giveaways(prepared.levels.cohort.select_patients(placed), targets),
        missingness=missingness,
        share_from_testing=share_from_testing(edges, labels),
        outcome_test=outcome_test,
        survival=survival,
    )


def _refuse_too_little(edges: Edges, settings: Settings) -> None:
    varying = np.unique(edges.feature_of[edges.totals < edges.recorded])
    if len(varying) < 2:
        raise InputError(
            "Subgroups need at least two features that vary between patients, and the graph has "
            f"{len(varying)}. Hold out or exclude fewer."
        )
    needed = max(MIN_PATIENTS, 0 if settings.k == "auto" else PATIENTS_PER_CLUSTER * settings.k)
    if len(edges) < needed:
        raise InputError(
            f"k={settings.k} needs at least {needed} patients with an edge, and there are {len(edges)}. "
            "Give a larger cohort" + (" or a smaller k." if len(edges) >= MIN_PATIENTS else ".")
        )
