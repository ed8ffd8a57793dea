import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort import Cohort, Feature
from cohortkg.cohort.clinic import generate_clinic
from cohortkg.stratify.edges import Edges
from cohortkg.stratify.levels import discretise


def _cohort_of(columns, events=(), groups=None):
    frame = pd.DataFrame(columns)
    ids = np.array([f"p{row:05}" for row in range(len(frame))])
    features, tables = [], []
    for name, column in frame.items():
        numeric = pd.api.types.is_numeric_dtype(column)
        kind = "event" if name in events else "quantity" if numeric else "category"
        known = (column.astype(bool) if kind == "event" else column.notna()).to_numpy()
        cells = {} if kind == "event" else {"value" if numeric else "category": column[known].to_numpy()}
        features.append(Feature(name, kind, (groups or {}).get(name, "other")))
        tables.append(pd.DataFrame({"patient": ids[known], "feature": name, **cells}))
    return Cohort.create(ids.tolist(), features, pd.concat(tables))


def _edges_of(cohort):
    levels = discretise(cohort if isinstance(cohort, Cohort) else _cohort_of(cohort))
    return Edges.from_observations(levels.cohort.observations, levels)


@pytest.fixture(scope="session")
def cohort_of():
    """A cohort from columns: numbers are quantities, text is a category, None or NaN is a gap."""
    return _cohort_of


@pytest.fixture(scope="session")
def edges_of():
    """The edges of a cohort or of columns, without the round trip through a graph."""
    return _edges_of


@pytest.fixture(scope="session")
def planted():
    """Columns of 12 yes-or-no tests, a fifth of them blank, and the three groups behind them."""

    def draw(patients=150, seed=0):
        rng = np.random.default_rng(seed)
        truth = rng.integers(0, 3, patients)
        columns = {}
        for test in range(12):
            positive = rng.random(patients) < np.where(truth == test % 3, 0.92, 0.06)
            result = np.where(positive, "yes", "no").astype(object)
            result[rng.random(patients) < 0.2] = None
            columns[f"test{test}"] = result
        return columns, truth

    return draw


@pytest.fixture(scope="session")
def clinic():
    return generate_clinic()
