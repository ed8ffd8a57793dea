"""Turn repeated measurements into a fixed set of summaries."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.features import Feature
from cohortkg.cohort.landmark import refuse_untimed
from cohortkg.cohort.model import Cohort
from cohortkg.errors import CheckFailed, InputError, some_of

__all__ = [
    "SUMMARIES",
    "Repeated",
    "first_events",
    "leading_features",
    "measurement_of",
    "repeating_features",
    "series_statistics",
    "summarise",
    "summary_name",
    "treat_repeats",
]

log = logging.getLogger(__name__)

Repeated = Literal["summaries", "single"]
SUMMARIES = (
    "first", "last", "lowest", "highest", "mean", "count", "median", "spread", "sum", "slope",
    "late", "final",
)  # fmt: skip
# These summaries are the mean over the last share of the record.
_WINDOWS = {"late": 1 / 2, "final": 1 / 6}


def summary_name(feature: str, summary: str) -> str:
    return f"{feature}.{summary}"


def measurement_of(name: str) -> str:
    """The feature that a summary sums up; any other feature's own name.

    >>> measurement_of("sodium.mean"), measurement_of("C34.1")
    ('sodium', 'C34.1')
    """
    stem, _, ending = name.rpartition(".")
    return stem if stem and ending in SUMMARIES else name


def leading_features(cohort: Cohort) -> list[int]:
    """The positions of all features, with a measurement's first value standing for its other summaries."""
    names = {feature.name for feature in cohort.features}
    firsts = [summary_name(measurement_of(feature.name), SUMMARIES[0]) for feature in cohort.features]
    return [
        position
        for position, (feature, first) in enumerate(zip(cohort.features, firsts, strict=True))
        if first == feature.name or first not in names
    ]


def treat_repeats(cohort: Cohort, repeated: Repeated) -> Cohort:
    """Keep all single observations, or only summaries and each event's first time."""
    if repeated == "single":
        return cohort
    if repeated != "summaries":
        raise InputError(f"repeated={repeated!r} is neither 'summaries' nor 'single'.")
    treated = first_events(summarise(cohort))
    before, after = (own.observations.get("encounter", pd.Series()).count() for own in (cohort, treated))
    if after < before:
        log.warning(
            f"{before - after:,} of {before:,} observations in encounters were summarised as repeats, and "
            "a summary belongs to no encounter. To keep the grouping, give cohort.repeated=single."
        )
    return treated


def first_events(cohort: Cohort) -> Cohort:
    """Keep only the first time of each timed event."""
    rows = cohort.observations
    # A late repeat stays, for the leakage check to find.
    is_late = rows["hours"] >= (np.inf if cohort.landmark is None else cohort.landmark)
    is_timed_event = rows["value"].isna() & rows["category"].isna() & rows["hours"].notna()
    again = is_timed_event & ~is_late & rows.duplicated(["patient", "feature"])
    return replace(cohort, observations=rows[~again].reset_index(drop=True))


def summarise(cohort: Cohort, names: Collection[str] | None = None) -> Cohort:
    """Replace each timed quantity that repeats within a patient by its `SUMMARIES`, such as `sodium.mean`.

    A patient without the measurement has none of them, not a count of zero. The summaries are `baseline`
    only under a landmark, so one that is set afterwards refuses them.

    Args:
        names: The quantities to summarise, whether or not they repeat among these patients.

    Raises:
        CheckFailed: If one of the measurements is at or after the landmark, as its summary would hide that.
    """
    rows = cohort.observations
    is_timed = np.bincount(rows["feature"][rows["hours"].notna()], minlength=len(cohort.features)) > 0
    is_summarised = np.array([feature.kind == "quantity" for feature in cohort.features], dtype=bool)
    if names is None:
        is_summarised &= repeating_features(cohort) & is_timed
    else:
        is_summarised &= np.array([feature.name in names for feature in cohort.features], dtype=bool)
    if not is_summarised.any():
        return cohort
    chosen = is_summarised[rows["feature"]]
    measured = rows[chosen]
    if cohort.landmark is not None:
        _refuse_late(replace(cohort, observations=measured))

    features = list(cohort.features)
    first_summary = np.zeros(len(features), dtype=np.int32)
    for position in np.flatnonzero(is_summarised):
        first_summary[position] = len(features)
        features += [_summary_of(features[position], name, cohort.landmark) for name in SUMMARIES]
    index = pd.Index([feature.name for feature in features])
    if index.has_duplicates:
        raise InputError(
            f"Summaries of repeated measurements need the names {some_of(index[index.duplicated()])}, "
            "which other features have. Rename those features."
        )

    statistics = series_statistics(cohort, chosen)
    patient, feature = (statistics.index.get_level_values(level) for level in ("patient", "feature"))
    summaries = [
        pd.DataFrame(
            {"patient": patient, "feature": first_summary[feature] + i, "value": statistics[name].array}
        ).dropna()
        for i, name in enumerate(SUMMARIES)
    ]
    table = pd.concat([rows[~chosen], *summaries], ignore_index=True)
    table["patient"] = pd.Categorical.from_codes(table["patient"], pd.Index(cohort.patients))
    table["feature"] = pd.Categorical.from_codes(table["feature"], index)
    kept = [feature for feature, gone in zip(cohort.features, is_summarised, strict=True) if not gone]
    return Cohort.create(cohort.patients, kept + features[len(cohort.features) :], table, cohort.landmark)


def repeating_features(cohort: Cohort) -> NDArray[np.bool_]:
    """Whether some patient has each feature more than once."""
    patient, feature = (cohort.observations[column].to_numpy() for column in ("patient", "feature"))
    again = (patient[1:] == patient[:-1]) & (feature[1:] == feature[:-1])
    return np.bincount(feature[1:][again], minlength=len(cohort.features)) > 0


def series_statistics(cohort: Cohort, chosen: NDArray[np.bool_], *, ordered: bool = True) -> pd.DataFrame:
    """The summaries of some observations of quantities, by patient and feature; NaN where one is undefined.

    An untimed value counts as the earliest, and values at one time go in rising order. The spread is the
    standard deviation, and the slope that of least squares, per hour. A record runs from admission to the
    landmark or, without one, from the patient's first timed observation to their last.

    Args:
        chosen: Which rows of `cohort.observations`.
        ordered: Whether to give the summaries that need times.
    """
    rows, keys = cohort.observations, ["patient", "feature"]
    measured = rows[chosen]
    if measured["hours"].isna().any():
        measured = measured.sort_values([*keys, "hours"], na_position="first", kind="stable")
    series = measured.groupby(keys)
    table = series["value"].agg(
        lowest="min", highest="max", mean="mean", count="count", median="median", spread="std", sum="sum"
    )
    if ordered:
        number, value, hours = series.ngroup(), measured["value"], measured["hours"]
        elapsed = hours - series["hours"].transform("mean")
        moments = pd.DataFrame({"product": elapsed * value, "square": elapsed**2}).groupby(number).sum()
        table["first"], table["last"] = series["value"].first(), series["value"].last()
        # Under a second apart, times differ only by rounding.
        table["slope"] = (moments["product"] / moments["square"].where(moments["square"] > 1e-8)).to_numpy()
        if cohort.landmark is None:
            record = rows.groupby("patient")["hours"]
            start, end = record.transform("min")[chosen], record.transform("max")[chosen]
        else:
            start, end = 0.0, cohort.landmark
        for window, share in _WINDOWS.items():
            is_inside = hours - (end - share * (end - start)) >= 0
            table[window] = value.where(is_inside).groupby(number).mean().to_numpy()
    for name in table.columns.intersection(["mean", *_WINDOWS]):
        # Rounding can put the mean of equal values just outside them.
        table[name] = table[name].clip(table["lowest"], table["highest"])
    return table.astype(float)


def _refuse_late(cohort: Cohort) -> None:
    refuse_untimed(cohort)
    late = cohort.observations[cohort.observations["hours"] >= cohort.landmark]
    if len(late):
        names = some_of(repr(cohort.features[i].name) for i in late["feature"].unique())
        patients = some_of(cohort.patients[i] for i in late["patient"].unique())
        raise CheckFailed(
            f"Cannot summarise {names}: patients {patients} have observations at or after the landmark of "
            f"{cohort.landmark:g} hours. Drop them first, with `before_landmark`."
        )


def _summary_of(feature: Feature, summary: str, landmark: float | None) -> Feature:
    name, label = summary_name(feature.name, summary), f"{feature.label}, {summary}"
    if summary in ("count", "spread", "sum", "slope"):
        # These are no measurement of the quantity, so its code, unit and plausible range do not apply.
        return Feature(name, "quantity", label=label, baseline=landmark is not None)
    # A cohort has at most one age.
    group = "other" if feature.group == "age" else feature.group
    return replace(feature, name=name, label=label, group=group, baseline=landmark is not None)
