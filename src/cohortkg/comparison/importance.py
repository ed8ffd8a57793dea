"""Permutation importance on the test fold, over every feature that moves the predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortkg.models.interface import Permutable
from cohortkg.tasks import Labels, Predictions, Task

__all__ = ["MAX_PATIENTS", "permutation_importance", "sample_patients"]

MAX_PATIENTS = 500
_FIRST_BLOCKS, _BRANCHES = 24, 4
# A block is opened if permuting it moves the predictions by this share of what permuting everything does.
_LEAST_EFFECT = 0.01


def sample_patients(test: NDArray[np.int64], strata: NDArray[np.int64]) -> NDArray[np.int64]:
    """Up to `MAX_PATIENTS` test patients, in the proportions of their strata, and alike for every model."""
    shuffled = np.random.default_rng(0).permutation(test)
    ordered = shuffled[np.argsort(strata[shuffled], kind="stable")]
    return np.sort(ordered[np.linspace(0, len(test) - 1, min(len(test), MAX_PATIENTS)).round().astype(int)])


def permutation_importance(
    predict: Callable[[Any], Predictions], patients: Permutable, labels: Labels, task: Task
) -> dict[str, float]:
    """By how much the score worsens when a feature is permuted among the patients (Breiman, 2001).

    A prediction for each of thousands of features would cost more than training. So features are permuted
    in blocks, and a block is divided only if it moves the predictions, as in group testing. A feature that
    matters is never missed, and the cost grows with the number of those and the logarithm of the rest.
    A feature whose block moved nothing is not listed.
    """
    names, order = patients.feature_names, np.random.default_rng(0).permutation(len(labels))
    intact = predict(patients)
    score, full_effect = task.score(labels, intact), 2 * intact.var(axis=0).sum()
    if not names or not full_effect or np.isnan(score):
        return {}
    importance, blocks = {}, np.array_split(np.arange(len(names)), min(len(names), _FIRST_BLOCKS))
    while blocks:
        block = blocks.pop()
        permuted = predict(patients.permuted(block, order))
        if len(block) == 1:
            importance[names[block[0]]] = task.sign * (score - task.score(labels, permuted))
        elif ((permuted - intact) ** 2).mean(axis=0).sum() >= _LEAST_EFFECT * full_effect:
            blocks += np.array_split(block, min(len(block), _BRANCHES))
    return importance
