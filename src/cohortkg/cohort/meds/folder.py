"""The files of a MEDS dataset, checked against the schemas of the `meds` package."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cohortkg.errors import InputError, import_extra, some_of

__all__ = ["Labels", "MedsFolder", "Metadata"]

Metadata = dict[str, tuple[str | None, list[str]]]
_LABEL_COLUMNS = ("boolean_value", "integer_value", "categorical_value", "float_value")


@dataclass(frozen=True, eq=False)
class Labels:
    """A task. `rows` has `subject_id`, `prediction_time` and `label`, sorted by the first two."""

    name: str
    classes: list[str]
    rows: pd.DataFrame


class MedsFolder:
    """A dataset's root folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.meds = import_extra("meds", "meds")
        self.errors = import_extra("flexible_schema.exceptions", "meds")
        self.data = root / self.meds.data_subdirectory
        self.shards = _parquet_files(self.data)
        if not self.shards:
            raise InputError(
                f"{self.data} holds no Parquet files. Give as cohort.path the root of a MEDS dataset: "
                "the folder with data/ and metadata/."
            )

    def columns(self) -> set[str]:
        """The columns that any shard has. Only the shards' footers are read."""
        names: set[str] = set()
        for shard in self.shards:
            with self._checking(shard):
                empty = pq.read_schema(shard).empty_table()
                self.meds.DataSchema.align(empty)
            _check_keys(shard, empty.schema, "time")
            names.update(empty.column_names)
        return names

    def code_modifiers(self) -> list[str]:
        """Columns, such as a unit, that are part of what a code means."""
        path = self.root / self.meds.dataset_metadata_filepath
        if not path.exists():
            return []
        with self._checking(path):
            described = json.loads(path.read_bytes())
            self.meds.DatasetMetadataSchema.validate(described)
        return described.get("code_modifier_columns") or []

    def codes(self) -> Metadata:
        """Each code's description and parents."""
        path = self.root / self.meds.code_metadata_filepath
        if not path.exists():
            return {}
        with self._checking(path):
            rows = self.meds.CodeMetadataSchema.align(pq.ParquetFile(path).read()).to_pylist()
        return {row["code"]: (row.get("description"), row.get("parent_codes") or []) for row in rows}

    def splits(self, wanted: Sequence[str] | None) -> pd.DataFrame | None:
        """`subject_id` and `split`, of the wanted splits. The file is needed only if some are named."""
        path = self.root / self.meds.subject_splits_filepath
        if wanted is None and not path.exists():
            return None
        with self._checking(path):
            rows = self.meds.SubjectSplitSchema.align(pq.ParquetFile(path).read()).to_pandas()
        if unknown := sorted(set(wanted or ()) - set(rows["split"])):
            raise InputError(
                f"{path} has no split {some_of(unknown)}. Choose from {some_of(rows['split'].unique())}."
            )
        return rows if wanted is None else rows[rows["split"].isin(wanted)]

    def labels(self, given: str | Path | None) -> Labels:
        """One task's labels, from a file or a folder of shards; by default from `labels/`."""
        path = self.root / "labels" if given is None else Path(given).expanduser()
        path = path if path.exists() else self.root / path
        files = [path] if path.is_file() else _parquet_files(path)
        if not files:
            raise InputError(
                f"Found no label files at {path}. Name a task's file or folder in cohort.labels."
            )
        if (
            given is None
            and len(tasks := sorted({self._task_of(file.relative_to(path)) for file in files})) > 1
        ):
            raise InputError(f"{path} may hold several tasks: {some_of(tasks)}. Name one in cohort.labels.")
        rows = pd.concat([self._label_rows(file) for file in files])
        rows = rows.drop_duplicates().sort_values(["subject_id", "prediction_time"], ignore_index=True)
        if len(torn := rows["subject_id"][rows.duplicated(["subject_id", "prediction_time"])]):
            raise InputError(
                f"{path} gives subjects {some_of(torn.unique())} two labels at one time. "
                "Name a single task in cohort.labels."
            )
        return Labels(path.stem, sorted(set(rows["label"]), key=_numbers_first), rows)

    def _task_of(self, file: Path) -> str:
        """What is left of a label file's path without the names of splits and shards."""
        sharding = {self.meds.train_split, self.meds.tuning_split, self.meds.held_out_split}
        sharding.update(
            part for shard in self.shards for part in shard.relative_to(self.data).with_suffix("").parts
        )
        return "/".join(
            part for part in file.with_suffix("").parts if part not in sharding and not part.isdigit()
        )

    def _label_rows(self, path: Path) -> pd.DataFrame:
        with self._checking(path):
            table = pq.ParquetFile(path).read()
            # Earlier releases of the standard kept the unused kinds of label as empty columns.
            unused = [
                name
                for name in _LABEL_COLUMNS
                if name in table.column_names and table[name].null_count == len(table)
            ]
            aligned = self.meds.LabelSchema.align(table.drop_columns(unused))
        _check_keys(path, table.schema, "prediction_time")
        kinds = [name for name in _LABEL_COLUMNS if name in aligned.column_names]
        if len(table) and (len(kinds) != 1 or kinds == ["float_value"]):
            raise InputError(
                f"{path} has {' and '.join(kinds) or 'no labels'}. An outcome is a class: "
                f"fill exactly one of {', '.join(_LABEL_COLUMNS[:3])}."
            )
        label = aligned[kinds[0]].cast(pa.string()) if kinds else pa.array([], pa.string())
        return aligned.select(["subject_id", "prediction_time"]).append_column("label", label).to_pandas()

    @contextmanager
    def _checking(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (self.errors.SchemaValidationError, self.errors.TableValidationError) as error:
            reason = str(error.__cause__ or error).split("\n\n")[0]
            raise InputError(f"{path} does not follow MEDS {self.meds.__version__}: {reason}") from error
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {path}: {error}") from error


def _parquet_files(folder: Path) -> list[Path]:
    """Pipelines leave locks and logs in hidden folders, and macOS leaves hidden twins of files."""
    files = (path for path in folder.rglob("*.parquet") if path.is_file())
    return sorted(
        path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def _check_keys(path: Path, schema: pa.Schema, time: str) -> None:
    """`meds` would convert these, but text can lose leading zeros, and a zone can shift the times."""
    subject, moment = schema.field("subject_id").type, schema.field(time).type
    if not pa.types.is_integer(subject) or not pa.types.is_timestamp(moment) or moment.tz:
        raise InputError(
            f"{path} has subject_id as {subject} and {time} as {moment}. "
            "MEDS asks for an integer, and a timestamp without a time zone."
        )


def _numbers_first(label: str) -> tuple[float, str]:
    return (int(label) if label.removeprefix("-").isdecimal() else float("inf"), label)
