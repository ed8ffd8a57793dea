"""Who enters the cohort, under which identifier, and with which outcome."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.dataset import MAX_CLASSES, Exclusion, FollowUp
from cohortkg.cohort.landmark import spelled_hours
from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.columns import PatientTable
from cohortkg.cohort.table.identifiers import value_codes
from cohortkg.cohort.table.infer import infer
from cohortkg.cohort.table.levels import read_levels
from cohortkg.cohort.table.observations import Reader
from cohortkg.cohort.table.quantities import read_quantity
from cohortkg.cohort.table.times import time_unit
from cohortkg.errors import InputError, some_of
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import dates_in

__all__ = [
    "check_people",
    "entering",
    "group_numbers",
    "is_numeric_outcome",
    "read_follow_up",
    "read_outcome",
    "row_ids",
]

# An outcome with more different numbers than this is read as a quantity, with its unit and decimal mark.
_FEW_NUMBERS = 20


def check_people(table: PatientTable) -> None:
    """Refuse a table in which one person's rows could fall on both sides of a split."""
    spec = table.spec
    for name in dict.fromkeys(filter(None, [spec.id, spec.group])):
        column = table.columns[name]
        column.refuse(
            column.among(["", "nan", "#n/a"]),
            "is no identifier. Fill it in, or delete the row.",
        )
        column.refuse(
            column.matching(r"\d[.,]\d+[eE]\+?\d+"),
            "is an identifier that was rounded to a number. Export the column again, as text.",
        )
    groups = table.columns[spec.group].codes if spec.group else np.arange(len(table.cells.rows))
    for name in filter(None, [spec.id, *table.identifiers]):
        column = table.columns[name]
        people = column.codes if name == spec.id else value_codes(column)
        pairs = pd.DataFrame({"person": people, "group": groups})[people >= 0].drop_duplicates()
        if len(split := pairs["person"][pairs["person"].duplicated()].unique()):
            raise InputError(_split_person(table, column, split))


def _split_person(table: PatientTable, column: Column, split: NDArray[np.intp]) -> str:
    name, group = column.name, table.spec.group
    where = f"in several groups of {group!r}" if group else "there more than once"
    others = f" So are {len(split) - 1:,} others." if len(split) > 1 else ""
    remedy = "Keep one row each, such as the first admission; repeated measurements go in cohort.events=FILE."
    if name != table.spec.id:
        remedy = (
            "Leaving the column out does not help, as the other columns would still give the person away. "
            f"If its values are not people, say 'cohort.not_identifiers=[{name}]'."
        )
    return (
        f"{table.cells.path}, rows {some_of(column.rows[column.codes == split[0]])}: the patient "
        f"{column.texts.iloc[split[0]]!r} of {name!r} is {where}.{others} One patient in two folds would "
        f"inflate the scores. Say cohort.group={name} to keep each person's rows in one fold. {remedy}"
    )


def group_numbers(column: Column, kept: Mask) -> NDArray[np.int64]:
    """For each kept row, the rank of its group's text, which does not depend on the order of rows."""
    return pd.factorize(column.series()[kept], sort=True)[0].astype(np.int64)


def is_numeric_outcome(table: PatientTable, name: str) -> bool:
    column, spec = table.columns[name], table.spec_of(name)
    if spec.type is None and len(column.distinct) > _FEW_NUMBERS:
        spec = infer(column, name, spec.model_copy(update={"identifier": False}))
    return spec.type == "quantity"


def read_outcome(table: PatientTable, reader: Reader) -> pd.Categorical | None:
    if table.spec.outcome is None:
        return None
    column = table.columns[table.spec.outcome]
    if is_numeric_outcome(table, column.name):
        spec = table.spec_of(column.name)
        values, _ = read_quantity(column, spec, None, reader.clock.marks, reader.cleaning)
        return pd.Categorical(values + 0.0).rename_categories(partial(np.format_float_positional, trim="-"))
    classes = read_levels(column, table.spec_of(column.name), reader.cleaning, outcome=True)
    if len(classes.categories) > MAX_CLASSES:
        raise InputError(
            f"{column.cells.path}: the outcome {column.name!r} has {len(classes.categories):,} different "
            f"values, and at most {MAX_CLASSES} classes are taken. Group them, in the table or with `recode`."
        )
    return classes


def entering(
    table: PatientTable,
    classes: pd.Categorical | None,
    follow_up: FollowUp | None,
    landmark: float | None,
    cleaning: Cleaning,
) -> tuple[Mask, tuple[Exclusion, ...]]:
    """Which rows enter, and why the others do not."""
    # A reason, the rows to which it applies, and the column that would have to be filled in.
    steps: list[tuple[str, Mask, str | None]] = []
    if classes is not None:
        steps.append(("outcome not recorded", classes.codes < 0, table.spec.outcome))
    if landmark is not None and follow_up:
        steps.append(("end of follow-up not recorded", np.isnan(follow_up.times), follow_up.name))
        steps.append((f"no longer at risk at {spelled_hours(landmark)}", follow_up.times <= 0, None))
    kept, exclusions = np.ones(len(table.cells.rows), bool), []
    for reason, fails, empty in steps:
        if (out := kept & fails).any():
            exclusions.append(Exclusion(reason, int(out.sum())))
            kept &= ~out
            if empty:
                rows = f"row{'s' * int(out.sum() > 1)} {some_of(table.cells.rows[out])}"
                cleaning.warn(
                    f"{table.cells.path}, {rows}: {reason}, so {out.sum():,} left out. Fill in {empty!r} to "
                    "keep them."
                )
    if not kept.any():
        flow = "; ".join(f"{step.reason}: {step.patients:,}" for step in exclusions)
        raise InputError(
            f"No patient of {table.cells.path} is left ({flow}). Check those columns and their units."
        )
    return kept, tuple(exclusions)


def row_ids(
    ids: Column | None, observations: pd.DataFrame, kept: Mask, classes: pd.Categorical | None
) -> NDArray[np.object_]:
    """An identifier for each kept row, in which neither its position nor its outcome shows.

    Without a column of identifiers, it is a hash of the row's observations. Rows with the same identifier are
    numbered, in the order of that hash and then of their classes. No graph can tell that order, and it keeps
    the folds the same when rows are shuffled.
    """
    if ids is not None and len(ids.distinct) == len(ids.codes):
        return np.asarray(ids.series().to_numpy(object)[kept])
    content = observations[["feature", "hours", "value", "category"]]
    content = content.assign(**{name: content[name].fillna(np.inf) + 0.0 for name in ("hours", "value")})
    # Mixed once more, as pandas combines columns by steps that a sum could cancel.
    hashes = pd.util.hash_array(pd.util.hash_pandas_object(content, index=False).to_numpy())
    sums = np.zeros(len(kept), np.uint64)
    np.add.at(sums, observations["patient"].to_numpy(), hashes)
    rows = pd.DataFrame({"sum": sums, "class": 0 if classes is None else classes.codes})[kept]
    rows["id"] = [f"p{total:016x}" for total in rows["sum"]] if ids is None else ids.series().array[kept]
    copy = rows.sort_values(["sum", "class"]).groupby("id").cumcount().sort_index()
    named = zip(rows["id"], copy, strict=True)
    return np.array([f"{name}-{n + 1}" if n or ids is not None else name for name, n in named], dtype=object)


def read_follow_up(table: PatientTable, reader: Reader, landmark: float | None) -> FollowUp | None:
    """Of every row. Only a landmark needs its unit, so without one plain numbers stay as they are."""
    if (name := table.spec.follow_up) is None:
        if landmark is not None and not table.spec.all_at_risk:
            raise InputError(
                "Under a landmark, only patients who are still at risk may enter. Name the column that says "
                "when each one died, left or had the outcome: cohort.follow_up=COLUMN. If nobody did before "
                "the landmark, say cohort.all_at_risk=true."
            )
        return None
    column, spec = table.columns[name], table.spec_of(name)
    unit = table.spec.follow_up_unit or time_unit(column, spec)
    assumed = "hours" if landmark is None else None
    times = reader.clock.read(column, spec, unit or assumed, np.arange(len(column.codes)))
    in_hours = unit is not None or bool(dates_in(column).any() or column.matching(r"\d+:\d.*").any())
    return FollowUp(name, times.hours - (landmark or 0), in_hours)
