"""What one column observed, and how such blocks become a cohort's features and long table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.levels import read_levels, read_presence
from cohortkg.cohort.table.quantities import read_quantity
from cohortkg.cohort.table.times import Clock, Times
from cohortkg.errors import InputError
from cohortkg.files.column import Column, Mask

__all__ = ["Block", "Reader", "feature_of", "pooled"]


@dataclass(frozen=True, eq=False)
class Block:
    """Observations of one feature.

    Attributes:
        patients: Positions in the table of patients.
        rows: Row numbers in the file at `path`.
        in_events: Whether that is the long file.
    """

    feature: Feature
    path: Path
    rows: NDArray[np.int64]
    patients: NDArray[np.intp]
    times: Times
    values: NDArray[np.float64] | None = None
    levels: pd.Categorical | None = None
    in_events: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, kept: Mask) -> "Block":
        if kept.all():
            return self
        values, levels = (None if part is None else part[kept] for part in (self.values, self.levels))
        rows, patients, times = self.rows[kept], self.patients[kept], self.times[kept]
        return replace(self, rows=rows, patients=patients, times=times, values=values, levels=levels)


@dataclass(frozen=True, eq=False)
class Reader:
    clock: Clock
    cleaning: Cleaning

    def observe(
        self,
        column: Column,
        spec: ColumnSpec,
        patients: NDArray[np.intp],
        times: Times,
        unit_cells: Column | None = None,
    ) -> Block:
        """What the cells record. A missing one records nothing."""
        block = Block(feature_of(column.name, spec), column.cells.path, column.rows, patients, times)
        if spec.type == "quantity":
            values, unit = read_quantity(column, spec, unit_cells, self.clock.marks, self.cleaning)
            return replace(block, feature=replace(block.feature, unit=unit), values=values)[~np.isnan(values)]
        if spec.type == "category":
            levels = read_levels(column, spec, self.cleaning)
            if strangers := sorted(set(spec.codes) - set(spec.levels or levels.categories)):
                raise InputError(
                    f"The cohort file has a code for {strangers[0]!r}, which is no level of {column.name!r}. "
                    "Correct it, or list it under `levels`."
                )
            if spec.system:
                codes = {level: Code.parse(f"{spec.system}:{level}") for level in levels.categories}
                feature = replace(block.feature, level_codes=codes | dict(block.feature.level_codes))
                block = replace(block, feature=feature)
            return replace(block, levels=levels)[levels.codes >= 0]
        if spec.time == column.name:
            return block[~np.isnan(times.hours)]
        return block[read_presence(column, spec, self.cleaning)]


def feature_of(name: str, spec: ColumnSpec) -> Feature:
    assert spec.type in ("quantity", "category", "event")
    return Feature(
        spec.name or name,
        spec.type,
        group=spec.group or "other",
        label=spec.label or "",
        unit=spec.unit,
        code=Code.parse(spec.code) if spec.code else None,
        level_codes={level: Code.parse(code) for level, code in spec.codes.items()},
        plausible=spec.plausible,
        baseline=bool(spec.baseline),
    )


def pooled(blocks: Sequence[Block]) -> tuple[list[Feature], pd.DataFrame]:
    """The features and their observations, in which `patient` is still a position."""
    by_name = defaultdict(list)
    for block in blocks:
        by_name[block.feature.name].append(block.feature)
    position = {name: i for i, name in enumerate(by_name)}
    sizes = [len(block) for block in blocks]
    is_category = np.repeat([block.levels is not None for block in blocks], sizes)
    levels = [block.levels for block in blocks if block.levels is not None]
    joined = union_categoricals(levels) if levels else pd.Categorical([])
    codes = np.full(sum(sizes), -1, np.int32)
    codes[is_category] = joined.codes
    features = np.repeat([position[block.feature.name] for block in blocks], sizes)
    table = {
        "patient": np.concatenate([block.patients for block in blocks]),
        "feature": pd.Categorical.from_codes(features, pd.Index(list(by_name))),
        "hours": np.concatenate([block.times.hours for block in blocks]),
        "value": np.concatenate([np.full(len(b), np.nan) if b.values is None else b.values for b in blocks]),
        "category": pd.Categorical.from_codes(codes, dtype=joined.dtype),
    }
    return [_one_feature(alike) for alike in by_name.values()], pd.DataFrame(table, copy=False)


def _one_feature(alike: Sequence[Feature]) -> Feature:
    """Columns with one name may each say part of what the feature is, but may not disagree."""
    if len(alike) == 1:
        return alike[0]
    name = alike[0].name
    blank: dict[str, Any] = {"group": "other", "label": name}
    blank = dict.fromkeys(["kind", "unit", "code", "plausible"]) | blank
    agreed = {}
    for key, unsaid in blank.items():
        said = [getattr(feature, key) for feature in alike if getattr(feature, key) != unsaid]
        if other := [value for value in said if value != said[0]]:
            raise InputError(
                f"The feature {name!r} comes from several places, with the {key} {said[0]} and {other[0]}. "
                "Make them agree in the cohort file, or give one another `name`."
            )
        agreed[key] = said[0] if said else unsaid
    codes = {level: code for feature in alike for level, code in feature.level_codes.items()}
    if clash := [level for f in alike for level, code in f.level_codes.items() if codes[level] != code]:
        raise InputError(
            f"The level {clash[0]!r} of {name!r} has two codes. Make them agree in the cohort file."
        )
    return replace(alike[0], **agreed, level_codes=codes, baseline=any(feature.baseline for feature in alike))
