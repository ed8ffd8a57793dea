"""The label against which clusters are scored, and graph features that give it away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Dataset
from cohortkg.comparison.group_tests import patient_values
from cohortkg.errors import InputError, some_of
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.levels import discretise, number_text, one_per_patient

__all__ = ["Label", "find_giveaways", "labels_from", "take_label"]

MAX_CLASSES = 100
# Matthews correlation from which a feature nearly determines a class.
GIVEAWAY = 0.9
# Among hundreds of features, one may match a smaller class by chance.
MIN_CLASS = 11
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


def find_giveaways(edges: Edges, labels: Sequence[Label]) -> pd.DataFrame:
    """Features from which, alone, one class of a label can nearly be read.

    Each patient is guessed to be in the class if most of the other patients with the same result are.
    Having no edge counts as a result, as a test may be ordered for one class only.

    Returns:
        `target` (a label's name), `feature`, `class` and the guesses' Matthews `correlation`, highest first.
    """
    rows = []
    for name, results in _results(edges) if labels else ():
        for label in labels:
            counts = np.zeros((results.max(initial=0) + 1, len(label.classes)))
            np.add.at(counts, (results[label.codes >= 0], label.codes[label.codes >= 0]), 1)
            # A feature that is often blank can still be a copy of the label wherever it is filled in.
            found = np.maximum(_correlations(counts), _correlations(counts[1:]))
            rows += [
                (label.name, name, label.classes[i], found[i]) for i in np.flatnonzero(found >= GIVEAWAY)
            ]
    table = pd.DataFrame(rows, columns=["target", "feature", "class", "correlation"])
    return table.sort_values("correlation", ascending=False, kind="stable", ignore_index=True)


def _results(edges: Edges) -> Iterator[tuple[str, NDArray[np.integer]]]:
    """Each patient's result, numbered from 1, with 0 for no edge."""
    features = np.unique(edges.feature_of)
    together = np.zeros(len(edges), dtype=np.int64)
    for feature in features:
        concepts = edges.concepts_of(feature)
        results = np.where(concepts < 0, 0, edges.ranks[concepts] + 1)
        yield edges.features[feature].label, results
        if edges.features[feature].group == "diagnosis":
            pairs = np.append(0, together * (results.max(initial=0) + 1) + results)
            together = pd.factorize(pairs)[0][1:]
    if sum(edges.features[feature].group == "diagnosis" for feature in features) > 1:
        yield ALL_DIAGNOSES, together


def _correlations(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each class, from a table of results by classes."""
    rest = counts.sum(axis=1, keepdims=True) - counts
    hits = (counts * (counts - 1 > rest)).sum(axis=0)
    false_alarms = (rest * (counts > rest - 1)).sum(axis=0)
    members, others, guessed = counts.sum(axis=0), rest.sum(axis=0), hits + false_alarms
    spread = np.sqrt(members * others * guessed * (members + others - guessed))
    correlation = (hits * others - false_alarms * members) / np.maximum(spread, 1)
    return np.where(np.minimum(members, others) >= MIN_CLASS, correlation, 0)
