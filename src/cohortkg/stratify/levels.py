"""Turn a cohort into one of categories and events, with at most one observation per patient and feature."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Feature
from cohortkg.errors import InputError, some_of

__all__ = ["Discretised", "codes_as_levels", "discretise", "number_text", "one_per_patient"]

# A quantity with no more distinct values than this is a grade, and each value is a level.
MAX_GRADES = 6
# Whole numbers with no more distinct values than this may be codes, whose median would mean nothing.
MAX_CODES = 10
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_NEGATIVE = {"absent", "f", "false", "n", "neg", "negative", "no", "none", "normal"}


@dataclass(frozen=True, eq=False)
class Discretised:
    """A cohort without quantities.

    Attributes:
        levels: Each category's observed levels, lowest first. A negative ("no", "absent") is lowest.
        ordered: The categories whose levels are numbers or ranges of numbers.
        cutoffs: Where each quantity was cut. A value on a cut-off belongs to the level above it.
        repeated: The features of which some patient had several observations.
    """

    cohort: Cohort
    levels: Mapping[str, tuple[str, ...]]
    ordered: frozenset[str]
    cutoffs: Mapping[str, tuple[float, ...]]
    repeated: tuple[str, ...]


def discretise(
    cohort: Cohort,
    *,
    bins: int = 3,
    cutoffs: Mapping[str, Sequence[float]] | None = None,
    grades: Mapping[str, Sequence[float]] | None = None,
) -> Discretised:
    """Cut each quantity at its stated cut-offs, or else into `bins` quantiles. A gap stays a gap.

    Args:
        grades: For some quantities, rising values that are their levels. Any other goes to the nearest.
    """
    stated = _checked(cutoffs or {}, cohort)
    if bins < 2:
        raise InputError(f"bins={bins} would leave nothing to tell apart. Give 2 or more.")
    single = one_per_patient(cohort)
    rows = single.observations
    values = rows["value"].to_numpy()
    text = rows["category"].to_numpy(object, na_value=None)
    levels, ordered, used = {}, set(), {}
    for position, where in rows.groupby("feature").indices.items():
        feature = cohort.features[position]
        name = feature.name
        if feature.kind == "category":
            levels[name] = tuple(sorted(set(text[where]), key=_level_order))
            if all(_NUMBER.fullmatch(level) for level in levels[name]):
                ordered.add(name)
        elif feature.kind == "quantity":
            distinct, codes = np.unique(values[where], return_inverse=True)
            if grades and name in grades:
                names = [number_text(value) for value in grades[name]]
                codes = np.abs(values[where, None] - np.array(grades[name])).argmin(axis=1)
            elif name not in stated and len(distinct) <= MAX_GRADES:
                names = [number_text(value) for value in distinct]
            else:
                used[name] = stated.get(name) or _quantile_cutoffs(values[where], distinct, bins)
                codes = np.searchsorted(used[name], values[where], side="right")
                names = _range_names(used[name])
            text[where] = np.array(names, dtype=object)[codes]
            levels[name] = tuple(names[code] for code in np.unique(codes))
            ordered.add(name)
    features = [_as_category(f) if f.kind == "quantity" else f for f in cohort.features]
    table = single.to_frame().assign(value=np.nan, category=text)
    before, after = (
        np.bincount(each.observations["feature"], minlength=len(features)) for each in (cohort, single)
    )
    return Discretised(
        Cohort.create(cohort.patients, features, table, cohort.landmark),
        levels,
        frozenset(ordered),
        used,
        tuple(features[position].name for position in np.flatnonzero(before > after)),
    )


def one_per_patient(cohort: Cohort) -> Cohort:
    """Sum up repeats: a quantity by its median, a category by its commonest level (the later on a tie).

    The summary takes the time of the last repeat, so that the leakage check still sees a late one.
    """
    rows, cell = cohort.observations, ["patient", "feature"]
    if not rows.duplicated(cell).any():
        return cohort
    by_cell = rows.groupby(cell)
    summed = rows.assign(
        value=by_cell["value"].transform("median"),
        hours=by_cell["hours"].transform("max"),
        votes=rows.groupby([*cell, rows["category"].cat.codes])["patient"].transform("size"),
    )
    kept = summed.sort_values("votes", kind="stable").drop_duplicates(cell, keep="last").sort_index()
    kept["category"] = kept["category"].cat.remove_unused_categories()
    return replace(cohort, observations=kept.drop(columns="votes").reset_index(drop=True))


def codes_as_levels(cohort: Cohort) -> Cohort:
    """Turn each unitless quantity with a few whole values into a category, to be counted and not averaged."""
    rows = cohort.observations
    whole = (rows["value"] % 1 == 0).groupby(rows["feature"]).all()
    few = rows.groupby("feature")["value"].nunique() <= MAX_CODES
    codes = {
        position for position in whole.index[whole & few] if cohort.features[position].unit in (None, "1")
    }
    if not codes:
        return cohort
    is_code, table = rows["feature"].isin(codes), cohort.to_frame().astype({"category": object})
    table.loc[is_code, "category"] = [number_text(value) for value in rows["value"][is_code]]
    table.loc[is_code, "value"] = np.nan
    features = [_as_category(feature) if i in codes else feature for i, feature in enumerate(cohort.features)]
    return Cohort.create(cohort.patients, features, table, cohort.landmark)


def _as_category(feature: Feature) -> Feature:
    return replace(feature, kind="category", unit=None, plausible=None)


def number_text(value: float) -> str:
    """The shortest text that reads back as this number.

    >>> number_text(3.0), number_text(0.25)
    ('3', '0.25')
    """
    return repr(float(value) + 0.0).removesuffix(".0")


def _checked(cutoffs: Mapping[str, Sequence[float]], cohort: Cohort) -> dict[str, tuple[float, ...]]:
    quantities = [feature.name for feature in cohort.features if feature.kind == "quantity"]
    for name, cuts in cutoffs.items():
        if name not in quantities:
            raise InputError(
                f"cutoffs names {name!r}, which is not a quantity in the graph. "
                f"The quantities are: {some_of(quantities, 20) or 'none'}."
            )
        if not len(cuts) or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
            raise InputError(f"The cut-offs of {name!r} must be numbers in rising order, not {list(cuts)}.")
    return {name: tuple(map(float, cuts)) for name, cuts in cutoffs.items()}


def _quantile_cutoffs(
    values: NDArray[np.float64], distinct: NDArray[np.float64], bins: int
) -> tuple[float, ...]:
    """Cut between two observed values, so that ties stay together and no level is empty."""
    quantiles = np.quantile(values, np.arange(1, bins) / bins, method="inverted_cdf")
    below = np.unique(np.minimum(np.searchsorted(distinct, quantiles), len(distinct) - 2))
    return tuple(_roundest(float(distinct[i]), float(distinct[i + 1])) for i in below)


def _roundest(low: float, high: float) -> float:
    """A number with few digits that is above `low` and at most `high`."""
    candidates = (float(f"{near:.{digits}g}") for digits in range(1, 17) for near in (high, (low + high) / 2))
    return next((number for number in candidates if low < number <= high), high)


def _range_names(cutoffs: Sequence[float]) -> list[str]:
    cuts = [number_text(cut) for cut in cutoffs]
    return [f"< {cuts[0]}", *(f"{low} to < {high}" for low, high in pairwise(cuts)), f"≥ {cuts[-1]}"]


def _level_order(level: str) -> tuple[bool, float, str]:
    return level.casefold() not in _NEGATIVE, float(level) if _NUMBER.fullmatch(level) else np.inf, level
