"""Time and memory of the MIMIC-IV extraction on generated chart rows, against a chunked pandas reader.

The rows have the real table's columns and about its number per ICU stay. They need 2 GB of temporary disk.
"""

import gzip
import shutil
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
from measure import measure

from cohortkg.cohort.mimic import load_mimic
from cohortkg.cohort.mimic.study import Measurement, packaged

ROWS_PER_STAY = 5_000
STAY_HOURS = 96
STAYS_PER_PART = 500
WANTED_SHARE = 0.3
HEART_RATE = 220045
CHARTED = {
    name: measurement
    for name, measurement in packaged(None, "measurements", dict[str, Measurement]).items()
    if measurement.chart_items
}
ALL_ICU = {"diagnoses": [], "excluded_diagnoses": [], "start": "icu"}

STAYS = """
CREATE OR REPLACE VIEW stays AS
SELECT 10000000 + i AS subject_id, 20000000 + i AS hadm_id, 30000000 + i AS stay_id,
    TIMESTAMP '2150-01-01' + to_minutes(i * 977) AS intime
FROM range({first}, {end}) AS _(i)
"""
SMALL_TABLES = {
    "hosp/patients": "subject_id, 'F' AS gender, 60 AS anchor_age, 2150 AS anchor_year",
    "hosp/admissions": f"""subject_id, hadm_id, intime AS admittime,
        intime + to_hours({STAY_HOURS}) AS dischtime, NULL AS deathtime,
        if(stay_id % 3, 'HOME', 'REHAB') AS discharge_location, 0 AS hospital_expire_flag""",
    "hosp/diagnoses_icd": "hadm_id, if(stay_id % 50, 'I10', 'I609') AS icd_code, 10 AS icd_version",
    "icu/icustays": "hadm_id, intime",
}
CHART_ROWS = f"""
SELECT subject_id, hadm_id, stay_id, 1000 + noise % 9000 AS caregiver_id,
    charttime, charttime + to_minutes((noise >> 8) % 60) AS storetime,
    if((noise >> 16) % 100 < {WANTED_SHARE * 100}, $items[1 + (noise >> 24) % len($items)],
        230000 + noise % 2000) AS itemid,
    valuenum AS value, valuenum, 'units' AS valueuom, 0 AS warning
FROM (
    SELECT *, (hash(stay_id * {ROWS_PER_STAY} + j) >> 1)::BIGINT AS noise, 1 + (noise >> 40) % 60 AS valuenum,
        intime + to_minutes(j * {STAY_HOURS * 60} // {ROWS_PER_STAY}) AS charttime
    FROM stays, range({ROWS_PER_STAY}) AS _(j)
)
"""


def grow(root: Path, first: int, end: int) -> None:
    """Add the stays from `first` to `end`. Appending to a gzip file leaves a valid one."""
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET enable_progress_bar = false")
    items = [item for measurement in CHARTED.values() for item in measurement.chart_items]
    part = root / "part"
    for start in range(first, end, STAYS_PER_PART):
        database.execute(STAYS.format(first=start, end=min(start + STAYS_PER_PART, end)))
        database.execute(
            f"COPY ({CHART_ROWS}) TO $part (FORMAT csv, HEADER {start == 0})",
            {"items": items, "part": str(part)},
        )
        with part.open("rb") as plain, gzip.open(root / "icu/chartevents.csv.gz", "ab", 1) as packed:
            shutil.copyfileobj(plain, packed)
    database.execute(STAYS.format(first=0, end=end))
    for table, columns in SMALL_TABLES.items():
        database.sql(f"SELECT {columns} FROM stays").write_csv(str(root / f"{table}.csv"))


def extract(root: Path, settings: dict) -> tuple[int, int, int]:
    """Patients, values kept, and heart rates among them."""
    cohort = load_mimic(root, measurements=CHARTED, treatments={}, **settings).cohort
    totals = cohort.to_frame().groupby("feature")["value"].sum()
    return len(cohort), int(totals.filter(like=".count").sum()), int(totals["heart_rate.count"])


def filter_with_pandas(root: Path) -> int:
    """The usual script: it only filters, and returns how many heart rates it kept."""
    stays = pd.read_csv(root / "icu/icustays.csv", parse_dates=["intime"])
    items = [item for measurement in CHARTED.values() for item in measurement.chart_items]
    columns = ["hadm_id", "itemid", "charttime", "storetime", "value", "valuenum"]
    kept = []
    for chunk in pd.read_csv(root / "icu/chartevents.csv.gz", usecols=columns, chunksize=1_000_000):
        rows = chunk[chunk["itemid"].isin(items)].merge(stays, on="hadm_id")
        known = rows[["charttime", "storetime"]].apply(pd.to_datetime).max(axis=1)
        kept.append(rows[known < rows["intime"] + pd.Timedelta(hours=24)])
    return int((pd.concat(kept)["itemid"] == HEART_RATE).sum())


def main(millions: tuple[float, ...] = (12.5, 25, 50)) -> None:
    print("| Reader | Chart rows | Patients | Values kept | CPU s | CPU s per million rows | Peak GB |")
    print("|---|---|---|---|---|---|---|")

    def show(name: str, rows: int, patients: int, values: str, run) -> None:
        cost = f"{run.cpu_seconds:.1f} | {run.cpu_seconds / rows * 1e6:.2f} | {run.peak_gb:.2f}"
        print(f"| {name} | {rows:,} | {patients:,} | {values} | {cost} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        root, stays = Path(folder), 0
        (root / "hosp").mkdir()
        (root / "icu").mkdir()
        for size in millions:
            rows = int(size * 1e6)
            grow(root, stays, stays := rows // ROWS_PER_STAY)
            ours = measure(extract, root, ALL_ICU)
            if size == millions[0]:
                peer = measure(filter_with_pandas, root)
                assert peer.result == ours.result[2], "the two readers kept different rows"
                ratio = peer.cpu_seconds / ours.cpu_seconds
                show(f"pandas in chunks, all ICU ({ratio:.1f} times the CPU)", rows, stays, "", peer)
            show("cohortkg, all ICU", rows, ours.result[0], f"{ours.result[1]:,}", ours)
        rare = measure(extract, root, {})
        show("cohortkg, haemorrhage", rows, rare.result[0], f"{rare.result[1]:,}", rare)


if __name__ == "__main__":
    main()
