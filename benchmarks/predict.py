"""Time and memory of `predict`, from a CSV file to a CSV file, as the new patients grow in number.

The table has 20 measurements, of which 30% are missing, and 5 categories. Each model is fitted on 1,000.
"""

import tempfile
import time
from pathlib import Path

from measure import measure

SIZES = (10_000, 100_000)
MODELS = ("xgboost", "rgcn")


def write_table(path: Path, patients: int, seed: int) -> Path:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(50, 10, (patients, 20)).round(1)).add_prefix("test")
    died = (table["test0"] - table["test1"]) / 10 + rng.logistic(size=patients) > 0
    table = table.mask(rng.random(table.shape) < 0.3)
    table[[f"category{at}" for at in range(5)]] = rng.choice(list("abcd"), (patients, 5))
    table.assign(patient_id=range(patients), died=died).to_csv(path, index=False)
    return path


def predicted(model: Path, table: Path, first: Path) -> float:
    """Processor seconds, once a first call has imported the libraries."""
    import cohortkg

    cohortkg.predict(model, first)
    started = time.process_time()
    cohortkg.predict(model, table).save(table.with_suffix(".out.csv"))
    return time.process_time() - started


def main() -> None:
    import cohortkg

    print("| Model | Patients | Seconds | µs per patient | Peak GB |\n|---|" + "---:|" * 4)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training = write_table(folder / "training.csv", 1_000, 0)
        tables = {size: write_table(folder / f"{size}.csv", size, 1) for size in SIZES}
        for model in MODELS:
            saved = cohortkg.fit(cohortkg.load_table(training, outcome="died"), model=model).save(
                folder / model
            )
            for size, table in tables.items():
                run = measure(predicted, saved, table, training)
                cost = f"{run.result:.1f} | {1e6 * run.result / size:.0f} | {run.peak_gb:.2f}"
                print(f"| `{model}` | {size:,} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
