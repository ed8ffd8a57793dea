import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def trial():
    """Patients whose hazard and blood pressure rise with a marker, at three sites over ten years."""

    def generate(patients=400, seed=0):
        rng = np.random.default_rng(seed)
        marker, noise = rng.normal(size=(2, patients))
        event, end = rng.exponential(1000 * np.exp(-marker)), rng.uniform(100, 2500, patients)
        return pd.DataFrame(
            {
                "id": [f"QZ{number + 1000}" for number in range(patients)],
                "marker": marker.round(3),
                "noise": noise.round(3),
                "site": rng.choice(["north", "south", "west"], patients),
                "days": np.ceil(np.minimum(event, end)),
                "died": (event <= end).astype(int),
                "pressure": (13_000 + 2000 * (marker + rng.normal(size=patients))).round(),
            }
        )

    return generate
