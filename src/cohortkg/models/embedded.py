"""Baselines that embed the whole graph without labels, and classify the patients' vectors."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.preprocessing import StandardScaler

from cohortkg.models.embeddings.rdf2vec import random_walks, rdf2vec_vectors
from cohortkg.models.embeddings.transe import transe_vectors
from cohortkg.models.interface import Fitted, GraphModel, GraphSource, Training
from cohortkg.models.linear import Coefficients, fit_ridge

__all__ = ["RDF2Vec", "TransE"]

Vectors = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class _Embedded(GraphModel):
    """`prepare` gives a vector per patient, test patients too. Each fold fits a ridge logistic regression.

    A literal is a node like any other: 53 is no nearer to 54 than to 90, and 53 years are 53 days.
    """

    takes_vectors = False

    dimensions: Annotated[int, Field(ge=1, le=1024)] = 64

    @property
    def transductive(self) -> bool:
        return True

    def fit(self, prepared: Vectors, training: Training[Vectors]) -> Fitted[Vectors]:
        scaler = StandardScaler().fit(training.train)
        scaled = training.encoded(scaler.transform)
        best = fit_ridge(scaled)
        weights = best.mean.weights / scaler.scale_[:, None]
        return Fitted(
            Coefficients(training.task, weights, best.mean.intercept - scaler.mean_ @ weights),
            chosen={"penalty": best.penalty},
            held_out=best.members[0](scaled.validation),
        )


@dataclass(frozen=True, kw_only=True)
class TransE(_Embedded):
    """Every triple counts, however far from a patient it lies and whichever way it points."""

    name = "transe"

    epochs: PositiveInt = 100
    learning_rate: PositiveFloat = 0.01

    def prepare(self, source: GraphSource, seed: int) -> Vectors:
        graph = source.triples()
        return transe_vectors(
            np.c_[graph.subjects, graph.predicates, graph.objects],
            dimensions=self.dimensions,
            epochs=self.epochs,
            seed=seed,
            learning_rate=self.learning_rate,
            terms=len(graph.terms),
        )[graph.patients]


@dataclass(frozen=True, kw_only=True)
class RDF2Vec(_Embedded):
    """`walks` random walks start at each patient, and take up to `layers` hops."""

    name = "rdf2vec"

    walks: Annotated[int, Field(ge=1, le=100_000)] = 500
    epochs: PositiveInt = 2
    learning_rate: PositiveFloat = 0.1

    def prepare(self, source: GraphSource, seed: int) -> Vectors:
        graph = source.triples()
        paths = random_walks(graph, walks=self.walks, hops=source.layers, direction=self.direction, seed=seed)
        return rdf2vec_vectors(
            graph,
            paths,
            dimensions=self.dimensions,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            seed=seed,
        )
