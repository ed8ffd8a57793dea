"""Baselines that embed the whole graph without labels, and classify the patients' vectors."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.preprocessing import StandardScaler

from cohortkg.models.embeddings.rdf2vec import random_walks, rdf2vec_vectors
from cohortkg.models.embeddings.transe import transe_vectors
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Positions, Training
from cohortkg.models.linear import Coefficients, fit_ridge
from cohortkg.models.transductive import refuse_other_graph
from cohortkg.tasks import Predictions

__all__ = ["RDF2Vec", "TransE"]


@dataclass(frozen=True, eq=False)
class PatientVectors:
    """Shape (patients, dimensions), in the space that was learned for one graph."""

    vectors: NDArray[np.float32]
    source_key: str

    def __getitem__(self, patients: Positions) -> "PatientVectors":
        return replace(self, vectors=self.vectors[patients])


@dataclass(frozen=True, eq=False)
class VectorPredictor:
    coefficients: Coefficients
    source_key: str

    def __call__(self, patients: PatientVectors) -> Predictions:
        refuse_other_graph(self.source_key, patients.source_key)
        return self.coefficients(patients.vectors)


@dataclass(frozen=True, kw_only=True)
class _Embedded(GraphModel):
    """`prepare` gives a vector per patient, test patients too. Each fold fits a ridge regression.

    A literal is a node like any other: 53 is no nearer to 54 than to 90, and 53 years are 53 days.

    Attributes:
        dimensions: The length of a vector.
    """

    takes_vectors = False

    dimensions: Annotated[int, Field(ge=1, le=1024)] = 64

    @property
    def transductive(self) -> bool:
        return True

    def fit(self, prepared: PatientVectors, training: Training[PatientVectors]) -> Fitted[PatientVectors]:
        scaler = StandardScaler().fit(training.train.vectors)
        scaled = training.encoded(lambda patients: scaler.transform(patients.vectors))
        best = fit_ridge(scaled)
        weights = best.mean.weights / scaler.scale_[:, None]
        coefficients = Coefficients(training.task, weights, best.mean.intercept - scaler.mean_ @ weights)
        return Fitted(
            VectorPredictor(coefficients, prepared.source_key),
            chosen={"penalty": best.penalty},
            held_out=best.members[0](scaled.validation),
        )


@dataclass(frozen=True, kw_only=True)
class TransE(_Embedded):
    """Every triple counts, however far from a patient it lies and whichever way it points.

    Attributes:
        epochs: Passes over the triples.
        learning_rate: Adam's.
    """

    name = "transe"

    epochs: PositiveInt = 100
    learning_rate: PositiveFloat = 0.01

    def prepare(self, source: GraphSource, seed: int) -> PatientVectors:
        graph = source.triples()
        vectors = transe_vectors(
            np.c_[graph.subjects, graph.predicates, graph.objects],
            dimensions=self.dimensions,
            epochs=self.epochs,
            seed=seed,
            learning_rate=self.learning_rate,
            terms=len(graph.terms),
        )
        return PatientVectors(vectors[graph.patients], source.key)


@dataclass(frozen=True, kw_only=True)
class RDF2Vec(_Embedded):
    """Skip-gram vectors of the terms along random walks of up to `layers` hops.

    Attributes:
        walks: How many start at each patient.
        epochs: Passes over the walks.
        learning_rate: gensim's own 0.025 leaves a patient's vector barely trained.
    """

    name = "rdf2vec"

    walks: Annotated[int, Field(ge=1, le=100_000)] = 500
    epochs: PositiveInt = 2
    learning_rate: PositiveFloat = 0.1

    def prepare(self, source: GraphSource, seed: int) -> PatientVectors:
        graph = source.triples()
        paths = random_walks(graph, walks=self.walks, hops=source.layers, direction=self.direction, seed=seed)
        vectors = rdf2vec_vectors(
            graph,
            paths,
            dimensions=self.dimensions,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            seed=seed,
        )
        return PatientVectors(vectors, source.key)
