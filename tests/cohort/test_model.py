import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.model import sorting_order


@pytest.mark.parametrize("presorted", [[], ["hours"], ["value"]])
@pytest.mark.parametrize("untimed", [0, 0.1])
def test_the_sorting_order_is_that_of_pandas(presorted, untimed):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(6, size=(200, 4)), columns=["patient", "feature", "hours", "value"])
    rows["hours"] = rows["hours"].mask(rng.random(200) < untimed)
    rows["category"] = pd.Categorical.from_codes(rng.integers(-1, 2, 200), ["a", "b"])
    rows = rows.sort_values(presorted, ignore_index=True)
    assert sorting_order(rows).tolist() == rows.sort_values(list(rows)).index.tolist()
