"""Whether clusters can be trusted, and how many there are. Nothing here sees a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from cohortkg.cohort.summaries import measurement_of
from cohortkg.comparison.agreement import adjusted_rand_index
from cohortkg.progress import track
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.methods import UNPLACED, Method, cluster, cluster_each

__all__ = ["Stability", "assess_stability", "choose_k", "hidden_feature_gains"]

FOLDS = 5
# More patients than this cost time, and make ever finer splits of a continuum look worthwhile.
GAIN_PATIENTS = 3_000
RESAMPLED_SHARE = 2 / 3
# Hennig's (2007) customary bounds for a cluster's mean Jaccard similarity.
STABLE = 0.75
DOUBTFUL = 0.6


@dataclass(frozen=True, eq=False)
class Stability:
    """Three kinds of evidence about one clustering.

    Attributes:
        seed_agreement: ARI with each fit from another seed.
        resample_agreement: ARI with each fit to two thirds of the patients.
        jaccard: Each cluster's mean similarity to its closest counterpart in those fits.
        gain: How much better clusters predict features that they were not shown, in nats per patient.
        gain_error: Its standard error.
    """

    seed_agreement: NDArray[np.float64]
    resample_agreement: NDArray[np.float64]
    jaccard: NDArray[np.float64]
    gain: float
    gain_error: float

    @property
    def predictive(self) -> bool:
        """A split on one feature can recur in every resample, and still say nothing about any other."""
        return len(self.jaccard) > 1 and self.gain > 2 * self.gain_error

    @property
    def trusted(self) -> NDArray[np.bool_]:
        """Whether each cluster recurs, in a clustering that is predictive."""
        return (self.jaccard >= STABLE) & self.predictive

    @property
    def verdict(self) -> Literal["stable", "partly stable", "unstable"]:
        if not self.trusted.any():
            return "unstable"
        return "stable" if self.trusted.all() and self.seed_agreement.mean() >= STABLE else "partly stable"


def assess_stability(
    edges: Edges, method: Method, k: int, labels: NDArray[np.intp], *, seed: int, seeds: int, resamples: int
) -> Stability:
    """Refit from `seeds - 1` further seeds and on resamples. Every patient must have an edge."""
    others = [
        adjusted_rand_index(labels, cluster(edges, method, k, other).labels)
        for other in track(range(seed + 1, seed + seeds), "Other seeds", seeds - 1)
    ]
    rng = np.random.default_rng([seed, resamples])
    agreement, jaccard = [], []
    for draw in track(range(resamples), "Resamples", resamples):
        # Without replacement: copies of a patient would pull a cluster around themselves.
        drawn = np.sort(rng.permutation(len(edges))[: round(RESAMPLED_SHARE * len(edges))])
        again = cluster(edges.select_patients(drawn), method, k, seed + seeds + draw).labels
        agreement.append(adjusted_rand_index(labels[drawn], again))
        jaccard.append(best_jaccard(labels[drawn], again, int(labels.max()) + 1))
    gains = hidden_feature_gains(edges, method, [k], seed)[0]
    mean_jaccard = pd.DataFrame(jaccard).mean().fillna(0).to_numpy()
    return Stability(
        np.array(others), np.array(agreement), mean_jaccard, float(gains.mean()), float(stats.sem(gains))
    )


def best_jaccard(labels: NDArray[np.intp], others: NDArray[np.intp], clusters: int) -> NDArray[np.float64]:
    """Each cluster's similarity to the closest of the others; NaN for one without a patient here."""
    shared = stats.contingency.crosstab(labels, others, levels=(np.arange(clusters), None)).count
    sizes = shared.sum(axis=1)
    similarity = shared / np.maximum(sizes[:, None] + shared.sum(axis=0) - shared, 1)
    return np.where(sizes > 0, similarity.max(axis=1), np.nan)


def choose_k(edges: Edges, method: Method, max_k: int, seed: int) -> tuple[int, pd.DataFrame]:
    """The smallest k that predicts hidden features within one standard error of the best.

    Returns:
        That k, and for each k from 2 its `gain` and the `error` of that.
    """
    ks = list(range(2, max_k + 1))
    gains = hidden_feature_gains(edges, method, ks, seed)
    means, errors = gains.mean(axis=1), stats.sem(gains, axis=1)
    chosen = ks[np.argmax(means >= means.max() - errors[means.argmax()])]
    return chosen, pd.DataFrame({"k": ks, "gain": means, "error": errors})


def hidden_feature_gains(edges: Edges, method: Method, ks: Sequence[int], seed: int) -> NDArray[np.float64]:
    """Hide each fifth of the features in turn, cluster on the rest, and predict what was hidden.

    A patient's result is predicted from the other patients of their cluster, and from all other
    patients. Where features are independent, the first can only do worse on average. The summaries of one
    measurement are hidden together, as they would predict each other even in pure noise.

    Returns:
        The difference in log-probability, summed over features; shape (len(ks), sampled patients).
    """
    rng = np.random.default_rng([seed, FOLDS])
    sample = edges.select_patients(np.sort(rng.permutation(len(edges))[:GAIN_PATIENTS]))
    features = np.unique(sample.feature_of)
    measurement, names = pd.factorize(pd.Index([measurement_of(sample.features[at].name) for at in features]))
    parts = np.array_split(rng.permutation(len(names)), min(FOLDS, len(names)))
    folds = [features[np.isin(measurement, part)] for part in parts]
    gains = np.zeros((len(ks), len(sample)))
    for hidden in track(folds, "Hidden features", len(folds)):
        shown = sample.select_concepts(~np.isin(sample.feature_of, hidden))
        # Having no edge among the shown features is a finding too, so those patients form a group.
        groupings = [found.labels - UNPLACED for found in cluster_each(shown, method, ks, seed)]
        for feature in hidden:
            concepts = sample.concepts_of(feature)
            asked = np.flatnonzero((concepts >= 0) | (sample.features[feature].kind == "event"))
            if len(asked) > 1:
                answers = np.unique(concepts[asked], return_inverse=True)[1]
                for row, groups in zip(gains, groupings, strict=True):
                    row[asked] += _leave_one_out_gain(groups[asked], answers)
    return gains


def _leave_one_out_gain(groups: NDArray[np.intp], answers: NDArray[np.intp]) -> NDArray[np.float64]:
    counts = np.zeros((groups.max() + 1, answers.max() + 1))
    np.add.at(counts, (groups, answers), 1)
    levels = counts.shape[1]
    overall = (counts.sum(axis=0)[answers] - 0.5) / (len(answers) - 1 + levels / 2)
    within = (counts[groups, answers] - 1 + levels * overall) / (counts.sum(axis=1)[groups] - 1 + levels)
    return np.log(within / overall)
