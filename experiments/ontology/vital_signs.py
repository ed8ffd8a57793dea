"""Where OWL2Vec* puts the vital-sign classes of the SPHN schema, and whether two processes agree.

python experiments/ontology/vital_signs.py SCHEMA.ttl    # train twice, save vital_signs.csv, print the table
python experiments/ontology/vital_signs.py               # print the table from vital_signs.csv
"""

import hashlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.ontology import OWL2Vec
from cohortkg.ontology.interface import centred
from cohortkg.template import load_template
from cohortkg.template.ontology import read_ontology

RESULTS = Path(__file__).with_name("vital_signs.csv")
SPHN = "https://biomedit.ch/rdf/sphn-schema/sphn#"
VITAL_SIGNS = ("BloodPressure", "BodyTemperature", "HeartRate", "OxygenSaturation", "RespiratoryRate")


def measure(schema: Path) -> pd.DataFrame:
    """Unrelated is every class of the schema whose name does not start with that of a vital sign."""
    names = sorted(iri.removeprefix(SPHN) for iri in read_ontology(schema).entries if iri.startswith(SPHN))
    others = [name for name in names if name[0].isupper() and not name.startswith(VITAL_SIGNS)]
    terms, count = [f"<{SPHN}{name}>" for name in (*VITAL_SIGNS, *others)], len(VITAL_SIGNS)
    cohort, started = generate_stays(200).cohort, time.process_time()
    both = OWL2Vec(files=(schema,)).vectors(terms, cohort, load_template("sphn"), "none", seed=0)
    run = {"cpu_seconds": round(time.process_time() - started), "sha256": hashlib.sha256(both).hexdigest()}
    rows = []
    for name, given in zip(("both", "iri", "words"), (both, *np.hsplit(both, 2)), strict=True):
        vectors = centred(given)[given.any(axis=1)]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        for own, cosines in enumerate(vectors[:count] @ vectors.T):
            vital, unrelated = np.delete(cosines[:count], own), cosines[count:]
            rows.append(
                {
                    "vector": name,
                    "class": VITAL_SIGNS[own],
                    "to_vital_signs": vital.mean(),
                    "to_unrelated": unrelated.mean(),
                    "unrelated": len(unrelated),
                    "share_farther": (vital[:, None] > unrelated).mean(),
                    **run,
                }
            )
    return pd.DataFrame(rows)


def main() -> None:
    if len(sys.argv) > 1:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = [
                table.assign(process=i) for i, table in enumerate(pool.map(measure, [Path(sys.argv[1])] * 2))
            ]
        pd.concat(runs).round(4).to_csv(RESULTS, index=False)
    table = pd.read_csv(RESULTS)
    print("| `ontology.vector` | Cosine among vital signs | To unrelated classes | Of those, farther away |")
    print("|---|---|---|---|")
    for name, rows in table[table["process"] == 0].groupby("vector"):
        mean = rows.mean(numeric_only=True)
        farther = f"{mean['share_farther']:.1%} of {mean['unrelated']:.0f}"
        print(f"| `{name}` | {mean['to_vital_signs']:.2f} | {mean['to_unrelated']:.2f} | {farther} |")
    verdict = "the same bytes" if table["sha256"].nunique() == 1 else "different vectors"
    print(f"\nTwo processes gave {verdict}. Each took about {table['cpu_seconds'].mean():.0f} CPU seconds.")


if __name__ == "__main__":
    main()
