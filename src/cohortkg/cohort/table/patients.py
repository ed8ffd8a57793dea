"""Who enters the cohort, under which identifier, and with which outcome."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.dataset import Exclusion
from cohortkg.cohort.table.columns import Patients
from cohortkg.cohort.table.levels import read_levels
from cohortkg.cohort.table.observations import Reader
from cohortkg.cohort.table.times import time_unit_in
from cohortkg.errors import InputError, some_of
from cohortkg.files.column import Column, Mask

__all__ = ["MAX_CLASSES", "check_ids", "derived_ids", "entering", "read_outcome"]

MAX_CLASSES = 100


def check_ids(ids: Column) -> None:
    ids.refuse(
        ids.lowered.isin(["", "nan", "#n/a"]).to_numpy(bool),
        "is no identifier. Fill it in, or delete the row.",
    )
    ids.refuse(
        ids.matching(r"\d[.,]\d+[eE]\+?\d+"),
        "is an identifier that was rounded to a number. Export the column again, as text.",
    )
    repeated = ids.counts > 1
    if repeated.any():
        first = int(repeated.argmax())
        others = f" So are {repeated.sum() - 1:,} others." if repeated.sum() > 1 else ""
        raise InputError(
            f"{ids.cells.path}, rows {some_of(ids.rows[ids.codes == first])}: the patient "
            f"{ids.texts.iloc[first]!r} "
            f"of {ids.name!r} is there more than once.{others} One patient in two folds would "
            "inflate the scores. "
            "Keep one row each, such as the first admission; repeated measurements go in cohort.events=FILE."
        )


def read_outcome(table: Patients, reader: Reader) -> pd.Categorical | None:
    if table.spec.outcome is None:
        return None
    column = table.columns[table.spec.outcome]
    classes = read_levels(column, table.spec_of(column.name), reader.cleaning, outcome=True)
    if len(classes.categories) > MAX_CLASSES:
        raise InputError(
            f"{column.cells.path}: the outcome {column.name!r} has "
            f"{len(classes.categories):,} different values, "
            f"and at most {MAX_CLASSES} classes are taken. Group them, in the table or with `recode`."
        )
    return classes


def entering(
    table: Patients, classes: pd.Categorical | None, landmark: float | None, reader: Reader
) -> tuple[Mask, tuple[Exclusion, ...]]:
    """Which rows enter, and why the others do not."""
    steps: list[tuple[str, Mask, str | None]] = []
    if classes is not None:
        steps.append(
            ("outcome not recorded", classes.codes < 0, f"Fill in {table.spec.outcome!r} to keep them.")
        )
    if landmark is not None and (end := _end_of_follow_up(table, reader)) is not None:
        steps.append(
            (
                "end of follow-up not recorded",
                np.isnan(end),
                f"Fill in {table.spec.follow_up!r} to keep them.",
            )
        )
        steps.append((f"no longer at risk at {landmark:g} hours", end <= landmark, None))
    kept, exclusions = np.ones(len(table.cells.frame), bool), []
    for reason, fails, remedy in steps:
        if (out := kept & fails).any():
            exclusions.append(Exclusion(reason, int(out.sum())))
            kept &= ~out
            if remedy:
                rows = f"row{'s' * int(out.sum() > 1)} {some_of(table.cells.frame.index[out])}"
                reader.cleaning.warn(
                    f"{table.cells.path}, {rows}: {reason}, so {out.sum():,} left out. {remedy}"
                )
    if not kept.any():
        flow = "; ".join(f"{step.reason}: {step.patients:,}" for step in exclusions)
        raise InputError(
            f"No patient of {table.cells.path} is left ({flow}). Check those columns and their units."
        )
    return kept, tuple(exclusions)


def derived_ids(
    observations: pd.DataFrame, kept: Mask, classes: pd.Categorical | None
) -> NDArray[np.object_]:
    """An identifier for each kept row, made from its observations: neither its place nor its outcome shows.

    Rows with the same observations are numbered. They take their numbers in the order of their classes,
    which no graph can tell, and which keeps the folds the same when rows are shuffled.
    """
    content = observations[["feature", "hours", "value", "category"]]
    content = content.assign(**{name: content[name].fillna(np.inf) + 0.0 for name in ("hours", "value")})
    # Mixed once more, as pandas combines columns by steps that a sum could cancel.
    hashes = pd.util.hash_array(pd.util.hash_pandas_object(content, index=False).to_numpy())
    sums = np.zeros(len(kept), np.uint64)
    np.add.at(sums, observations["patient"].to_numpy(), hashes)
    rows = pd.DataFrame({"sum": sums, "class": 0 if classes is None else classes.codes})[kept]
    copy = rows.sort_values("class").groupby("sum").cumcount().sort_index()
    ids = np.full(len(kept), "", dtype=object)
    ids[kept] = [f"p{total:016x}" + f"-{n + 1}" * (n > 0) for total, n in zip(rows["sum"], copy, strict=True)]
    return ids


def _end_of_follow_up(table: Patients, reader: Reader) -> NDArray[np.float64] | None:
    name = table.spec.follow_up
    if name is None:
        if table.spec.all_at_risk:
            return None
        raise InputError(
            "Under a landmark, only patients who are still at risk may enter. Name the column that says when "
            "each one died, left or had the outcome: cohort.follow_up=COLUMN. If nobody did before the "
            "landmark, say cohort.all_at_risk=true."
        )
    spec = table.spec_of(name)
    unit = table.spec.follow_up_unit or time_unit_in(spec.unit or "") or time_unit_in(name)
    column = table.columns[name]
    return reader.clock.read(column, spec, unit, np.arange(len(column.codes))).hours
