"""A DuckDB connection for scanning files that do not fit in memory."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from cohortkg.errors import InputError

__all__ = ["literal_path", "reading", "scanner", "sql_name", "sql_text", "stage", "staging_file"]


@contextmanager
def scanner(memory_gb: float) -> Iterator[duckdb.DuckDBPyConnection]:
    """An offline, in-memory database. In a join, write the large table first: the other side is held."""
    if not memory_gb > 0:
        raise InputError(f"memory_gb must be positive, not {memory_gb:g}.")
    # What spills to disk is patient-level, so it goes to a private folder that is removed afterwards.
    with tempfile.TemporaryDirectory(prefix="cohortkg-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": f"{memory_gb:f}GB",
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            # Its own bar would draw on standard output, terminal or not.
            database.execute("SET enable_progress_bar = false")
            # Or a time with a zone would be read in the zone of this machine.
            database.execute("SET TimeZone = 'UTC'")
            # DuckDB cannot tell how many rows a compressed file has, and may choose to hold them all.
            database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
            # Each thread has buffers of its own, which on a cluster node would add up to the limit.
            database.execute(
                "SET threads = least(current_setting('threads'), $most)", {"most": max(1, int(4 * memory_gb))}
            )
            yield database


@contextmanager
def reading(source: Path | str) -> Iterator[None]:
    """Turn DuckDB's complaints about a file into a message that names it."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise InputError(f"Reading {source} needs more memory. Raise cohort.memory_gb.") from error
    except (duckdb.DataError, duckdb.IOException, duckdb.InvalidInputException) as error:
        reason = " ".join(str(error).split("\n\n")[0].split("Possible fixes")[0].split())
        raise InputError(f"Cannot read {source}: {reason} Correct the file, or fetch it again.") from error


def literal_path(path: Path) -> str:
    """The path as DuckDB must be given it, so that a bracket or star in a name is no pattern."""
    return glob.escape(str(path.absolute()))


def sql_text(text: object) -> str:
    """A string literal, for views and other statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def staging_file(database: duckdb.DuckDBPyConnection, name: str) -> Path:
    """A Parquet file in the private folder of a `scanner`, which is removed with it."""
    ((folder,),) = database.execute("SELECT current_setting('temp_directory')").fetchall()
    return Path(folder) / f"{name}.parquet"


def stage(database: duckdb.DuckDBPyConnection, name: str, query: str) -> None:
    """Run a query once, and make a view of its result. Unlike a table, that takes no memory."""
    file = staging_file(database, name)
    database.execute(f"COPY ({query}) TO {sql_text(file)} (FORMAT parquet)")
    database.read_parquet(literal_path(file), hive_partitioning=False).create_view(name)
