"""Turn repeated measurements into a fixed set of summaries."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.features import Feature
from cohortkg.cohort.landmark import refuse_untimed
from cohortkg.cohort.model import Cohort
from cohortkg.errors import CheckFailed, InputError, some_of

__all__ = ["SUMMARIES", "Repeated", "measurement_of", "summarise", "summary_name", "treat_repeats"]

Repeated = Literal["summaries", "single"]
SUMMARIES = ("first", "last", "lowest", "highest", "mean", "count")


def summary_name(feature: str, summary: str) -> str:
    return f"{feature}.{summary}"


def measurement_of(name: str) -> str:
    """The feature that a summary sums up; any other feature's own name.

    >>> measurement_of("sodium.mean"), measurement_of("C34.1")
    ('sodium', 'C34.1')
    """
    stem, _, ending = name.rpartition(".")
    return stem if stem and ending in SUMMARIES else name


def treat_repeats(cohort: Cohort, repeated: Repeated) -> Cohort:
    """Keep all single observations, or only summaries and each event's first time."""
    if repeated == "single":
        return cohort
    if repeated != "summaries":
        raise InputError(f"repeated={repeated!r} is neither 'summaries' nor 'single'.")
    cohort = summarise(cohort)
    rows = cohort.observations
    # A late repeat stays, for the leakage check to find.
    is_late = rows["hours"] >= (np.inf if cohort.landmark is None else cohort.landmark)
    is_timed_event = rows["value"].isna() & rows["category"].isna() & rows["hours"].notna()
    again = is_timed_event & ~is_late & rows.duplicated(["patient", "feature"])
    return replace(cohort, observations=rows[~again].reset_index(drop=True))


def summarise(cohort: Cohort) -> Cohort:
    """Replace each timed quantity that repeats within a patient by six untimed ones, such as `sodium.mean`.

    A patient without the measurement has none of the six, not a count of zero. An untimed value counts as
    the earliest, and values at one time go in rising order. The summaries are `baseline` only under a
    landmark, so one that is set afterwards refuses them.

    Raises:
        CheckFailed: If one of the measurements is at or after the landmark, as its summary would hide that.
    """
    rows = cohort.observations
    is_summarised = _repeating_quantities(cohort)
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
    names = pd.Index([feature.name for feature in features])
    if names.has_duplicates:
        raise InputError(
            f"Summaries of repeated measurements need the names {some_of(names[names.duplicated()])}, "
            "which other features have. Rename those features."
        )

    statistics = _statistics(measured)
    patient, feature = (statistics.index.get_level_values(level) for level in ("patient", "feature"))
    summaries = [
        pd.DataFrame(
            {"patient": patient, "feature": first_summary[feature] + i, "value": statistics[name].array}
        )
        for i, name in enumerate(SUMMARIES)
    ]
    table = pd.concat([rows[~chosen], *summaries], ignore_index=True)
    table["patient"] = pd.Categorical.from_codes(table["patient"], pd.Index(cohort.patients))
    table["feature"] = pd.Categorical.from_codes(table["feature"], names)
    kept = [feature for feature, gone in zip(cohort.features, is_summarised, strict=True) if not gone]
    return Cohort.create(cohort.patients, kept + features[len(cohort.features) :], table, cohort.landmark)


def _repeating_quantities(cohort: Cohort) -> NDArray[np.bool_]:
    rows = cohort.observations
    patient, feature = rows["patient"].to_numpy(), rows["feature"].to_numpy()
    again = (patient[1:] == patient[:-1]) & (feature[1:] == feature[:-1])
    repeats = np.bincount(feature[1:][again], minlength=len(cohort.features)) > 0
    timed = np.bincount(feature[rows["hours"].notna()], minlength=len(cohort.features)) > 0
    return repeats & timed & np.array([feature.kind == "quantity" for feature in cohort.features], dtype=bool)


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


def _statistics(measured: pd.DataFrame) -> pd.DataFrame:
    if measured["hours"].isna().any():
        measured = measured.sort_values("hours", na_position="first", kind="stable")
    values = measured.groupby(["patient", "feature"])["value"]
    table = values.agg(first="first", last="last", lowest="min", highest="max", mean="mean", count="count")
    # Rounding can put the mean of equal values just outside them.
    table["mean"] = table["mean"].clip(table["lowest"], table["highest"])
    return table.astype(float)


def _summary_of(feature: Feature, summary: str, landmark: float | None) -> Feature:
    name, label = summary_name(feature.name, summary), f"{feature.label}, {summary}"
    if summary == "count":
        return Feature(name, "quantity", label=label, baseline=landmark is not None)
    # A cohort has at most one age.
    group = "other" if feature.group == "age" else feature.group
    return replace(feature, name=name, label=label, group=group, baseline=landmark is not None)
