"""Time and memory of `stratify` as the features grow in number, from a data frame to the written report.

There are 300 patients in three groups, each with 30% of the measurements. The run has k = 3, two seeds, two
resamples and no missingness study; the defaults only repeat the same fits more often.
"""

import tempfile
import time

from measure import measure

SIZES = (250, 1_000, 2_000)
PATIENTS = 300


def stratified(features: int) -> float:
    """Processor seconds, without the imports."""
    import numpy as np
    import pandas as pd

    from cohortkg import find_subgroups, from_frame

    rng = np.random.default_rng(0)
    group = rng.integers(3, size=PATIENTS)
    table = pd.DataFrame(rng.normal(50 + 3 * rng.normal(size=(3, features))[group], 5).round(1))
    table = table.mask(rng.random(table.shape) > 0.3).add_prefix("test")
    table = pd.concat([table, pd.DataFrame({"patient_id": range(PATIENTS), "group": group})], axis=1)
    started = time.process_time()
    dataset = from_frame(table, outcome="group")
    with tempfile.TemporaryDirectory() as out:
        find_subgroups(dataset, k=3, seeds=2, resamples=2, missingness={"rates": []}).save(out)
    return time.process_time() - started


def main() -> None:
    print("| Features | Seconds | ms per feature | Peak GB |\n" + "|---:" * 4 + "|")
    for features in SIZES:
        run = measure(stratified, features)
        print(
            f"| {features:,} | {run.result:.1f} | {1e3 * run.result / features:.1f} | {run.peak_gb:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
