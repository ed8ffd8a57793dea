"""Permutation importance on the test fold, over every feature that moves the predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortkg.models.interface import Permutable, Permuting, Positions
from cohortkg.models.table import Table, next_in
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
    in blocks, and a block is divided only if it moves the predictions, as in group testing. The cost grows
    with the number of features that matter and the logarithm of the rest. A feature is not listed if its
    block moved the predictions by under 1% of what permuting everything would.
    """
    if not (names := patients.feature_names):
        return {}
    predict_permuted = _permuting(predict, patients, np.random.default_rng(0).permutation(len(labels)))
    # By the same route as the others, so that a feature without any effect loses exactly nothing.
    intact = predict_permuted(np.arange(0))
    score, full_effect = task.score(labels, intact), 2 * intact.var(axis=0).sum()
    if not full_effect or np.isnan(score):
        return {}
    importance, blocks = {}, np.array_split(np.arange(len(names)), min(len(names), _FIRST_BLOCKS))
    while blocks:
        block = blocks.pop()
        permuted = predict_permuted(block)
        if len(block) == 1:
            importance[names[block[0]]] = task.sign * (score - task.score(labels, permuted))
        elif ((permuted - intact) ** 2).mean(axis=0).sum() >= _LEAST_EFFECT * full_effect:
            blocks += np.array_split(block, min(len(block), _BRANCHES))
    return importance


def _permuting(
    predict: Callable[[Any], Predictions], patients: Permutable, order: Positions
) -> Callable[[Positions], Predictions]:
    if isinstance(predict, Permuting):
        return predict.permuting(patients, order)
    if not isinstance(patients, Table):
        return lambda features: predict(patients.permuted(features, order))
    intact, permutation = np.asarray(predict(patients)), next_in(order)

    def predict_changed_rows(features: Positions) -> Predictions:
        """Permuting a rare code changes the rows of few patients."""
        before, predictions = patients.fingerprints(patients.columns_of(features)), intact.copy()
        if len(changed := np.flatnonzero(before != before[permutation])):
            predictions[changed] = predict(patients.permuted(features, order)[changed])
        return predictions

    return predict_changed_rows
