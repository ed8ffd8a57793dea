"""Time and memory of defining a cohort in generated OMOP tables and FHIR resources, beside plain readers.

python benchmarks/readers.py [omop|fhir] [SIZE ...]

A patient has 500 OMOP rows or 100 resources, over five years from a first visit, and each refers to a visit.
The cohort is everyone at a landmark of 90 days. The plain readers only parse the files and count the records
after the landmark.
"""

import json
import logging
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
from measure import measure

from cohortkg import load_fhir, load_omop

DAYS, LANDMARK_DAYS = 1825, 90
ROWS_PER_PATIENT, RESOURCES_PER_PATIENT = 500, 100
START = datetime(2015, 1, 1, 8, tzinfo=UTC)
# Each table's prefix of concepts, prefix of dates, share of the rows, and number of codes.
TABLES = {
    "visit_occurrence": ("visit", "visit_start", 0.1, 3),
    "condition_occurrence": ("condition", "condition_start", 0.2, 2000),
    "drug_exposure": ("drug", "drug_exposure_start", 0.2, 1000),
    "measurement": ("measurement", "measurement", 0.5, 20),
}


def write_omop(folder: Path, rows: int) -> None:
    people, visits = rows // ROWS_PER_PATIENT, rows // 10
    queries = {
        "person": f"""SELECT i AS person_id, 8507 + i % 2 * 25 AS gender_concept_id,
            1940 + i % 60 AS year_of_birth FROM range({people}) _(i)""",
        "death": f"SELECT i AS person_id, DATE '2020-06-01' AS death_date FROM range(0, {people}, 10) _(i)",
        "concept": """SELECT i AS concept_id, 'Concept ' || i AS concept_name, 'SNOMED' AS vocabulary_id,
            'S' AS standard_concept, i AS concept_code FROM range(1, 40000) _(i)""",
    }
    for number, (table, (prefix, dated, share, codes)) in enumerate(TABLES.items()):
        more = "" if prefix == "visit" else f", i % {visits} AS visit_occurrence_id"
        if prefix == "measurement":
            more += ", hash(i) % 2000 / 10 AS value_as_number, 'mg/dL' AS unit_source_value"
        queries[table] = f"""
            SELECT i AS {table}_id, i % {people} AS person_id,
                {10000 * number + 1} + hash(i, 1) % {codes} AS {prefix}_concept_id,
                DATE '2015-01-01' + if(i % {visits} < {people}, 0, hash(i % {visits}, 2) % {DAYS})::INT
                    AS {dated}_date,
                {dated}_date + INTERVAL 8 HOUR AS {dated}_datetime, 32817 AS {prefix}_type_concept_id,
                'S' || {prefix}_concept_id AS {prefix}_source_value {more}
            FROM range({int(rows * share)}) _(i)"""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET enable_progress_bar = false")
        for table, query in queries.items():
            database.sql(query).write_csv(str(folder / f"{table}.csv"))


def write_fhir(folder: Path, resources: int) -> None:
    def coded(system: str, code: int) -> dict:
        return {"coding": [{"system": system, "code": str(code), "display": f"Concept number {code}"}]}

    with (folder / "export.ndjson").open("w") as file:
        for number in range(resources):
            patient, own = divmod(number, RESOURCES_PER_PATIENT)
            elapsed = timedelta(days=0 if own == 1 else number * 7919 % DAYS, seconds=patient + own)
            time = (START + elapsed).isoformat()
            resource = {"id": f"{number:036}", "subject": {"reference": f"Patient/{patient:036}"}}
            if own > 10:
                resource["encounter"] = {"reference": f"Encounter/{number - own + 1 + own % 10:036}"}
            if own == 0:
                resource = {"resourceType": "Patient", "id": f"{patient:036}", "birthDate": "1960-01-01"}
                resource |= {"gender": "male"} | ({} if patient % 10 else {"deceasedDateTime": "2020-06-01"})
            elif own <= 10:
                resource |= {"resourceType": "Encounter", "status": "finished", "period": {"start": time}}
                resource["type"] = [coded("http://snomed.info/sct", own % 3)]
            elif own <= 40:
                resource |= {"resourceType": "Condition", "onsetDateTime": time, "recordedDate": time}
                resource["code"] = coded("http://snomed.info/sct", 10 + number * 31 % 499)
            else:
                resource |= {"resourceType": "Observation", "status": "final", "effectiveDateTime": time}
                resource["code"] = coded("http://loinc.org", own % 20)
                resource["valueQuantity"] = {"value": number % 2000 / 10, "unit": "mg/dL", "code": "mg/dL"}
            print(json.dumps(resource), file=file)


def load(source: str, folder: Path) -> int:
    """Each reader gives the number of records that come too late."""
    logging.disable(logging.WARNING)
    loader = {"omop": load_omop, "fhir": load_fhir}[source]
    dataset = loader(folder, outcome="death", landmark=f"{LANDMARK_DAYS}d")
    assert not dataset.exclusions
    return dataset.cleaning["records from after the landmark: left out"]


def read_with_pandas(folder: Path) -> int:
    frames = [
        pd.read_csv(folder / f"{table}.csv", parse_dates=[f"{dated}_datetime"]).rename(
            columns={f"{dated}_datetime": "time"}
        )
        for table, (_, dated, _, _) in TABLES.items()
    ]
    cutoff = frames[0].groupby("person_id")["time"].min() + pd.Timedelta(days=LANDMARK_DAYS)
    return sum(int((rows["time"] >= rows["person_id"].map(cutoff)).sum()) for rows in frames)


def read_with_json(folder: Path) -> int:
    with (folder / "export.ndjson").open("rb") as file:
        resources = [resource for resource in map(json.loads, file) if "subject" in resource]
    times, start = [], {}
    for one in resources:
        time = datetime.fromisoformat(
            one.get("effectiveDateTime") or one.get("onsetDateTime") or one["period"]["start"]
        )
        times.append((patient := one["subject"]["reference"], time))
        if "period" in one:
            start[patient] = min(time, start.get(patient, time))
    return sum(time >= start[patient] + timedelta(days=LANDMARK_DAYS) for patient, time in times)


SOURCES = {
    "omop": (write_omop, read_with_pandas, (5_000_000, 50_000_000)),
    "fhir": (write_fhir, read_with_json, (100_000, 1_000_000)),
}


def main(*arguments: str) -> None:
    print("| Source | Records | Input GB | CPU s | Per million | Peak GB | Plain: CPU s | Plain: peak GB |")
    print("|---|---|---|---|---|---|---|---|")
    for source in arguments[:1] or SOURCES:
        write, plain, sizes = SOURCES[source]
        for position, size in enumerate(list(map(int, arguments[1:])) or sizes):
            with tempfile.TemporaryDirectory() as name:
                write(folder := Path(name), size)
                gigabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
                ours, peer_costs = measure(load, source, folder), " | "
                # A plain reader holds everything, so it gets only the first size.
                if not position:
                    peer = measure(plain, folder)
                    assert ours.result == peer.result, "the two readers found different records"
                    peer_costs = f"{peer.cpu_seconds:.1f} | {peer.peak_gb:.2f}"
            costs = f"{ours.cpu_seconds:.1f} | {ours.cpu_seconds / size * 1e6:.2f} | {ours.peak_gb:.2f}"
            print(f"| {source} | {size:,} | {gigabytes:.2f} | {costs} | {peer_costs} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
