"""The tables of an OMOP database or vocabulary, in whichever form they were exported."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import duckdb
import pyarrow as pa

from cohortkg.cohort.scan import literal_path, reading, sql_name, sql_text
from cohortkg.errors import InputError, some_of

__all__ = ["OmopTables"]

_TABLE_FILE = re.compile(r"(.*?)\.(?:parquet|(?:csv|tsv|txt)(?:\.gz|\.zst)?)", re.IGNORECASE)
_LONGEST_HEADER = 10_000
# As R, SQL Server and PostgreSQL write a missing value.
_MISSING = ["", "NA", "NULL", "\\N"]


class OmopTables:
    """A folder with a file, or a folder of files, for each table; or a DuckDB file, opened read-only."""

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        self.path, self._database = path, database
        self._found: dict[str, list[Path | str]] = defaultdict(list)
        if path.is_dir():
            for entry in sorted(path.iterdir()):
                if _files_of(entry):
                    named = _TABLE_FILE.fullmatch(entry.name)
                    self._found[(named[1] if named else entry.name).lower()].append(entry)
        elif path.is_file() and not _TABLE_FILE.fullmatch(path.name):
            with reading(path):
                database.execute(f"ATTACH {sql_text(path.absolute())} AS cdm (TYPE duckdb, READ_ONLY)")
            listing = (
                "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'cdm'"
            )
            for schema, name in sorted(database.execute(listing).fetchall()):
                self._found[name.lower()].append(f"cdm.{sql_name(schema)}.{sql_name(name)}")
        else:
            raise InputError(
                f"{path} is neither a folder of OMOP tables nor a DuckDB file. Name one of those."
            )

    def __contains__(self, table: str) -> bool:
        return table in self._found

    def origin(self, table: str) -> str:
        """Where a table is, for messages."""
        place = self._only(table)
        return str(place) if isinstance(place, Path) else f"{self.path}, table {table}"

    def open(self, table: str, columns: Mapping[str, str], optional: Collection[str] = ()) -> None:
        """Make a view of the table's name with these columns, given with their SQL types.

        An `optional` column that the table lacks is NULL, as is empty text.
        """
        place, selects = self._only(table), []
        for part in _files_of(place) if isinstance(place, Path) else [place]:
            where = part if isinstance(part, Path) else self.origin(table)
            with reading(where):
                source, names = self._source(part, columns)
            if lacking := [name for name in columns if name not in names and name not in optional]:
                raise InputError(
                    f"{where} has no column {some_of(lacking)}. Export the table with a header row, "
                    "and with the columns of CDM 5.3 or 5.4."
                )
            cells = {name: f"{name if name in names else 'NULL'}::{kind}" for name, kind in columns.items()}
            typed = (
                (f"nullif(trim({cell}), '')" if columns[name] == "VARCHAR" else cell) + f" AS {name}"
                for name, cell in cells.items()
            )
            selects.append(f"SELECT {', '.join(typed)} FROM {source}")
        with reading(self.origin(table)):
            self._database.execute(f"CREATE OR REPLACE VIEW {table} AS {' UNION ALL '.join(selects)}")

    def _only(self, table: str) -> Path | str:
        if table not in self:
            raise InputError(
                f"{self.path} has no {table.upper()}.csv, nor that table in another form. Name the folder "
                "or DuckDB file that holds it."
            )
        if len(places := self._found[table]) > 1:
            raise InputError(f"{self.path} holds the table {table} twice: {some_of(places)}. Keep one.")
        return places[0]

    def _source(self, part: Path | str, columns: Mapping[str, str]) -> tuple[str, list[str]]:
        """What follows FROM, and its columns in lower case."""
        if isinstance(part, Path) and part.suffix.lower() != ".parquet":
            return _delimited(part, columns)
        if isinstance(part, Path):
            part = f"read_parquet({sql_text(literal_path(part))}, hive_partitioning = false)"
        return part, [name.lower() for name in self._database.sql(f"FROM {part}").columns]


def _files_of(entry: Path) -> list[Path]:
    files = sorted(entry.iterdir()) if entry.is_dir() else [entry]
    return [file for file in files if _TABLE_FILE.fullmatch(file.name) and file.name[0] not in "._"]


def _delimited(file: Path, columns: Mapping[str, str]) -> tuple[str, list[str]]:
    """The types are given to the CSV reader, as its errors have line numbers and those of a cast do not."""
    compression = {".gz": "gzip", ".zst": "zstd"}.get(file.suffix.lower())
    try:
        with pa.input_stream(file, compression) as content:
            header = content.read(_LONGEST_HEADER).decode("utf-8-sig", "replace").partition("\n")[0]
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error}. Fetch it again.") from error
    separator = max(",\t;|", key=header.count)
    # Athena separates by tabs and quotes nothing, so a quotation mark in a name is only text.
    quote = sql_text("" if separator == "\t" and '"' not in header else '"')
    names = [
        name.strip().strip('"').lower() or f"column{at}" for at, name in enumerate(header.split(separator))
    ]
    types = ", ".join(f"{sql_text(name)}: '{columns.get(name, 'VARCHAR')}'" for name in names)
    # A concept is named NA, and the vocabularies have no missing numbers.
    missing = ", ".join(map(sql_text, _MISSING if "person_id" in columns else [""]))
    source = f"""read_csv(
        {sql_text(literal_path(file))}, columns = {{{types}}}, delim = {sql_text(separator)}, quote = {quote},
        escape = {quote}, nullstr = [{missing}],
        compression = '{compression or "none"}', header = true, auto_detect = false, hive_partitioning = false
    )"""
    return source, names
