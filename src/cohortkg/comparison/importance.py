"""What a model relies on: how much AUC it loses when a feature is passed around among test patients."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.cohort.rarity import patients_per_feature
from cohortkg.cohort.summaries import measurement_of
from cohortkg.models import Fitted
from cohortkg.models.interface import Patients, Shuffle
from cohortkg.tasks.metrics import auc

__all__ = ["MAX_FEATURES", "MAX_PATIENTS", "feature_families", "importance"]

# Each feature costs a prediction of each patient.
MAX_FEATURES = 50
MAX_PATIENTS = 500


def feature_families(cohort: Cohort) -> dict[str, list[int]]:
    """The most recorded features. Summaries move together, or they would cover for each other."""
    families = defaultdict(list)
    for position, feature in enumerate(cohort.features):
        families[measurement_of(feature.name)].append(position)
    patients = patients_per_feature(cohort)
    ranked = sorted(families, key=lambda name: -patients[families[name]].max())
    return {name: families[name] for name in ranked[:MAX_FEATURES]}


def importance(
    fitted: Fitted, families: dict[str, list[int]], test: Patients, labels: NDArray[np.int64]
) -> dict[str, float]:
    """Every model gets the same patients and the same shuffles. `labels` are those of the whole cohort."""
    if fitted.predict_shuffled is None or not families:
        return {}
    rng = np.random.default_rng(0)
    patients = np.sort(rng.permutation(test)[:MAX_PATIENTS])
    shuffles = [Shuffle(np.array(features), rng.permutation(len(patients))) for features in families.values()]
    intact = auc(labels[patients], fitted.predict(patients))
    shuffled = fitted.predict_shuffled(patients, shuffles)
    return {
        name: intact - auc(labels[patients], scores) for name, scores in zip(families, shuffled, strict=True)
    }
