"""Put new patients in the terms of a saved model: refuse what it would misread, and count what it lacks."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Dataset, Feature
from cohortkg.cohort.clinical import AGE, RARE, SEX
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.summaries import first_events, measurement_of, summarise
from cohortkg.cohort.table import TableDataset
from cohortkg.cohort.table.missing import MISSING_CODES
from cohortkg.errors import InputError, some_of
from cohortkg.saved.description import CohortDescription, refuse_own_graph

__all__ = ["Matched", "match"]

log = logging.getLogger(__name__)

_NO_VALUES = "it has no values"
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_MANY_PATIENTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Matched:
    """New patients under a model's features.

    Attributes:
        cohort: Has exactly the model's features, whoever is in it, so a patient is laid out alike alone
            and among others.
        unseen: What was left out, as no training patient had it: `feature`, `level` (empty for a whole
            feature or code), and the numbers of `observations` and `patients`.
        out_of_range: By feature, how many values lie beyond all those of the training patients.
    """

    cohort: Cohort
    unseen: pd.DataFrame
    out_of_range: dict[str, int]


def match(dataset: Dataset, description: CohortDescription) -> Matched:
    refuse_own_graph(dataset)
    cohort = _at_landmark(dataset.cohort, description.landmark)
    known = {feature.name: feature for feature in description.features}
    _refuse_missing_columns(dataset, description)
    _refuse_lost_codes(dataset, description)
    _refuse_other_meanings(cohort, description)
    cohort = summarise(cohort, {measurement_of(name) for name in known} - set(known))

    rows = _respelled(cohort, description).to_frame()
    if not description.has_encounters:
        rows = rows.drop(columns=list(ENCOUNTER_COLUMNS), errors="ignore")
    # A code without a result is an event in some sources, under the name of its measurement.
    shared = [f.name for f in cohort.features if f.name in known and f.kind == known[f.name].kind]
    if known and not shared and len(rows):
        raise InputError(
            f"{dataset.name!r} has none of the model's features ({some_of(known)}). Give patients from the "
            f"same kind of source as {description.name!r}."
        )
    is_shared = rows["feature"].isin(shared).to_numpy()
    is_seen, has_level = is_shared.copy(), is_shared & rows["category"].notna().to_numpy()
    levels = [(name, level) for name, own in description.levels.items() for level in own]
    is_seen[has_level] = pd.MultiIndex.from_frame(rows.loc[has_level, ["feature", "category"]]).isin(levels)
    _refuse_other_levels(rows[has_level], is_seen[has_level], description)
    unused = {*description.unused, *map(measurement_of, description.unused)}
    new = rows.assign(level=rows["category"].where(is_shared))[~is_seen & ~rows["feature"].isin(unused)]

    matched = Cohort.create(cohort.patients, description.features, rows[is_seen], description.landmark)
    if not description.events_repeat:
        matched = _without_repeated_events(matched)
    bounded = {feature.name for feature in cohort.features if feature.plausible}
    return Matched(matched, _counted(new), _out_of_range(matched, description, bounded))


def _at_landmark(cohort: Cohort, landmark: float | None) -> Cohort:
    if cohort.landmark is None and landmark is not None:
        return before_landmark(cohort, landmark)
    if cohort.landmark != landmark:
        wanted = "has no landmark" if landmark is None else f"predicts at {landmark:g} hours"
        raise InputError(
            f"The model {wanted}, and these patients were cut at {cohort.landmark:g} hours. Use the model's."
        )
    return cohort


def _refuse_missing_columns(dataset: Dataset, description: CohortDescription) -> None:
    """A column may be empty. One that is absent would pass for a test that nobody had."""
    if description.cohort_file is None:
        return
    present = {measurement_of(feature.name) for feature in dataset.cohort.features}
    if isinstance(dataset, TableDataset):
        read = dataset.cohort_file
        specs = {**(read.events.features if read.events else {}), **read.columns}
        present |= {own.name or name for name, own in specs.items() if own.type != "ignore"}
        present |= {name for name, own in specs.items() if own.why == _NO_VALUES}
    columns = {own.name or name for name, own in description.cohort_file.columns.items()}
    if missing := sorted({measurement_of(f.name) for f in description.features} & columns - present):
        raise InputError(
            f"The model reads {some_of(map(repr, missing), 20)}, which {dataset.name!r} lacks or leaves out. "
            "Add each column, with empty cells if it was not recorded, or fit a model without it."
        )


def _refuse_lost_codes(dataset: Dataset, description: CohortDescription) -> None:
    """A code that is rare among the new patients would pass for one that they do not have."""
    if RARE not in dataset.cleaning:
        return
    present = _codes_of(dataset.cohort.features)
    absent = {name for name, _ in _codes_of(description.features) - present} - {AGE.name, SEX.name}
    if absent:
        raise InputError(
            f"Rare codes were left out of {dataset.name!r}, perhaps among them the model's "
            f"{some_of(sorted(absent))}. Load the patients with min_patients=1."
        )


def _codes_of(features: Sequence[Feature]) -> set[tuple[str, str]]:
    return {(measurement_of(f.name), level) for f in features for level in f.level_codes or [""]}


def _refuse_other_meanings(cohort: Cohort, description: CohortDescription) -> None:
    known = {feature.name: feature for feature in description.features}
    summaries = {measurement_of(name): f for name, f in known.items() if name.endswith(".mean")}
    present = {measurement_of(feature.name) for feature in cohort.features}
    # Sources of coded records give a code a feature for each unit.
    absent = {
        f.code: f for f in known.values() if f.code and f.unit and measurement_of(f.name) not in present
    }
    for feature in cohort.features:
        name, own = feature.name, known.get(feature.name) or summaries.get(feature.name)
        if own is None and measurement_of(name) in known:
            raise InputError(
                f"The model reads single values of {measurement_of(name)!r}, and these patients have its "
                "summaries. Load them with repeated=single."
            )
        if own is None and feature.unit and feature.code in absent and name not in description.unused:
            own = absent[feature.code]
        if own is None or feature.kind == "event":
            continue
        if feature.kind != own.kind:
            raise InputError(
                f"{name!r} is a {feature.kind} here, and of the kind {own.kind!r} in the model. "
                "Give `predict` the table itself, which is then read as the model's was."
            )
        if feature.unit not in (None, own.unit):
            raise InputError(
                f"{name!r} is in {feature.unit} here, and in {own.unit or 'no stated unit'} in the model. "
                "Convert the values or, for a table, give its `unit` and how to `convert` the other in a "
                "copy of the model's cohort.yaml, as cohort.file=."
            )


def _refuse_other_levels(
    rows: pd.DataFrame, is_seen: NDArray[np.bool_], description: CohortDescription
) -> None:
    """A new level is counted. A category with no known level at all was probably recorded in another way."""
    is_unknown = ~rows["feature"].isin(rows["feature"][is_seen].unique())
    for name, own in rows[is_unknown].groupby("feature", observed=True):
        found, levels = own["category"].unique().astype(str), description.levels[str(name)]
        has_numbers = all(map(_NUMBER.fullmatch, found)) and not any(map(_NUMBER.fullmatch, levels))
        if has_numbers or (len(found) > 1 and own["patient"].nunique() >= _MANY_PATIENTS):
            raise InputError(
                f"{name!r} has the values {some_of(map(repr, found))} here, and the model knows only "
                f"{some_of(map(repr, levels))}. Recode them, or empty the column to predict without it."
            )


def _without_repeated_events(cohort: Cohort) -> Cohort:
    first = first_events(cohort)
    if repeats := len(cohort.observations) - len(first.observations):
        log.info(f"{repeats:,} repeats of events are not used, as the model knows only their first times.")
    return first


def _respelled(cohort: Cohort, description: CohortDescription) -> Cohort:
    """`MALE` for `Male` and `2.0` for `2`, wherever only one of the model's levels can be meant."""
    rows = cohort.observations
    texts = rows["category"].cat.categories
    pairs = pd.DataFrame({"feature": rows["feature"], "level": rows["category"].cat.codes})
    changes: dict[tuple[int, str], str] = {}
    for position, codes in pairs[pairs["level"] >= 0].drop_duplicates().groupby("feature")["level"]:
        levels = description.levels.get(cohort.features[position].name, ())
        if new := sorted(set(texts[codes]) - set(levels)):
            spellings = _unambiguous(levels)
            changes |= {
                (position, text): spellings[_folded(text)] for text in new if _folded(text) in spellings
            }
    if not changes:
        return cohort
    keys = pd.MultiIndex.from_arrays([rows["feature"], rows["category"]])
    usual = pd.Series(changes).reindex(keys).to_numpy(object)
    levels_used = np.where(pd.isna(usual), rows["category"].to_numpy(object), usual)
    return replace(cohort, observations=rows.assign(category=pd.Categorical(levels_used)))


def _folded(level: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", level).casefold()


def _unambiguous(levels: Sequence[str]) -> dict[str, str]:
    uses = Counter(map(_folded, levels))
    return {_folded(level): level for level in levels if uses[_folded(level)] == 1}


def _counted(rows: pd.DataFrame) -> pd.DataFrame:
    keys = [rows[name].astype("str").fillna("") for name in ("feature", "level")]
    counts = rows.groupby(keys)["patient"].agg(observations="size", patients="nunique")
    return counts.sort_values("patients", ascending=False, kind="stable").reset_index()


def _out_of_range(cohort: Cohort, description: CohortDescription, bounded: set[str]) -> dict[str, int]:
    """A table's reader finds a code such as -999 by the other patients' values. Here the model's stand in.

    Args:
        bounded: The features with a plausible range, whose values are all taken for measurements.
    """
    feature, value = (cohort.observations[name].to_numpy() for name in ("feature", "value"))
    bounds = [description.ranges.get(f.name, (np.nan, np.nan)) for f in cohort.features]
    low, high = np.array(bounds, dtype=float).reshape(-1, 2).T
    outside = np.flatnonzero((value < low[feature]) | (value > high[feature]))
    if description.cohort_file is not None:
        far = np.abs(value[outside]) > np.maximum(3 * np.maximum(-low, high)[feature[outside]], 98)
        for row in outside[far & np.isin(value[outside], MISSING_CODES)]:
            own, patient = cohort.features[feature[row]], cohort.observations["patient"].iloc[row]
            if own.name not in bounded and not own.name.endswith((".count", ".slope", ".spread", ".sum")):
                raise InputError(
                    f"{own.name!r} of patient {cohort.patients[patient]!r} is {value[row]:g}, far from any "
                    f"value in training. If it means missing, say 'cohort.missing=[{value[row]:g}]'."
                    " If it is a measurement, give the column a `plausible` range in a copy of the model's "
                    "cohort.yaml, as cohort.file=."
                )
    counts = np.bincount(feature[outside], minlength=len(cohort.features))
    return {
        cohort.features[at].name: int(counts[at]) for at in np.argsort(-counts, kind="stable") if counts[at]
    }
