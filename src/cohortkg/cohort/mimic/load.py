"""From MIMIC-IV's files to a dataset."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import AGE, REPEATS, SEX, count_events, landmark_cohort
from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Feature
from cohortkg.cohort.landmark import Duration, check_landmark, duration_hours
from cohortkg.cohort.mimic.measurements import measurement_tables, scan_measurements
from cohortkg.cohort.mimic.selection import Start, select_admissions
from cohortkg.cohort.mimic.study import Measurement, Treatment, icd_prefixes, packaged
from cohortkg.cohort.mimic.tables import Tables, find_table
from cohortkg.cohort.mimic.treatments import scan_treatments, treatment_tables
from cohortkg.cohort.scan import scanner
from cohortkg.cohort.summaries import Repeated
from cohortkg.errors import InputError, some_of
from cohortkg.progress import track

__all__ = ["load_mimic"]

log = logging.getLogger(__name__)

# Every measurement, and only the first row of a treatment: the rest are changes of rate, or repeats.
_OBSERVATIONS = """
WITH kept AS NOT MATERIALIZED (
    SELECT patient, feature, epoch(at_time - start) / 3600 AS hours, value,
        list_contains($treatments::INT[], feature) AS is_treatment
    FROM found JOIN chosen USING (patient) WHERE fault IS NULL
)
SELECT patient, feature, hours, value FROM kept WHERE NOT is_treatment
UNION ALL
SELECT patient, feature, min(hours), NULL FROM kept WHERE is_treatment GROUP BY patient, feature
"""
_EVENTS = "SELECT count(*) FROM found WHERE fault IS NULL AND value IS NULL"
# An encounter is a stay in one care unit. An end at or after the landmark is removed with all else that is.
_STAYS = """
CREATE TABLE stays AS
SELECT patient, epoch(intime - start) / 3600 AS began, max(epoch(outtime - start)) / 3600 AS ended
FROM transfers JOIN chosen USING (subject_id)
WHERE eventtype != 'discharge' AND intime < cutoff AND coalesce(outtime > intime, true) GROUP BY ALL
"""
_IN_STAYS = f"""
SELECT observed.*, if(hours >= ended, NULL, began) AS encounter, began AS encounter_start,
    ended AS encounter_end
FROM ({_OBSERVATIONS}) AS observed ASOF LEFT JOIN stays ON observed.patient = stays.patient AND hours >= began
"""


def load_mimic(
    path: str | Path,
    *,
    name: str = "mimic",
    diagnoses: Sequence[str] | None = None,
    excluded_diagnoses: Sequence[str] | None = None,
    start: Start = "hospital",
    youngest: float = 18,
    landmark: Duration = 24,
    lookback: Duration = 24,
    repeated: Repeated = "summaries",
    encounters: bool = True,
    outcomes: Mapping[str, Sequence[str]] | None = None,
    measurements: Mapping[str, Measurement] | None = None,
    treatments: Mapping[str, Treatment] | None = None,
    memory_gb: float = 2,
) -> Dataset:
    """Each patient's first admission with a diagnosis, and where they were discharged to.

    Each large table is scanned once, and only the cohort's rows before the landmark are held. A setting left
    at None is that of the shipped subarachnoid haemorrhage study, `conf/cohort/mimic.yaml`.

    Args:
        path: The folder that holds `hosp/` and `icu/`, as csv.gz, csv or Parquet files.
        diagnoses: Starts of billed codes, such as `ICD10:I60`; empty for any admission.
        start: Whether hours count from the admission, or from its first ICU stay, which it then must have.
        lookback: Hours before the start from which observations count, as in the emergency department.
        encounters: Whether the stays in care units group the observations, if there is a `transfers` table.
        outcomes: The discharge locations of each class.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
    """
    landmark, lookback = check_landmark(landmark), duration_hours(lookback, "lookback")
    if start not in ("hospital", "icu"):
        raise InputError(f"start={start!r} is neither 'hospital' nor 'icu'.")
    wanted = icd_prefixes(packaged(diagnoses, "diagnoses", list[str]))
    unwanted = icd_prefixes(packaged(excluded_diagnoses, "excluded_diagnoses", list[str]))
    classes = packaged(outcomes, "outcomes", dict[str, list[str]])
    measured = packaged(measurements, "measurements", dict[str, Measurement])
    treated = packaged(treatments, "treatments", dict[str, Treatment])
    features = [AGE, SEX]
    features += [feature for key, each in measured.items() for feature in each.features(key)]
    features += [feature for key, each in treated.items() for feature in each.features(key)]
    names = pd.Index([feature.name for feature in features])
    if names.has_duplicates:
        raise InputError(f"Two features are named {some_of(names[names.duplicated()])}. Rename one.")
    position = {key: i for i, key in enumerate(names)}

    scanned = [*treatment_tables(treated), *measurement_tables(measured)]
    needed = ["patients", "admissions", *scanned]
    needed += ["diagnoses_icd"] * bool(wanted or unwanted) + ["icustays"] * (start == "icu")
    root = Path(path).expanduser()
    encounters = encounters and find_table(root, "transfers") is not None
    needed += ["transfers"] * encounters
    with scanner(memory_gb) as database:
        tables = Tables(database, root, needed)
        chosen, exclusions = select_admissions(
            tables,
            diagnoses=wanted,
            excluded_diagnoses=unwanted,
            start=start,
            youngest=youngest,
            landmark=landmark,
            outcomes=classes,
        )
        _prepare(database, chosen, lookback)
        for table in track(scanned, "Scanning MIMIC-IV"):
            log.debug("Scanning %s", tables.paths[table])
            if table in measurement_tables(measured):
                scan_measurements(tables, table, measured, position)
            else:
                scan_treatments(tables, table, treated, position)
        left_out = _left_out(database, features)
        ((events,),) = database.execute(_EVENTS).fetchall()
        if encounters:
            tables.scan("transfers", _STAYS)
        query = _IN_STAYS if encounters else _OBSERVATIONS
        rows = database.execute(query, {"treatments": [position[key] for key in treated]}).df()

    ids = chosen["subject_id"].astype(str)
    rows = pd.concat([rows, *_baseline(chosen, position)], ignore_index=True)
    rows["patient"] = pd.Categorical.from_codes(rows["patient"], pd.Index(ids))
    rows["feature"] = pd.Categorical.from_codes(rows["feature"], names)
    cohort = landmark_cohort(ids, features, rows, landmark, repeated)
    if repeats := events - count_events(cohort.observations):
        left_out[REPEATS] = repeats
    outcome = Outcome.create(
        "discharge", cohort, dict(zip(ids, chosen["outcome"], strict=True)), list(classes)
    )
    return Dataset(name, cohort, outcome, exclusions, left_out)


def _prepare(database: duckdb.DuckDBPyConnection, chosen: pd.DataFrame, lookback: float) -> None:
    """Create `chosen`, with each patient's window of time, and `found`, which the scans fill."""
    windows = chosen[["subject_id", "hadm_id", "start", "cutoff"]].assign(
        patient=np.arange(len(chosen), dtype=np.int32),
        earliest=chosen["start"] - pd.Timedelta(hours=lookback),
    )
    database.from_df(windows).create("chosen")
    database.execute(
        "CREATE TABLE found (patient INT, feature INT, at_time TIMESTAMP, value DOUBLE, fault TEXT)"
    )


def _left_out(database: duckdb.DuckDBPyConnection, features: list[Feature]) -> dict[str, int]:
    counts = database.execute(
        "SELECT feature, fault, count(*) FROM found WHERE fault IS NOT NULL GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    return {f"{features[feature].name}: {fault}, left out": count for feature, fault, count in counts}


def _baseline(chosen: pd.DataFrame, position: Mapping[str, int]) -> list[pd.DataFrame]:
    patient = np.arange(len(chosen), dtype=np.int32)
    sex = chosen["gender"].replace({"F": "female", "M": "male"}).astype("category")
    return [
        pd.DataFrame({"patient": patient, "feature": np.int32(position[AGE.name]), "value": chosen["age"]}),
        pd.DataFrame({"patient": patient, "feature": np.int32(position[SEX.name]), "category": sex}).dropna(),
    ]
