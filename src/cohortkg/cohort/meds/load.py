"""From a MEDS dataset, with its labels or a cohort definition, to a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import AGE, SEX, apply_exclusions
from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.meds.folder import Labels, MedsFolder
from cohortkg.cohort.meds.stream import MedsStream
from cohortkg.cohort.scan import reading, scanner
from cohortkg.cohort.streams import Codes, CohortDefinition, Selection, extract, select
from cohortkg.errors import InputError, some_of

__all__ = ["load_meds"]

_AT_PREDICTION_TIME = """
SELECT count(*) FROM events JOIN labelled USING (person) WHERE time = prediction_time
"""


def load_meds(
    path: str | Path,
    *,
    labels: str | Path | None = None,
    index: Codes | None = None,
    splits: Sequence[str] | None = None,
    memory_gb: float = 2,
    **settings: Any,
) -> Dataset:
    """Each subject's events up to and including their first prediction time, and the label at that time.

    With an `index` no labels are read, and the cohort is defined as in `load_omop`. Events without a time
    are static, as the standard defines them, and so known at baseline.

    Args:
        path: The folder with `data/` and `metadata/`.
        labels: One task's label file or folder; `labels/` by default.
        index: `first_visit`, or starts of codes. Hour 0 is a subject's first such event.
        splits: The splits whose subjects enter. By default all do, and `held_out` is reserved for a final
            evaluation, with `Folds(by="split", test="held_out")`.
        memory_gb: The limit for DuckDB, beyond which it works on disk.
        settings: As for `load_omop`, with starts of codes in place of codes. With labels, hour 0 lies
            `landmark` before the prediction time.
    """
    definition = CohortDefinition.create(index=index, **settings)
    if (definition.index and labels is not None) or (definition.outcome and not definition.index):
        raise InputError("Give either cohort.labels, or cohort.index with any cohort.outcome.")
    folder = MedsFolder(Path(path).expanduser())
    task = None if definition.index else folder.labels(labels)
    members = folder.splits(splits)
    with scanner(memory_gb) as database, reading(folder.data):
        stream = MedsStream(folder, database)
        definition = replace(definition, exclude=_with_demographics(definition.exclude, folder))
        stream.check(definition)
        outside = {}
        if splits is not None and members is not None:
            subjects = database.execute("SELECT person FROM people").df()["person"]
            outside["in another split"] = subjects[~subjects.isin(members["subject_id"])]
        if task is None:
            selection = select(stream, definition, outside)
        else:
            selection = _labelled(stream, task, definition.landmark, outside, folder.data)
        extracted = extract(stream, definition, selection)
    dataset = extracted.dataset()
    if members is None:
        return dataset
    split_of = dict(zip(members["subject_id"].astype(str), members["split"], strict=True))
    split = np.array([split_of.get(patient, "") for patient in dataset.cohort.patients], dtype=object)
    is_reserved = split == folder.meds.held_out_split if splits is None else None
    return replace(dataset, held_apart={"split": split}, is_reserved=is_reserved)


def _with_demographics(exclude: tuple[str, ...], folder: MedsFolder) -> tuple[str, ...]:
    """Age and sex in place of the codes that they come from."""
    names = {folder.meds.birth_code: AGE.name, "GENDER//": SEX.name, "SEX//": SEX.name}
    return (
        *(start for start in exclude if start not in (folder.meds.birth_code, "GENDER", "SEX")),
        *(name for code, name in names.items() if code.startswith(exclude)),
    )


def _labelled(
    stream: MedsStream, task: Labels, landmark: float, outside: dict[str, pd.Series], data: Path
) -> Selection:
    people = stream.database.execute("FROM people ORDER BY person").df()
    if strangers := sorted(set(task.rows["subject_id"]) - set(people["person"])):
        raise InputError(
            f"The labels name subjects that {data} lacks: {some_of(strangers)}. "
            "Use labels that were made from this dataset."
        )
    first = task.rows.drop_duplicates("subject_id").rename(columns={"subject_id": "person"})
    rows = people.merge(first, on="person", how="left")
    steps = {reason: rows["person"].isin(subjects) for reason, subjects in outside.items()}
    steps["no label for the task"] = rows["label"].isna()
    steps["died by the prediction time"] = rows["death"] <= rows["prediction_time"]
    steps["not born by the prediction time"] = rows["birth"] >= rows["prediction_time"]
    rows, flow = apply_exclusions(rows, steps, "cohort.labels and cohort.splits")

    stream.database.register("labelled", rows[["person", "prediction_time"]])
    ((at_the_time,),) = stream.database.execute(_AT_PREDICTION_TIME).fetchall()
    stream.cleaning["events at the prediction time: kept, and timed a millisecond before it"] = at_the_time
    stream.cleaning["labels after a subject's first: left out"] = len(task.rows) - len(first)
    rows = rows.assign(
        start=rows["prediction_time"] - pd.to_timedelta(landmark, "h").as_unit("us"),
        # MEDS includes the prediction time, and a landmark does not.
        cutoff=rows["prediction_time"] + pd.Timedelta(microseconds=1),
    )
    return Selection(rows, flow, "hour 0", task.name, task.classes)
