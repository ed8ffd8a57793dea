"""A latent class mixture over the observed edges.

Within a class, features are independent. A category contributes the probability of the level that
was observed, and nothing where there is no edge, so a gap is neither filled nor read as a negative.
An event has no negative: it contributes the probability of being, or not being, on record.

The fit is expectation-maximisation, at a cost of O(edges × k) a step. Many random starts run at
once on a bounded sample of patients. The worse ones are dropped in stages, and only the best continues
on everyone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.stratify.edges import Edges, for_products

__all__ = ["Mixture", "class_parameters", "fit_mixture"]

STARTS = 24
SEARCH_PATIENTS = 2_000
# The steps of each stage of the search, and how many starts go on from it.
STAGES = ((12, 6), (16, 1))
# Plain steps creep where classes overlap. With Nesterov's momentum, 20 get as far as 60 of those.
MOMENTUM = 0.95
MAX_STEPS = 200
# In nats per patient.
TOLERANCE = 1e-5

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Mixture:
    """A fitted mixture.

    Attributes:
        shares: Each class's prior probability; shape (k,).
        probabilities: Of each concept in each class, given that its feature is recorded; shape (k, concepts).
        membership: Each patient's posterior; shape (patients, k).
        objective: Log-likelihood plus log-prior, up to a constant.
    """

    shares: Floats
    probabilities: Floats
    membership: Floats
    objective: float


def fit_mixture(edges: Edges, k: int, seed: int) -> Mixture:
    """The posterior mode. The prior adds to each class one average patient per level of a feature."""
    rng = np.random.default_rng(seed)
    edges_seen = edges.select_concepts(edges.totals > 0)
    sample = edges_seen.select_patients(np.sort(rng.permutation(len(edges))[:SEARCH_PATIENTS]))
    shares, probabilities = _search(_Steps(sample, edges_seen, np.float32), k, rng)
    final = _Steps(edges_seen, edges_seen, np.float64)
    membership, objectives = final.expect(shares, probabilities)
    for _ in range(MAX_STEPS):
        previous = objectives[0]
        shares, probabilities = final.maximise(membership)
        membership, objectives = final.expect(shares, probabilities)
        if objectives[0] - previous < TOLERANCE * len(edges):
            break
    of_all_concepts = np.zeros((k, len(edges.levels)))
    of_all_concepts[:, edges.totals > 0] = probabilities[0]
    return Mixture(shares[0], of_all_concepts, membership[0].T, float(objectives[0]))


def class_parameters(edges: Edges, labels: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The shares and probabilities of known classes, under the same prior."""
    membership = np.eye(labels.max() + 1)[labels].T
    shares, probabilities = _Steps(edges, edges, np.float64).maximise(membership[None])
    return shares[0], probabilities[0]


def _search(steps: "_Steps", k: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The shares and probabilities of the best start. Each starts from uniformly random memberships."""
    draws = rng.standard_exponential((STARTS, k, steps.links.shape[0]), dtype=np.float32)
    ahead = weights = steps.weights(*steps.maximise(draws / draws.sum(axis=1, keepdims=True)))
    for count, kept in STAGES:
        for _ in range(count):
            shares, probabilities = steps.maximise(steps.posterior(ahead)[0])
            previous, weights = weights, steps.weights(shares, probabilities)
            ahead = weights + MOMENTUM * (weights - previous)
        best = np.argsort(-steps.expect(shares, probabilities)[1], kind="stable")[:kept]
        ahead, weights = ahead[best], weights[best]
    return shares[best], probabilities[best]


class _Steps:
    """Both steps, for several starts at once. Memberships have shape (starts, k, patients)."""

    def __init__(self, edges: Edges, population: Edges, dtype: type[np.floating]) -> None:
        self.dtype = dtype
        # With a last column of ones, the same products give the classes' sizes and add their intercepts.
        links = sparse.hstack([edges.links, sparse.csr_array(np.ones((len(edges), 1)))], dtype=dtype)
        self.links = for_products(links)
        self.feature_of = edges.feature_of
        self.is_event = edges.is_event
        _, self.first_concepts, self.widths = np.unique(
            self.feature_of, return_index=True, return_counts=True
        )
        self.prior_patients = np.where(self.is_event, 2, np.bincount(self.feature_of)[self.feature_of])
        # Half a patient on each side keeps an event that everyone has from becoming certain.
        half = self.is_event / 2
        average = (population.totals + half) / (population.recorded + 2 * half)
        self.prior_counts = self.prior_patients * average

    def maximise(self, membership: Floats) -> tuple[Floats, Floats]:
        starts, k, patients = membership.shape
        sums = (membership.reshape(starts * k, patients) @ self.links).astype(np.float64)
        counts, sizes = sums[:, :-1], sums[:, -1]
        recorded = np.add.reduceat(counts, self.first_concepts, axis=1).repeat(self.widths, axis=1)
        np.copyto(recorded, sizes[:, None], where=self.is_event)
        probabilities = (counts + self.prior_counts) / (recorded + self.prior_patients)
        shares = (sizes + 1) / (patients + k)
        return shares.reshape(starts, k), np.minimum(probabilities, 1 - 1e-12).reshape(starts, k, -1)

    def expect(self, shares: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
        """The memberships, and each start's objective."""
        membership, highest, total = self.posterior(self.weights(shares, probabilities))
        present, absent = np.log(probabilities), np.log1p(-probabilities) * self.is_event
        prior = present * self.prior_counts + absent * (self.prior_patients - self.prior_counts)
        likelihood = (highest + np.log(total)).sum(axis=(1, 2), dtype=np.float64)
        return membership, likelihood + prior.sum(axis=(1, 2)) + np.log(shares).sum(axis=1)

    def weights(self, shares: Floats, probabilities: Floats) -> Floats:
        """What each column of `links` adds to the log-probability of a patient and their class."""
        absent = np.log1p(-probabilities, out=np.zeros(probabilities.shape), where=self.is_event)
        return np.dstack([np.log(probabilities) - absent, np.log(shares) + absent.sum(axis=2)])

    def posterior(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The memberships, and `highest` and `total`: a patient's likelihood is exp(highest) × total."""
        starts, k, columns = weights.shape
        flat = weights.reshape(-1, columns).astype(self.dtype)
        joint = np.ascontiguousarray(flat @ self.links.T).reshape(starts, k, -1)
        highest = joint.max(axis=1, keepdims=True)
        joint -= highest
        # Subnormal numbers would slow the next product many times over.
        np.exp(np.maximum(joint, -50, out=joint), out=joint)
        total = joint.sum(axis=1, keepdims=True)
        joint /= total
        return joint, highest, total
