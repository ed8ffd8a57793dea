"""From a MEDS dataset and its labels to a dataset."""

import logging
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import AGE, landmark_cohort
from cohortkg.cohort.dataset import Dataset, Exclusion, Outcome
from cohortkg.cohort.landmark import Duration, check_landmark, duration_hours
from cohortkg.cohort.meds.codes import SEX_CODE, features_of
from cohortkg.cohort.meds.folder import Labels, MedsFolder
from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.cohort.scan import literal_path, reading, scanner
from cohortkg.cohort.summaries import Repeated
from cohortkg.errors import InputError, some_of

__all__ = ["load_meds"]

log = logging.getLogger(__name__)

HOURS_PER_YEAR = 365.25 * 24

# Going through text gives 37.1 for the 32-bit float that is nearest to it, not 37.099998.
# MEDS includes the prediction time and a landmark does not, so events at that time move a millisecond back.
_KNOWN = """
CREATE TABLE known AS
SELECT patient, code, name,
    if(time IS NULL, NULL, least($landmark - epoch(prediction_time - time) / 3600, $latest)) AS hours,
    if(isnan(numeric_value), NULL, numeric_value::VARCHAR::DOUBLE) AS value,
    text_value IS NOT NULL AS has_text
FROM events JOIN chosen USING (subject_id)
WHERE NOT starts_with(code, $birth) AND (time IS NULL OR (time <= prediction_time AND hours >= $earliest))
"""
_LATE = "events after the prediction time: left out"
_AT_THE_EDGES = f"""
SELECT CASE
    WHEN time > prediction_time THEN '{_LATE}'
    WHEN time = prediction_time THEN 'events at the prediction time: kept, and timed a millisecond before it'
    WHEN $landmark - epoch(prediction_time - time) / 3600 < $earliest
        THEN 'events before the lookback: left out'
END AS step, count(*)
FROM events JOIN chosen USING (subject_id) WHERE step IS NOT NULL AND NOT starts_with(code, $birth)
GROUP BY step
"""
_CODES = """
CREATE TABLE codes AS
SELECT (row_number() OVER (ORDER BY name) - 1)::INT AS feature, * FROM (
    SELECT name, min(code) AS base, count(value) > 0 AS is_quantity, count(hours) < count(*) AS is_static,
    CASE
        WHEN list_bool_or([starts_with(name, start) FOR start IN $exclude::VARCHAR[]])
            THEN 'events with an excluded code: left out'
        WHEN regexp_full_match(name, $sex, 'i') THEN NULL
        WHEN count(DISTINCT patient) FILTER (value IS NOT NULL) BETWEEN 1 AND $least - 1
            OR count(DISTINCT patient) < $least
            THEN 'events with a rare code: left out'
    END AS fault
    FROM known GROUP BY name
)
"""
_LEFT_OUT = """
SELECT CASE
    WHEN fault IS NOT NULL THEN fault
    WHEN is_quantity AND value IS NULL THEN 'measurements without a number: left out'
    WHEN has_text AND NOT is_quantity THEN 'events with a text: kept without it'
END AS step, count(*)
FROM known JOIN codes USING (name) WHERE step IS NOT NULL GROUP BY step
"""
_OBSERVATIONS = """
SELECT patient, feature, hours, value FROM known JOIN codes USING (name)
WHERE fault IS NULL AND (value IS NOT NULL OR NOT is_quantity)
"""


def load_meds(
    path: str | Path,
    *,
    labels: str | Path | None = None,
    landmark: Duration = 24,
    lookback: Duration | None = None,
    splits: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    min_patients: int = 11,
    repeated: Repeated = "summaries",
    memory_gb: float = 2,
) -> Dataset:
    """Each subject's events up to and including their first prediction time, and the label at that time.

    A code is a quantity if it has numbers, and otherwise an event. Events without a time are static, as
    the standard defines them, and so known at baseline.

    Args:
        path: The folder with `data/` and `metadata/`.
        labels: One task's label file or folder; `labels/` by default.
        landmark: MEDS has no admission, so hour 0 is this long before the prediction time.
        lookback: Hours before hour 0 from which events count; None for the whole history.
        splits: The splits whose subjects enter; None for all.
        exclude: Starts of codes to leave out.
        min_patients: Codes that fewer patients have are left out.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
    """
    landmark = check_landmark(landmark)
    earliest = -np.inf if lookback is None else -duration_hours(lookback, "lookback")
    folder = MedsFolder(Path(path).expanduser())
    task = folder.labels(labels)
    with scanner(memory_gb) as database, reading(folder.data):
        _open_events(database, folder)
        chosen, exclusions = _select(database, folder, task, splits)
        cleaning = {
            "labels after a subject's first: left out": int(task.rows["subject_id"].duplicated().sum())
        }
        database.from_df(chosen[["patient", "subject_id", "prediction_time"]]).create("chosen")
        window = {"landmark": landmark, "earliest": earliest, "birth": folder.meds.birth_code}
        database.execute(_KNOWN, window | {"latest": landmark - 1 / MILLISECONDS_PER_HOUR})
        cleaning |= dict(database.execute(_AT_THE_EDGES, window).fetchall())
        if late := cleaning.get(_LATE):
            log.info(f"{late:,} events after the prediction time are left out.")
        database.execute(_CODES, {"exclude": list(exclude), "least": min_patients, "sex": SEX_CODE.pattern})
        cleaning |= dict(database.execute(_LEFT_OUT).fetchall())
        codes = database.execute("FROM codes WHERE fault IS NULL ORDER BY feature").df()
        rows = database.execute(_OBSERVATIONS).df()

    features, rows = features_of(codes, rows, folder)
    ids = chosen["subject_id"].astype(str)
    rows["patient"] = pd.Categorical.from_codes(rows["patient"], pd.Index(ids))
    if not folder.meds.birth_code.startswith(tuple(exclude)):
        years = (
            (chosen["prediction_time"] - chosen["birth"]) / pd.Timedelta(hours=1) - landmark
        ) / HOURS_PER_YEAR
        ages = pd.DataFrame(
            {"patient": ids, "feature": AGE.name, "value": years.clip(lower=0).round(2)}
        ).dropna()
        rows = pd.concat(
            [rows, ages.astype(rows.dtypes[["patient", "feature"]].to_dict())], ignore_index=True
        )
    cohort = landmark_cohort(ids, features, rows, landmark, repeated)
    outcome = Outcome.create(task.name, cohort, dict(zip(ids, chosen["label"], strict=True)), task.classes)
    return Dataset("meds", cohort, outcome, exclusions, {key: n for key, n in sorted(cleaning.items()) if n})


def _open_events(database: duckdb.DuckDBPyConnection, folder: MedsFolder) -> None:
    """Create the view `events`, in which `name` is a code together with its modifiers."""
    columns, modifiers = folder.columns(), folder.code_modifiers()
    if lacking := [column for column in modifiers if column not in columns]:
        raise InputError(
            f"{folder.data} lacks the code modifiers that its metadata names: {some_of(lacking)}."
        )
    parts = ["code", *('"' + column.replace('"', '""') + '"' for column in modifiers)]
    numeric, text = (column if column in columns else "NULL" for column in ("numeric_value", "text_value"))
    shards = [literal_path(shard) for shard in folder.shards]
    database.read_parquet(shards, union_by_name=True, hive_partitioning=False).project(
        "subject_id::BIGINT AS subject_id, time::TIMESTAMP AS time, code::VARCHAR AS code, "
        f"concat_ws('//', {', '.join(parts)}) AS name, "
        f"{numeric}::FLOAT AS numeric_value, {text} AS text_value"
    ).create_view("events")


def _select(
    database: duckdb.DuckDBPyConnection, folder: MedsFolder, task: Labels, splits: Sequence[str] | None
) -> tuple[pd.DataFrame, tuple[Exclusion, ...]]:
    subjects = database.execute(
        """
        SELECT subject_id, min(time) FILTER (starts_with(code, $birth)) AS birth,
            min(time) FILTER (starts_with(code, $death)) AS death,
            bool_or(subject_id IS NULL OR code IS NULL) AS is_malformed,
            bool_or(starts_with(code, $death) AND time IS NULL) AS has_untimed_death
        FROM events GROUP BY subject_id ORDER BY subject_id
        """,
        {"birth": folder.meds.birth_code, "death": folder.meds.death_code},
    ).df()
    faults = {
        "has events without a subject_id or a code, for subjects": subjects["is_malformed"].isin([True]),
        "has deaths without a time, which would pass as baseline, for": subjects["has_untimed_death"].isin(
            [True]
        ),
    }
    for fault, affected in faults.items():
        if affected.any():
            raise InputError(
                f"{folder.data} {fault} {some_of(subjects['subject_id'][affected])}. Correct them."
            )
    if strangers := sorted(set(task.rows["subject_id"]) - set(subjects["subject_id"])):
        raise InputError(
            f"The labels name subjects that {folder.data} lacks: {some_of(strangers)}. "
            "Use labels that were made from this dataset."
        )

    rows = subjects.merge(task.rows.drop_duplicates("subject_id"), on="subject_id", how="left")
    steps = (
        {}
        if splits is None
        else {"in another split": ~rows["subject_id"].isin(folder.subjects_of([*splits]))}
    )
    steps["no label for the task"] = rows["label"].isna()
    steps["died by the prediction time"] = rows["death"] <= rows["prediction_time"]
    steps["not born by the prediction time"] = rows["birth"] >= rows["prediction_time"]
    flow = []
    for reason, leaves in steps.items():
        flow.append(Exclusion(reason, int(leaves[rows.index].sum())))
        rows = rows[~leaves[rows.index]]
    if rows.empty:
        counts = "; ".join(f"{step.reason}: {step.patients:,}" for step in flow)
        raise InputError(f"No subject is left ({counts}). Check cohort.labels and cohort.splits.")
    return rows.assign(patient=np.arange(len(rows), dtype=np.int32)), tuple(flow)
