"""The label against which clusters are scored, and graph features that give it away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.checks.proxies import separating_features
from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.comparison.group_tests import patient_values
from cohortkg.errors import InputError, some_of
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.levels import discretise, number_text, one_per_patient

__all__ = ["Label", "find_giveaways", "labels_from", "take_label"]

MAX_CLASSES = 100
ALL_DIAGNOSES = "the diagnoses together"


@dataclass(frozen=True, eq=False)
class Label:
    """Known classes. `codes` are positions in `classes`, or -1 where a patient's is not known."""

    name: str
    classes: tuple[str, ...]
    codes: NDArray[np.integer]

    def select_patients(self, positions: NDArray[np.integer]) -> "Label":
        return replace(self, codes=self.codes[positions])


def take_label(dataset: Dataset, name: str | None) -> Label | None:
    """The named feature or, without a name, the outcome if there is one."""
    outcome, cohort = dataset.outcome, dataset.cohort
    if outcome is not None and name in (None, outcome.name):
        return Label(outcome.name, outcome.classes, outcome.labels)
    if name is None:
        return None
    names = [feature.name for feature in cohort.features]
    if name not in names:
        raise InputError(
            f"label={name} is neither a feature nor the outcome of the cohort. Check its spelling, and "
            f"that it is not excluded. The features are: {some_of(names, 40)}."
        )
    values = patient_values(one_per_patient(cohort.select_features([name])), 0)
    found, classes = pd.factorize(values, sort=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"label={name} has {len(classes):,} distinct values, and a label needs 2 to {MAX_CLASSES}. "
            f"To compare a measurement between clusters, give 'held_out=[{name}]'."
        )
    codes = np.full(len(cohort), -1)
    codes[values.index] = found
    return Label(name, tuple(c if isinstance(c, str) else number_text(c) for c in classes), codes)


def labels_from(cohort: Cohort) -> list[Label]:
    """Each feature as a label, with quantities cut into thirds."""
    levels = discretise(cohort)
    edges = Edges.from_observations(levels.cohort.observations, levels)
    labels = []
    for feature in np.unique(edges.feature_of):
        described, concepts = edges.features[feature], edges.concepts_of(feature)
        if described.kind == "event":
            labels.append(Label(described.name, ("no", "yes"), (concepts >= 0).astype(int)))
        elif len(classes := levels.levels[described.name]) <= MAX_CLASSES:
            labels.append(Label(described.name, classes, np.where(concepts < 0, -1, edges.ranks[concepts])))
    return labels


def find_giveaways(discretised: Cohort, labels: Sequence[Label]) -> pd.DataFrame:
    """The features that alone separate a class of a label, by the proxy check's own test.

    Returns:
        `target` (a label's name), `feature` (its label), `class` and `auc`, highest first.
    """
    cohort = _with_joint_diagnoses(discretised) if labels else discretised
    titles = {feature.name: feature.label for feature in cohort.features}
    rows = []
    for label in labels:
        known = np.flatnonzero(label.codes >= 0)
        outcome = Outcome(label.name, label.classes, label.codes[known].astype(np.int64))
        # Naming a smaller class in the report would describe its few patients.
        sizes = dict(
            zip(label.classes, np.bincount(outcome.labels, minlength=len(label.classes)), strict=True)
        )
        rows += [
            (label.name, titles[name], separated, auc)
            for name, separated, auc in separating_features(cohort.select_patients(known), outcome)
            if SMALLEST_COUNT <= sizes[separated] <= len(known) - SMALLEST_COUNT
        ]
    table = pd.DataFrame(rows, columns=["target", "feature", "class", "auc"])
    return table.sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def _with_joint_diagnoses(cohort: Cohort) -> Cohort:
    """Add each patient's set of diagnoses as one category, as a label is often a grouping of those."""
    rows = cohort.observations
    is_diagnosis = np.array([feature.group == "diagnosis" for feature in cohort.features], dtype=bool)
    if is_diagnosis.sum() < 2:
        return cohort
    own, sets = rows[is_diagnosis[rows["feature"]]], np.zeros(len(cohort), dtype=np.uint64)
    hashes = pd.util.hash_pandas_object(own[["feature", "category"]], index=False).to_numpy()
    np.add.at(sets, own["patient"].to_numpy(), pd.util.hash_array(hashes))
    joint = pd.DataFrame({"patient": cohort.patients, "feature": ALL_DIAGNOSES, "category": sets.astype(str)})
    features = [*cohort.features, Feature(ALL_DIAGNOSES, "category")]
    return Cohort.create(cohort.patients, features, pd.concat([cohort.to_frame(), joint]), cohort.landmark)
