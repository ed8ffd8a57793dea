"""Find MIMIC-IV's tables and query them in place."""

import csv
import gzip
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from cohortkg.cohort.scan import literal_path, reading
from cohortkg.errors import InputError

__all__ = ["Tables", "find_table"]

_ID, _TIME, _TEXT = "BIGINT", "TIMESTAMP", "VARCHAR"
_ICD = {"hadm_id": _ID, "icd_code": _TEXT, "icd_version": _ID}
_ITEM = {"subject_id": _ID, "itemid": _ID}
_CHARTED = {"charttime": _TIME, "storetime": _TIME}
# Per table: its module, and the only columns that are ever read.
_LAYOUT = {
    "patients": ("hosp", {"subject_id": _ID, "gender": _TEXT, "anchor_age": _ID, "anchor_year": _ID}),
    "admissions": (
        "hosp",
        {
            **{"subject_id": _ID, "hadm_id": _ID, "admittime": _TIME, "dischtime": _TIME, "deathtime": _TIME},
            **{"discharge_location": _TEXT, "hospital_expire_flag": _ID},
        },
    ),
    "diagnoses_icd": ("hosp", _ICD),
    "procedures_icd": ("hosp", {**_ICD, "chartdate": "DATE"}),
    "labevents": ("hosp", {**_ITEM, **_CHARTED, "value": _TEXT, "valuenum": "DOUBLE"}),
    "emar": ("hosp", {"subject_id": _ID, "charttime": _TIME, "medication": _TEXT, "event_txt": _TEXT}),
    "prescriptions": ("hosp", {"subject_id": _ID, "starttime": _TIME, "stoptime": _TIME, "drug": _TEXT}),
    "transfers": ("hosp", {"subject_id": _ID, "eventtype": _TEXT, "intime": _TIME, "outtime": _TIME}),
    "icustays": ("icu", {"hadm_id": _ID, "intime": _TIME}),
    "chartevents": ("icu", {**_ITEM, **_CHARTED, "value": _TEXT, "valuenum": "DOUBLE"}),
    "inputevents": ("icu", {**_ITEM, "starttime": _TIME}),
    "procedureevents": ("icu", {**_ITEM, "starttime": _TIME}),
    "outputevents": ("icu", {**_ITEM, "charttime": _TIME}),
}
_ENDINGS = (".parquet", ".csv", ".csv.gz")


class Tables:
    """The named tables as views. All are found and their headers checked before any long scan starts."""

    def __init__(self, database: duckdb.DuckDBPyConnection, root: Path, names: Iterable[str]) -> None:
        self.database = database
        self.paths = {name: _require(root, name) for name in names}
        for name, path in self.paths.items():
            with reading(path):
                self._open(name, path)

    def scan(self, name: str, statement: str, **parameters: Any) -> None:
        """Run a statement that reads the named table."""
        with reading(self.paths[name]):
            self.database.execute(statement, parameters)

    def define(self, name: str, rows: list[dict[str, Any]], **types: pa.DataType) -> None:
        """Make settings available as a small table, so that none is ever pasted into SQL."""
        self.database.register(name, pa.Table.from_pylist(rows, pa.schema(types)))

    def _open(self, name: str, path: Path) -> None:
        wanted = _LAYOUT[name][1]
        if path.suffix == ".parquet":
            rows = self.database.read_parquet(literal_path(path))
        else:
            header = [column if column in wanted else f"unused_{i}" for i, column in enumerate(_header(path))]
            types = {column: wanted.get(column, _TEXT) for column in header}
            rows = self.database.read_csv(
                literal_path(path),
                header=True,
                auto_detect=False,
                columns=types,
                quotechar='"',
                escapechar='"',
            )
        found = {column.lower(): kind for column, kind in zip(rows.columns, rows.types, strict=True)}
        if lacking := [column for column in wanted if column not in found]:
            raise InputError(
                f"{path} has no column {', '.join(lacking)}. Use MIMIC-IV 2.2 or 3.1 as distributed."
            )
        if "icd_code" in wanted and found["icd_code"] != _TEXT:
            raise InputError(
                f"{path} stores icd_code as numbers, which lose leading zeros. Store it as text."
            )
        casts = ", ".join(f'"{column}"::{kind} AS "{column}"' for column, kind in wanted.items())
        rows.project(casts).create_view(name)


def find_table(root: Path, name: str) -> Path | None:
    paths = (folder / f"{name}{ending}" for folder in (root / _LAYOUT[name][0], root) for ending in _ENDINGS)
    return next(filter(Path.is_file, paths), None)


def _require(root: Path, name: str) -> Path:
    if path := find_table(root, name):
        return path
    module = _LAYOUT[name][0]
    raise InputError(
        f"Found no {module}/{name}.csv.gz, .csv or .parquet in {root}. "
        "Give as cohort.path the MIMIC-IV folder that holds hosp/ and icu/."
    )


def _header(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as text:
            return [column.lower() for column in next(csv.reader(text))]
    except (OSError, EOFError, StopIteration, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"Cannot read a header from {path}: {error!r}. Download it again.") from error
