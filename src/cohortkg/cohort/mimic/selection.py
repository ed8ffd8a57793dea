"""Choose one admission per patient, and count who is left out at each step."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from cohortkg.cohort.dataset import Exclusion
from cohortkg.cohort.mimic.tables import Tables
from cohortkg.errors import InputError, some_of

__all__ = ["Start", "select_admissions"]

Start = Literal["hospital", "icu"]
DIED = "DIED"
_NO_OUTCOME = ("", "AGAINST ADVICE")


def select_admissions(
    tables: Tables,
    *,
    diagnoses: list[str],
    excluded_diagnoses: list[str],
    start: Start,
    youngest: float,
    landmark: float,
    outcomes: Mapping[str, Sequence[str]],
) -> tuple[pd.DataFrame, tuple[Exclusion, ...]]:
    """One row per patient: `subject_id`, `hadm_id`, `start`, `cutoff`, `age`, `gender` and `outcome`."""
    patients = _read(tables, "patients", unique="subject_id", required=["anchor_age", "anchor_year"])
    rows = _read(tables, "admissions", unique="hadm_id", required=["subject_id", "admittime", "dischtime"])
    flow: list[Exclusion] = []

    def keep(rows: pd.DataFrame, wanted: pd.Series, reason: str) -> pd.DataFrame:
        left_out = len(patients) - sum(step.patients for step in flow) - rows["subject_id"][wanted].nunique()
        flow.append(Exclusion(reason, int(left_out)))
        return rows[wanted]

    if strangers := sorted(set(rows["subject_id"]) - set(patients["subject_id"])):
        raise InputError(
            f"{tables.paths['admissions']} has subjects that {tables.paths['patients']} lacks: "
            f"{some_of(strangers)}. Use the files of one release; 3.1 mends this fault of 3.0."
        )
    rows = rows.merge(patients, on="subject_id")
    if diagnoses:
        rows = keep(rows, _is_coded(tables, rows, diagnoses), "no admission with the diagnosis")
    if start == "icu":
        first_stay = (
            _read(tables, "icustays", required=["hadm_id", "intime"]).groupby("hadm_id")["intime"].min()
        )
        rows = rows.assign(start=first_stay.reindex(rows["hadm_id"]).to_numpy())
    else:
        rows = rows.assign(start=rows["admittime"])
    if start == "icu" or not diagnoses:
        rows = keep(rows, rows["start"].notna(), "no ICU stay" if start == "icu" else "no admission")

    # Later steps never fall back on a later admission, which only survivors have.
    rows = rows.sort_values(["start", "hadm_id"]).drop_duplicates("subject_id")
    rows["cutoff"] = rows["start"] + pd.Timedelta(hours=landmark).round("ms")
    rows["age"] = rows["anchor_age"] + rows["admittime"].dt.year - rows["anchor_year"]
    if excluded_diagnoses:
        rows = keep(rows, ~_is_coded(tables, rows, excluded_diagnoses), "an excluded diagnosis")
    rows = keep(rows, rows["age"] >= youngest, f"younger than {youngest:g} years")
    at_risk = (rows["dischtime"] > rows["cutoff"]) & ~(rows["deathtime"] <= rows["cutoff"])
    rows = keep(rows, at_risk, "died or discharged by the landmark")

    location = rows["discharge_location"].fillna("").str.strip().str.upper()
    location = location.mask(rows["hospital_expire_flag"].isin([1]), DIED)
    rows = rows.assign(outcome=location.map(_classes_of(outcomes)))
    if unlisted := sorted(set(location[rows["outcome"].isna()]) - {*_NO_OUTCOME}):
        raise InputError(
            f"{tables.paths['admissions']} has discharge locations in no class: "
            f"{some_of(map(repr, unlisted))}. Add each to a class of cohort.outcomes."
        )
    rows = keep(rows, rows["outcome"].notna(), "discharged against advice or to an unknown place")
    if rows.empty:
        steps = "; ".join(f"{step.reason}: {step.patients:,}" for step in flow)
        raise InputError(f"No patient is left ({steps}). Check cohort.diagnoses and cohort.landmark.")
    columns = ["subject_id", "hadm_id", "start", "cutoff", "age", "gender", "outcome"]
    return rows[columns].reset_index(drop=True), tuple(flow)


def _read(tables: Tables, name: str, *, required: list[str], unique: str | None = None) -> pd.DataFrame:
    tables.scan(name, f"CREATE OR REPLACE TEMP TABLE small AS FROM {name}")
    rows = tables.database.table("small").df()
    for column in [*required, *([unique] if unique else [])]:
        if rows[column].isna().any():
            affected = some_of(rows.iloc[:, 0][rows[column].isna()])
            raise InputError(
                f"{tables.paths[name]} has no {column} for {rows.columns[0]} {affected}. Fetch it again."
            )
    if unique and rows[unique].duplicated().any():
        repeated = some_of(rows[unique][rows[unique].duplicated()])
        raise InputError(f"{tables.paths[name]} repeats {unique} {repeated}. Keep one row for each.")
    return rows


def _is_coded(tables: Tables, rows: pd.DataFrame, prefixes: list[str]) -> pd.Series:
    """Billed diagnoses are known only at discharge. They choose the cohort, and are never features."""
    tables.scan(
        "diagnoses_icd",
        """
        CREATE OR REPLACE TEMP TABLE coded AS
        SELECT DISTINCT hadm_id FROM diagnoses_icd
        WHERE regexp_matches(icd_version || ':' || icd_code, $codes)
        """,
        codes=f"^({'|'.join(prefixes)})",
    )
    return rows["hadm_id"].isin(tables.database.table("coded").df()["hadm_id"])


def _classes_of(outcomes: Mapping[str, Sequence[str]]) -> dict[str, str]:
    classes: dict[str, str] = {}
    for name, locations in outcomes.items():
        for location in locations:
            if classes.setdefault(location.strip().upper(), name) != name:
                raise InputError(f"cohort.outcomes has {location!r} in two classes. Keep it in one.")
    return classes
