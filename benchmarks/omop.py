"""Time and memory of finding ancestors in a generated OMOP export, against reading it with pandas.

The files have Athena's columns, and twelve ancestor rows per concept as a full export does.
"""

import csv
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
from measure import measure

from cohortkg.cohort import Code
from cohortkg.ontology import OmopAncestors

ANCESTORS_PER_CONCEPT = 12
CODES = tuple(Code("SNOMED", str(number)) for number in range(50_000, 100_000, 10))
TABLES = {
    "CONCEPT": """
        SELECT i AS concept_id, 'Invented concept number ' || i AS concept_name, 'Condition' AS domain_id,
            'SNOMED' AS vocabulary_id, 'Disorder' AS concept_class_id, 'S' AS standard_concept,
            i AS concept_code, 19700101 AS valid_start_date, 20991231 AS valid_end_date,
            NULL AS invalid_reason
        FROM range({concepts}) AS _(i)""",
    "CONCEPT_ANCESTOR": f"""
        SELECT i >> level AS ancestor_concept_id, i AS descendant_concept_id,
            level AS min_levels_of_separation, level AS max_levels_of_separation
        FROM range({{concepts}}) AS _(i), range({ANCESTORS_PER_CONCEPT}) AS __(level)""",
}


def scan(folder: Path) -> int:
    return sum(map(len, OmopAncestors(path=folder).lookup(CODES).values()))


def read_with_pandas(folder: Path) -> int:
    options = {"sep": "\t", "quoting": csv.QUOTE_NONE, "na_filter": False}
    concepts = pd.read_csv(folder / "CONCEPT.csv", dtype={"concept_code": str}, **options)
    pairs = pd.read_csv(folder / "CONCEPT_ANCESTOR.csv", **options)
    wanted = concepts["concept_id"][concepts["concept_code"].isin([code.value for code in CODES])]
    return int((pairs["descendant_concept_id"].isin(wanted) & (pairs["min_levels_of_separation"] > 0)).sum())


def main(sizes: tuple[int, ...] = (1_500_000, 6_000_000)) -> None:
    print("| Concepts | Ancestor rows | CPU s | Peak GB | pandas: CPU s | pandas: peak GB |")
    print("|---|---|---|---|---|---|")
    for concepts in sizes:
        with tempfile.TemporaryDirectory() as name, duckdb.connect(config={"threads": 1}) as database:
            database.execute("SET enable_progress_bar = false")
            for table, query in TABLES.items():
                database.sql(query.format(concepts=concepts)).write_csv(f"{name}/{table}.csv", sep="\t")
            ours, peer = measure(scan, Path(name)), measure(read_with_pandas, Path(name))
        assert ours.result == peer.result, "the two readers found different ancestors"
        costs = " | ".join(f"{run.cpu_seconds:.1f} | {run.peak_gb:.2f}" for run in (ours, peer))
        print(f"| {concepts:,} | {concepts * ANCESTORS_PER_CONCEPT:,} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
