import numpy as np
import pandas as pd
import pytest


def ward(patients, seed, prefix="P"):
    """A table of patients and their events. Age, the ward, lactate and drugs all tell of the outcome."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"{prefix}{number}" for number in range(patients)])
    age, lactate = rng.normal(65, 12, patients).round(), rng.lognormal(0.5, 0.4, patients)
    unit, drug = rng.choice(["Medical", "Surgical", "Cardiac"], patients), rng.random(patients) < 0.3
    risk = (age - 65) / 10 + (unit == "Cardiac") + np.log(lactate) + 2 * drug - 2
    table = pd.DataFrame(
        {
            "patient_id": ids,
            "age": age,
            "unit": unit,
            "grade": rng.integers(1, 4, patients),
            "creatinine (mg/dL)": np.where(
                rng.random(patients) < 0.3, np.nan, rng.normal(1.2, 0.2, patients).round(2)
            ),
            "died": (risk + rng.logistic(size=patients) > 0).astype(int),
        }
    )
    rows = [
        (ids[at], hour, "lactate", round(lactate[at] + rng.normal(0, 0.1), 2))
        for at in range(patients)
        for hour in rng.choice(30, rng.integers(1, 4), replace=False)
    ]
    codes = ["ATC:C01CA03", "ATC:C01CA04", "ATC:N02BE01"]
    rows += [(name, rng.integers(20), rng.choice(codes[:2]), None) for name in ids[drug]]
    rows += [(name, rng.integers(20), codes[2], None) for name in ids[rng.random(patients) < 0.4]]
    return table, pd.DataFrame(rows, columns=["patient_id", "hours", "feature", "value"])


def as_dataset(table, events, **settings):
    from cohortkg import from_frame

    baseline = ["age", "unit", "grade", "creatinine (mg/dL)"]
    own = {
        "outcome": "died",
        "landmark": 24,
        "all_at_risk": True,
        "baseline": baseline,
        "categories": ["grade"],
    }
    return from_frame(table, events=events, **own | settings)


@pytest.fixture(scope="session")
def make_ward():
    return ward


@pytest.fixture(scope="session")
def load_ward():
    return as_dataset


@pytest.fixture(scope="session")
def training():
    return as_dataset(*ward(200, 0))


@pytest.fixture
def new():
    """Patients without an outcome."""
    table, events = ward(12, 1, "N")
    return table.drop(columns="died"), events


@pytest.fixture(scope="session")
def logreg(training):
    from cohortkg import fit

    return fit(training)
