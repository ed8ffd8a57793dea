from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cohortkg.cohort import Cohort
from cohortkg.cohort.synthetic import generate_stays


@pytest.fixture(scope="session")
def stays():
    return generate_stays(60, codes_per_family=1)


@pytest.fixture(scope="session")
def extended():
    """A cohort with one more feature, observed of the patients at some positions."""

    def extend(cohort, feature, patients=None, **columns):
        ids = np.array(cohort.patients)[slice(None) if patients is None else patients]
        rows = pd.DataFrame({"patient": ids, "feature": feature.name, **columns})
        rows = pd.concat([cohort.to_frame().astype({"category": object}), rows])
        return Cohort.create(cohort.patients, [*cohort.features, feature], rows, cohort.landmark)

    return extend


@pytest.fixture(scope="session")
def planted():
    """A graph with more triples, given in N-Triples syntax. A new term that is no literal is shared."""

    def plant(graph, *triples):
        texts = list(dict.fromkeys(term for triple in triples for term in triple))
        new = [text for text, number in zip(texts, graph.numbers(texts), strict=True) if number < 0]
        terms = pa.concat_arrays([graph.terms, pa.array(new, pa.large_string())])
        graph = replace(
            graph, terms=terms, shared=np.r_[graph.shared, np.array([t[0] == "<" for t in new], bool)]
        )
        columns = {
            name: np.r_[getattr(graph, name), graph.numbers(added)]
            for name, added in zip(
                ("subjects", "predicates", "objects"), zip(*triples, strict=True), strict=True
            )
        }
        return replace(graph, contexts=None, **columns)

    return plant
